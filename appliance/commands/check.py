"""`appliance check`: validates a configuration, and prints its unarmed hours and its warnings."""

import sys
from collections.abc import Iterator
from pathlib import Path

from appliance.config import CameraSettings, load
from appliance.config_warnings import find_warnings
from appliance.schedule import Window, unarmed_windows


def check(config_path: Path) -> None:
    settings = load(config_path)
    print(f"{config_path}: valid; device {settings.device}, cameras {', '.join(settings.cameras)}")
    for name, camera in settings.cameras.items():
        for line in _schedule_lines(f"cameras.{name}", camera):
            print(line)
    for warning in find_warnings(settings):
        print(f"warning: {warning}", file=sys.stderr)


def _schedule_lines(key: str, camera: CameraSettings) -> Iterator[str]:
    if camera.schedule:
        has_fights = "action" in camera.events and "fight" in camera.actions
        note = "; no fight is reported then" if has_fights else ""
        yield f"{key}.schedule: {_describe_unarmed(camera.schedule, note)}"
    if camera.absence:
        times = " and ".join(map(str, camera.absence))
        yield f"{key}.absence: someone is expected to move during {times}"
    for name, zone in camera.zones.items():
        if zone.schedule:
            note = "; no inactivity is reported then" if zone.inactivity else ""
            yield f"{key}.zones.{name}.schedule: {_describe_unarmed(zone.schedule, note)}"


def _describe_unarmed(schedule: tuple[Window, ...], note: str) -> str:
    windows = unarmed_windows(schedule)
    return f"unarmed {', '.join(map(str, windows))}{note}" if windows else "always armed"
