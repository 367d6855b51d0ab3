"""`appliance watch`: every device on a broker, and their events."""

import contextlib
import logging
import re
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from rich.console import Console
from rich.live import Live

from appliance.config import load
from appliance.config.fields import problem_of
from appliance.config.settings import MqttSettings
from appliance.errors import ApplianceError, UsageError
from appliance.fleet.display import PlainLines, json_line, render_screen
from appliance.fleet.listener import Listener, caveat
from appliance.fleet.state import Device, Fleet, ReceivedEvent

REDRAW_S = 0.5


def watch(*, config_path: Path | None, as_json: bool, **options: Any) -> None:
    """Runs until it is interrupted. `options` name the broker, where no configuration does."""
    settings = _broker_settings(config_path, options)
    broker = f"{settings.host}:{settings.port}"
    # The listener's problem says what the client would log.
    logging.getLogger("appliance.publish").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt), Listener(settings) as listener:
            if as_json or not sys.stdout.isatty():
                if warning := caveat(settings):
                    print(warning, file=sys.stderr)
                _print_lines(listener, broker, json_line if as_json else PlainLines())
            else:
                _show_screen(listener, broker, caveat(settings))
    except ApplianceError as error:
        raise (error if config_path else ApplianceError(_as_options(str(error)))) from None


def _as_options(advice: str) -> str:
    """Advice about a broker names keys of the file, which this user did not give."""
    keys = r"\bmqtt\.(?:tls\.)?(host|port|username|password_file|password|tls|ca|cert)\b(?![.:])"
    return re.sub(keys, lambda key: "--" + key[1].replace("_", "-"), advice)


def _broker_settings(config_path: Path | None, options: dict[str, Any]) -> MqttSettings:
    given = {name: value for name, value in options.items() if value}
    if config_path:
        # The password may come from the environment unasked, so it is no sign of a mistake.
        if conflicting := sorted(given.keys() - {"password"}):
            raise UsageError(f"give --config or --{conflicting[0].replace('_', '-')}, not both")
        if not (mqtt := load(config_path, check_files=False).mqtt).is_on:
            raise UsageError(f'{config_path} has "mqtt: false", so there is no broker to watch')
        return mqtt
    if "password_file" in given or "username" not in given:
        given.pop("password", None)
    if files := {name: given.pop(name) for name in ("ca", "cert", "key") if name in given}:
        given["tls"] = files
    try:
        return MqttSettings.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        option = f"--{first['loc'][-1]}: ".replace("_", "-") if first["loc"] else ""
        raise UsageError(option + problem_of(first)) from None


def _print_lines(
    listener: Listener, broker: str, line_for: Callable[[ReceivedEvent | Device], str | None]
) -> None:
    fleet = Fleet()
    last_status = None
    while True:
        if (state := listener.problem or f"watching {broker}") != last_status:
            print(last_status := state, file=sys.stderr, flush=True)
        for topic, payload in listener.take(REDRAW_S):
            if (update := fleet.receive(topic, payload)) and (line := line_for(update)):
                print(line)
        sys.stdout.flush()


def _show_screen(listener: Listener, broker: str, warning: str | None) -> None:
    fleet, console = Fleet(), Console()
    with Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            drawing = render_screen(fleet, broker, listener.problem, console.height, warning)
            live.update(drawing, refresh=True)
            redraw_at = time.monotonic() + REDRAW_S
            while (left_s := redraw_at - time.monotonic()) > 0:
                for topic, payload in listener.take(left_s):
                    fleet.receive(topic, payload)
