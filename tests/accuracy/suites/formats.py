"""One scene gives the same events at 10 and 30 fps, and at 360p and 1080p."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

from models.footage import SCENES
from tests.accuracy.analysis import analyze
from tests.accuracy.figure import Figure

CLIPS = (
    "sbi2015/HallAndMonitor",
    "aboda/video4",
    "sbi2015/Candela_m1.10",
    "sbi2015/CAVIAR2",
    "intel/car-detection",
)
# Frames a second and lines. The first is the one that the others are compared with.
FORMATS = ((30, 360), (10, 360), (10, 1080), (30, 1080))
WITHIN_S = 1.0
CAMERA = {
    "zones": {
        "middle": {
            "polygon": [[0.25, 0.4], [0.75, 0.4], [0.75, 1], [0.25, 1]],
            "intrusion": True,
            "loitering": 4,
        }
    },
    "lines": {"across": {"from": [0, 0.7], "to": [1, 0.7]}},
}


def measure(quick: bool) -> list[Figure]:
    clips, formats = (CLIPS[:1], FORMATS[:3]) if quick else (CLIPS, FORMATS)
    with tempfile.TemporaryDirectory() as folder:
        copies = {clip: [_convert(clip, *each, Path(folder)) for each in formats] for clip in clips}
        results = analyze([video for videos in copies.values() for video in videos], CAMERA)
    total, odd = 0, []
    for first, *others in copies.values():
        for other in others:
            ours, theirs = (
                [event for event in results[video].events if event["phase"] != "end"]
                for video in (first, other)
            )
            total += len(ours) + len(theirs)
            odd += [f"{other.stem} {event['type']}" for event in _unmatched(ours, theirs)]
    detail = "; ".join([f"of {total}", *odd])
    return [Figure("events alike across formats", 1 - len(odd) / total, detail=detail)]


def _convert(clip: str, rate: int, lines: int, folder: Path) -> Path:
    copy = folder / f"{Path(clip).name}-{lines}p{rate}.mp4"
    source = ["-i", str(SCENES / f"{clip}.mp4"), "-vf", f"fps={rate},scale=-2:{lines}"]
    encoder = ["-c:v", "libx264", "-preset", "ultrafast", "-crf", "20", "-threads", "1"]
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *source, *encoder, copy], check=True)
    return copy


def _unmatched(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    alone, waiting = [], list(theirs)
    for event in ours:
        matches = [
            other
            for other in waiting
            if all(other.get(key) == event.get(key) for key in ("type", "label", "direction"))
            and abs(other["start_offset"] - event["start_offset"]) <= WITHIN_S
        ]
        if matches:
            waiting.remove(matches[0])
        else:
            alone.append(event)
    return alone + waiting
