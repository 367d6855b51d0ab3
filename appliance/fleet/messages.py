"""What `watch` needs of each message. Anything on a broker may be malformed or hostile."""

import json
import math
from datetime import datetime, timezone
from typing import Annotated, Any, NoReturn

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from appliance.titles import title

MAX_PAYLOAD_BYTES = 1024 * 1024
# A time at the calendar's very end cannot be moved to the local zone.
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=timezone.utc) for year in (1900, 9000))


class _Message(BaseModel):
    """Unknown keys pass, since other devices may run a newer release."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class EventMessage(_Message):
    id: str = Field(min_length=1)
    phase: str
    type: str
    label: str
    time: Annotated[AwareDatetime, Field(gt=_EARLIEST, lt=_LATEST)]
    camera: str = ""
    reason: str = ""
    direction: str | None = None
    ended: str | None = None
    test: bool = False

    @property
    def heading(self) -> str:
        return title(self.type, self.label, self.direction) + (" (test)" if self.test else "")


class CameraStats(_Message):
    fps: float | None = None


class Stats(_Message):
    cpu_percent: float | None = None
    temperature_c: float | None = None
    disk_free_mb: float | None = None
    outbox: int | None = None
    outbox_dropped: int | None = None
    disk_error: str | None = None
    too_large: list[str] | None = None
    name_shared: bool | None = None
    clock_set: bool | None = None
    cameras: dict[str, CameraStats] = Field(default_factory=dict)


class State(_Message):
    """Of a camera, or of the whole device."""

    open: list[EventMessage]
    last: dict[str, dict[str, EventMessage]]


def decode(payload: bytes) -> Any:
    """Strict JSON, so that it can be written out again. Raises ValueError for anything else."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise ValueError("too large")
    try:
        return json.loads(payload, parse_constant=_refuse, parse_float=_finite)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text} is not JSON")


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _refuse(text)
