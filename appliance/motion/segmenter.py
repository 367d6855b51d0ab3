"""Background subtraction for one view: a thumbnail goes in, and blobs come out.

The tracker then says which blobs are objects, and the rest of the picture is learnt.
"""

import math
from collections.abc import Callable
from typing import cast

import cv2
import numpy as np

from appliance import xyxy
from appliance.frame import Image
from appliance.motion.background import (
    SURROUND_PX,
    Background,
    Comparison,
    DynamicBackground,
    as_plane,
)
from appliance.motion.foreground import LARGE_PX, MAX_CORRELATION, Edges
from appliance.motion.illumination import GlobalChange
from appliance.motion.images import Components, Flags, Mask, Plane, at_least, dilate, erode
from appliance.motion.mhi import FADE_S, MIN_MOVING_PX, MotionHistory
from appliance.motion.stabilizer import ErrorConcealer
from appliance.observation import MIN_CROWD, Blob, TrackFeedback
from appliance.thumbnail import despeckle
from appliance.xyxy import Xyxy, mask_of

# The least blob that can start a track is 0.06% of the picture. Part of a track may be less.
MIN_NEW_PX = 12
MIN_BLOB_PX = 6
# A salient blob is this many times the size of the transient ones near it, and has this area over
# its height squared, which a streak of rain has not.
MIN_TRANSIENT_RATIO = 2.0
MIN_BULK = 0.1
# How far a tracked object may get between two measurements.
REACH_PX = 5
# A blob of this size is left out of the estimate of illumination.
MIN_OCCUPIED_PX = 60
# Shadow is learnt quickly once it has been still for the first time, and ghosts after the second.
SHADOW_STILL_S = 0.2
GHOST_STILL_S = 0.4
# Where an object was seen to arrive a ghost is unlikely, and is looked for this seldom.
GHOST_STEP_S = 0.55
# While objects pass, the model is updated this seldom, unless it is younger than this, or so many
# pixels are shadow that the light is changing.
BUSY_UPDATE_S = 0.35
YOUNG_S = 3.0
LIGHT_CHANGE_PX = 150
# One picture stands for no longer than this, or its noise would be learnt.
MAX_UPDATE_S = 1.0

# A slight movement changes only thin lines, which are no blobs. It shows as so many 3x3 windows
# with so many changed pixels each; sensor noise makes fewer.
MIN_STIR_WINDOWS = 12
MIN_STIR_DENSITY = 3
# A box stirs if it has had half as many in this time, and as many as its surroundings,
# which rain, shake and foliage would not spare.
STIR_S = 2.0
STIR_SURROUND_PX = 40

# Closing with this joins a head to its body sooner than one person to the next.
_UPRIGHT = np.ones((5, 1), np.uint8)


class Segmenter:
    def __init__(self, small: Image, is_ignored: Callable[[Xyxy], bool], time_s: float) -> None:
        picture = as_plane(small)
        self._is_ignored = is_ignored
        self._concealer = ErrorConcealer(small, time_s)
        self._background = Background(picture)
        self._dynamic = DynamicBackground(small.shape)
        self.global_change = GlobalChange(small.shape, time_s)
        self.history = MotionHistory(picture)
        self._started_s = self._time_s = self._updated_s = time_s
        self._ghosts_s, self._step_s = -math.inf, 0.0
        self._empty: Mask = np.zeros_like(small)
        self.foreground = self._empty
        """The blobs of confirmed tracks."""
        self._silhouettes = self._empty
        """Those, and the last ones seen of objects that are now hidden in the dark."""
        self._arrived = self._changed = self._shadows = self._still = self._empty
        self._moved_s = np.full(small.shape, -np.inf)
        self._occupied: Mask | None = None
        # Made only in frames in which the detector asks.
        self._solid: Mask | None = None
        self._recent: tuple[Flags, Flags] | None = None
        self._stirring: Mask | None = None
        self._feedback = TrackFeedback()
        self._seen: Comparison | None = None
        self._found: tuple[Edges, Components, list[Blob]] | None = None

    @property
    def tolerance(self) -> Plane:
        """How far each pixel may differ without counting as changed."""
        return self._seen.tolerance if self._seen else np.zeros(self._empty.shape, np.float32)

    @property
    def _is_crowded(self) -> bool:
        return self._feedback.walkers >= MIN_CROWD

    def skip_to(self, time_s: float) -> None:
        """Nothing changed until then, so what is new in the next picture is no older."""
        self.history.fade(time_s - self._time_s)
        self._time_s = self._updated_s = time_s

    @property
    def blob_mask(self) -> Mask | None:
        return self._found[1].mask if self._found else None

    def segment(self, small: Image, time_s: float) -> list[Blob]:
        self._step_s, self._time_s = time_s - self._time_s, time_s
        self._found = self._solid = self._recent = None
        self._seen = seen = self._subtract(as_plane(self._concealer.conceal(small, time_s)))
        self._stirring = None if self.global_change.pending is not None else self._stirs(seen)
        if cv2.countNonZero(self._changed) < MIN_BLOB_PX:
            return []
        self._still, edges = self.history.still_for(GHOST_STILL_S), Edges(seen)
        objects = edges.suppress_shadows(self._changed, self._arrived | ~self._still)
        self._shadows = self._changed & ~objects
        closed = cv2.morphologyEx(
            despeckle(objects), cv2.MORPH_CLOSE, _UPRIGHT, borderType=cv2.BORDER_REPLICATE
        )
        parts = Components(cast(Mask, closed))
        has_blobs = parts.count and parts.areas.max() >= MIN_BLOB_PX
        self._found = edges, parts, self._blobs(parts, edges, seen) if has_blobs else []
        return self._found[2]

    def still_s(self, box: Xyxy) -> float:
        """Since foreground last moved in this box, up to the time that the MHI remembers."""
        place = xyxy.slices(box)
        recency = self.history.image[place] & self._changed[place]
        if recency.size < MIN_MOVING_PX:
            return FADE_S
        newest = np.partition(recency, -MIN_MOVING_PX, axis=None)[-MIN_MOVING_PX]
        return FADE_S * (1 - int(newest) / 255)

    def foreground_share(self, box: Xyxy) -> float:
        """How much of a box is covered by blobs that are tracked, or look like objects."""
        if self._found is None:
            return 0.0
        if self._solid is None:
            tracked = self._found[1].mask & dilate(self.foreground, 3)
            self._solid = tracked | self._paint([b for b in self._found[2] if b.is_object])
        part = self._solid[xyxy.slices(box)]
        return float(np.count_nonzero(part) / max(part.size, 1))

    def is_stirring(self, box: Xyxy) -> bool:
        if self._recent is None:
            recent = self._moved_s > self._time_s - STIR_S
            known = mask_of(self._feedback.trusted, recent.shape, REACH_PX)
            self._recent = recent, recent & (known == 0)
        recent, stray = self._recent
        inside = np.count_nonzero(recent[xyxy.slices(box)])
        if inside < MIN_STIR_WINDOWS / 2:
            return False
        margins = STIR_SURROUND_PX, REACH_PX + round(xyxy.length(box) / 5)
        far, near = (np.count_nonzero(stray[xyxy.slices(box, margin)]) for margin in margins)
        return bool(inside >= far - near)

    def dynamic_share(self, box: Xyxy) -> float:
        """How much of the background in and around a box itself moves, as leaves and water do."""
        if self._seen is None:
            return 0.0
        part = self._seen.dynamic[xyxy.slices(box, SURROUND_PX)]
        return float(np.count_nonzero(part > 0) / max(part.size, 1))

    def untracked_motion(self) -> Mask | None:
        """Pixels that have just changed away from all trusted tracks, if there are any."""
        if self._stirring is None:
            return None
        moving = self._stirring.copy()
        for box in self._feedback.trusted:
            moving[xyxy.slices(box, REACH_PX + round(xyxy.length(box) / 5))] = 0
        return moving if cv2.countNonZero(moving) >= MIN_STIR_WINDOWS / 2 else None

    def learn(self, feedback: TrackFeedback) -> None:
        self._feedback, seen, time_s, shape = feedback, self._seen, self._time_s, self._empty.shape
        if seen is None:
            return
        for blob in feedback.transient:
            self._dynamic.add_transient(blob.box, blob.area_px, time_s)
        for box in feedback.foliage:
            self._dynamic.add_foliage(box, time_s)
        trusted = mask_of(feedback.trusted, shape, 2)
        self.foreground = self._paint(feedback.confirmed)
        self._arrived = mask_of(feedback.arrived, shape, 1) | (
            self._arrived & dilate(self._found[1].mask if self._found else self._empty, 1)
        )
        earlier, self._silhouettes = self._silhouettes, self.foreground
        if feedback.hidden:
            self._silhouettes = self.foreground | (earlier & mask_of(feedback.hidden, shape, 1))
        if self._found:
            self._remove_shadows_and_ghosts(seen, trusted, *self._found[:2])
            self._learn_around_objects(seen, trusted, *self._found)
        else:
            self._occupied = None
            self._update(seen, self._silhouettes, trusted)
        if feedback.released:
            released = mask_of(feedback.released, shape, 2) & ~mask_of(feedback.arrived, shape, 1)
            self._background.absorb(seen, released & self.history.still_for(SHADOW_STILL_S))
        self._dynamic.update(seen.changed, trusted, self._step_s)

    def _subtract(self, picture: Plane) -> Comparison:
        """Also sets the changed pixels, which leave out any global change of illumination."""
        seen, feedback = self._background.compare(picture, self._occupied), self._feedback
        self.history.update(seen, self._step_s)
        self._changed, reach = despeckle(seen.changed), self._empty
        if feedback.tracked:
            boxes = *feedback.tracked, *(blob.box for blob in feedback.confirmed)
            reach = mask_of(boxes, reach.shape, REACH_PX)
        if self.global_change.has_settled(self._changed, self.history.fresh, reach, self._time_s):
            self._background.reset(seen, dilate(self._silhouettes, 1))
            seen = self._background.compare(picture, self._occupied)
            self.history.restart(seen)
            self._changed = despeckle(seen.changed)
        elif self.global_change.pending is not None:
            self._changed = self._changed & (reach | ~dilate(self.global_change.pending, 4))
        return seen

    def _stirs(self, seen: Comparison) -> Mask | None:
        if cv2.countNonZero(seen.changed) < MIN_STIR_DENSITY:
            return None
        dense = at_least(cast(Image, cv2.blur(seen.changed, (3, 3))), 28.0 * MIN_STIR_DENSITY)
        if cv2.countNonZero(dense) < MIN_STIR_WINDOWS:
            return None
        stirring = dense & dilate(self.history.fresh, 1)
        self._moved_s[stirring > 0] = self._time_s
        return stirring

    def _blobs(self, parts: Components, edges: Edges, seen: Comparison) -> list[Blob]:
        time_s, dynamic, blobs = self._time_s, self._dynamic, []
        is_object, is_mover, is_salient = edges.features(
            parts, self.history.fresh, self._is_crowded
        )
        is_moving = parts.total(parts.under(self.history.fresh)) >= MIN_MOVING_PX
        was_carried = parts.total(parts.under(self._arrived)) > parts.areas / 2
        for index, (box, area) in enumerate(zip(parts.boxes(), parts.areas.tolist(), strict=True)):
            if area < MIN_BLOB_PX:
                continue
            may_start = area >= MIN_NEW_PX and not self._is_ignored(box)
            transient_px = MIN_TRANSIENT_RATIO * dynamic.transient_area_px(box, time_s)
            min_salient_px = max(transient_px, MIN_BULK * (box[3] - box[1]) ** 2)
            is_foliage = dynamic.is_foliage(box, time_s)
            is_dynamic = is_foliage or dynamic.is_dynamic(box, seen)
            blobs.append(
                Blob(
                    index,
                    box,
                    area,
                    0.0 if is_moving[index] else max(self.still_s(box), self._step_s),
                    may_start,
                    bool(is_object[index]),
                    bool(is_mover[index]),
                    bool(is_salient[index]) and may_start and area > min_salient_px,
                    is_dynamic,
                    is_dynamic or transient_px >= MIN_NEW_PX,
                    is_foliage,
                    bool(was_carried[index]),
                )
            )
        return blobs

    def _paint(self, blobs: list[Blob]) -> Mask:
        if not (self._found and blobs):
            return self._empty
        chosen = np.zeros(self._found[1].count, bool)
        chosen[[blob.index for blob in blobs]] = True
        return self._found[1].paint(chosen)

    def _remove_shadows_and_ghosts(
        self, seen: Comparison, trusted: Mask, edges: Edges, parts: Components
    ) -> None:
        background, still = self._background, self._still
        if cv2.hasNonZero(shadows := self._shadows & ~self._arrived):
            settled = shadows & self.history.still_for(SHADOW_STILL_S)
            background.update_fast(seen, settled, self._step_s)
        is_due = self._time_s - self._ghosts_s >= GHOST_STEP_S
        suspect = parts.mask & (still if is_due else still & ~self._arrived)
        if cv2.countNonZero(suspect) >= MIN_BLOB_PX:
            self._ghosts_s, distance = self._time_s, background.distance_from_long_term(seen)
            ghosts = edges.ghosts(parts.mask, still, distance, self._arrived, trusted)
            background.absorb(seen, dilate(ghosts, 1))

    def _learn_around_objects(
        self, seen: Comparison, trusted: Mask, edges: Edges, parts: Components, blobs: list[Blob]
    ) -> None:
        feedback, light, calm = self._feedback, self._shadows, self._dynamic.calm
        if (
            feedback.confirmed
            and self._time_s - self._updated_s < BUSY_UPDATE_S
            and self._time_s - self._started_s >= YOUNG_S
            and cv2.countNonZero(light) < LIGHT_CHANGE_PX
        ):
            return
        # A beam may be so sharp that it has an outline. Learnt as noise, it would dull the gate.
        if beams := [b for b in blobs if b.area_px >= LARGE_PX and not b.is_object]:
            is_clear = edges.correlation(parts) > MAX_CORRELATION
            light = light | self._paint([b for b in beams if is_clear[b.index]]) & ~self.foreground
        objects = self._paint(feedback.likely) | self._silhouettes | (self._changed & self._arrived)
        objects = erode(dilate(objects, 7), 5)
        # Whatever is not learnt has no say in the illumination, or errors there would add up.
        self._occupied = objects | dilate(parts.paint(parts.areas >= MIN_OCCUPIED_PX), 2)
        frozen = objects & (trusted | calm)
        possible = self._paint([blob for blob in blobs if blob.is_object and blob.may_start])
        unsure = (calm & dilate(light | possible, 1)) | dilate(erode(light, 2), 6)
        if self._is_crowded:
            # Walkers who have no track yet would raise the noise until they could get none.
            unsure |= dilate(self._changed, 1)
        self._update(seen, frozen, trusted | frozen | unsure)

    def _update(self, seen: Comparison, frozen: Mask, frozen_variance: Mask) -> None:
        step_s, self._updated_s = min(self._time_s - self._updated_s, MAX_UPDATE_S), self._time_s
        if self.global_change.pending is None:
            self.history.relight(self._background.update(seen, step_s, frozen, frozen_variance))
            self._background.update_gain(seen, self._occupied, step_s)
