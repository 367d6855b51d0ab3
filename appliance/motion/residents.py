"""What the gate makes of the tracks: which to believe, which to protect, and which to forget."""

from collections.abc import Sequence

import cv2
import numpy as np

from appliance.motion.clutter import Clutter
from appliance.motion.edges import Edges, areas, from_boxes, shared_areas, window
from appliance.motion.picture import Mask, grow
from appliance.observation import Hints, Track

# What nobody asks to hold becomes background after standing this long, as a parked car does.
PARKED_S = 60.0
# Leaves and water never rest for this long.
RESTING_S = 0.5
PROVEN_COVER = 0.3
# A track may trail a ghost until it has left its first box, or has lived for this long.
GHOSTLY_S = 6.0
# What has moved for this long is no mere leaving of something else.
LIVELY_S = 0.6


class Residents:
    def __init__(self, clutter: Clutter, shape: tuple[int, ...]) -> None:
        self._clutter = clutter
        self._nothing: Mask = np.zeros(shape, np.uint8)
        self._arrived: set[int] = set()
        self._away: set[int] = set()
        self._clear()

    def update(
        self, tracks: Sequence[Track], hints: Hints, proven: Edges, foreground: Mask, time_s: float
    ) -> None:
        """`proven` and `foreground` are from the frame that the tracks are from."""
        if not tracks:
            self._clear()
            return
        shape = self._nothing.shape
        arrived, away, self._arrived, self._away = self._arrived, self._away, set(), set()
        known, familiar = [], []
        held, trusted, kept, solid, lively, parked, staying, unseen = np.zeros(
            (8, *shape), np.uint8
        )
        boxes = from_boxes((track.box for track in tracks), shape)
        vouched = (shared_areas(boxes, proven) > PROVEN_COVER * areas(boxes)[:, None]).any(axis=1)
        for track, box, has_travelled in zip(tracks, boxes.tolist(), vouched.tolist(), strict=True):
            place, is_calm = window(box, 1), self._clutter.is_calm(box)
            is_wanted = track.id in hints.hold
            if has_travelled or (track.id in arrived and (is_calm or is_wanted)):
                self._arrived.add(track.id)
            # The model may take a bush for a person, but a bush has not walked in, and is restless.
            is_trusted = track.id in hints.pin or (is_wanted and track.id in self._arrived)
            is_held = is_trusted or (is_wanted and self._clutter.is_steady(box))
            is_parked = not is_held and _is_parked(track, time_s)
            is_sure = is_held or (track.id in self._arrived and not is_parked)
            if track.id in away or _has_left_origin(track, time_s):
                self._away.add(track.id)
                solid[place] |= 255 * (is_sure or is_calm)
            if is_sure:
                known.append(box)
                kept[place] = 255
            elif is_calm and not is_parked:
                familiar.append(box)
            if is_held:
                held[place] = 255
                trusted[place] |= 255 * is_trusted
                unseen[place] |= 255 * track.hidden
            if track.id in hints.pin or _is_lively(track, time_s):
                lively[place] = 255
            (parked if is_parked else staying)[place] = 255
        self.known, self.familiar = (np.array(own).reshape(-1, 4) for own in (known, familiar))
        self.held, self.trusted, self.kept, self.lively = held, trusted, kept, lively
        self.solid = solid | (self.solid & grow(foreground, 1))
        self.parked = parked & ~staying if cv2.hasNonZero(parked) else None
        self.silhouettes = foreground | (self.silhouettes & unseen)

    def _clear(self) -> None:
        self.known: Edges = np.empty((0, 4))
        """The boxes in which any change is part of a thing."""
        self.familiar: Edges = self.known
        """The boxes in which a blob need not prove itself again."""
        self.held: Mask = self._nothing
        """Where nothing is learnt."""
        self.trusted: Mask = self._nothing
        """Where changes do not count as clutter either."""
        self.kept: Mask = self._nothing
        """Where only restless pixels are learnt."""
        self.solid: Mask = self._nothing
        """Where something came from elsewhere, so that there can be no ghost."""
        self.lively: Mask = self._nothing
        """Where something has moved by itself."""
        self.parked: Mask | None = None
        """What is to become background."""
        self.silhouettes: Mask = self._nothing
        """The shapes of the things, with the last ones seen of those now held in the dark."""


def _has_left_origin(track: Track, time_s: float) -> bool:
    left = track.box.shared_area(track.origin) < track.origin.area / 2
    return left or time_s - track.born_s > GHOSTLY_S


def _is_lively(track: Track, time_s: float) -> bool:
    return track.moved_s - track.born_s > LIVELY_S or time_s - track.moved_s < RESTING_S


def _is_parked(track: Track, time_s: float) -> bool:
    return time_s - track.settled_s > PARKED_S and time_s - track.moved_s > RESTING_S
