"""The gate is open while something moves, and shut over water, trees and a shaking camera."""

from pathlib import Path
from statistics import fmean
from typing import Any

from appliance.geometry import Box
from models import splits
from models.footage import SCENES
from tests.accuracy.analysis import analyze
from tests.accuracy.figure import Figure

OCCUPIED = (
    "cdnet2014/canoe",
    "cdnet2014/traffic",
    "sbi2015/CAVIAR2",
    "sbi2015/CAVIAR1",
    "cdnet2014/highway",
    "cdnet2014/badminton",
)
TREES = "wallflower/WavingTrees"
MAN_ENTERS_FRAME = 242
MIN_AREA = 0.002
# A box is on an object if they share this much of the smaller of the two.
MIN_SHARED = 0.3
AFTER_LAST_OBJECT_S = 1.0


def measure(quick: bool) -> list[Figure]:
    names = OCCUPIED[:3] if quick else OCCUPIED
    results = analyze([_video(name) for name in (*names, TREES)], trace=True)
    opened: dict[str, list[bool]] = {}
    boxed: dict[str, list[bool]] = {}
    empty = {TREES: [line["motion"] for line in results[_video(TREES)].trace[:MAN_ENTERS_FRAME]]}
    for name in names:
        truth, object_s = splits.foreground(_video(name)), -AFTER_LAST_OBJECT_S
        for line in results[_video(name)].trace:
            boxes = truth.get(line["frame"])
            if boxes:
                object_s = line["offset"]
                if large := [box for box in boxes if box.area >= MIN_AREA]:
                    opened.setdefault(name, []).append(line["motion"])
                    boxed.setdefault(name, []).append(_is_on_any(line, large))
            elif boxes is not None and line["offset"] - object_s >= AFTER_LAST_OBJECT_S:
                empty.setdefault(name, []).append(line["motion"])
    return [
        _pooled("gate open on frames with an object", opened),
        _pooled("a box on the object", boxed),
        *(
            Figure(
                f"gate open on empty frames, {Path(name).name}",
                fmean(frames),
                detail=f"{len(frames)} frames",
            )
            for name, frames in empty.items()
        ),
    ]


def _video(name: str) -> Path:
    return SCENES / f"{name}.mp4"


def _is_on_any(line: dict[str, Any], objects: list[Box]) -> bool:
    return any(
        found.shared_area(true) > MIN_SHARED * min(found.area, true.area)
        for found in (Box(*track["box"]) for track in line["tracks"])
        for true in objects
    )


def _pooled(name: str, by_clip: dict[str, list[bool]]) -> Figure:
    frames = [frame for clip in by_clip.values() for frame in clip]
    each = ", ".join(f"{Path(clip).name} {fmean(own):.3f}" for clip, own in by_clip.items())
    return Figure(name, fmean(frames), detail=f"{len(frames)} frames; {each}")
