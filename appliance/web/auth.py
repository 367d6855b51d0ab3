"""Access control for the set-up page.

`guard` refuses foreign Host headers (DNS rebinding) and cross-site requests (CSRF). `Login` asks
for the password, rate-limits attempts, and keeps session cookies.
"""

import base64
import hmac
import json
import math
import re
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from appliance.config.settings import WebSettings, ip_address, is_loopback

_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?")
_PRIVATE_DOMAINS = (".local", ".lan", ".home", ".home.arpa", ".internal", ".localdomain")
"""Nobody can register a name in these."""

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Server": "appliance",
}


SESSION_LIFETIME_S = 7 * 24 * 3600
MAX_SESSIONS = 100
RATE_LIMIT_WINDOW_S = 300.0
MAX_FAILURES_PER_ADDRESS = 5
MAX_FAILURES = 30
"""One machine can take many addresses, so all of them together have a limit too."""

_SCRAPED_PATHS = ("/health", "/metrics")
"""These also take the password itself, in an Authorization header."""


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS)


def guard(settings: WebSettings) -> Middleware:
    @web.middleware
    async def check_origin(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _is_allowed_host(request.headers.get("Host", ""), settings):
            raise web.HTTPForbidden(
                text="The page does not answer to this name. Use the device's address, or set "
                "web.password and list the name under web.names."
            )
        if _is_cross_site(request):
            raise web.HTTPForbidden(text="Requests from other sites are refused.")
        # Cross-site JSON needs a CORS preflight, which is never granted.
        if request.method == "POST" and request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="Send application/json.")
        return await handler(request)

    return check_origin


def _is_allowed_host(header: str, settings: WebSettings) -> bool:
    match = _HOST_HEADER.fullmatch(header.lower())
    if not match:
        return False
    host = match[1] or match[2]
    if settings.password is None:
        return is_loopback(host)
    is_private = "." not in host or host.endswith(_PRIVATE_DOMAINS)
    return is_private or bool(ip_address(host)) or host in (settings.host, *settings.names)


def _is_cross_site(request: web.Request) -> bool:
    headers = request.headers
    if "Origin" in headers and headers["Origin"].partition("://")[2] != headers["Host"]:
        return True
    is_link = request.path == "/" and headers.get("Sec-Fetch-Dest") == "document"
    return headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_link


class RateLimitError(Exception):
    def __init__(self, wait_s: float) -> None:
        self.wait_s = math.ceil(wait_s)


class Sessions:
    """Session tokens and failed logins. They are in memory, so a restart signs everyone out."""

    def __init__(self, password: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._password = password.encode()
        self._clock = clock
        self._expiries: dict[str, float] = {}
        self._failures: deque[tuple[float, str]] = deque()

    def is_password(self, password: str, address: str) -> bool:
        now_s = self._clock()
        self._check_rate_limit(address, now_s)
        if hmac.compare_digest(password.encode(errors="surrogatepass"), self._password):
            return True
        self._failures.append((now_s, address))
        return False

    def sign_in(self, password: str, address: str) -> str | None:
        """A new session's token, or None for a wrong password."""
        if not self.is_password(password, address):
            return None
        if len(self._expiries) >= MAX_SESSIONS:
            self.sign_out(next(iter(self._expiries)))
        token = secrets.token_urlsafe(32)
        self._expiries[token] = self._clock() + SESSION_LIFETIME_S
        return token

    def sign_out(self, token: str) -> None:
        self._expiries.pop(token, None)

    def is_valid(self, token: str) -> bool:
        return self._expiries.get(token, -math.inf) > self._clock()

    def _check_rate_limit(self, address: str, now_s: float) -> None:
        while self._failures and self._failures[0][0] + RATE_LIMIT_WINDOW_S <= now_s:
            self._failures.popleft()
        own = [failure for failure in self._failures if failure[1] == address]
        for failures, limit in ((own, MAX_FAILURES_PER_ADDRESS), (self._failures, MAX_FAILURES)):
            if len(failures) >= limit:
                raise RateLimitError(failures[0][0] + RATE_LIMIT_WINDOW_S - now_s)


class Login:
    """The sign-in routes, and the middleware that requires a session everywhere else."""

    def __init__(self, password: str, form: Path) -> None:
        self._sessions = Sessions(password)
        self._form = form

    def add_to(self, app: web.Application) -> None:
        app.middlewares.append(self._require_session)
        app.add_routes([web.post("/login", self._sign_in), web.post("/logout", self._sign_out)])

    @web.middleware
    async def _require_session(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        token = request.cookies.get(_cookie_name(request, "session"), "")
        # The page sets this cookie itself, so that it can sign out while the device is away.
        if _cookie_name(request, "signed_out") in request.cookies:
            self._sessions.sign_out(token)
        is_public = request.path == "/login" or request.match_info.route.name == "static"
        if is_public or self._sessions.is_valid(token):
            return await handler(request)
        if request.path == "/":
            return web.FileResponse(self._form)
        if request.path not in _SCRAPED_PATHS:
            raise web.HTTPUnauthorized(text="Sign in first.")
        password = _password_in(request.headers.get("Authorization", ""))
        with _rate_limited():
            is_allowed = password and self._sessions.is_password(password, request.remote or "")
        if is_allowed:
            return await handler(request)
        raise web.HTTPUnauthorized(
            headers={"WWW-Authenticate": 'Basic realm="appliance", charset="UTF-8"'},
            text="Send the page's password, as Basic or Bearer authorization.",
        )

    async def _sign_in(self, request: web.Request) -> web.Response:
        password = str((await json_object(request)).get("password", ""))
        with _rate_limited():
            token = self._sessions.sign_in(password, request.remote or "")
        if token is None:
            raise web.HTTPForbidden(text="That is not the password.")
        response = web.json_response({})
        response.del_cookie(_cookie_name(request, "signed_out"))
        response.set_cookie(
            _cookie_name(request, "session"),
            token,
            max_age=SESSION_LIFETIME_S,
            httponly=True,
            samesite="Lax",
            secure=request.headers.get("Origin", "").startswith("https:"),
        )
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        self._sessions.sign_out(request.cookies[_cookie_name(request, "session")])
        response = web.json_response({})
        response.del_cookie(_cookie_name(request, "session"))
        return response


def _cookie_name(request: web.Request, purpose: str) -> str:
    """Browsers share cookies between ports, and tunnels to two devices differ only in the port."""
    port = re.search(r":(\d+)$", request.headers.get("Host", ""))
    return f"appliance_{purpose}_{port[1] if port else ''}"


def _password_in(authorization: str) -> str | None:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials
    with suppress(ValueError):
        return base64.b64decode(credentials).decode().partition(":")[2]
    return None


@contextmanager
def _rate_limited() -> Iterator[None]:
    try:
        yield
    except RateLimitError as error:
        raise web.HTTPTooManyRequests(
            headers={"Retry-After": str(error.wait_s)},
            text=f"Too many wrong passwords. Try again in {math.ceil(error.wait_s / 60)} min.",
        ) from None


async def json_object(request: web.Request) -> dict[str, Any]:
    try:
        body = json.loads(await request.read())
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise web.HTTPBadRequest(text="Send one JSON object.")
    return body
