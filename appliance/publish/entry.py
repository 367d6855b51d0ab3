"""A message in the outbox, and what it is worth when there is no room for all."""

from dataclasses import dataclass
from typing import Any

Message = dict[str, Any]

_WORTH_BY_ACTION = {"fall": 4, "fight": 3, "walk": 0, "run": 0}
_WORTH_BY_TYPE = {"inactivity": 4, "tamper": 3, "health": 3, "crossing": 1, "presence": 0}
_USUAL_WORTH = 2


@dataclass(frozen=True, slots=True)
class Entry:
    """Its times count from a boot, so that they can be put right when the wall clock is."""

    number: int
    """Its place in the order of delivery."""
    start_number: int
    """That of its event's first message, which may be itself."""
    message: Message
    """`start` and `time` are filled in when it is sent."""
    boot: str
    start_s: float
    time_s: float
    epoch_s: float
    """The Unix time of the boot, as believed when it was queued."""
    anchor: int
    """The entry whose clock it shares: an end keeps to its start's, so that durations hold."""

    @property
    def worth(self) -> int | None:
        """None for a start, which may only be dropped together with its end."""
        return None if self.message["phase"] == "start" else importance(self.message)


def importance(message: Message) -> int:
    if message.get("test"):
        return 0
    if message["type"] == "action":
        return _WORTH_BY_ACTION.get(message["label"], _USUAL_WORTH)
    return _WORTH_BY_TYPE.get(message["type"], _USUAL_WORTH)
