"""What the gate makes of the tracks: which to believe, which to protect, and which to forget."""

from collections.abc import Sequence

import numpy as np

from appliance.motion.clutter import Clutter
from appliance.motion.edges import Edges, areas, cover, from_boxes, shared_areas
from appliance.motion.picture import Mask, grow
from appliance.observation import Hints, Track

# What nobody asks to hold becomes background after standing this long, as a parked car does.
PARKED_S = 60.0
# Leaves and water never rest for this long.
RESTING_S = 0.5
PROVEN_COVER = 0.3
# A track may trail a ghost until it has left its first box, or has lived for this long.
GHOSTLY_S = 6.0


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
        boxes = from_boxes((track.box for track in tracks), shape)
        vouched = (shared_areas(boxes, proven) > PROVEN_COVER * areas(boxes)[:, None]).any(axis=1)
        calm = np.array([self._clutter.is_calm(box) for box in boxes.tolist()])
        self._arrived = {
            track.id
            for track, travelled, is_calm in zip(
                tracks, vouched.tolist(), calm.tolist(), strict=True
            )
            if travelled or (is_calm and track.id in self._arrived)
        }
        self._away = {t.id for t in tracks if t.id in self._away or _has_left_origin(t, time_s)}
        held, arrived, resting, parked, away, hidden = np.array(
            [
                (
                    track.id in hints.hold or track.id in hints.pin,
                    track.id in self._arrived,
                    time_s - track.moved_s > RESTING_S,
                    time_s - track.settled_s > PARKED_S,
                    track.id in self._away,
                    track.hidden,
                )
                for track in tracks
            ]
        ).T
        parked &= resting & ~held
        sure = (held | arrived) & ~parked
        self.known, self.familiar = boxes[sure], boxes[calm & ~sure & ~parked]
        self.held = cover(boxes[held], shape, 1)
        self.kept = cover(boxes[sure], shape, 1)
        self.solid = cover(boxes[away & (sure | calm)], shape, 1) | (
            self.solid & grow(foreground, 1)
        )
        self.parked = None
        if parked.any():
            self.parked = cover(boxes[parked], shape, 1) & ~cover(boxes[~parked], shape, 1)
        self.silhouettes = foreground | (self.silhouettes & cover(boxes[held & hidden], shape))

    def _clear(self) -> None:
        self.known: Edges = np.empty((0, 4))
        """The boxes in which any change is part of a thing."""
        self.familiar: Edges = self.known
        """The boxes in which a blob need not prove itself again."""
        self.held: Mask = self._nothing
        """Where nothing is learnt."""
        self.kept: Mask = self._nothing
        """Where only restless pixels are learnt."""
        self.solid: Mask = self._nothing
        """Where something came from elsewhere, so that there can be no ghost."""
        self.parked: Mask | None = None
        """What is to become background."""
        self.silhouettes: Mask = self._nothing
        """The shapes of the things, with the last ones seen of those now held in the dark."""


def _has_left_origin(track: Track, time_s: float) -> bool:
    left = track.box.shared_area(track.origin) < track.origin.area / 2
    return left or time_s - track.born_s > GHOSTLY_S
