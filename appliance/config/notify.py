"""The schema of `notify` and `heartbeat`."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from appliance import apprise_url
from appliance.config.fields import Name, OneOrMany, Section, checks_files, suggestion
from appliance.events import is_alarm

MAX_TARGETS = 20
MAX_ESCALATION_S = 24 * 3600

Delay = Annotated[float, Field(ge=0, le=MAX_ESCALATION_S)]
Names = Annotated[tuple[Name, ...], Field(min_length=1), OneOrMany]


class TargetSettings(Section):
    """One person or service that is notified."""

    url: SecretStr
    events: Names | None = None
    """Types, labels or `type:label`."""
    cameras: Names | None = None
    after: Delay = 0
    repeat: Delay = 0
    picture: bool = False
    answer: bool = False

    def takes(self, message: Mapping[str, Any]) -> bool:
        """An event of the whole device concerns every camera."""
        camera, event_type, label = message["camera"], message["type"], message["label"]
        if camera and self.cameras and camera not in self.cameras:
            return False
        if self.events:
            return not {event_type, label, f"{event_type}:{label}"}.isdisjoint(self.events)
        return is_alarm(event_type, label)

    @field_validator("url")
    @classmethod
    def _check_url(cls, given: SecretStr, info: ValidationInfo) -> SecretStr:
        url = given.get_secret_value().strip()
        if checks_files(info):
            apprise_url.check(url)
        return SecretStr(url)

    @field_validator("repeat")
    @classmethod
    def _check_repeat(cls, seconds: float) -> float:
        if 0 < seconds < 1:
            raise ValueError("expected 1 second or more, or 0 for no repeats")
        return seconds

    @field_validator("answer")
    @classmethod
    def _check_answer(cls, is_on: bool, info: ValidationInfo) -> bool:
        if is_on and checks_files(info) and "url" in info.data:
            apprise_url.ntfy_topic(info.data["url"].get_secret_value())
        return is_on


def check_target_cameras(targets: Collection[TargetSettings], cameras: Collection[str]) -> None:
    """Its error has the location of each fault within `notify`."""
    faults = [
        InitErrorDetails(
            type=PydanticCustomError(
                "camera",
                'there is no camera "{name}"; {advice}',
                {"name": name, "advice": suggestion(name, cameras)},
            ),
            loc=(index, "cameras"),
            input=name,
        )
        for index, target in enumerate(targets)
        for name in target.cameras or ()
        if name not in cameras
    ]
    if faults:
        raise ValidationError.from_exception_data("notify", faults)


def _as_targets(given: Any) -> Any:
    """One target may stand for a list, and a URL for its block."""
    targets = given if isinstance(given, list | tuple) else [given]
    return [{"url": each} if isinstance(each, str) else each for each in targets]


def _check_heartbeat(given: SecretStr) -> SecretStr:
    url = given.get_secret_value().strip()
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable() or " " in url:
        raise ValueError("expected a URL such as https://hc-ping.com/ID")
    return SecretStr(url)


Targets = Annotated[
    tuple[TargetSettings, ...], Field(max_length=MAX_TARGETS), BeforeValidator(_as_targets)
]
HeartbeatUrl = Annotated[SecretStr, AfterValidator(_check_heartbeat)]
