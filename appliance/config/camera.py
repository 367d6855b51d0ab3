"""The schema of one camera: its source, its events, and its zones and lines."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from appliance.config.fields import (
    FilePath,
    Name,
    OneOrMany,
    Point,
    Polygon,
    Seconds,
    Section,
    require_file,
)
from appliance.config.url import Address
from appliance.events import Kind
from appliance.geometry import USUAL_ASPECT, Direction, crossing_directions
from appliance.schedule import Window

ATTACHED_KINDS = ("picamera", "csi", "webcam")
MIN_SIDE_PX = 64
MAX_SIDE_PX = 8192
DOWN_AFTER_S = 30.0

Action = Literal["fall", "fight", "run", "walk"]

MAX_ABSENCES = 20
SHAPE_KEYS = ("zones", "lines", "ignore", "privacy")
"""The keys of a camera that the page may save."""
MAX_SHAPES = 100
"""Zones, lines, ignored areas and privacy masks each have this limit, for one camera."""


@dataclass(frozen=True, slots=True)
class Attached:
    """A camera on this board, counted among those of its kind."""

    kind: str
    index: int = 0

    def __str__(self) -> str:
        return f"{self.kind}:{self.index}" if self.index else self.kind


@dataclass(frozen=True, slots=True)
class Device:
    """A V4L2 device. It need not exist yet."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)


Source = Attached | Device | Address | Path
"""The text and the `repr` of each are safe to show."""


def parse_source(given: Any, info: ValidationInfo) -> Source:
    if isinstance(given, Path):
        return require_file(given, info)
    if not isinstance(given, str) or not (text := given.strip()):
        raise ValueError("expected picamera, csi, webcam, /dev/..., a URL or a file")
    if attached := re.fullmatch(rf"({'|'.join(ATTACHED_KINDS)})(?::([0-9]{{1,2}}))?", text.lower()):
        return Attached(attached[1], int(attached[2] or 0))
    if re.match(r"\w+://", text):
        return Address.parse(text)
    if text.startswith("/dev/") and not text.startswith("/dev/shm/"):
        return Device(Path(text))
    try:
        return require_file(Path(text), info)
    except ValueError:
        if re.search("[@?=]|:/", text) or re.match(r"(rtsp|http)s?:|[0-9.]{7,}[:/]", text):
            # A mistyped URL, which may hold a password and so is not repeated.
            raise ValueError(
                "this is neither a file nor a URL that begins with rtsp://, rtsps://, http:// "
                "or https://"
            ) from None
        if close := difflib.get_close_matches(text.lower(), ATTACHED_KINDS, n=1):
            raise ValueError(f'there is no file "{text}"; did you mean "{close[0]}"?') from None
        raise


def _parse_size(given: Any) -> tuple[int, int]:
    text = "x".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    sides = re.fullmatch(r"([0-9]{1,5}) ?[xX\u00d7] ?([0-9]{1,5})", text)
    if not sides:
        raise ValueError("a size is a width and a height in pixels, such as 1280x720")
    width, height = int(sides[1]), int(sides[2])
    if any(side % 2 or not MIN_SIDE_PX <= side <= MAX_SIDE_PX for side in (width, height)):
        raise ValueError(f"each side must be even, from {MIN_SIDE_PX} to {MAX_SIDE_PX}")
    return width, height


def _check_rotation(degrees: int) -> int:
    if degrees % 90:
        raise ValueError("use 0, 90, 180 or 270, in degrees clockwise")
    return degrees % 360


def _is_false(given: Any) -> bool:
    return str(given).lower() in {"false", "no", "off"}


def _false_as_none(given: Any) -> Any:
    return "none" if _is_false(given) else given


class SourceSettings(Section):
    """How to connect to a camera. A reload that changes one of these keys reconnects it."""

    source: Annotated[Source, PlainValidator(parse_source)]
    loop: bool = False
    doze: bool = False
    size: Annotated[tuple[int, int], PlainValidator(_parse_size)] | None = None
    fps: Annotated[float, Field(ge=0.2, le=120)] | None = None
    rotate: Annotated[int, AfterValidator(_check_rotation)] = 0
    flip: Annotated[Literal["none", "horizontal", "vertical"], BeforeValidator(_false_as_none)] = (
        "none"
    )
    decoder: Literal["auto", "software"] = "auto"
    username: str | None = None
    password: SecretStr | None = None
    certificate: FilePath | None = None

    @property
    def address(self) -> Address | None:
        """A network camera's, with the login from wherever it was given."""
        if not isinstance(self.source, Address):
            return None
        if self.password is None:
            return self.source
        username = self.username or self.source.username or ""
        return self.source.with_login(username, self.password.get_secret_value())

    @model_validator(mode="after")
    def _check_keys_for_source(self) -> "SourceSettings":
        attached = isinstance(self.source, Attached | Device)
        scheme = self.address.scheme if self.address else ""
        rules = (
            ("loop", self.loop, isinstance(self.source, Path), "a file"),
            ("doze", self.doze, not attached, "a URL or a file, which have key frames"),
            ("size", self.size, attached, "a camera on this board"),
            ("fps", self.fps, attached or "http" in scheme, "a camera on this board or a JPEG URL"),
            ("decoder", self.decoder != "auto", scheme or attached, "a URL or a webcam"),
            ("password", self.password, scheme, "a URL"),
            ("username", self.username, self.password, 'a camera with "password"'),
            ("certificate", self.certificate, scheme.endswith("s"), "rtsps:// and https://"),
        )
        wrong = [
            f'"{key}" is only for {where}'
            for key, is_set, applies, where in rules
            if is_set and not applies
        ]
        if wrong:
            raise ValueError(f"{'; '.join(wrong)}; remove it")
        return self


def _parse_window(given: Any) -> Window:
    if not isinstance(given, str):
        raise ValueError('write each entry as text in quotes, such as "mon-fri 08:00-18:00"')
    return Window.parse(given)


def _check_action_label(label: str) -> str:
    """Any label may have been taught, so only a likely misspelling of a built-in one is refused."""
    close = difflib.get_close_matches(label.lower(), get_args(Action), n=1, cutoff=0.85)
    if close and label != close[0]:
        raise ValueError(f'unknown action "{label}"; did you mean "{close[0]}"?')
    return label


Schedule = Annotated[tuple[Annotated[Window, PlainValidator(_parse_window)], ...], OneOrMany]
Kinds = Annotated[tuple[Kind, ...], OneOrMany]
Polygons = Annotated[tuple[Polygon, ...], Field(max_length=MAX_SHAPES)]


class ZoneSettings(Section):
    polygon: Polygon
    kinds: Kinds = ("person", "vehicle")
    schedule: Schedule = ()
    intrusion: bool = False
    loitering: Seconds | None = None
    inactivity: Seconds | None = None
    left_object: Seconds | None = None
    crowd: Annotated[int, Field(ge=1)] | None = None
    exclude: Annotated[
        tuple[Annotated[str, AfterValidator(_check_action_label)], ...], OneOrMany
    ] = ()


class LineSettings(Section):
    start: Point = Field(alias="from")
    end: Point = Field(alias="to")
    kinds: Kinds = ("person", "vehicle")
    names: dict[Direction, Name] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_line(self) -> "LineSettings":
        if self.start == self.end:
            raise ValueError('"from" and "to" are the same point; move one of them')
        # Any other line's directions depend on the picture's shape, so they get only a warning.
        is_horizontal, is_vertical = self.start[1] == self.end[1], self.start[0] == self.end[0]
        reported = crossing_directions(self.start, self.end, USUAL_ASPECT)
        if (is_horizontal or is_vertical) and self.names.keys() - reported:
            first, second = sorted(reported)
            raise ValueError(
                f'{"a level" if is_horizontal else "an upright"} line is crossed "{first}" or '
                f'"{second}"; use those in "names"'
            )
        return self


def _parse_down_after(given: Any) -> Any:
    """`true` would otherwise count as one second."""
    word = str(given).lower()
    if word in {"0", "0.0"}:
        raise ValueError("use a number of seconds above 0, or false to turn it off")
    return DOWN_AFTER_S if word in {"true", "yes", "on"} else None if _is_false(given) else given


class CameraSettings(SourceSettings):
    events: Annotated[tuple[Literal["presence", "action", "anomaly", "tamper"], ...], OneOrMany] = (
        "presence",
        "action",
        "anomaly",
        "tamper",
    )
    actions: Annotated[tuple[Action, ...], OneOrMany] = ("fall", "fight")
    down_after: Annotated[Seconds | None, BeforeValidator(_parse_down_after)] = DOWN_AFTER_S
    false_alarms_per_day: Annotated[float, Field(gt=0, le=1000)] = 1.0
    evidence: Literal["none", "snapshots", "clips"] = "snapshots"
    schedule: Schedule = ()
    absence: Annotated[Schedule, Field(max_length=MAX_ABSENCES)] = ()
    ignore: Polygons = ()
    privacy: Polygons = ()
    zones: dict[Name, ZoneSettings] = Field(default_factory=dict, max_length=MAX_SHAPES)
    lines: dict[Name, LineSettings] = Field(default_factory=dict, max_length=MAX_SHAPES)

    @property
    def finds_falls(self) -> bool:
        return "action" in self.events and "fall" in self.actions

    @classmethod
    def defaults(cls) -> "CameraSettings":
        """For recordings that are analysed with no configuration."""
        return cls.model_validate({"source": "webcam"})
