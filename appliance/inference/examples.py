"""A clip that teaches an action, and what the network makes of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from appliance.frame import Frame, Image
from appliance.inference.accelerator import Accelerator, Embedding
from appliance.inference.crops import Picture
from appliance.inference.following import change_within, follow
from appliance.inference.heads import Heads, Matrix
from appliance.inference.huddle_stream import HuddleStream
from appliance.inference.ring import Ring
from appliance.inference.stream import WARM_SAMPLES, Stream
from appliance.motion.gate import next_look_s

# Tracks with less of the movement than this share of the busiest one's are bystanders.
_MAIN_SHARE = 0.5
_MOST_TRACKS = 4
_JPEG_QUALITY = 90


@dataclass(frozen=True, eq=False)
class Example:
    label: str
    aspect: float
    times_s: list[float]
    jpegs: list[bytes]

    @classmethod
    def record(cls, label: str, frames: Iterable[Frame]) -> "Example":
        """Keeps what the pipeline could use: grey, small, and no faster than the gate looks."""
        aspect, times_s, jpegs = 1.0, cast(list[float], []), []
        for frame in frames:
            if not times_s or frame.time_s >= next_look_s(times_s[-1]):
                quality = cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY
                jpegs.append(cv2.imencode(".jpg", Picture.of(frame).luma, quality)[1].tobytes())
                times_s.append(frame.time_s)
                aspect = frame.aspect
        return cls(label, aspect, times_s, jpegs)

    def frames(self, mirrored: bool) -> Iterator[Frame]:
        for time_s, jpeg in zip(self.times_s, self.jpegs, strict=True):
            luma = cast(Image, cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE))
            luma = cast(Image, cv2.flip(luma, 1)) if mirrored else luma
            pixel_aspect = self.aspect * luma.shape[0] / luma.shape[1]
            yield Frame(luma, time_s, luma.copy, pixel_aspect=pixel_aspect)


@dataclass(frozen=True, eq=False)
class Lesson:
    label: str
    summaries: Matrix
    """A row for each sample of the clip's main movers, as filmed and mirrored. It may be empty."""


def summarise(example: Example, accelerator: Accelerator) -> Lesson:
    rows = [row for flip in (False, True) for row in _main_movers(example, flip, accelerator)]
    return Lesson(example.label, np.array(rows, np.float32))


def _main_movers(example: Example, mirrored: bool, accelerator: Accelerator) -> list[Embedding]:
    ring, heads, huddle = Ring(), Heads.shipped(), HuddleStream()
    together: list[Embedding] = []
    streams: dict[int, Stream] = defaultdict(Stream)
    summaries: dict[int, list[Embedding]] = defaultdict(list)
    movement: dict[int, float] = defaultdict(float)
    for frame, motion, tracks in follow(example.frames(mirrored)):
        is_tick = ring.add(frame, motion.is_unchanged)
        for track in tracks:
            streams[track.id].course.add(frame.time_s, track.box, frame.aspect)
            movement[track.id] += change_within(motion, track.box)
        if not is_tick:
            continue
        busiest = sorted(tracks, key=lambda track: -movement[track.id])[:_MOST_TRACKS]
        sampled = [(track, streams[track.id], summaries[track.id]) for track in busiest]
        huddle.follow(tracks, frame.time_s, frame.aspect)
        sampled += [(huddle.track, huddle.stream, together)] if huddle.track else []
        for track, stream, rows in sampled:
            for tick in stream.unseen(ring, WARM_SAMPLES):
                stream.sample(tick, accelerator, heads, moving=True)
            if stream.is_warm and not track.hidden and frame.time_s - track.moved_s < 1.0:
                rows.append(stream.summary)
    most = max((movement[key] for key, rows in summaries.items() if rows), default=0.0)
    return together + [
        row
        for key, rows in summaries.items()
        if movement[key] >= _MAIN_SHARE * most
        for row in rows
    ]
