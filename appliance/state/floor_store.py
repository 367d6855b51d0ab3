"""A camera's `floor.json`: its floor map, and who lies there now. It holds no picture."""

import json
import math
from dataclasses import astuple
from typing import Any

import numpy as np

from appliance.errors import NewerFormatError
from appliance.geometry import Box
from appliance.rules.fall_memory import HASH_BITS, MAX_FALLEN, MAX_VIEWS, Fallen, Room
from appliance.rules.floor_map import MAX_COUNT, SHAPE, FloorMap, Grid

NAME = "floor.json"
VERSION = 1


def encode(room: Room) -> bytes:
    stored = {
        "version": VERSION,
        "footfalls": _encode_grid(room.map.footfalls),
        "rests": _encode_grid(room.map.rests),
        "views": [_encode_hash(view) for view in room.views],
        "fallen": [
            {
                "box": [round(float(value), 4) for value in astuple(fallen.box)],
                "is_reported": fallen.is_reported,
                "body": _encode_hash(fallen.body),
                "empty": _encode_hash(fallen.empty),
            }
            for fallen in room.fallen
        ],
    }
    return json.dumps(stored).encode()


def decode(content: bytes) -> Room:
    """Raises `ValueError` if it is damaged."""
    try:
        stored = json.loads(content)
        if stored["version"] > VERSION:
            raise NewerFormatError("a newer release wrote it")
        return Room(
            FloorMap(_decode_grid(stored["footfalls"]), _decode_grid(stored["rests"])),
            [_decode_hash(view) for view in stored["views"][-MAX_VIEWS:]],
            [_decode_fallen(each) for each in stored["fallen"][:MAX_FALLEN]],
        )
    except (LookupError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from None


def _encode_grid(grid: Grid) -> str:
    """A byte a cell, in hexadecimal."""
    return bytes(np.rint(grid * 255 / MAX_COUNT).astype(np.uint8)).hex()


def _decode_grid(text: str) -> Grid:
    cells = np.frombuffer(bytes.fromhex(text), np.uint8).reshape(SHAPE)
    return np.asarray(cells * (MAX_COUNT / 255), np.float32)


def _encode_hash(value: int | None) -> str | None:
    return None if value is None else value.to_bytes(HASH_BITS // 8, "big").hex()


def _decode_hash(text: str) -> int:
    if len(digest := bytes.fromhex(text)) != HASH_BITS // 8:
        raise ValueError("a hash of the wrong length")
    return int.from_bytes(digest, "big")


def _decode_fallen(stored: dict[str, Any]) -> Fallen:
    box = Box(*map(float, stored["box"]))
    is_finite = all(map(math.isfinite, astuple(box)))
    if not (is_finite and 0 < box.width <= 2 and 0 < box.height <= 2 and box.iou(Box(0, 0, 1, 1))):
        raise ValueError("an impossible box")
    hashes = stored["body"], stored["empty"]
    body, empty = (None if text is None else _decode_hash(text) for text in hashes)
    return Fallen(box, bool(stored["is_reported"]), body, empty)
