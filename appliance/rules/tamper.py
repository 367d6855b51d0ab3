"""Tamper detection: the camera is covered, blurred, moved or frozen.

About once a second the picture is compared with a reference view, a moving average of the
pictures in which nothing was wrong. Checksums tell a frozen stream from a still scene.
"""

import math
import zlib
from dataclasses import replace

import numpy as np

from appliance.frame import Image
from appliance.motion.images import ema_rate
from appliance.motion.view import MIN_DETAILED_SHARE, ViewChange, ViewSignature, classify_change
from appliance.observation import Hints, Observation
from appliance.rules.base import NO_FINDINGS, Finding, RuleResult

_CHECK_EVERY_S = 1.0
# While a change is unconfirmed: often enough to see a hunting lens find its focus.
_SUSPECT_CHECK_EVERY_S = 0.19
_RELEASE_S = 2.0
# The time constant of the reference view's moving average.
_REFERENCE_TIME_CONSTANT_S = 30.0
# An illumination change becomes the reference after this long.
_ILLUMINATION_SETTLE_S = 3.0
# A moved camera's view becomes the reference once it has been steady for this long.
_MOVED_SETTLE_S = 2.0
# After a longer break, the light may have changed too much to compare.
_MAX_BREAK_S = 60.0
# Longer than any encoder goes without a key frame.
_FROZEN_S = 75.0
# Share of the rows, at the top and the bottom, where a burnt-in clock may tick on a frozen picture.
_CLOCK_MARGIN = 0.15
_MAX_CHECKSUMS = 200
_STOP_LEARNING = Hints(stop_learning=True)


class FreezeDetector:
    """A live sensor's noise makes every key frame new. A frozen stream repeats a few pictures."""

    def __init__(self, time_s: float) -> None:
        self.new_picture_s = time_s
        """When the last new picture came."""
        self._checksums: dict[int, None] = {}
        self._pending: int | None = None
        """The last picture's checksum, if that was not known."""

    def update(self, picture: Image, has_motion: bool, time_s: float) -> None:
        margin = round(len(picture) * _CLOCK_MARGIN)
        checksum = zlib.crc32(picture[margin : len(picture) - margin].tobytes())
        is_known = checksum in self._checksums
        # An encoder refines a frozen picture for a moment after each key frame.
        if has_motion or not (is_known or self._pending is None):
            self.new_picture_s = time_s
        if self._pending is not None:
            self._checksums[self._pending] = None
            if len(self._checksums) > _MAX_CHECKSUMS:
                del self._checksums[next(iter(self._checksums))]
        self._pending = None if is_known or checksum == self._pending else checksum


class TamperRule:
    def __init__(self) -> None:
        self._reference = self._last = ViewSignature(np.zeros((8, 8)))
        self._has_new_picture = True
        """Since the last check."""
        self._reference_count = 0
        """How many pictures the reference view averages."""
        self._freeze = FreezeDetector(-math.inf)
        self._checked_s = self._steady_s = self._changed_s = self._due_s = -math.inf
        self._suspected_s = -math.inf
        self._change: ViewChange | None = None
        """How the view has differed from the reference since `_changed_s`."""
        self._open: Finding | None = None
        self._result = NO_FINDINGS

    def observe(self, observation: Observation) -> RuleResult:
        time_s, picture = observation.time_s, observation.motion.picture
        self._has_new_picture |= not observation.motion.is_unchanged
        is_checked = not self._has_new_picture and not self._change
        if (time_s < self._due_s or is_checked) and observation.break_s is None:
            return self._result
        self._has_new_picture = False
        current = ViewSignature(picture)
        step_s = time_s - self._checked_s + (observation.break_s or 0.0)
        is_resized = picture.shape != self._reference.plane.shape
        if is_resized or step_s > _MAX_BREAK_S:
            self._freeze, self._change = FreezeDetector(time_s), None
            # A cover that was there before the break is still a cover.
            if is_resized or not self._open:
                self._set_reference(current)
        if not (self._change and current.is_steady_since(self._last)):
            self._steady_s = time_s
        self._last, self._checked_s = current, time_s
        self._freeze.update(picture, observation.motion.is_open, time_s)
        self._compare(current, step_s, time_s)
        change = self._change
        is_unconfirmed = change and not self._open
        self._due_s = time_s + (_SUSPECT_CHECK_EVERY_S if is_unconfirmed else _CHECK_EVERY_S)
        if change and change.label != "illumination":
            self._result = self._report_change(change, time_s)
        else:
            self._result = self._report_freeze(current, time_s)
        return self._resolve_move(current, time_s) or self._result

    def _compare(self, current: ViewSignature, step_s: float, time_s: float) -> None:
        change = classify_change(self._reference, current, self._steady_s < time_s)
        if change and not self._change:
            self._changed_s = time_s
        self._change = change
        if change is None:
            self._reference_count += 1
            weight = max(ema_rate(step_s, _REFERENCE_TIME_CONSTANT_S), 1 / self._reference_count)
            self._reference = self._reference.blend(current, weight)
        elif change.label != "illumination":
            self._suspected_s = time_s
        # Not at once, since the shadow of a hand comes before the hand.
        elif time_s - max(self._changed_s, self._suspected_s) >= _ILLUMINATION_SETTLE_S:
            self._set_reference(current)

    def _set_reference(self, current: ViewSignature) -> None:
        self._reference, self._reference_count = current, 1
        self._change, self._open, self._result = None, None, NO_FINDINGS

    def _report_change(self, change: ViewChange, time_s: float) -> RuleResult:
        if change.label != "unsteady" and time_s - self._changed_s >= change.confirm_s:
            # One hand on the lens is one event, though it may look now covered and now blurred.
            is_same = self._open and "moved" not in (self._open.label, change.label)
            label = self._open.label if self._open and is_same else change.label
            self._open = _finding(label, self._changed_s, change.score, change.reason)
        return RuleResult([self._open] if self._open else (), _STOP_LEARNING)

    def _report_freeze(self, current: ViewSignature, time_s: float) -> RuleResult:
        self._open = None
        frozen_s = time_s - self._freeze.new_picture_s
        if current.has_detail.mean() < MIN_DETAILED_SHARE:
            self._freeze.new_picture_s = time_s
        elif frozen_s >= _FROZEN_S:
            reason = f"the camera has sent no new picture for {_FROZEN_S:.0f} s"
            return RuleResult([_finding("frozen", time_s - frozen_s, 1.0, reason)], _STOP_LEARNING)
        return NO_FINDINGS

    def _resolve_move(self, current: ViewSignature, time_s: float) -> RuleResult | None:
        """A camera that was moved takes its new view as the reference, once that is steady."""
        moved = self._open
        if not moved or moved.label != "moved" or time_s - self._steady_s < _MOVED_SETTLE_S:
            return None
        self._set_reference(current)
        ending = replace(moved, role="resolve", reason="the camera has settled on its new view")
        return RuleResult([moved, ending], Hints(new_view=True))


def _finding(label: str, since_s: float, score: float, reason: str) -> Finding:
    return Finding("tamper", label, label, since_s, score, reason, release_s=_RELEASE_S)
