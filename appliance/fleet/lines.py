"""One line for each event, and for each report of a device."""

import json

from appliance.fleet.fleet import Arrival, Device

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
