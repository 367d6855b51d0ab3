"""The gate and the tracker alone, for the benchmark."""

from collections.abc import Iterable, Iterator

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
    return motion.changed_share(box)
