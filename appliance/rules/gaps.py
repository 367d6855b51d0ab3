"""Gaps in the stream that may hide a fall, which is recognised by its movement."""

import math
from dataclasses import dataclass

import cv2

from appliance.frame import Image
from appliance.observation import Observation
from appliance.rules.base import Finding
from appliance.stream_clock import OFFLINE_S

# A shorter break is no gap, since the gate's own steps are up to 0.2 s.
_MIN_BREAK_S = 0.25
# With no break in the stream, frames are missing when a moving track goes unseen for this long.
_MIN_PAUSE_S = 0.6
# A track that begins this soon after a gap appeared during it, and one that was upright this
# shortly before may have begun to fall.
_NEAR_GAP_S = 1.5
# By then a fall that was seen in part has been confirmed, and someone who only bent is up again.
_GAP_WAIT_S = 4.0
# A shorter gap cannot hold a whole fall.
_MIN_FALL_S = 1.0
_GAP_UPRIGHT_PROBABILITY = 0.5
# Above sensor noise, over more of the picture than a burnt-in clock takes.
_CHANGED_LEVELS, _MIN_CHANGED_SHARE = 20, 0.005


@dataclass(frozen=True)
class _Gap:
    length_s: float
    ended_s: float
    has_changed: bool


class GapDetector:
    """A gap is reported as `health` if someone who was upright before it is not after it, or if it
    could hold a whole fall and the picture has changed, but nobody is seen to walk on.
    """

    def __init__(self) -> None:
        self._pending: list[_Gap] = []
        self._upright_s: dict[int, float] = {}
        self._time_s, self._step_s, self._had_motion = math.inf, 0.0, False
        self._picture: Image | None = None

    def observe(
        self, observation: Observation, *, is_suspected: bool, is_open: bool
    ) -> list[Finding]:
        """A suspected fall delays the report, and an open one makes it needless."""
        self._detect_gap(observation)
        now_s, predictions = observation.time_s, observation.predictions
        self._upright_s = {
            key: now_s
            if prediction.postures.get("upright", 0.0) >= _GAP_UPRIGHT_PROBABILITY
            else self._upright_s.get(key, -math.inf)
            for key, prediction in predictions.items()
        }
        while (
            self._pending and now_s - self._pending[0].ended_s >= _GAP_WAIT_S and not is_suspected
        ):
            gap = self._pending.pop(0)
            if not is_open and self._may_hide_fall(gap, observation):
                self._pending = []
                return [_gap_finding(gap)]
        return []

    def _detect_gap(self, observation: Observation) -> None:
        now_s, break_s = observation.time_s, observation.break_s or 0.0
        step_s, picture = now_s - self._time_s, observation.motion.picture
        # A camera whose every step is long is reported as slow.
        is_pause = self._had_motion and self._step_s < _MIN_PAUSE_S / 2 and step_s >= _MIN_PAUSE_S
        length_s = max(break_s, step_s)
        if (is_pause or break_s >= _MIN_BREAK_S) and length_s < OFFLINE_S:
            self._pending.append(_Gap(length_s, now_s, _pictures_differ(self._picture, picture)))
        self._time_s, self._step_s, self._picture = now_s, step_s, picture
        self._had_motion = any(now_s - track.moved_s < _MIN_PAUSE_S for track in observation.tracks)

    def _may_hide_fall(self, gap: _Gap, observation: Observation) -> bool:
        now_s, has_walked_on = observation.time_s, False
        for track in observation.tracks:
            upright_s = self._upright_s.get(track.id, now_s)
            has_appeared = abs(track.born_s - gap.ended_s) <= _NEAR_GAP_S
            if upright_s < now_s and (has_appeared or upright_s >= gap.ended_s - _NEAR_GAP_S):
                return True
            has_walked_on |= not track.hidden and track.settled_s > now_s - _NEAR_GAP_S
        return gap.length_s >= _MIN_FALL_S and gap.has_changed and not has_walked_on


def _pictures_differ(before: Image | None, after: Image) -> bool:
    if before is None or before.shape != after.shape:
        return True
    return bool((cv2.absdiff(before, after) > _CHANGED_LEVELS).mean() >= _MIN_CHANGED_SHARE)


def _gap_finding(gap: _Gap) -> Finding:
    reason = f"no picture came for {gap.length_s:.1f} s, and someone may have fallen meanwhile"
    return Finding("health", "gap", "gap", gap.ended_s, 1.0, reason, role="once")
