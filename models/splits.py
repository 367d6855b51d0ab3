"""The footage of each split, as splits.yaml lists it."""

import csv
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any, Literal

import av
import yaml

from appliance.geometry import Box
from models.footage import ACTIONS, SCENES

Split = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Labelled:
    path: Path
    label: str
    subject: str = ""
    start_s: float | None = None
    end_s: float | None = None


@cache
def manifest() -> Any:
    return yaml.safe_load(Path(__file__).with_name("splits.yaml").read_bytes())


def scenes(split: Split) -> list[Labelled]:
    """The label is what moves in the scene."""
    return [
        Labelled(path, kind)
        for pattern, kind in manifest()["scenes"][split].items()
        for path in sorted(SCENES.glob(pattern))
    ]


def actions(name: str, split: Split) -> list[Labelled]:
    """One for each file; where a file has several labelled spans, the first."""
    subjects = manifest()["actions"][name].get(split, ())
    patterns = [entry for entry in subjects if entry.endswith(".mp4")]
    clips: dict[str, Labelled] = {}
    with (ACTIONS / name / "labels.csv").open() as file:
        for row in csv.DictReader(file):
            is_listed = row["subject"] in subjects or any(fnmatch(row["file"], p) for p in patterns)
            if is_listed and row["file"] not in clips:
                span = (float(row[key]) if row[key] else None for key in ("start_s", "end_s"))
                path = ACTIONS / name / row["file"]
                clips[row["file"]] = Labelled(path, row["label"], row["subject"], *span)
    return list(clips.values())


def hits_a_thing(clip: Labelled) -> bool:
    return clip.subject in manifest()["hit_things"]


def shows_a_whole_body(clip: Labelled) -> bool:
    return clip.path.stem not in manifest()["partly_seen"]


def foreground(video: Path) -> dict[int, list[Box]]:
    """Ground-truth boxes by frame number, for the frames that the publishers labelled."""
    boxes: dict[int, list[Box]] = {}
    if (path := video.with_suffix(".csv")).exists():
        with av.open(video) as container:
            stream = container.streams.video[0]
            sizes_px = dict(zip("xywh", (stream.width, stream.height) * 2, strict=True))
        with path.open() as file:
            for row in csv.DictReader(file):
                if "x" in row:
                    found = boxes.setdefault(int(row["frame"]), [])
                    if row["x"]:
                        found.append(Box(*(float(row[key]) / px for key, px in sizes_px.items())))
    return boxes
