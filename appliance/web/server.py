"""Serves the page from a thread that sleeps until a browser asks for something."""

import asyncio
import logging
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aiohttp import web

from appliance.config.settings import WebSettings, ip_address
from appliance.errors import ApplianceError
from appliance.service.service import Service
from appliance.web.api import Api
from appliance.web.auth import Login, add_headers, guard
from appliance.web.saving import Saver

log = logging.getLogger(__name__)

STATIC = Path(__file__).with_name("static")
MAX_BODY_BYTES = 1024 * 1024
MAX_WORKERS = 2
"""However many browsers there are, the page keeps no more threads than this busy."""


class Page:
    """A context manager. `url` is known once it is entered."""

    def __init__(
        self,
        settings: WebSettings,
        service: Service,
        saver: Saver,
        earlier: "Page | None" = None,
    ) -> None:
        """Whoever signed in to `earlier` stays signed in, unless the password has changed."""
        self._web = settings
        self._login: Login | None = None
        if earlier and earlier._web.password == settings.password:
            self._login = earlier._login
        elif settings.password:
            self._login = Login(settings.password.get_secret_value(), STATIC / "login.html")
        app = _application(settings, Api(service, saver), self._login)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        self.url = ""

    def __enter__(self) -> "Page":
        listener = _listen(self._web)
        self.url = _url(self._web.host, listener.getsockname()[1])
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(MAX_WORKERS, "page"))
        self._thread = threading.Thread(target=self._loop.run_forever, name="page", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(listener), self._loop).result()
        log.info("the set-up page is at %s", self.url)
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self, listener: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()


def _application(settings: WebSettings, api: Api, login: Login | None) -> web.Application:
    async def index(_: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "index.html")

    app = web.Application(middlewares=[guard(settings)], client_max_size=MAX_BODY_BYTES)
    app.on_response_prepare.append(add_headers)
    if login:
        login.add_to(app)
    app.add_routes([web.get("/", index), web.static("/static", STATIC, name="static")])
    app.add_routes(api.routes())
    return app


def _listen(settings: WebSettings) -> socket.socket:
    is_v6 = ":" in settings.host
    try:
        return socket.create_server(
            (settings.host, settings.port),
            family=socket.AF_INET6 if is_v6 else socket.AF_INET,
            dualstack_ipv6=is_v6 and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise ApplianceError(
            f"the set-up page cannot listen on {settings.host} port {settings.port}: {cause}; "
            "change web.port or web.host"
        ) from None


def _url(host: str, port: int) -> str:
    address = ip_address(host)
    if address and address.is_unspecified:
        host = socket.gethostname()
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
