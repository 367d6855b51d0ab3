"""The camera is covered, blurred, moved or frozen."""

import math
from dataclasses import replace

from appliance.detectors.finding import NOTHING, Finding, Report
from appliance.motion.picture import share
from appliance.observation import Hints, Observation
from appliance.tamper.freeze import Freshness
from appliance.tamper.look import Look
from appliance.tamper.verdict import LEAST_DETAILED_SHARE, Verdict, judge

_STEP_S = 1.0
# While something is amiss: often enough to see a hunting lens find its focus.
_SUSPICIOUS_STEP_S = 0.19
# Longer than a lens hunts, or than a camera takes to change to infrared.
_CONFIRM_S = 5.0
_RELEASE_S = 2.0
_USUAL_VIEW_S = 30.0
_NEW_LIGHT_S = 3.0
_SETTLE_S = 2.0
# Longer than any encoder goes without a key frame.
_FROZEN_S = 75.0
# After a longer break, the light may have changed too much to compare.
_LONGEST_BREAK_S = 60.0
_DO_NOT_LEARN = Hints(stop_learning=True)


class TamperDetector:
    def __init__(self) -> None:
        self._usual: Look | None = None
        self._last: Look | None = None
        self._freshness = Freshness(-math.inf)
        self._looked_s = self._steady_s = self._amiss_s = self._due_s = -math.inf
        self._looks = 0
        self._verdict: Verdict | None = None
        """What has been wrong since `_amiss_s`."""
        self._open: Finding | None = None
        self._report = NOTHING

    def observe(self, observation: Observation) -> Report:
        time_s, picture = observation.time_s, observation.motion.picture
        if time_s < self._due_s and not observation.frame.after_break:
            return self._report
        now, step_s = Look.of(picture), time_s - self._looked_s
        usual, last = self._usual, self._last
        if not (usual and last) or last.edges.shape != now.edges.shape or step_s > _LONGEST_BREAK_S:
            # A cover that was there before the break is still a cover.
            if not (usual and self._open and usual.edges.shape == now.edges.shape):
                usual, self._open, self._looks = now, None, 0
            last, self._freshness, self._steady_s = now, Freshness(time_s), time_s
        self._usual, self._last, self._looked_s = usual, now, time_s
        if (self._verdict or self._open) and not now.repeats(last):
            self._steady_s = time_s
        self._freshness.update(picture, observation.motion.is_open, time_s)

        verdict = judge(usual, now, bool(self._verdict) and self._steady_s < time_s)
        if verdict is None or verdict.label == "relit":
            self._looks += 1
            memory_s = _NEW_LIGHT_S if verdict else _USUAL_VIEW_S
            self._usual = usual.blend(now, max(share(step_s, memory_s), 1 / self._looks))
            verdict = None
        elif self._verdict is None:
            self._amiss_s = time_s
        self._verdict = verdict
        self._due_s = time_s + (_SUSPICIOUS_STEP_S if verdict and not self._open else _STEP_S)
        self._report = self._tampering(verdict, time_s) if verdict else self._freezing(now, time_s)
        return self._settled(now, time_s) or self._report

    def _tampering(self, verdict: Verdict, time_s: float) -> Report:
        if verdict.label != "unsettled" and time_s - self._amiss_s >= _CONFIRM_S:
            # One hand on the lens is one event, though it may look now covered and now blurred.
            is_same = self._open and "moved" not in (self._open.label, verdict.label)
            label = self._open.label if self._open and is_same else verdict.label
            self._open = _finding(label, self._amiss_s, verdict.score, verdict.reason)
        return Report([self._open] if self._open else (), _DO_NOT_LEARN)

    def _freezing(self, now: Look, time_s: float) -> Report:
        self._open = None
        stuck_s = time_s - self._freshness.fresh_s
        if now.has_detail.mean() < LEAST_DETAILED_SHARE:
            self._freshness.fresh_s = time_s
        elif stuck_s >= _FROZEN_S:
            reason = f"the camera has sent no new picture for {_FROZEN_S:.0f} s"
            return Report([_finding("frozen", time_s - stuck_s, 1.0, reason)], _DO_NOT_LEARN)
        return NOTHING

    def _settled(self, now: Look, time_s: float) -> Report | None:
        """A camera that was moved takes its new view as the usual one, once that is at rest."""
        moved = self._open
        if not moved or moved.label != "moved" or time_s - self._steady_s < _SETTLE_S:
            return None
        self._usual, self._open, self._verdict, self._report = now, None, None, NOTHING
        self._looks = 1
        ending = replace(moved, role="resolve", reason="the camera has settled on its new view")
        return Report([moved, ending], Hints(new_view=True))


def _finding(label: str, since_s: float, score: float, reason: str) -> Finding:
    return Finding("tamper", label, label, since_s, score, reason, release_s=_RELEASE_S)
