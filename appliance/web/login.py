"""Puts the page behind its password."""

import math
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from appliance.web.bodies import json_object
from appliance.web.sessions import LIFETIME_S, Sessions, TooManyGuessesError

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
