"""`appliance demo`: the service, a broker and a subscriber in one process."""

import hashlib
import json
import logging
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from appliance.commands.run import PageHost
from appliance.config import CameraSettings, Settings, load
from appliance.config.fields import problem_of
from appliance.config.settings import data_home
from appliance.errors import ApplianceError, UsageError
from appliance.fleet.display import printable
from appliance.fleet.listener import Listener
from appliance.publish.embedded_broker import HOST, embedded_broker, free_port
from appliance.service import systemd
from appliance.service.control import state_lock
from appliance.service.pool import WorkerPool
from appliance.service.service import Service
from appliance.storage import make_private_folder
from appliance.web.saving import Saver

NAME = "demo"
"""Of the device and of its camera."""
_SCENE = Path(__file__).parents[1] / "demo.mp4"
# Not 1883, where a broker that is restarting would lose its clients to this one.
_BROKER_PORT = 18830
_PAGE_PORT = 8080
_POLL_S = 0.2
_FIRST_CONFIG = f"cameras:\n  {NAME}:\n    evidence: clips\n"
_SAVED = "saved"
"""An empty file, which says that the demo's folder is to be kept."""


def demo(source: str | None, config: Path | None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    systemd.set_up_logging()
    with suppress(KeyboardInterrupt), ExitStack() as parts:
        parsed = _parse_source(source) if source else None
        folder = parts.enter_context(_folder(f"{parsed} {config and config.absolute()}"))
        config = config or _own_config(folder)
        broker_port = free_port(_BROKER_PORT)
        complete = _completer(parsed, folder, broker_port)
        settings = load(config, complete=complete)
        if NAME in settings.cameras and settings.cameras[NAME].source == _SCENE:
            _print_status("Playing a simulated scene: someone walks in, falls, gets up and leaves.")
        if (folder / _SAVED).exists():
            _print_status(f"Going on from the last save. To start afresh, delete {folder}")
        mqtt, listener = settings.mqtt, None
        if (mqtt.host, mqtt.port) == (HOST, broker_port):
            parts.enter_context(embedded_broker(broker_port))
            # The status below says where it is, and its MQTT version is of no concern.
            logging.getLogger("appliance.publish.client").setLevel(logging.WARNING)
        if mqtt.is_on:
            listener = parts.enter_context(Listener(mqtt))
            parts.callback(_print_arrivals, listener, settings, 0.5)
        pool = parts.enter_context(closing(WorkerPool()))
        service = parts.enter_context(Service(settings, pool))
        saver = Saver(config, is_demo=True, complete=complete, on_save=(folder / _SAVED).touch)
        host = parts.enter_context(PageHost(saver))
        host.open(service)
        page = f" The page is at {host.url}" if host.url else ""
        broker = f"The broker is at {mqtt.host}:{mqtt.port}" if listener else "There is no broker"
        _print_status(f"{broker}.{page}\nCtrl-C stops.")
        while listener:
            _print_arrivals(listener, settings, service.tick())
        _print_events(service)


@contextmanager
def _folder(purpose: str) -> Iterator[Path]:
    """One for each source and file. It is kept once the page has saved, and otherwise removed."""
    name = hashlib.sha256(os.fsencode(purpose)).hexdigest()[:12]
    folder = data_home() / "appliance-demo" / name
    with ExitStack() as stack:
        try:
            make_private_folder(folder)
            stack.enter_context(state_lock(folder))
        except (OSError, ApplianceError):
            _print_status(f"{folder} is in use or cannot be written, so nothing will be kept.")
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="appliance-")))
        try:
            yield folder
        finally:
            if not (folder / _SAVED).exists():
                shutil.rmtree(folder, ignore_errors=True)


def _own_config(folder: Path) -> Path:
    if not (path := folder / "appliance.yaml").exists():
        path.write_text(_FIRST_CONFIG)
    return path


def _completer(source: str | Path | None, folder: Path, broker_port: int) -> Callable[[Any], Any]:
    """Fills in what the demo's file leaves out."""
    page_port = free_port(_PAGE_PORT)

    def complete(given: Any) -> Any:
        given = given or {}
        if not isinstance(given, dict) or not isinstance(given.get("cameras") or {}, dict):
            return given
        cameras = given.get("cameras") or {NAME: None}
        own = cameras.get(NAME) or {}
        if (source or NAME in cameras) and isinstance(own, dict):
            if source:
                own = {"loop": isinstance(source, Path)} | own | {"source": source}
            elif "source" not in own:
                own = {"source": _SCENE, "loop": True} | own
            cameras = cameras | {NAME: own}
        defaults = {
            "device": NAME,
            "state_dir": folder / "state",
            "mqtt": {"host": HOST, "port": broker_port, "home_assistant": False},
            "web": {"port": page_port},
        }
        return defaults | given | {"cameras": cameras}

    return complete


def _parse_source(source: str) -> str | Path:
    """A file is found from here, and not from the configuration's folder."""
    try:
        parsed = CameraSettings.model_validate({"source": source}).source
    except ValidationError as error:
        problem = problem_of(error.errors()[0]).partition("; a relative")
        raise UsageError(f"SOURCE: {problem[0]}") from None
    return parsed if isinstance(parsed, Path) else source


def _print_arrivals(listener: Listener, settings: Settings, seconds: float) -> None:
    until_s = time.monotonic() + seconds
    while (left_s := until_s - time.monotonic()) > 0:
        for topic, payload in listener.take(left_s):
            device, *_, subject = topic.split("/")
            if device == settings.device and subject in ("events", "available"):
                text = printable(payload.decode(errors="replace"), limit=None)
                print(f"{settings.mqtt.prefix}/{topic} {text}", flush=True)


def _print_events(service: Service) -> None:
    """With no broker, from the list that the page shows."""
    printed: set[tuple[str, str]] = set()
    while True:
        time.sleep(min(max(service.tick(), 0.0), _POLL_S))
        recent = {(each["id"], each["phase"]): each for each in reversed(service.recent_events())}
        for key, message in recent.items():
            if key not in printed:
                print(json.dumps(message), flush=True)
        printed = set(recent)


def _print_status(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
