"""What has become of the view that a camera used to have."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from appliance.tamper.look import Look, Values, correlation

# With detail in fewer of its cells, a view says too little to be missed.
LEAST_DETAILED_SHARE = 0.15
_LEAST_COMPARED_SHARE = 0.2
# A cell has lost its detail when less than this much of its strength is left.
_FADED = 0.4
_LOST_SHARE = 0.6
_SHARP = 0.8
# More than a burnt-in clock takes up.
_SHARP_SHARE = 0.15
# Faint or not, edges that agree so well are the same edges.
_SAME_EDGES = 0.55
# Chance alone gives about 0.1 over a whole picture.
_STILL_VISIBLE = 0.25
_DARK = 40.0
# A camera sits in the dark for some seconds before it turns its infrared lamp on.
_TO_INFRARED_S = 7.0
# The finest band of a sensor at full gain, in grey levels.
_HEAVY_GRAIN = 9.0
# Smaller shifts come from wind and warmth, and leave zones where they were.
_LEAST_SHIFT = 0.03


@dataclass(frozen=True)
class Verdict:
    label: Literal["covered", "blurred", "moved", "relit", "unsettled"]
    score: float = 0.0
    reason: str = ""
    confirm_s: float = 5.0
    """Longer than a lens hunts, or than someone stands squarely before it."""


def judge(usual: Look, now: Look, is_steady: bool) -> Verdict | None:
    """None if the view is as it was."""
    detailed = usual.has_detail
    if detailed.mean() < LEAST_DETAILED_SHARE:
        return Verdict("relit") if now.has_detail.mean() >= LEAST_DETAILED_SHARE else None
    faded = detailed & (now.detail < _FADED**2 * usual.detail)
    if faded.sum() >= _LOST_SHARE * detailed.sum():
        return _why_faded(usual, now, faded)
    agreement = now.agreement(usual)[detailed & now.has_detail]
    if agreement.size < _LEAST_COMPARED_SHARE * detailed.size or agreement.mean() > 0.6:
        return None
    shift = _shift(usual.edges, now.edges)
    if shift is not None:
        reason = f"the view has shifted by {shift:.0%} of the picture"
        moved = Verdict("moved", min(0.5 + 5 * shift, 1), reason, confirm_s=3.0)
        return moved if shift >= _LEAST_SHIFT else None
    if agreement.mean() > _STILL_VISIBLE:
        return None
    # Infrared turns some edges over.
    if (lost := float((np.abs(agreement) < _SAME_EDGES).mean())) < _LOST_SHARE:
        return Verdict("relit")
    reason = f"{lost:.0%} of the view shows something else than before"
    return Verdict("moved", lost, reason) if is_steady else Verdict("unsettled")


def _why_faded(usual: Look, now: Look, faded: Values) -> Verdict | None:
    contrast = float(now.layout[faded].std() / (usual.layout[faded].std() + 1e-3))
    brightness = float(now.layout.mean() / (usual.layout.mean() + 1e-3))
    # Patches outlast the shaking that edges do not, and a smooth cover has none.
    patches = ((look.layout - cv2.blur(look.layout, (3, 3)))[faded] for look in (usual, now))
    is_visible = now.agreement(usual)[faded].mean() > _STILL_VISIBLE or correlation(*patches) > 0.35
    is_laid_out = correlation(usual.layout[faded], now.layout[faded]) > 0.7
    # A lens blurs everything. Where some edges are as sharp as ever, something has only left.
    is_sharp = (now.detail > _SHARP**2 * usual.detail)[usual.has_detail].mean() > _SHARP_SHARE
    if (is_visible or is_laid_out) and contrast > 0.3 and brightness > 0.6 and not is_sharp:
        left = math.sqrt(np.median(now.detail[faded] / usual.detail[faded]))
        lost = 1 - left / min(contrast, 1)
        if lost > 0.5:
            return Verdict("blurred", lost, f"the picture has lost {lost:.0%} of its sharpness")
    is_dark = now.layout.mean() < _DARK
    if is_visible or (is_dark and _is_unlit_room(usual, now)):
        return Verdict("relit")
    # A lorry that leaves a bare yard takes the detail along, but the rest looks as it did.
    hidden = float((faded | (abs(now.layout - usual.layout) > 0.1 * usual.layout + 3)).mean())
    if hidden < _LOST_SHARE:
        return None
    verdict = Verdict("covered", hidden, f"{hidden:.0%} of the view can no longer be seen")
    return replace(verdict, confirm_s=_TO_INFRARED_S) if is_dark else verdict


def _is_unlit_room(usual: Look, now: Look) -> bool:
    """A window or a lamp on standby still shows, yet no part is lit as it was."""
    # The first and last rows may hold a burnt-in clock.
    lights = now.has_detail[1:-1]
    as_before = abs(now.layout - usual.layout)[1:-1] < 0.2 * usual.layout[1:-1]
    is_partly_covered = (as_before & lights).mean() > 0.05
    return now.grain > _HEAVY_GRAIN**2 or bool(lights.any() and not is_partly_covered)


def _shift(usual: Values, now: Values) -> float | None:
    """As a share of the picture, if sliding one over the other explains the difference."""
    (right, down), _ = cv2.phaseCorrelate(usual.copy(), now.copy())
    x, y = round(right), round(down)
    height, width = usual.shape
    if abs(x) > width // 2 or abs(y) > height // 2:
        return None
    before = usual[max(-y, 0) : height - max(y, 0), max(-x, 0) : width - max(x, 0)]
    after = now[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]
    return math.hypot(right / width, down / height) if correlation(before, after) > 0.6 else None
