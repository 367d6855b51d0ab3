"""What one camera looks for, and where."""

import difflib
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from appliance.config.section import Name, OneOrMany, Point, Polygon, Seconds, Section
from appliance.config.source import SourceSettings
from appliance.geometry import USUAL_ASPECT, Direction, crossing_directions
from appliance.schedule import Window

MAX_SHAPES = 100
"""Of each sort, for one camera."""

Action = Literal["fall", "fight", "run", "walk"]


def _window(given: Any) -> Window:
    if not isinstance(given, str):
        raise ValueError('write each entry as text in quotes, such as "mon-fri 08:00-18:00"')
    return Window.parse(given)


def _action_label(label: str) -> str:
    """Any label may have been taught, so only a near miss of a built-in one is refused."""
    close = difflib.get_close_matches(label.lower(), get_args(Action), n=1, cutoff=0.85)
    if close and label != close[0]:
        raise ValueError(f'unknown action "{label}"; did you mean "{close[0]}"?')
    return label


Schedule = Annotated[tuple[Annotated[Window, PlainValidator(_window)], ...], OneOrMany]
Kinds = Annotated[tuple[Literal["person", "vehicle", "other"], ...], OneOrMany]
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
    exclude: Annotated[tuple[Annotated[str, AfterValidator(_action_label)], ...], OneOrMany] = ()


class LineSettings(Section):
    start: Point = Field(alias="from")
    end: Point = Field(alias="to")
    kinds: Kinds = ("person", "vehicle")
    names: dict[Direction, Name] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_length(self) -> "LineSettings":
        if self.start == self.end:
            raise ValueError('"from" and "to" are the same point; move one of them')
        # Any other line's directions depend on the picture's shape, so those are only warned of.
        is_level, is_upright = self.start[1] == self.end[1], self.start[0] == self.end[0]
        reported = crossing_directions(self.start, self.end, USUAL_ASPECT)
        if (is_level or is_upright) and self.names.keys() - reported:
            first, second = sorted(reported)
            raise ValueError(
                f'{"a level" if is_level else "an upright"} line is crossed "{first}" or '
                f'"{second}"; use those in "names"'
            )
        return self


class CameraSettings(SourceSettings):
    events: Annotated[tuple[Literal["presence", "action", "anomaly", "tamper"], ...], OneOrMany] = (
        "presence",
        "action",
        "anomaly",
        "tamper",
    )
    actions: Annotated[tuple[Action, ...], OneOrMany] = ("fall", "fight")
    false_alarms_per_day: Annotated[float, Field(gt=0, le=1000)] = 1.0
    evidence: Literal["none", "snapshots", "clips"] = "snapshots"
    schedule: Schedule = ()
    ignore: Polygons = ()
    privacy: Polygons = ()
    zones: dict[Name, ZoneSettings] = Field(default_factory=dict, max_length=MAX_SHAPES)
    lines: dict[Name, LineSettings] = Field(default_factory=dict, max_length=MAX_SHAPES)

    @classmethod
    def defaults(cls) -> "CameraSettings":
        """For recordings that are analysed with no configuration."""
        return cls.model_validate({"source": "webcam"})
