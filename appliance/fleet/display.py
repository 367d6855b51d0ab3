"""The output of `appliance watch`: a full-screen table, plain lines or JSON lines.

Only the rows that fit on the screen are laid out, so drawing stays quick with a large fleet.
"""

import json
from datetime import datetime, timezone

from rich.console import Group
from rich.rule import Rule
from rich.table import Column, Table
from rich.text import Text

from appliance.fleet.state import HOT_C, Device, Fleet, ReceivedEvent

MAX_TEXT_CHARACTERS = 300

# The summary, the table's heading, the note under it, the rule and one spare.
_FIXED_ROWS = 5
_SEVERITY_STYLES = ("bold white on red", "bold red", "red", "yellow")
_EVENT_STYLES = {
    "action": "bold red",
    "inactivity": "bold red",
    "absence": "bold red",
    "anomaly": "magenta",
}
_EVENT_STYLES |= {"presence": "cyan", "crossing": "green", "health": "red"}


def printable(text: str, limit: int | None = MAX_TEXT_CHARACTERS) -> str:
    """No escape sequence, line break or change of writing direction reaches the terminal."""
    text = text[:limit]
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def event_fields(received: ReceivedEvent) -> list[str]:
    event = received.event
    return [
        f"{event.time.astimezone():%H:%M:%S}",
        printable(f"{received.device}/{event.camera}" if event.camera else received.device),
        printable(event.heading),
        printable(event.ended or event.phase),
        printable(event.reason),
    ]


def json_line(update: ReceivedEvent | Device) -> str:
    if isinstance(update, ReceivedEvent):
        return json.dumps(update.message)
    return json.dumps(
        {
            "type": "device",
            "device": update.name,
            "online": update.online,
            "trouble": [text for _, text in update.problems()],
            "fps": update.fps,
            **update.stats.model_dump(include={"cpu_percent", "temperature_c", "outbox"}),
        }
    )


class PlainLines:
    """For a pipe or a log: every event, and a device only when its status changes."""

    def __init__(self) -> None:
        self._statuses: dict[str, str] = {}

    def __call__(self, update: ReceivedEvent | Device) -> str | None:
        if isinstance(update, ReceivedEvent):
            return "  ".join(event_fields(update))
        line = printable(f"{update.name}: {status(update)}")
        is_unknown = update.online is None and not (
            update.problems() or update.name in self._statuses
        )
        if is_unknown or self._statuses.get(update.name) == line:
            return None
        self._statuses[update.name] = line
        return line


def status(device: Device) -> str:
    problems = dict.fromkeys(text for _, text in device.problems())
    return ", ".join(problems) or ("online" if device.online else "unknown")


def render_screen(
    fleet: Fleet, broker: str, problem: str | None, height: int, limitation: str | None = None
) -> Group:
    rows = max(2, height - _FIXED_ROWS - bool(limitation))
    devices = fleet.by_severity()
    shown = devices[: rows * 3 // 5]
    hidden = len(devices) - len(shown)
    note = f"and {hidden:,} more" if hidden else "" if devices else "No device has reported yet."
    return Group(
        _summary(fleet, broker, problem),
        *([Text(limitation, "yellow", no_wrap=True, overflow="ellipsis")] if limitation else []),
        _device_table(shown),
        Text(note, "dim"),
        Rule("Events", align="left", style="dim"),
        _event_table(list(fleet.recent)[len(shown) - rows :]),
    )


def _summary(fleet: Fleet, broker: str, problem: str | None) -> Text:
    devices = fleet.devices.values()
    counts = {
        f"of {len(devices):,} online": sum(bool(device.online) for device in devices),
        "in trouble": sum(bool(device.problems()) for device in devices),
        "events": fleet.events,
        **({"malformed": fleet.skipped} if fleet.skipped else {}),
    }
    facts = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    text = (printable(problem), "bold red") if problem else facts
    return Text.assemble((broker, "bold"), "  ", text, no_wrap=True, overflow="ellipsis")


def _device_table(devices: list[Device]) -> Table:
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
        stats, problems = device.stats, device.problems()
        is_hot = (stats.temperature_c or 0) >= HOT_C
        table.add_row(
            Text(printable(device.name)),
            Text(
                printable(status(device)), _SEVERITY_STYLES[problems[0][0]] if problems else "green"
            ),
            _number_cell(device, device.fps, "{:.1f}"),
            _number_cell(device, stats.cpu_percent, "{:.0f}%"),
            _number_cell(device, stats.temperature_c, "{:.0f}°", "yellow" if is_hot else ""),
            _number_cell(device, stats.outbox, "{}"),
            Text(_last_event(device)),
        )
    return table


def _number_cell(device: Device, value: float | None, form: str, style: str = "") -> Text:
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


def _event_table(received_events: list[ReceivedEvent]) -> Table:
    table = Table.grid(
        Column(width=8, no_wrap=True),
        Column(ratio=3, no_wrap=True),
        Column(ratio=3, no_wrap=True),
        Column(width=8, no_wrap=True),
        Column(ratio=6, no_wrap=True),
        padding=(0, 2),
        expand=True,
    )
    for received in received_events:
        styles = ("dim", "", _EVENT_STYLES.get(received.event.type, "yellow"), "", "dim")
        table.add_row(*map(Text, event_fields(received), styles))
    return table
