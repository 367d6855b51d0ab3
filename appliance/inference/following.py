"""Runs the gate and the tracker over a clip, for teaching and training."""

from collections.abc import Iterable, Iterator

import numpy as np

from appliance.frame import Frame
from appliance.geometry import Box
from appliance.motion.gate import Gate
from appliance.motion.tracker import Tracker
from appliance.observation import Hints, Motion, Track


def follow(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Motion, tuple[Track, ...]]]:
    """Yields the frames that the pipeline would analyse."""
    gate, tracker, hints = Gate(), Tracker(), Hints()
    tracks: tuple[Track, ...] = ()
    for frame in frames:
        if gate.is_due(frame):
            motion = gate.update(frame, tracks, hints)
            tracks = tracker.update(frame, motion, hints)
            yield frame, motion, tracks


def change_within(motion: Motion, box: Box) -> float:
    """The share of the picture that has just changed inside a box."""
    height, width = motion.history.shape
    rows = slice(max(int(box.top * height), 0), int(box.bottom * height) + 1)
    columns = slice(max(int(box.left * width), 0), int(box.right * width) + 1)
    return np.count_nonzero(motion.history[rows, columns] == 255) / motion.history.size
