"""Keeps other sites, and names that strangers control, away from the page."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from appliance.config.web import WebSettings, ip_address, is_loopback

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
