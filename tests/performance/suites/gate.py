"""The gate and the tracker alone, against OpenCV's MOG2 at 320x180 on the same frames."""

import itertools
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from appliance.accelerators.cpu import Cpu
from appliance.capture.file import VideoFile
from appliance.frame import Frame
from appliance.observation import Hints
from appliance.pipeline import TrackingStage
from models.synthetic.nuisances.clips import RATE, empty_scene
from models.synthetic.nuisances.walker import Walker
from tests.accuracy.figure import Figure
from tests.performance import clips

MOG2_SIZE_PX = 320, 180
# Both are still learning the scene until then.
WARM_UP_S = 5.0
CROWD_S = 20


def measure(quick: bool) -> list[Figure]:
    cv2.setNumThreads(1)
    scenes = {
        "idle 720p15": lambda: _decoded(clips.idle_720p()),
        "PETS09 at 360p15": lambda: _decoded(clips.busy(360)),
        "highway at 240p25": lambda: _decoded(clips.HIGHWAY),
        "50 movers at 360p15": _fifty_movers,
    }
    figures = []
    for name, frames in scenes.items():
        runs = [_costs_s(frames()) for _ in range(1 if quick else 5)]
        ours, theirs = (1e3 * median(costs) for costs in zip(*runs, strict=True))
        figures.append(
            Figure(
                f"gate and tracker over MOG2, {name}",
                median(own / other for own, other in runs),
                at_most=0.25 if name.startswith("idle") else None,
                detail=f"{ours:.3f} ms a frame against {theirs:.3f}",
            )
        )
    return figures


def _costs_s(frames: Iterable[Frame]) -> tuple[float, float]:
    """CPU time for a frame, ours and MOG2's. They take turns, so both meet the same load."""
    mog2, ours, theirs = cv2.createBackgroundSubtractorMOG2(), [], []

    def timed() -> Iterator[Frame]:
        for frame in frames:
            began_s = time.thread_time()
            yield frame
            middle_s = time.thread_time()
            mog2.apply(cv2.resize(frame.luma, MOG2_SIZE_PX))
            if frame.time_s >= WARM_UP_S:
                ours.append(middle_s - began_s)
                theirs.append(time.thread_time() - middle_s)

    stage, accelerator = TrackingStage(), Cpu()
    for frame in filter(stage.gate.is_due, timed()):
        # An allowance of 0 leaves the object detector out.
        stage.update(frame, accelerator, Hints(), {}, allowance=0)
    return sum(ours) / len(ours), sum(theirs) / len(theirs)


def _decoded(video: Path) -> Iterator[Frame]:
    with VideoFile(video) as frames:
        yield from frames


def _fifty_movers() -> Iterator[Frame]:
    """Five lanes of ten drawn walkers."""
    scene = cv2.resize(empty_scene(clips.PETS09), (640, 360)).astype(np.uint8)
    walker = Walker(height=0.14, coat=230, trousers=210, skin=240)
    for index in range(CROWD_S * RATE):
        picture, time_s = scene.copy(), index / RATE
        for lane, place in itertools.product(range(5), range(10)):
            x = 0.05 + (0.06 * time_s + 0.09 * place) % 0.9
            walker.draw(picture, (x if lane % 2 else 1 - x, 0.2 + 0.19 * lane))
        yield Frame(picture, time_s, picture.copy)
