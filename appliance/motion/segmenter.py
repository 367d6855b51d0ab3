"""Finds the real things in each picture of one view, and learns the rest as background."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from appliance.frame import Image
from appliance.motion.background import Background, Comparison, as_plane
from appliance.motion.blobs import Blobs, close_gaps, despeckle
from appliance.motion.clutter import Clutter
from appliance.motion.edges import Edges, cover
from appliance.motion.ghosts import find_ghosts
from appliance.motion.history import History
from appliance.motion.ignored import IgnoredArea
from appliance.motion.looks import CLOSE_PX, MAX_SHOW_THROUGH, read_signs
from appliance.motion.outlines import Outlines
from appliance.motion.picture import Mask, Plane, grow, trim
from appliance.motion.residents import Residents
from appliance.motion.smear import Mender
from appliance.motion.upset import Upset
from appliance.motion.vetting import MIN_KNOWN_PX, MIN_NEW_PX, Verdict, Vetting
from appliance.observation import Hints, Track

# How far a known thing may get between two looks.
REACH_PX = 5
# A blob this large is not taken for light.
NOT_LIGHT_PX = 60
# Change with no outline is learnt once it has been still for this long.
FADE_AFTER_S = 0.2
GHOST_AFTER_S = 0.4
# Where something arrived from elsewhere a ghost is unlikely, and is looked for this seldom.
GHOST_STEP_S = 0.55
# While things pass, the background is learnt this seldom, unless it is young or so much change
# has no outline that the light is changing.
BUSY_LEARNING_S = 0.35
YOUNG_S = 3.0
LIGHT_CHANGE_PX = 150
# One picture stands for no longer than this, or its noise would be learnt.
MAX_LEARNT_S = 1.0


class Segmenter:
    def __init__(self, small: Image, ignored: IgnoredArea, time_s: float) -> None:
        picture = as_plane(small)
        self._mender = Mender(small, time_s)
        self._background = Background(picture)
        self.history = History(picture)
        self._upset = Upset(picture.shape, time_s)
        self._clutter = Clutter(picture.shape)
        self._vetting = Vetting(ignored, self._clutter)
        self._residents = Residents(self._clutter, picture.shape, time_s)
        self._nothing: Mask = np.zeros(picture.shape, np.uint8)
        self._started_s = self._time_s = self._learnt_s = time_s
        self._ghosts_s = -math.inf
        self._occupied: Mask | None = None
        self.tolerance: Plane = np.zeros_like(picture)
        """How far each pixel may differ without counting as changed."""
        self._clear()

    def skip_to(self, time_s: float) -> None:
        """Nothing changed until then, so what is new in the next picture is no older."""
        self.history.fade(time_s - self._time_s)
        self._time_s = self._learnt_s = time_s

    def resume(self) -> None:
        self._upset.excuse(self._time_s)

    def update(self, small: Image, tracks: Sequence[Track], hints: Hints, time_s: float) -> None:
        step_s, self._time_s = time_s - self._time_s, time_s
        residents = self._residents
        residents.update(tracks, hints, self._proven, self.foreground, time_s)
        seen, changed = self._compare(as_plane(self._mender.mend(small, time_s)), step_s)
        self.tolerance = seen.tolerance
        self._clear()
        if cv2.countNonZero(changed) >= MIN_KNOWN_PX:
            self._examine(seen, changed, step_s)
        else:
            self._vetting.see_nothing(time_s)
            self._clutter.update(seen, residents.trusted, step_s)
            self._occupied = None
            self._learn(seen, residents.silhouettes & residents.held, residents.held)
        self.is_curious |= self._upset.doubted is not None

    def _examine(self, seen: Comparison, changed: Mask, step_s: float) -> None:
        residents, still = self._residents, self.history.still_for(GHOST_AFTER_S)
        outlines = Outlines(seen, changed, residents.solid | ~still)
        blobs = Blobs(close_gaps(despeckle(outlines.things)))
        verdict = self._judge(blobs, seen, outlines, step_s)
        loose = changed & ~outlines.things
        self._erase(seen, outlines, loose, still, step_s)
        spared = residents.trusted | cover(blobs.edges[verdict.travelling], loose.shape, 2)
        if (
            self._time_s - self._learnt_s >= BUSY_LEARNING_S
            or self._time_s - self._started_s < YOUNG_S
            or not len(self.regions)
            or cv2.countNonZero(loose) >= LIGHT_CHANGE_PX
        ):
            loose |= _beams(blobs, outlines, verdict)
            self._learn(seen, *self._protect(blobs, verdict, changed, loose, spared))
        self._clutter.update(seen, spared, step_s)

    def _learn(self, seen: Comparison, kept: Mask, quiet: Mask) -> None:
        step_s, self._learnt_s = min(self._time_s - self._learnt_s, MAX_LEARNT_S), self._time_s
        if self._upset.doubted is None:
            self.history.relight(self._background.learn(seen, step_s, kept, quiet))
            self._background.follow_light(seen, self._occupied, step_s)

    def _clear(self) -> None:
        self.foreground: Mask = self._nothing
        self.regions: Edges = np.empty((0, 4))
        self.has_movement = False
        self.is_curious = False
        """Something may be starting, and the next frame would tell."""
        self._proven = self.regions

    def _compare(self, picture: Plane, step_s: float) -> tuple[Comparison, Mask]:
        """Also gives the change that is worth a look, which leaves out any upset."""
        seen = self._background.compare(picture, self._occupied)
        self.history.update(seen, step_s)
        changed, reach = despeckle(seen.changed), self._nothing
        if len(self._residents.known) or len(self.regions):
            reach = cover(np.vstack([self._residents.known, self.regions]), reach.shape, REACH_PX)
        if self._upset.has_settled(changed, self.history.fresh, reach, self._time_s):
            self._background.rebase(seen, grow(self._residents.silhouettes, 1))
            seen = self._background.compare(picture, self._occupied)
            self.history.restart(seen)
            changed = despeckle(seen.changed)
        elif self._upset.doubted is not None:
            changed = changed & (reach | ~grow(self._upset.doubted, 4))
        return seen, changed

    def _judge(self, blobs: Blobs, seen: Comparison, outlines: Outlines, step_s: float) -> Verdict:
        signs = read_signs(blobs, seen, outlines, self.history.fresh)
        verdict = self._vetting.judge(blobs, signs, self._residents, self._time_s, step_s)
        self.foreground = blobs.paint(verdict.real)
        self.regions, self._proven = blobs.edges[verdict.real], blobs.edges[verdict.proven]
        self.has_movement = bool((verdict.real & signs.moving).any())
        promising = verdict.likely | (signs.movers & verdict.travelling)
        self.is_curious = bool((promising & ~verdict.real).any())
        return verdict

    def _protect(
        self, blobs: Blobs, verdict: Verdict, changed: Mask, loose: Mask, spared: Mask
    ) -> tuple[Mask, Mask]:
        """Where changes are not background, and where they are not noise."""
        residents, calm = self._residents, self._clutter.calm
        things = blobs.paint(verdict.real | verdict.likely) | (changed & residents.solid)
        things = trim(grow(things | (residents.silhouettes & residents.held), 7), 5)
        # Whatever is not learnt has no say in the light, or errors there would add up.
        self._occupied = things | grow(blobs.paint(blobs.areas >= NOT_LIGHT_PX), 2)
        kept = things & (spared | calm)
        unsure = calm & (
            residents.kept
            | grow(loose | blobs.paint((blobs.areas >= MIN_NEW_PX) & verdict.things), 1)
        )
        quiet = spared | kept | unsure | grow(trim(loose, 2), 6)
        if len(residents.clutter):
            elsewhere = ~cover(residents.clutter, kept.shape, 2) | residents.trusted
            kept, quiet = kept & elsewhere, quiet & elsewhere
        return kept, quiet | residents.held

    def _erase(
        self, seen: Comparison, outlines: Outlines, loose: Mask, still: Mask, step_s: float
    ) -> None:
        """Takes light, ghosts and parked things into the background."""
        residents, background = self._residents, self._background
        unclaimed = ~residents.solid
        if cv2.hasNonZero(fading := loose & unclaimed):
            background.fade(seen, fading & self.history.still_for(FADE_AFTER_S), step_s)
        if len(self.regions):
            is_due = self._time_s - self._ghosts_s >= GHOST_STEP_S
            suspect = self.foreground & (still | residents.rooted if is_due else still & unclaimed)
            if cv2.countNonZero(suspect) >= MIN_KNOWN_PX:
                self._ghosts_s = self._time_s
                earlier = background.distance_from_earlier(seen)
                ghosts = find_ghosts(self.foreground, still, seen, earlier, outlines, residents)
                background.absorb(seen, grow(ghosts, 1))
        if residents.parked is not None:
            background.absorb(seen, residents.parked)


def _beams(blobs: Blobs, outlines: Outlines, verdict: Verdict) -> Mask:
    """Light so sharp that it has an outline. Learnt as noise, it would dull the gate."""
    beams = (blobs.areas >= CLOSE_PX) & ~(verdict.things | verdict.real)
    if beams.any():
        beams &= outlines.show_through(blobs) > MAX_SHOW_THROUGH
    return blobs.paint(beams)
