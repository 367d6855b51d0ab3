"""The table of devices above the stream of events. Only what fits is laid out."""

from datetime import datetime, timezone

from rich.console import Group
from rich.rule import Rule
from rich.table import Column, Table
from rich.text import Text

from appliance.fleet.fleet import HOT_C, Arrival, Device, Fleet
from appliance.fleet.lines import event_fields, printable, status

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
