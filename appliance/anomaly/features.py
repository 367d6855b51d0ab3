"""Feature extraction: an observation reduced to optical flow vectors, embeddings and kinds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from appliance.anomaly.cues import KINDS, Floats
from appliance.anomaly.optical_flow import NO_POINTS, OpticalFlow
from appliance.frame import Image
from appliance.geometry import Box
from appliance.motion.gate import CROWD, next_analysis_s
from appliance.observation import Observation, Track
from appliance.thumbnail import resized

# Samples a second. Twice as many cost twice as much, and found no more.
BUSY_HZ = 5
IDLE_HZ = 1
# A longer wait between frames does not count as watched time.
MAX_STEP_S = 10.0
# The gate needs a moment with a new stream before its foreground is reliable.
SETTLING_S = 1.0
# The tracker needs seconds to pick people out of a crowd, and the gate opens only for tracks. So
# flow that has bodies to follow goes on for this long with the gate shut. Water and snow flow too,
# so until the gate opens those samples are not trusted.
MAX_UNTRACKED_S = 2.0
# A source with up to this many times the gate's pixels is used as it is.
UNSCALED_PIXELS = 5
# A track's kind counts while it has left its place this recently, so a parked car is not judged.
TRAVELLING_S = 1.0


@dataclass(frozen=True, slots=True, eq=False)
class TrackEmbedding:
    track: int
    box: Box
    embedding: Floats
    """Of unit length."""


@dataclass(frozen=True, slots=True, eq=False)
class TrackKind:
    track: int
    box: Box
    kind: int
    """An index into `KINDS`."""


@dataclass(frozen=True, slots=True, eq=False)
class Features:
    """One sample."""

    time_s: float
    step_s: float
    """The time watched since the sample before; 0 for the first of a stream."""
    hour: int | None
    places: Floats
    """A row for each flow point, in fractions of the picture."""
    velocities: Floats
    """A row for each flow point, in picture heights a second."""
    embeddings: tuple[TrackEmbedding, ...] = ()
    is_trusted: bool = True
    """If not, it is given a score, but is not learnt and starts no alarm."""
    new_view: bool = False
    kinds: tuple[TrackKind, ...] = ()


class FeatureExtractor:
    def __init__(self) -> None:
        self._flow: OpticalFlow | None = None
        self._time_s = self._began_s = self._open_s = -math.inf

    def sample(self, observation: Observation) -> Features | None:
        """None when it is too soon for another."""
        time_s, hints, motion = observation.time_s, observation.hints, observation.motion
        since_s, step_s = self._time_s, time_s - self._time_s
        if observation.break_s is not None or hints.new_view or step_s > MAX_STEP_S:
            self._flow, self._began_s, step_s = None, time_s, 0.0
        is_settling = time_s - self._began_s < SETTLING_S
        is_open = motion.is_open or is_settling
        if is_open:
            self._open_s = time_s
        has_bodies = self._flow is not None and self._flow.has_bodies
        is_untracked = has_bodies and not is_open and time_s - self._open_s <= MAX_UNTRACKED_S
        is_busy = (is_open or is_untracked) and not hints.stop_learning
        is_starting = is_busy and not self._flow
        due_s = next_analysis_s(since_s, BUSY_HZ if self._flow else IDLE_HZ) if step_s else time_s
        if time_s < due_s and not is_starting:
            return None
        self._time_s = time_s

        places = velocities = NO_POINTS
        if not is_busy:
            self._flow = None
        elif self._flow is None:
            self._flow = OpticalFlow(_flow_picture(observation), time_s)
        else:
            mask = None if is_settling else _flow_mask(observation)
            picture, tracks = _flow_picture(observation), observation.tracks
            places, velocities = self._flow.update(picture, time_s, mask, tracks)
        return Features(
            time_s,
            step_s,
            observation.local_time.hour if observation.local_time else None,
            places,
            velocities,
            _track_embeddings(observation, since_s) if is_busy else (),
            is_trusted=not (is_settling or is_untracked or hints.stop_learning),
            new_view=hints.new_view,
            kinds=track_kinds(observation.tracks, time_s) if is_busy else (),
        )


def _flow_picture(observation: Observation) -> Image:
    """Twice the gate's width and height, where the source has that much detail."""
    luma, small = observation.frame.luma, observation.motion.picture
    if luma.size <= small.size:
        return small.copy()
    if luma.size <= UNSCALED_PIXELS * small.size and observation.frame.pixel_aspect == 1:
        return luma.copy()
    height, width = small.shape
    return resized(observation.frame, 2 * width, 2 * height)


def _flow_mask(observation: Observation) -> Image:
    """The gate loses people in a crowd, so there every row that the crowd fills counts."""
    foreground, tracks = observation.motion.foreground, observation.tracks
    if len(tracks) < CROWD:
        return foreground
    height = len(foreground)
    top = round(height * min(track.box.top for track in tracks))
    bottom = round(height * max(track.box.bottom for track in tracks))
    mask = foreground.copy()
    mask[max(top, 0) : bottom] = 255
    return mask


def track_kinds(tracks: Iterable[Track], time_s: float) -> tuple[TrackKind, ...]:
    """Of travelling tracks whose kind the detector still bears out, as tracks can swap objects."""
    return tuple(
        TrackKind(track.id, track.box, KINDS.index(track.kind))
        for track in tracks
        if track.kind == track.detected_kind
        and not track.hidden
        and time_s - track.settled_s < TRAVELLING_S
    )


def _track_embeddings(observation: Observation, since_s: float) -> tuple[TrackEmbedding, ...]:
    """Of moving tracks that the model has just seen, for long enough to know their action."""
    return tuple(
        TrackEmbedding(
            track.id,
            track.box,
            prediction.embedding / (np.linalg.norm(prediction.embedding) + 1e-6),
        )
        for track in observation.tracks
        if (prediction := observation.predictions.get(track.id))
        and prediction.actions
        and min(prediction.time_s, track.moved_s) > since_s
    )
