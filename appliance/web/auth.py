"""Puts the page behind its password.

Who has given the password, and how often anyone may try.

Keeps other sites, and names that strangers control, away from the page.

What a request carries.
"""

import hmac
import json
import math
import re
import secrets
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from appliance.config.settings import WebSettings, ip_address, is_loopback


async def json_object(request: web.Request) -> dict[str, Any]:
    try:
        body = json.loads(await request.read())
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise web.HTTPBadRequest(text="Send one JSON object.")
    return body


_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?")
_PRIVATE_DOMAINS = (".local", ".lan", ".home", ".home.arpa", ".internal", ".localdomain")
"""Nobody can register a name in these."""

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Server": "appliance",
}


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def guard(settings: WebSettings) -> Middleware:
    @web.middleware
    async def refuse_strangers(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _is_own_name(request.headers.get("Host", ""), settings):
            raise web.HTTPForbidden(
                text="The page does not answer to this name. Use the device's address, or set "
                "web.password and list the name under web.names."
            )
        if _is_from_another_site(request):
            raise web.HTTPForbidden(text="Requests from other sites are refused.")
        # A browser lets no other site send JSON without asking first, and nothing here agrees.
        if request.method == "POST" and request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="Send application/json.")
        return await handler(request)

    return refuse_strangers


def _is_own_name(header: str, settings: WebSettings) -> bool:
    match = _HOST_HEADER.fullmatch(header.lower())
    if not match:
        return False
    host = match[1] or match[2]
    if settings.password is None:
        return is_loopback(host)
    is_private = "." not in host or host.endswith(_PRIVATE_DOMAINS)
    return is_private or bool(ip_address(host)) or host in (settings.host, *settings.names)


def _is_from_another_site(request: web.Request) -> bool:
    headers = request.headers
    if "Origin" in headers and headers["Origin"].partition("://")[2] != headers["Host"]:
        return True
    is_link = request.path == "/" and headers.get("Sec-Fetch-Dest") == "document"
    return headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_link


LIFETIME_S = 7 * 24 * 3600
MAX_SESSIONS = 100
WINDOW_S = 300.0
GUESSES_PER_ADDRESS = 5
GUESSES_IN_ALL = 30
"""One machine can take many addresses, so all of them together have a limit too."""


class TooManyGuessesError(Exception):
    def __init__(self, wait_s: float) -> None:
        self.wait_s = math.ceil(wait_s)


class Sessions:
    """They live in memory, so a restart, as for a new password, signs everyone out."""

    def __init__(self, password: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._password = password.encode()
        self._clock = clock
        self._expiries: dict[str, float] = {}
        self._failures: deque[tuple[float, str]] = deque()

    def sign_in(self, guess: str, address: str) -> str | None:
        """A new session's token, or None for a wrong guess."""
        now_s = self._clock()
        self._refuse_a_flood(address, now_s)
        if not hmac.compare_digest(guess.encode(errors="surrogatepass"), self._password):
            self._failures.append((now_s, address))
            return None
        if len(self._expiries) >= MAX_SESSIONS:
            self.sign_out(next(iter(self._expiries)))
        token = secrets.token_urlsafe(32)
        self._expiries[token] = now_s + LIFETIME_S
        return token

    def sign_out(self, token: str) -> None:
        self._expiries.pop(token, None)

    def is_valid(self, token: str) -> bool:
        return self._expiries.get(token, -math.inf) > self._clock()

    def _refuse_a_flood(self, address: str, now_s: float) -> None:
        while self._failures and self._failures[0][0] + WINDOW_S <= now_s:
            self._failures.popleft()
        own = [failure for failure in self._failures if failure[1] == address]
        for failures, limit in ((own, GUESSES_PER_ADDRESS), (self._failures, GUESSES_IN_ALL)):
            if len(failures) >= limit:
                raise TooManyGuessesError(failures[0][0] + WINDOW_S - now_s)


_COOKIE = "appliance_session"


class Login:
    def __init__(self, password: str, form: Path) -> None:
        self._sessions = Sessions(password)
        self._form = form

    def add_to(self, app: web.Application) -> None:
        app.middlewares.append(self._require_session)
        app.add_routes([web.post("/login", self._sign_in), web.post("/logout", self._sign_out)])

    @web.middleware
    async def _require_session(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        is_public = request.path == "/login" or request.match_info.route.name == "static"
        if is_public or self._sessions.is_valid(request.cookies.get(_COOKIE, "")):
            return await handler(request)
        if request.path == "/":
            return web.FileResponse(self._form)
        raise web.HTTPUnauthorized(text="Sign in first.")

    async def _sign_in(self, request: web.Request) -> web.Response:
        guess = str((await json_object(request)).get("password", ""))
        try:
            token = self._sessions.sign_in(guess, request.remote or "")
        except TooManyGuessesError as flood:
            raise web.HTTPTooManyRequests(
                headers={"Retry-After": str(flood.wait_s)},
                text=f"Too many wrong passwords. Try again in {math.ceil(flood.wait_s / 60)} min.",
            ) from None
        if token is None:
            raise web.HTTPForbidden(text="That is not the password.")
        response = web.json_response({})
        response.set_cookie(
            _COOKIE,
            token,
            max_age=LIFETIME_S,
            httponly=True,
            samesite="Lax",
            secure=request.headers.get("Origin", "").startswith("https:"),
        )
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        self._sessions.sign_out(request.cookies[_COOKIE])
        response = web.json_response({})
        response.del_cookie(_COOKIE)
        return response
