"""The camera is covered, blurred, moved or frozen.

Tells a picture that is stuck from a room in which nothing happens.
"""

import math
import zlib
from dataclasses import replace

import numpy as np

from appliance.frame import Image
from appliance.motion.picture import share
from appliance.motion.view import MIN_DETAILED_SHARE, ViewChange, ViewSignature, judge
from appliance.observation import Hints, Observation
from appliance.rules.base import NO_FINDINGS, Finding, RuleResult

# Burnt-in clocks are in these rows at the top and bottom, and may tick on over a stuck picture.
_MARGIN = 0.15
_MAX_REMEMBERED = 200


class Freshness:
    """A live sensor's noise makes every key frame new. A stuck one repeats a few pictures."""

    def __init__(self, time_s: float) -> None:
        self.fresh_s = time_s
        """When the last new picture came."""
        self._known: dict[int, None] = {}
        self._stranger: int | None = None

    def update(self, picture: Image, has_motion: bool, time_s: float) -> None:
        margin = round(len(picture) * _MARGIN)
        checksum = zlib.crc32(picture[margin : len(picture) - margin].tobytes())
        is_known = checksum in self._known
        # An encoder refines a stuck picture for a moment after each key frame.
        if has_motion or not (is_known or self._stranger is None):
            self.fresh_s = time_s
        if self._stranger is not None:
            self._known[self._stranger] = None
            if len(self._known) > _MAX_REMEMBERED:
                del self._known[next(iter(self._known))]
        self._stranger = None if is_known or checksum == self._stranger else checksum


_STEP_S = 1.0
# While something is amiss: often enough to see a hunting lens find its focus.
_SUSPICIOUS_STEP_S = 0.19
_RELEASE_S = 2.0
_USUAL_VIEW_S = 30.0
_NEW_LIGHT_S = 3.0
_SETTLE_S = 2.0
# Longer than any encoder goes without a key frame.
_FROZEN_S = 75.0
# After a longer break, the light may have changed too much to compare.
_MAX_BREAK_S = 60.0
_DO_NOT_LEARN = Hints(stop_learning=True)


class TamperRule:
    def __init__(self) -> None:
        self._usual = self._last = ViewSignature(np.zeros((8, 8)))
        self._picture: Image | None = None
        self._looks = 0
        """How many went into the usual view."""
        self._freshness = Freshness(-math.inf)
        self._looked_s = self._steady_s = self._amiss_s = self._due_s = -math.inf
        self._suspected_s = -math.inf
        self._verdict: ViewChange | None = None
        """What has been amiss since `_amiss_s`."""
        self._open: Finding | None = None
        self._report = NO_FINDINGS

    def observe(self, observation: Observation) -> RuleResult:
        time_s, picture = observation.time_s, observation.motion.picture
        # The gate gives its last picture again while nothing changes.
        is_seen = picture is self._picture and not self._verdict
        if (time_s < self._due_s or is_seen) and observation.break_s is None:
            return self._report
        self._picture = picture
        now, step_s = ViewSignature(picture), time_s - self._looked_s + (observation.break_s or 0.0)
        is_resized = picture.shape != self._usual.plane.shape
        if is_resized or step_s > _MAX_BREAK_S:
            self._freshness, self._verdict = Freshness(time_s), None
            # A cover that was there before the break is still a cover.
            if is_resized or not self._open:
                self._adopt(now)
        if not (self._verdict and now.repeats(self._last)):
            self._steady_s = time_s
        self._last, self._looked_s = now, time_s
        self._freshness.update(picture, observation.motion.is_open, time_s)
        self._weigh(now, step_s, time_s)
        verdict = self._verdict
        self._due_s = time_s + (_SUSPICIOUS_STEP_S if verdict and not self._open else _STEP_S)
        if verdict and verdict.label != "relit":
            self._report = self._tampering(verdict, time_s)
        else:
            self._report = self._freezing(now, time_s)
        return self._settled(now, time_s) or self._report

    def _weigh(self, now: ViewSignature, step_s: float, time_s: float) -> None:
        verdict = judge(self._usual, now, self._steady_s < time_s)
        if verdict and not self._verdict:
            self._amiss_s = time_s
        self._verdict = verdict
        if verdict is None:
            self._looks += 1
            weight = max(share(step_s, _USUAL_VIEW_S), 1 / self._looks)
            self._usual = self._usual.blend(now, weight)
        elif verdict.label != "relit":
            self._suspected_s = time_s
        # Not at once, since the shadow of a hand comes before the hand.
        elif time_s - max(self._amiss_s, self._suspected_s) >= _NEW_LIGHT_S:
            self._adopt(now)

    def _adopt(self, now: ViewSignature) -> None:
        self._usual, self._looks = now, 1
        self._verdict, self._open, self._report = None, None, NO_FINDINGS

    def _tampering(self, verdict: ViewChange, time_s: float) -> RuleResult:
        if verdict.label != "unsettled" and time_s - self._amiss_s >= verdict.confirm_s:
            # One hand on the lens is one event, though it may look now covered and now blurred.
            is_same = self._open and "moved" not in (self._open.label, verdict.label)
            label = self._open.label if self._open and is_same else verdict.label
            self._open = _finding(label, self._amiss_s, verdict.score, verdict.reason)
        return RuleResult([self._open] if self._open else (), _DO_NOT_LEARN)

    def _freezing(self, now: ViewSignature, time_s: float) -> RuleResult:
        self._open = None
        stuck_s = time_s - self._freshness.fresh_s
        if now.has_detail.mean() < MIN_DETAILED_SHARE:
            self._freshness.fresh_s = time_s
        elif stuck_s >= _FROZEN_S:
            reason = f"the camera has sent no new picture for {_FROZEN_S:.0f} s"
            return RuleResult([_finding("frozen", time_s - stuck_s, 1.0, reason)], _DO_NOT_LEARN)
        return NO_FINDINGS

    def _settled(self, now: ViewSignature, time_s: float) -> RuleResult | None:
        """A camera that was moved takes its new view as the usual one, once that is at rest."""
        moved = self._open
        if not moved or moved.label != "moved" or time_s - self._steady_s < _SETTLE_S:
            return None
        self._adopt(now)
        ending = replace(moved, role="resolve", reason="the camera has settled on its new view")
        return RuleResult([moved, ending], Hints(new_view=True))


def _finding(label: str, since_s: float, score: float, reason: str) -> Finding:
    return Finding("tamper", label, label, since_s, score, reason, release_s=_RELEASE_S)
