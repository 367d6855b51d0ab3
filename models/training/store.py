"""Prepared footage on disk: raw grey pictures, mapped into memory, in shards."""

import math
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from appliance.frame import Frame, Image
from appliance.geometry import Box
from appliance.storage import write_atomically
from models.training.labels import Label

Truth = list[tuple[Box, Label]]
"""Everything that is in one picture."""


@dataclass
class Clip:
    name: str
    source: str
    label: str
    times_s: list[float]
    truth: list[Truth | None] = field(default_factory=list)
    """For each picture, where it is known."""
    toppled_s: float = math.inf
    """When a filmed faller begins to go down."""
    fell_s: float = math.inf
    """When a faller is first seen to land."""
    shape: tuple[int, ...] = ()
    file: Path = Path()
    offset: int = 0
    is_backwards: bool = False

    @property
    def aspect(self) -> float:
        return self.shape[2] / self.shape[1]

    def pictures(self) -> Image:
        size = self.shape[0] * self.shape[1] * self.shape[2]
        pictures = _mapped(self.file)[self.offset : self.offset + size].reshape(self.shape)
        return pictures[::-1] if self.is_backwards else pictures

    def frames(self) -> Iterator[Frame]:
        for luma, time_s in zip(self.pictures(), self.times_s, strict=True):
            yield Frame(luma, time_s, luma.copy)


@cache
def _mapped(file: Path) -> Image:
    return np.asarray(np.memmap(file, np.uint8, "r"))


def write_shard(index: Path, clips: Iterable[tuple[Clip, Image]]) -> list[Clip]:
    """The index is written last, so a shard that has one is whole."""
    index.parent.mkdir(parents=True, exist_ok=True)
    written = []
    with (path := index.with_suffix(".grey")).open("wb") as file:
        for clip, pictures in clips:
            clip.file, clip.offset, clip.shape = path.resolve(), file.tell(), pictures.shape
            file.write(pictures.tobytes())
            written.append(clip)
    dump(index, written)
    return written


def dump(path: Path, value: object) -> None:
    write_atomically(path, pickle.dumps(value))


def load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())
