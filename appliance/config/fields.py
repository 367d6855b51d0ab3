"""The base model and the field types that all sections of the schema share."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

MAX_NAME_BYTES = 64
MAX_POLYGON_POINTS = 200
MAX_MESSAGE_CHARACTERS = 1000


def problem_of(details: ErrorDetails) -> str:
    """A validator's own words, without pydantic's prefix."""
    return details["msg"].removeprefix("Value error, ")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """What to type in place of a word that is none of the choices."""
    choices = list(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f'did you mean "{close[0]}"?' if close else f"use one of: {', '.join(choices)}"


def truncate_message(message: str) -> str:
    """Cuts out the middle, since the beginning says where and the end says what to do."""
    half = MAX_MESSAGE_CHARACTERS // 2
    return f"{message[:half]}...{message[-half:]}" if len(message) > 2 * half else message


class Section(BaseModel):
    """A block of the file. Values arrive as text and take the type of their field."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, given: Any) -> Any:
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        # Pydantic reports an unknown key with its value, so the known keys replace the value.
        return {
            key: value if key in known else known
            for key, value in given.items()
            if value is not None or key not in known
        }


def _check_name(name: str) -> str:
    if not name.strip() or len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"a name needs 1 to {MAX_NAME_BYTES} bytes")
    if name[0] in ".$" or name != name.strip() or not name.isprintable() or set(name) & {*"/\\+#"}:
        raise ValueError(
            "this name is unsafe in a topic or a path; use letters, digits, - and _ (not "
            "/ \\ + #, a leading . or $, or a space at either end)"
        )
    return name


def resolve_path(path: Path, info: ValidationInfo) -> Path:
    """A relative path counts from the configuration file's folder."""
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    try:
        return folder / path.expanduser()
    except RuntimeError:
        raise ValueError(f"{path} names the home of an unknown user") from None


def checks_files(info: ValidationInfo) -> bool:
    """Whether the files that the configuration names must exist. See `loader.load`."""
    return bool((info.context or {}).get("check_files", True))


def require_file(path: Path, info: ValidationInfo) -> Path:
    path = resolve_path(path, info)
    try:
        if checks_files(info) and (path.is_dir() or not path.exists()):
            raise ValueError(
                f"there is no file {path}; a relative path counts from this file's folder"
            )
    except OSError as error:
        raise ValueError(f"cannot reach {path}: {error.strerror}") from None
    return path


def _check_pair(point: Any) -> Any:
    if not isinstance(point, list | tuple) or len(point) != 2:
        raise PydanticCustomError("point", "a point is [x, y], such as [0.4, 0.75]")
    return point


def _check_inside_picture(point: tuple[float, float]) -> tuple[float, float]:
    if not all(0 <= coordinate <= 1 for coordinate in point):
        raise ValueError(
            f"[{point[0]:g}, {point[1]:g}] is outside the picture; points are fractions from 0 "
            "to 1, so divide pixels by the picture's width and height"
        )
    return point


def _check_polygon(points: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    if not 3 <= len(points) <= MAX_POLYGON_POINTS:
        raise ValueError(f"a polygon needs 3 to {MAX_POLYGON_POINTS} points, not {len(points)}")
    (x0, y0), (x1, y1) = min(points), max(points)
    if all(abs((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) < 1e-9 for x, y in points):
        raise ValueError("these points lie on one line; move one so that they enclose an area")
    return points


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def switch_or_block(given: Any) -> Any:
    if isinstance(given, str | bool):
        return {} if TypeAdapter(bool).validate_python(given) else None
    return given


Name = Annotated[str, AfterValidator(_check_name)]
FolderPath = Annotated[Path, AfterValidator(resolve_path)]
FilePath = Annotated[Path, AfterValidator(require_file)]
Seconds = Annotated[float, Field(gt=0)]
Point = Annotated[
    tuple[float, float], BeforeValidator(_check_pair), AfterValidator(_check_inside_picture)
]
Polygon = Annotated[tuple[Point, ...], AfterValidator(_check_polygon)]
OneOrMany = BeforeValidator(_as_list)
"""Lets `actions: fall` stand for `actions: [fall]`."""
SwitchOrBlock = BeforeValidator(switch_or_block)
"""Lets `true` stand for a block of defaults, and `false` for none."""
