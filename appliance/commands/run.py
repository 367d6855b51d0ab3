"""`appliance run`: wires the service to its page, to signals and to systemd."""

import gc
import importlib
import logging
import os
import queue
import signal
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from appliance.errors import ApplianceError
from appliance.service import systemd

if TYPE_CHECKING:
    from appliance.config import Settings
    from appliance.service.service import Service

log = logging.getLogger(__name__)


def run(config_path: Path) -> None:
    # Before the slow imports, so that an early signal is handled and not fatal.
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.put(received))
    os.umask(0o077)
    systemd.set_up_logging()

    with ExitStack() as running, ExitStack() as page:
        service = _start(_load_settings_and_modules(config_path), running)
        open_page(service, page)
        systemd.notify("READY=1")
        while True:
            try:
                if signals.get(timeout=service.tick()) != signal.SIGHUP:
                    break
            except queue.Empty:
                continue
            systemd.notify("RELOADING=1")
            service, outcome = _reload(config_path, service, running, page)
            systemd.notify("READY=1", f"STATUS={outcome}")
        systemd.notify("STOPPING=1")


def open_page(service: "Service", stack: ExitStack) -> str | None:
    """Serves the set-up page, if one is configured, until `stack` closes. Returns its URL."""
    if not service.settings.web:
        return None
    # aiohttp is imported only on a device that has the page.
    from appliance.web.server import Page

    try:
        return stack.enter_context(Page(service.settings.web, service)).url
    except ApplianceError as error:
        log.error("%s; the cameras run without the page", error)
        return None


def _load_settings_and_modules(config_path: Path) -> "Settings":
    """Freezes the imported modules, so that no garbage collection scans them during a frame."""
    gc.disable()
    from appliance.config import load

    settings = load(config_path)
    importlib.import_module("appliance.service.service")
    gc.freeze()
    gc.enable()
    return settings


def _start(settings: "Settings", running: ExitStack, earlier: "Service | None" = None) -> "Service":
    from appliance.service.service import Service

    return running.enter_context(Service(settings, earlier))


def _reload(
    config_path: Path, service: "Service", running: ExitStack, page: ExitStack
) -> tuple["Service", str]:
    """Returns the service that runs now, and a status for systemd."""
    from appliance.config import load

    try:
        settings = load(config_path)
    except ApplianceError as error:
        return service, _refuse(service, error)
    service.apply_masks(settings)
    if is_changed := settings != service.settings:
        page.close()
    refusal = None
    if service.can_adopt(settings):
        service.adopt(settings)
    else:
        # An accelerator serves one user, so a new one can be tried only when the old has stopped.
        running.close()
        try:
            service = _start(settings, running, service)
        except ApplianceError as error:
            service, refusal = _start(service.settings, running, service), error
    if is_changed:
        open_page(service, page)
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
