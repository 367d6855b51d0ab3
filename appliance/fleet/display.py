"""The table of devices above the stream of events. Only what fits is laid out.

One line for each event, and for each report of a device.
"""

import json
from datetime import datetime, timezone

from rich.console import Group
from rich.rule import Rule
from rich.table import Column, Table
from rich.text import Text

from appliance.fleet.state import HOT_C, Arrival, Device, Fleet

MAX_TEXT = 300


def printable(text: str) -> str:
    """No escape sequence, line break or change of writing direction reaches the terminal."""
    text = text[:MAX_TEXT]
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def event_fields(arrival: Arrival) -> list[str]:
    event = arrival.event
    return [
        f"{event.time.astimezone():%H:%M:%S}",
        printable(f"{arrival.device}/{event.camera}" if event.camera else arrival.device),
        printable(event.heading),
        printable(event.ended or event.phase),
        printable(event.reason),
    ]


def json_line(news: Arrival | Device) -> str:
    if isinstance(news, Arrival):
        return json.dumps(news.message)
    return json.dumps(
        {
            "type": "device",
            "device": news.name,
            "online": news.online,
            "trouble": [text for _, text in news.troubles()],
            "fps": news.fps,
            **news.stats.model_dump(include={"cpu_percent", "temperature_c", "outbox"}),
        }
    )


class PlainLines:
    """For a pipe or a log: every event, and a device only when its status changes."""

    def __init__(self) -> None:
        self._statuses: dict[str, str] = {}

    def __call__(self, news: Arrival | Device) -> str | None:
        if isinstance(news, Arrival):
            return "  ".join(event_fields(news))
        line = printable(f"{news.name}: {status(news)}")
        is_unknown = news.online is None and not (news.troubles() or news.name in self._statuses)
        if is_unknown or self._statuses.get(news.name) == line:
            return None
        self._statuses[news.name] = line
        return line


def status(device: Device) -> str:
    troubles = dict.fromkeys(text for _, text in device.troubles())
    return ", ".join(troubles) or ("online" if device.online else "unknown")


_CHROME_ROWS = 5
_TROUBLE_STYLES = ("bold white on red", "bold red", "red", "yellow")
_EVENT_STYLES = {"action": "bold red", "inactivity": "bold red", "anomaly": "magenta"}
_EVENT_STYLES |= {"presence": "cyan", "crossing": "green", "health": "red"}


def screen(
    fleet: Fleet, broker: str, problem: str | None, height: int, caveat: str | None = None
) -> Group:
    rows = max(2, height - _CHROME_ROWS - bool(caveat))
    devices = fleet.trouble_first()
    shown = devices[: rows * 3 // 5]
    hidden = len(devices) - len(shown)
    note = f"and {hidden:,} more" if hidden else "" if devices else "No device has reported yet."
    return Group(
        _summary(fleet, broker, problem),
        *([Text(caveat, "yellow", no_wrap=True, overflow="ellipsis")] if caveat else []),
        _devices(shown),
        Text(note, "dim"),
        Rule("Events", align="left", style="dim"),
        _events(list(fleet.recent)[len(shown) - rows :]),
    )


def _summary(fleet: Fleet, broker: str, problem: str | None) -> Text:
    devices = fleet.devices.values()
    counts = {
        f"of {len(devices):,} online": sum(bool(device.online) for device in devices),
        "in trouble": sum(bool(device.troubles()) for device in devices),
        "events": fleet.events,
        **({"malformed": fleet.skipped} if fleet.skipped else {}),
    }
    facts = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    news = (printable(problem), "bold red") if problem else facts
    return Text.assemble((broker, "bold"), "  ", news, no_wrap=True, overflow="ellipsis")


def _devices(devices: list[Device]) -> Table:
    table = Table(
        Column("Device", ratio=3, no_wrap=True),
        Column("Status", ratio=3, no_wrap=True),
        *(
            Column(name, width=width, justify="right", no_wrap=True)
            for name, width in (("FPS", 4), ("CPU", 4), ("Temp", 4), ("Outbox", 6))
        ),
        Column("Last event", ratio=5, no_wrap=True),
        box=None,
        expand=True,
        pad_edge=False,
        header_style="underline",
    )
    for device in devices:
        stats, troubles = device.stats, device.troubles()
        is_hot = (stats.temperature_c or 0) >= HOT_C
        table.add_row(
            Text(printable(device.name)),
            Text(
                printable(status(device)), _TROUBLE_STYLES[troubles[0][0]] if troubles else "green"
            ),
            _figure(device, device.fps, "{:.1f}"),
            _figure(device, stats.cpu_percent, "{:.0f}%"),
            _figure(device, stats.temperature_c, "{:.0f}°", "yellow" if is_hot else ""),
            _figure(device, stats.outbox, "{}"),
            Text(_last_event(device)),
        )
    return table


def _figure(device: Device, value: float | None, form: str, style: str = "") -> Text:
    """An offline device's figures are old, and would mislead."""
    if value is None or device.online is False:
        return Text("-", "dim")
    return Text(form.format(value), style)


def _last_event(device: Device) -> str:
    if device.last_event is None:
        return ""
    age_s = max(0, int((datetime.now(timezone.utc) - device.last_event.time).total_seconds()))
    units = (("d", 86400), ("h", 3600), ("min", 60))
    age = next((f"{age_s // s} {unit}" for unit, s in units if age_s >= s), f"{age_s} s")
    return f"{printable(device.last_event.heading)}, {age} ago"


def _events(arrivals: list[Arrival]) -> Table:
    table = Table.grid(
        Column(width=8, no_wrap=True),
        Column(ratio=3, no_wrap=True),
        Column(ratio=3, no_wrap=True),
        Column(width=8, no_wrap=True),
        Column(ratio=6, no_wrap=True),
        padding=(0, 2),
        expand=True,
    )
    for arrival in arrivals:
        styles = ("dim", "", _EVENT_STYLES.get(arrival.event.type, "yellow"), "", "dim")
        table.add_row(*map(Text, event_fields(arrival), styles))
    return table
