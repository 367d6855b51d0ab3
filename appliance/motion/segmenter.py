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
from appliance.motion.lookout import Lookout
from appliance.motion.looks import read_signs
from appliance.motion.outlines import Outlines
from appliance.motion.picture import Mask, Plane, grow, trim
from appliance.motion.residents import Residents
from appliance.motion.smear import Mender
from appliance.motion.upset import Upset
from appliance.motion.vetting import LEAST_KNOWN_PX, LEAST_NEW_PX, Verdict, Vetting
from appliance.observation import Hints, Track

# How far a known thing may get between two looks.
REACH_PX = 5
# A blob this large is not taken for light.
NOT_LIGHT_PX = 60
# Change with no outline is learnt once it has been still for this long.
FADE_AFTER_S = 0.2
GHOST_AFTER_S = 0.4
GHOST_STEP_S = 0.25
# The light is measured at each look while so much change has no outline, and else this seldom.
LIGHT_CHANGE_PX = 150
BUSY_LIGHT_S = 0.35
IDLE_LIGHT_S = 0.9
# While nothing changes at all, a proper look is taken this seldom.
REST_S = 0.95


class Segmenter:
    def __init__(self, small: Image, ignored: IgnoredArea, time_s: float) -> None:
        picture = as_plane(small)
        self._mender = Mender(small, time_s)
        self._background = Background(picture)
        self.history = History(picture)
        self._upset = Upset(picture.shape, time_s)
        self._clutter = Clutter(picture.shape)
        self._vetting = Vetting(ignored, self._clutter)
        self._residents = Residents(self._clutter, picture.shape)
        self._nothing: Mask = np.zeros(picture.shape, np.uint8)
        self._time_s = self._light_s = self._looked_s = time_s
        self._ghosts_s = -math.inf
        self._seen: Comparison | None = None
        self._lookout: Lookout | None = None
        self._clear()

    def rests_through(self, small: Image, time_s: float) -> bool:
        """Whether this picture is so like the last that it needs no `update`."""
        if self._seen is None:
            return False
        if self._lookout is None:
            self._lookout = Lookout(self.history.unmoved(self._seen), self._seen.tolerance)
        if self._lookout.sees_change(small):
            return False
        if time_s - self._looked_s >= REST_S:
            # Only a picture with nothing new in it may stand for all those that were passed over.
            self._time_s = self._looked_s
            return False
        self.history.fade(time_s - self._time_s)
        self._time_s = time_s
        return True

    def update(self, small: Image, tracks: Sequence[Track], hints: Hints, time_s: float) -> None:
        step_s, self._time_s = time_s - self._time_s, time_s
        residents = self._residents
        residents.update(tracks, hints, self._proven, self.foreground, time_s)
        seen, changed = self._compare(as_plane(self._mender.mend(small, time_s)), step_s)
        self._seen, self._lookout, self._looked_s = seen, None, time_s
        self._clear()
        spared, quiet = residents.trusted, residents.held
        kept = residents.silhouettes & residents.held
        light_step_s = IDLE_LIGHT_S
        if cv2.countNonZero(changed) >= LEAST_KNOWN_PX:
            outlines = Outlines(
                seen, changed, residents.solid | ~self.history.still_for(GHOST_AFTER_S)
            )
            blobs = Blobs(close_gaps(despeckle(outlines.things)))
            verdict = self._judge(blobs, seen, outlines, step_s)
            loose = changed & ~outlines.things
            spared, kept, quiet = self._protect(blobs, verdict, changed, loose)
            self._erase(seen, outlines, loose, step_s)
            light_step_s = 0.0 if cv2.countNonZero(loose) >= LIGHT_CHANGE_PX else BUSY_LIGHT_S
        else:
            self._vetting.see_nothing(time_s)
        self._clutter.update(seen, spared, step_s)
        if self._upset.doubted is not None:
            self.is_curious = True
            return
        self._background.learn(seen, step_s, kept, quiet)
        if time_s - self._light_s >= light_step_s:
            self._background.follow_light(seen, self._occupied, time_s - self._light_s)
            self._light_s = time_s

    def _clear(self) -> None:
        self.foreground: Mask = self._nothing
        self.regions: Edges = np.empty((0, 4))
        self.has_movement = False
        self.is_curious = False
        """Something may be starting, and the next frame would tell."""
        self._proven = self.regions
        self._occupied: Mask | None = None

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
        self, blobs: Blobs, verdict: Verdict, changed: Mask, loose: Mask
    ) -> tuple[Mask, Mask, Mask]:
        """Where changes are not clutter, are not background, and are not noise."""
        residents, calm = self._residents, self._clutter.calm
        spared = residents.trusted | cover(blobs.edges[verdict.travelling], calm.shape, 2)
        things = blobs.paint(verdict.real | verdict.likely) | (changed & residents.solid)
        things = trim(grow(things | (residents.silhouettes & residents.held), 7), 5)
        # Whatever is not learnt has no say in the light, or errors there would add up.
        self._occupied = things | grow(blobs.paint(blobs.areas >= NOT_LIGHT_PX), 2)
        kept = things & (spared | calm)
        unsure = calm & (
            residents.kept
            | grow(loose | blobs.paint((blobs.areas >= LEAST_NEW_PX) & verdict.things), 1)
        )
        return spared, kept, spared | residents.held | kept | unsure | grow(trim(loose, 2), 6)

    def _erase(self, seen: Comparison, outlines: Outlines, loose: Mask, step_s: float) -> None:
        """Takes light, ghosts and parked things into the background."""
        residents, background = self._residents, self._background
        unclaimed = ~residents.solid
        background.fade(seen, loose & unclaimed & self.history.still_for(FADE_AFTER_S), step_s)
        if len(self.regions) and self._time_s - self._ghosts_s >= GHOST_STEP_S:
            self._ghosts_s = self._time_s
            still = self.history.still_for(GHOST_AFTER_S)
            if cv2.countNonZero(still & self.foreground) >= LEAST_KNOWN_PX:
                earlier = background.distance_from_earlier(seen)
                ghosts = find_ghosts(self.foreground, still, seen, earlier, outlines, residents)
                background.absorb(seen, grow(ghosts, 1))
        if residents.parked is not None:
            background.absorb(seen, residents.parked)
