"""What lets a fall and the floor map outlive a restart, without keeping any picture.

Places are remembered as perceptual hashes: 256 signs of random projections of their edges
(SimHash). The share of bits that differ is the angle between two pictures, over 180 degrees.
"""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance import xyxy
from appliance.frame import Image
from appliance.geometry import Box, Polygon
from appliance.observation import Body, Hints, Observation, Track
from appliance.privacy import black_out
from appliance.rules.floor import MIN_PERSON_SCORE, MIN_TILT_DEG, FloorWatch, Lying
from appliance.rules.floor_map import FloorMap

HASH_BITS = 256
MAX_FALLEN = 16
MAX_VIEWS = 16
# Shares of the bits. Unrelated pictures differ in half. Up to the first, nothing has changed. Up to
# the second, a body lies as it did, or it is the same room with people in it. From the third, a
# place no longer looks empty.
UNCHANGED, SAME_BODY, SAME_VIEW, NOT_EMPTY = 0.12, 0.22, 0.33, 0.2
# After a restart, the fallen are looked for this often and this long, since exposure takes time to
# settle. The view gets the shorter time.
SEARCH_EVERY_S, SEARCH_S, VIEW_SEARCH_S = 1.0, 60.0, 10.0
# Seconds between new hashes: of someone who lies, and of the view.
BODY_EVERY_S, VIEW_EVERY_S = 10.0, 60.0
# A track is that of a remembered body if they share this much of the smaller box.
MIN_OVERLAP = 0.6

_SIDE_PX = 32
# In grey levels. Edges under the first are noise, and those over the second are clipped.
_MIN_EDGES, _MAX_EDGE = 1.0, 20.0
_WHOLE = Box(0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True, slots=True)
class Fallen:
    box: Box
    is_reported: bool
    """False while `down_after` was still running."""
    body: int | None
    """The hash of the box with them in it. None if it is blank or masked."""
    empty: int | None
    """And without them, if that was seen."""


@dataclass(eq=False)
class Room:
    """All that is stored."""

    map: FloorMap = field(default_factory=FloorMap)
    views: list[int] = field(default_factory=list)
    """Hashes of the whole picture in each light that it has had, oldest first."""
    fallen: list[Fallen] = field(default_factory=list)


class FallMemory:
    """One of the fall rule's detectors: it finds again those who lay there before it was made."""

    def __init__(self, room: Room, floor: FloorWatch) -> None:
        self.privacy: Sequence[Polygon] = ()
        self.hints = Hints()
        self._room, self._floor = room, floor
        self._sought, self._found = list(room.fallen), list[Fallen]()
        self._kept: dict[int, tuple[Fallen, float]] = {}
        """By track, with the time of the hash."""
        self._is_view_checked = not room.views
        self._began_s: float | None = None
        self._searched_s = self._viewed_s = -math.inf

    def update(self, observation: Observation) -> list[Lying]:
        now_s = observation.time_s
        if observation.hints.new_view or observation.frame.after_break:
            self._forget_view()
        if now_s - self._viewed_s >= (VIEW_EVERY_S if self._is_view_checked else SEARCH_EVERY_S):
            self._check_view(observation)
        if not (self._sought or self._found):
            self.hints = Hints()
            return []
        reports = self._claim_tracks(observation)
        self.hints = self._search(observation)
        return reports

    def forget(self, track: int) -> None:
        """Its fall is over."""
        self._kept.pop(track, None)

    def remember(self, reported: Iterable[int | None], observation: Observation) -> None:
        """Updates the room's list, from the tracks that have an open fall event."""
        wanted = dict.fromkeys(self._floor.pending, False)
        wanted |= {track: True for track in reported if track is not None}
        self._kept = {key: entry for key, entry in self._kept.items() if key in wanted}
        for track in observation.tracks:
            if track.id in wanted:
                self._keep(track, wanted[track.id], observation)
        kept = [fallen for fallen, _ in self._kept.values()]
        self._room.fallen = [*kept, *self._found, *self._sought][:MAX_FALLEN]

    def _keep(self, track: Track, is_reported: bool, observation: Observation) -> None:
        box, now_s = track.box, observation.time_s
        old, hashed_s = self._kept.get(track.id, (None, -math.inf))
        is_alike = old and old.is_reported == is_reported and old.box.iou(box) > MIN_OVERLAP
        if old and is_alike:
            if now_s - hashed_s < BODY_EVERY_S:
                return
            if _differ(self._hash(observation.frame.luma, old.box), old.body) <= UNCHANGED:
                self._kept[track.id] = old, now_s
                return
        body, empty = (self._hash(p, box) for p in (observation.frame.luma, observation.empty_room))
        empty = empty if _differ(body, empty) >= NOT_EMPTY else None
        self._kept[track.id] = Fallen(box, is_reported, body, empty), now_s

    def _check_view(self, observation: Observation) -> None:
        """A blank picture, as in the dark, says nothing."""
        self._viewed_s = now_s = observation.time_s
        if (view := self._hash(observation.frame.luma, _WHOLE)) is None:
            return
        self._began_s = now_s if self._began_s is None else self._began_s
        views = self._room.views
        nearest = min((_differ(view, known) for known in views), default=1.0)
        if not self._is_view_checked and nearest > SAME_VIEW:
            if now_s - self._began_s >= VIEW_SEARCH_S:
                # The fallen are still sought, since only the light may have changed.
                self._room.map.clear()
                self._room.views, self._is_view_checked = [view], True
            return
        self._is_view_checked = True
        if nearest > SAME_BODY:
            self._room.views = [*views, view][-MAX_VIEWS:]

    def _forget_view(self) -> None:
        self._room.views, self._sought, self._found, self._kept = [], [], [], {}
        self._is_view_checked, self._viewed_s = True, -math.inf

    def _search(self, observation: Observation) -> Hints:
        now_s, luma = observation.time_s, observation.frame.luma
        if self._began_s is not None and now_s - self._began_s > SEARCH_S:
            self._sought, self._found = [], []
        is_due = now_s - self._searched_s >= SEARCH_EVERY_S
        self._searched_s = now_s if is_due else self._searched_s
        found = [
            fallen
            for fallen in self._sought
            if ((body := observation.bodies.get(fallen.box)) or is_due)
            and _is_there(fallen, self._hash(luma, fallen.box), body)
        ]
        self._sought = [fallen for fallen in self._sought if fallen not in found]
        self._found += found
        untracked = [fallen for fallen in found if not _track_of(fallen, observation)]
        # In turn, since only one is inspected a frame.
        self._sought = self._sought[is_due:] + self._sought[:is_due]
        return Hints(
            inspect=tuple(fallen.box for fallen in self._sought if is_due),
            restore=tuple(fallen.box for fallen in untracked),
        )

    def _claim_tracks(self, observation: Observation) -> list[Lying]:
        reports = []
        for fallen in list(self._found):
            if track := _track_of(fallen, observation):
                self._found.remove(fallen)
                self._kept[track.id] = fallen, observation.time_s
                if fallen.is_reported:
                    reason = "still lies where they fell before the restart"
                    reports.append(Lying(track, observation.time_s, 1.0, "unseen", reason))
                else:
                    self._floor.adopt(track, observation.frame.aspect)
        return reports

    def _hash(self, luma: Image | None, box: Box) -> int | None:
        return None if luma is None else perceptual_hash(luma, box, self.privacy)


def perceptual_hash(luma: Image, box: Box, privacy: Sequence[Polygon] = ()) -> int | None:
    """Nothing under a privacy mask has any part in it. None if nothing else has edges."""
    place, size = xyxy.slices(xyxy.from_box(box, luma.shape)), (_SIDE_PX, _SIDE_PX)
    patch = (black_out(luma, privacy) if privacy else luma)[place]
    if not patch.size:
        return None
    small = cv2.resize(patch, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    edges = cv2.blur(small, (2, 2)) - cv2.blur(small, (6, 6))
    if privacy:
        # The mask's own outline would match in any picture.
        shown = black_out(np.full(luma.shape, 255, np.uint8), privacy)[place]
        shown = cv2.resize(shown, size, interpolation=cv2.INTER_AREA).astype(np.uint8)
        edges *= cv2.erode(shown, np.ones((7, 7), np.uint8)) == 255
    if edges.std() < _MIN_EDGES:
        return None
    signs = _projections() @ edges.clip(-_MAX_EDGE, _MAX_EDGE).ravel() > 0
    return int.from_bytes(np.packbits(signs).tobytes(), "big")


@cache
def _projections() -> NDArray[np.float32]:
    """Of 1 and -1. From SHAKE, since NumPy's generators may change between releases."""
    stream = hashlib.shake_128(b"appliance").digest(HASH_BITS * _SIDE_PX**2 // 8)
    bits = np.unpackbits(np.frombuffer(stream, np.uint8)).reshape(HASH_BITS, -1)
    return np.asarray(2.0 * bits - 1, np.float32)


def _differ(first: int | None, second: int | None) -> float:
    return 1.0 if first is None or second is None else (first ^ second).bit_count() / HASH_BITS


def _is_there(fallen: Fallen, now: int | None, body: Body | None) -> bool:
    """They lie as they did, or the light or their pose has changed and the detector finds them."""
    from_empty = _differ(now, fallen.empty)
    if _differ(now, fallen.body) <= min(SAME_BODY, from_empty):
        return True
    is_person = body and body.person_score >= max(MIN_PERSON_SCORE, body.animal_score)
    return bool(body and is_person and body.tilt_deg >= MIN_TILT_DEG and from_empty >= NOT_EMPTY)


def _track_of(fallen: Fallen, observation: Observation) -> Track | None:
    for track in observation.tracks:
        smaller, larger = sorted((track.box.area, fallen.box.area))
        is_inside = track.box.shared_area(fallen.box) > MIN_OVERLAP * smaller
        if is_inside and smaller > larger / 4 and track.kind == "person":
            return track
    return None
