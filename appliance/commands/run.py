"""`appliance run`: wires the service to its page, to signals and to systemd."""

import importlib
import logging
import os
import queue
import signal
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from appliance.commands import frozen_imports
from appliance.errors import ApplianceError
from appliance.service import systemd

if TYPE_CHECKING:
    from appliance.config import Settings
    from appliance.service.pool import WorkerPool
    from appliance.service.service import Service
    from appliance.web.saving import Saver
    from appliance.web.server import Page

log = logging.getLogger(__name__)

MAX_SAVE_S = 15.0
"""How long a stop waits for a save."""


def run(config_path: Path) -> None:
    # Before the slow imports, so that an early signal is handled and not fatal.
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.put(received))
    os.umask(0o077)
    systemd.set_up_logging()

    settings = _load_settings_and_modules(config_path)
    from appliance.service.pool import WorkerPool
    from appliance.web.saving import Saver

    saver = Saver(config_path)
    with closing(WorkerPool()) as pool, ExitStack() as running, PageHost(saver) as page:
        service = _start(settings, pool, running)
        page.open(service)
        systemd.notify("READY=1")
        while True:
            try:
                if signals.get(timeout=service.tick()) != signal.SIGHUP:
                    break
            except queue.Empty:
                continue
            systemd.notify("RELOADING=1")
            with saver.lock:
                service, outcome = _reload(config_path, service, pool, running, page)
            systemd.notify("READY=1", f"STATUS={outcome}")
        systemd.notify("STOPPING=1")


class PageHost:
    """Opens and closes the set-up page, and keeps its sign-ins. Exit it before the service."""

    def __init__(self, saver: "Saver") -> None:
        self._saver = saver
        self._stack = ExitStack()
        self._last: Page | None = None
        self.url: str | None = None
        """While it is open."""

    def __enter__(self) -> "PageHost":
        return self

    def __exit__(self, *_: object) -> None:
        # Never released, so that no save reaches a service that is stopping.
        self._saver.lock.acquire(timeout=MAX_SAVE_S)
        self.close()

    def open(self, service: "Service") -> None:
        """Does nothing if no page is configured, or if it is open."""
        if self.url or not service.settings.web:
            return
        # aiohttp is imported only on a device that has the page.
        from appliance.web.server import Page

        self._last = Page(service.settings.web, service, self._saver, self._last)
        try:
            self.url = self._stack.enter_context(self._last).url
        except ApplianceError as error:
            log.error("%s; the cameras run without the page", error)

    def close(self) -> None:
        self._stack.close()
        self.url = None


def _load_settings_and_modules(config_path: Path) -> "Settings":
    with frozen_imports():
        from appliance.config import load

        settings = load(config_path)
        importlib.import_module("appliance.service.service")
    return settings


def _start(settings: "Settings", pool: "WorkerPool", running: ExitStack) -> "Service":
    from appliance.service.service import Service

    return running.enter_context(Service(settings, pool))


def _reload(
    config_path: Path, service: "Service", pool: "WorkerPool", running: ExitStack, page: PageHost
) -> tuple["Service", str]:
    """Returns the service that runs now, and a status for systemd."""
    from appliance.config import load

    try:
        settings = load(config_path)
    except ApplianceError as error:
        return service, _refuse(service, error)
    service.apply_masks(settings)
    if settings.web != service.settings.web or not service.can_adopt(settings):
        page.close()
    refusal = None
    if service.can_adopt(settings):
        service.adopt(settings)
    else:
        # An accelerator serves one user, so a new one can be tried only when the old has stopped.
        running.close()
        try:
            service = _start(settings, pool, running)
        except ApplianceError as error:
            service, refusal = _start(service.settings, pool, running), error
    page.open(service)
    if refusal:
        return service, _refuse(service, refusal)
    service.report_reload(None)
    log.info("reloaded %s", config_path)
    return service, "configuration reloaded"


def _refuse(service: "Service", error: ApplianceError) -> str:
    log.error("the new configuration is refused, and the old one keeps running:\n%s", error)
    outcome = f"new configuration refused: {str(error).splitlines()[0]}"
    service.report_reload(outcome)
    return outcome
