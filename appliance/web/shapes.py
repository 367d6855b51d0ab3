"""Converts a camera's zones, lines, ignored areas and privacy masks to JSON and to YAML."""

import re
from collections.abc import Mapping
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from appliance.config import CameraSettings, Settings
from appliance.config_warnings import find_page_warnings
from appliance.errors import ApplianceError
from appliance.geometry import USUAL_ASPECT, crossing_directions
from appliance.schedule import Window

_SHAPE_KEYS = ("zones", "lines", "ignore", "privacy")


def shapes_of(camera: CameraSettings) -> dict[str, Any]:
    """As they would be written in the file, with no key that has its default."""
    return {
        shape_key: _to_plain(value)
        for shape_key in _SHAPE_KEYS
        if (value := getattr(camera, shape_key))
    }


def review(settings: Settings, name: str, drawn: Mapping[str, Any]) -> dict[str, Any]:
    """What the page shows of a drawing: its YAML, the warnings and each line's directions.

    `drawn` holds the shapes and, once the page has a picture, that picture's `aspect`.
    """
    shapes = _validate(drawn)
    aspect = drawn.get("aspect")
    if not (isinstance(aspect, int | float) and 0.01 <= aspect <= 100):
        aspect = None
    camera = settings.cameras[name].model_copy(update={s: getattr(shapes, s) for s in _SHAPE_KEYS})
    return {
        "yaml": to_yaml(name, camera),
        "warnings": find_page_warnings(settings, name, camera, aspect),
        "directions": {
            key: sorted(crossing_directions(line.start, line.end, aspect or USUAL_ASPECT))
            for key, line in camera.lines.items()
        },
    }


def _validate(shapes: Mapping[str, Any]) -> CameraSettings:
    """With the file's schema, so that what is pasted will load."""
    try:
        given = {shape_key: shapes.get(shape_key) for shape_key in _SHAPE_KEYS}
        return CameraSettings.model_validate({"source": "webcam", **given})
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"] if part != "[key]")
        raise ApplianceError(f"{place}: {first['msg'].removeprefix('Value error, ')}") from None


def to_yaml(name: str, camera: CameraSettings) -> str:
    document = {"cameras": {name: _escape_variables(shapes_of(camera))}}
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)


def _to_plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return {
            field.alias or key: _to_plain(getattr(value, key))
            for key, field in type(value).model_fields.items()
            if getattr(value, key) != field.get_default(call_default_factory=True)
        }
    if isinstance(value, Window):
        return str(value)
    if isinstance(value, dict):
        return {key: _to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_to_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _escape_variables(value: Any) -> Any:
    """In a value, though not in a key, the file takes `${NAME}` from the environment."""
    if isinstance(value, dict):
        return {key: _escape_variables(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escape_variables(item) for item in value]
    return re.sub(r"\$\{\w+\}", r"$\g<0>", value) if isinstance(value, str) else value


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
