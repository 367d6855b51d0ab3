"""`appliance demo`: the service, a broker and a subscriber in one process."""

import json
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from appliance.commands.run import open_page
from appliance.config import CameraSettings, Settings, load
from appliance.embedded_broker import HOST, embedded_broker, free_port
from appliance.errors import UsageError
from appliance.fleet.display import printable
from appliance.fleet.listener import Listener
from appliance.service import systemd
from appliance.service.service import Service

NAME = "demo"
"""Of the device and of its camera."""
_SCENE = Path(__file__).parents[1] / "demo.mp4"
# Not 1883, where a broker that is restarting would lose its clients to this one.
_BROKER_PORT = 18830
_PAGE_PORT = 8080
_POLL_S = 0.2


def demo(source: str | None, config: Path | None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    systemd.set_up_logging()
    with suppress(KeyboardInterrupt), ExitStack() as parts:
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="appliance-demo-")))
        broker_port = free_port(_BROKER_PORT)
        settings = _settings(source, config, folder, broker_port)
        mqtt, listener = settings.mqtt, None
        if (mqtt.host, mqtt.port) == (HOST, broker_port):
            parts.enter_context(embedded_broker(broker_port))
        if mqtt.is_on:
            listener = parts.enter_context(Listener(mqtt))
            parts.callback(_print_arrivals, listener, settings, 0.5)
        service = parts.enter_context(Service(settings))
        page_url = open_page(service, parts)
        page = f" The page is at {page_url}" if page_url else ""
        broker = f"The broker is at {mqtt.host}:{mqtt.port}" if listener else "There is no broker"
        _print_status(f"{broker}.{page}\nCtrl-C stops.")
        while listener:
            _print_arrivals(listener, settings, service.tick())
        _print_events(service)


def _settings(source: str | None, config: Path | None, folder: Path, broker_port: int) -> Settings:
    def complete(given: Any) -> Any:
        given = given or {}
        if not isinstance(given, dict) or not isinstance(given.get("cameras") or {}, dict):
            return given
        cameras = given.get("cameras") or {NAME: None}
        own = cameras.get(NAME) or {}
        if (source or NAME in cameras) and isinstance(own, dict):
            if source:
                parsed = _parse_source(source)
                own = {"loop": isinstance(parsed, Path)} | own | {"source": parsed}
            elif "source" not in own:
                own = _simulated() | own
            cameras = cameras | {NAME: own}
        defaults = {
            "device": NAME,
            "state_dir": folder / "state",
            "mqtt": {"host": HOST, "port": broker_port, "home_assistant": False},
            "web": {"port": free_port(_PAGE_PORT)},
        }
        return defaults | given | {"cameras": cameras}

    return load(config, complete=complete) if config else Settings.model_validate(complete(None))


def _parse_source(source: str) -> str | Path:
    """A file is found from here, and not from the configuration's folder."""
    try:
        parsed = CameraSettings.model_validate({"source": source}).source
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ").partition("; a relative")
        raise UsageError(f"SOURCE: {problem[0]}") from None
    return parsed if isinstance(parsed, Path) else source


def _simulated() -> dict[str, Any]:
    _print_status("Playing a simulated scene: someone walks in, falls, gets up and leaves.")
    return {"source": _SCENE, "loop": True}


def _print_arrivals(listener: Listener, settings: Settings, seconds: float) -> None:
    until_s = time.monotonic() + seconds
    while (left_s := until_s - time.monotonic()) > 0:
        for topic, payload in listener.take(left_s):
            device, *_, subject = topic.split("/")
            if device == settings.device and subject in ("events", "available"):
                text = "".join(map(printable, payload.decode(errors="replace")))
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
