"""Converts a camera's zones, lines, ignored areas and privacy masks to JSON and to YAML."""

from collections.abc import Mapping
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from appliance.config import CameraSettings, Settings
from appliance.config.camera import MAX_SHAPES, SHAPE_KEYS
from appliance.config.document import Location, escape_variables
from appliance.config.fields import MAX_NAME_BYTES, problem_of
from appliance.config_warnings import find_page_warnings
from appliance.errors import ApplianceError
from appliance.geometry import USUAL_ASPECT, crossing_directions
from appliance.schedule import Window

_SECONDS = "Type a number of seconds above 0."
_NAME = (
    f"Type a name of up to {MAX_NAME_BYTES} plain letters. It cannot hold / \\ + or #, or start "
    "with . or $."
)
# By the form's field. The schema's own messages are about the file.
_ADVICE = {
    "name": _NAME,
    "names": _NAME,
    "loitering": _SECONDS,
    "inactivity": _SECONDS,
    "left_object": _SECONDS,
    "crowd": "Type a whole number of people, from 1.",
    "schedule": "Type days, hours or both, such as: 19:00-06:00; sat-sun",
}
_ADVICE_BY_CAUSE = {
    "on one line": "Its corners lie on one line. Drag one of them aside.",
    "same point": "Both ends are in the same place. Drag one of them.",
    "is crossed": "A name is for a direction that this line no longer has. Clear that name.",
    "at most 100 items": f"A camera can have {MAX_SHAPES} of each kind of shape. Remove some.",
}


class ShapeError(ApplianceError):
    def __init__(self, message: str, place: Location) -> None:
        """`place` is a key such as `zones`, then the shape's name or index, then its field."""
        super().__init__(message)
        self.place = place


def shapes_of(camera: CameraSettings) -> dict[str, Any]:
    """As they would be written in the file, with no rule that has its default."""
    return {key: _to_plain(getattr(camera, key)) for key in SHAPE_KEYS}


def with_shapes(camera: CameraSettings, shapes: Mapping[str, Any]) -> CameraSettings:
    """Checks them by the file's schema. Nothing else is taken from `shapes`."""
    try:
        given = {key: shapes.get(key) for key in SHAPE_KEYS}
        checked = CameraSettings.model_validate({"source": "webcam", **given})
    except ValidationError as error:
        raise _shape_error(error.errors()[0]) from None
    return camera.model_copy(update={key: getattr(checked, key) for key in SHAPE_KEYS})


def review(
    settings: Settings, name: str, drawn: Mapping[str, Any], indent: int | None = 4
) -> dict[str, Any]:
    """What the page shows of a drawing: its YAML, the warnings and each line's directions.

    `drawn` holds the shapes and, once the page has a picture, that picture's `aspect`. `indent` is
    that of the camera's keys in the file, or None if they are in braces.
    """
    camera = with_shapes(settings.cameras[name], drawn)
    aspect = drawn.get("aspect")
    if not (isinstance(aspect, int | float) and 0.01 <= aspect <= 100):
        aspect = None
    shapes = _escaped(shapes_of(camera))
    if indent is None:
        keys = _dump(shapes, default_flow_style=True).strip()[1:-1]
    else:
        keys = "".join(" " * indent + line for line in _dump(shapes).splitlines(keepends=True))
    return {
        "keys": keys,
        "file": _dump({"cameras": {name: shapes}}),
        "warnings": find_page_warnings(settings, name, camera, aspect),
        "directions": {
            key: sorted(crossing_directions(line.start, line.end, aspect or USUAL_ASPECT))
            for key, line in camera.lines.items()
        },
    }


def _shape_error(details: ErrorDetails) -> ShapeError:
    place: Location = tuple("name" if part == "[key]" else part for part in details["loc"])
    message = problem_of(details)
    advice = next((text for cause, text in _ADVICE_BY_CAUSE.items() if cause in message), None)
    field = str(place[2]) if len(place) > 2 else ""
    return ShapeError(_ADVICE.get(field) or advice or f"{message[:1].upper()}{message[1:]}.", place)


def _to_plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return {
            field.alias or key: _to_plain(getattr(value, key))
            for key, field in type(value).model_fields.items()
            if getattr(value, key) != field.get_default(call_default_factory=True)
        }
    if isinstance(value, Window):
        return value.text
    if isinstance(value, dict):
        return {key: _to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_to_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return escape_variables(value) if isinstance(value, str) else value


def _dump(value: Any, **options: Any) -> str:
    text: str = yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1_000_000, **options
    )
    return text


class _Dumper(yaml.SafeDumper):
    """A polygon stays on one line."""

    def represent_list(self, items: Any) -> yaml.SequenceNode:
        holds_polygons = (
            bool(items) and isinstance(items[0], list) and isinstance(items[0][0], list)
        )
        return self.represent_sequence("tag:yaml.org,2002:seq", items, not holds_polygons)

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


_Dumper.add_representer(list, _Dumper.represent_list)
