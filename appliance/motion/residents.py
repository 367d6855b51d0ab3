"""What the gate makes of the tracks: which to believe, which to protect, and which to forget."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from appliance.motion.clutter import Clutter
from appliance.motion.edges import Edges, areas, from_boxes, shared_areas, window
from appliance.motion.picture import Mask, grow
from appliance.observation import Hints, Track

# What nobody asks to hold becomes background after standing this long, as a parked car does.
PARKED_S = 60.0
# Leaves and water never rest for this long, and are known by stirring on one spot for this long.
RESTING_S = 0.5
ROOTED_S = 2.5
PROVEN_COVER = 0.3
# A track may trail a ghost until it has left its first box, or has lived for this long.
GHOSTLY_S = 6.0
# What has moved for this long is no mere leaving of something else.
LIVELY_S = 0.6
NATIVE_S = 1.0


@dataclass(slots=True)
class _Standing:
    """How far one track is believed."""

    has_left_origin: bool = False
    has_arrived: bool = False
    is_calm: bool = False
    is_trusted: bool = False
    is_held: bool = False
    is_parked: bool = False
    is_rooted: bool = False
    is_clutter: bool = False

    @property
    def is_sure(self) -> bool:
        return self.is_held or (self.has_arrived and not self.is_parked)


class Residents:
    known: Edges
    """The boxes in which any change is part of a thing."""
    familiar: Edges
    """The boxes in which a blob need not prove itself again."""
    held: Mask
    """Where nothing is learnt."""
    trusted: Mask
    """Where changes do not count as clutter either."""
    kept: Mask
    """Where only restless pixels are learnt."""
    solid: Mask
    """Where something came from elsewhere, so that there can be no ghost."""
    lively: Mask
    """Where something has moved by itself."""
    rooted: Mask
    """Where something stirs on one spot of an unsteady background, as a ghost on water does."""
    clutter: Edges
    """The boxes that hold only leaves or water, however these travel."""
    parked: Mask | None
    """What is to become background."""
    silhouettes: Mask
    """The shapes of the things, with the last ones seen of those now held in the dark."""

    def __init__(self, clutter: Clutter, shape: tuple[int, ...], time_s: float) -> None:
        self._clutter, self._started_s = clutter, time_s
        self._nothing: Mask = np.zeros(shape, np.uint8)
        self._standings: dict[int, _Standing] = {}
        self._clear()

    def update(
        self, tracks: Sequence[Track], hints: Hints, proven: Edges, foreground: Mask, time_s: float
    ) -> None:
        """`proven` and `foreground` are from the frame that the tracks are from."""
        self._standings = {t.id: self._standings.get(t.id) or _Standing() for t in tracks}
        if not tracks:
            self._clear()
            return
        known, familiar, clutter = [], [], []
        masks = np.zeros((9, *self._nothing.shape), np.uint8)
        self.held, self.trusted, self.kept, self.lively, self.rooted = masks[:5]
        solid, parked, staying, unseen = masks[5:]
        boxes = from_boxes((track.box for track in tracks), self._nothing.shape)
        covered = shared_areas(boxes, proven).max(axis=1, initial=0)
        vouched = (covered > PROVEN_COVER * areas(boxes)).tolist()
        for track, box, is_vouched in zip(tracks, boxes.tolist(), vouched, strict=True):
            standing, place = self._weigh(track, box, is_vouched, hints, time_s), window(box, 1)
            is_away = standing.has_left_origin or time_s - track.born_s > GHOSTLY_S
            if standing.is_clutter:
                clutter.append(box)
            elif standing.is_sure:
                known.append(box)
            elif standing.is_calm and not standing.is_parked:
                familiar.append(box)
            for mask, applies in (
                (self.held, standing.is_held),
                (self.trusted, standing.is_trusted),
                (self.kept, standing.is_sure),
                (self.lively, track.id in hints.pin or _is_lively(track, time_s)),
                (self.rooted, standing.is_rooted and track.id not in hints.pin),
                (solid, is_away and (standing.is_sure or standing.is_calm)),
                (unseen, standing.is_held and track.hidden),
                (parked if standing.is_parked else staying, True),
            ):
                if applies:
                    mask[place] = 255
        self.known, self.familiar, self.clutter = (
            np.array(own).reshape(-1, 4) for own in (known, familiar, clutter)
        )
        self.solid = solid | (self.solid & grow(foreground, 1))
        self.parked = parked & ~staying if cv2.hasNonZero(parked) else None
        self.silhouettes = foreground | (self.silhouettes & unseen)

    def _weigh(
        self, track: Track, box: list[float], is_vouched: bool, hints: Hints, time_s: float
    ) -> _Standing:
        own, is_wanted = self._standings[track.id], track.id in hints.hold
        is_resting, stay_s = time_s - track.moved_s > RESTING_S, time_s - track.settled_s
        own.is_calm = self._clutter.is_calm(box)
        own.has_left_origin |= (
            track.box.shared_area(track.origin) < min(track.origin.area, track.box.area) / 2
        )
        own.has_arrived = is_vouched or (own.has_arrived and (own.is_calm or is_wanted))
        # What moved from the very start kept its place from being learnt as unsteady.
        is_native = track.born_s - self._started_s < NATIVE_S and not own.has_left_origin
        own.is_clutter = (
            track.id in hints.doubt - hints.hold - hints.pin
            and not is_resting
            and (is_native or not self._clutter.is_steady(box))
        )
        own.has_arrived &= not own.is_clutter
        # The model may take a bush for a person, but a bush has not walked in, and is unsteady.
        walked_in = own.has_arrived and (own.has_left_origin or stay_s < ROOTED_S)
        own.is_trusted = track.id in hints.pin or (is_wanted and walked_in)
        is_doubtful = not (own.is_trusted or walked_in or self._clutter.is_steady(box))
        own.is_held = own.is_trusted or (is_wanted and not is_doubtful)
        own.is_rooted = stay_s > ROOTED_S and not (is_resting or self._clutter.is_steady(box))
        has_parked = is_resting and stay_s > PARKED_S
        own.is_parked = not own.is_held and (has_parked or (own.is_rooted and is_doubtful))
        return own

    def _clear(self) -> None:
        self.known = self.familiar = self.clutter = np.empty((0, 4))
        self.held = self.trusted = self.kept = self._nothing
        self.solid = self.lively = self.rooted = self.silhouettes = self._nothing
        self.parked = None


def _is_lively(track: Track, time_s: float) -> bool:
    return track.moved_s - track.born_s > LIVELY_S or time_s - track.moved_s < RESTING_S
