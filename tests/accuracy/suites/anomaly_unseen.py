"""Scenes that the movement cues were not developed on, each known from under a minute.

Each is learnt from its first half. Its second half is then judged as it is, at three times the
speed and, where traffic goes one way, backwards.
"""

import tempfile
from pathlib import Path

from appliance.capture.file import VideoFile
from models.footage import SCENES
from models.synthetic.nuisances.clips import write_video
from tests.accuracy.anomalies import learn_and_analyze
from tests.accuracy.figure import Figure

ONE_WAY = "cdnet2014/highway"
FRAME_RATES = {
    ONE_WAY: 25,
    "avenue/train/10": 25,
    "cdnet2014/PETS2006": 25,
    "pets2001/clouds": 25,
    "thermal/osu_campus": 25,
    "tracking/PETS09-S2L1": 7,
}
SPEED_UP = 3


def measure(quick: bool) -> list[Figure]:
    scenes = {name: _labels(name) for name in ([ONE_WAY] if quick else FRAME_RATES)}
    false = [f"{name} {label}" for name, each in scenes.items() for label in each["ordinary"]]
    missed = [name for name, each in scenes.items() if "speed" not in each["fast"]]
    return [
        Figure("unseen scenes, false alarms", len(false), detail=", ".join(false)),
        Figure(
            f"unseen scenes missed at {SPEED_UP} times the speed",
            len(missed),
            detail=", ".join([f"of {len(scenes)}", *missed]),
        ),
        Figure(
            "highway backwards, direction events", scenes[ONE_WAY]["backwards"].count("direction")
        ),
    ]


def _labels(scene: str) -> dict[str, list[str]]:
    """Of the events in each version of its second half."""
    with VideoFile(SCENES / f"{scene}.mp4") as frames:
        pictures = [frame.luma.copy() for frame in frames]
    first, second = pictures[: len(pictures) // 2], pictures[len(pictures) // 2 :]
    versions = {"learnt": first, "ordinary": second, "fast": second[::SPEED_UP]}
    if scene == ONE_WAY:
        versions["backwards"] = second[: len(second) // 2 : -1]
    with tempfile.TemporaryDirectory() as folder:
        videos = [Path(folder, f"{name}.mp4") for name in versions]
        for video, version in zip(videos, versions.values(), strict=True):
            write_video(video, version, FRAME_RATES[scene])
        results = learn_and_analyze(videos[:1], videos[1:])
    return {
        video.stem: [event["label"] for event in analysis.started("anomaly")]
        for video, analysis in results.items()
    }
