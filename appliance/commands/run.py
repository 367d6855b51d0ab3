"""`appliance run`: the service, its signals, and what it tells systemd."""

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
from appliance.service import systemd as logs

if TYPE_CHECKING:
    from appliance.config import Settings
    from appliance.service.service import Service

log = logging.getLogger(__name__)


def run(config_path: Path) -> None:
    # Before the slow imports, so that an early signal is obeyed and not fatal.
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.put(received))
    os.umask(0o077)
    logs.set_up()

    with ExitStack() as running:
        service = _start(_load_everything(config_path), running)
        systemd.notify("READY=1")
        while True:
            try:
                if signals.get(timeout=service.tick()) != signal.SIGHUP:
                    break
            except queue.Empty:
                continue
            systemd.notify("RELOADING=1")
            service, outcome = _reload(config_path, service, running)
            systemd.notify("READY=1", f"STATUS={outcome}")
        systemd.notify("STOPPING=1")


def _load_everything(config_path: Path) -> "Settings":
    """Modules are never garbage, and searching them for some would hold up a frame now and then."""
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


def _reload(config_path: Path, service: "Service", running: ExitStack) -> tuple["Service", str]:
    from appliance.config import load

    try:
        settings = load(config_path)
    except ApplianceError as error:
        return service, _refuse(service, error)
    service.apply_masks(settings)
    if service.can_adopt(settings):
        service.adopt(settings)
    else:
        # An accelerator serves one user, so a new one can be tried only when the old has stopped.
        running.close()
        try:
            service = _start(settings, running, service)
        except ApplianceError as error:
            service = _start(service.settings, running, service)
            return service, _refuse(service, error)
    service.report_reload(None)
    log.info("reloaded %s", config_path)
    return service, "configuration reloaded"


def _refuse(service: "Service", error: ApplianceError) -> str:
    log.error("the new configuration is refused, and the old one keeps running:\n%s", error)
    outcome = f"new configuration refused: {str(error).splitlines()[0]}"
    service.report_reload(outcome)
    return outcome
