"""Whether two pictures were taken by one camera pointing one way.

What has become of the view that a camera used to have.

A picture reduced to its shapes at three scales.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.frame import Image
from appliance.motion.picture import small_size

Values = NDArray[Any]

# Cells are squares of about an eighth of the picture's height.
_CELL_PX = 12
# A noisy but flat picture stays below this, in grey levels of the finest band.
_MIN_DETAIL = 4.0
_AT_REST = 0.8


class ViewSignature:
    def __init__(self, plane: Values) -> None:
        self.plane = plane.astype(np.float32, copy=False)
        height, width = plane.shape
        grid = max(width // _CELL_PX, 2), max(height // _CELL_PX, 2)
        half = cv2.pyrDown(self.plane)
        fine = cv2.Laplacian(self.plane, cv2.CV_32F)
        energy = _cell_means(fine * fine, grid)
        self.edges: Values = half - cv2.blur(half, (7, 7))
        """The middle band, at half size: too coarse for noise, and too fine for lighting."""
        self.layout = _cell_means(half, grid)
        """Each cell's brightness."""
        self.grain = float(np.partition(energy, energy.size // 10, None)[energy.size // 10])
        """The energy of the sensor's noise in the finest band."""
        self.detail: Values = np.maximum(energy - self.grain, 0)
        """Each cell's energy above that."""
        self.has_detail: Values = self.detail > _MIN_DETAIL**2 + self.grain

    def blend(self, other: "ViewSignature", share: float) -> "ViewSignature":
        """What only passes through averages out, and so is never missed."""
        return ViewSignature(cv2.addWeighted(self.plane, 1 - share, other.plane, share, 0))

    def agreement(self, other: "ViewSignature") -> Values:
        """Each cell's correlation of edges, from -1 to 1."""
        grid = self.layout.shape[::-1]
        both, own, new = (
            _cell_means(a.edges * b.edges, grid)
            for a, b in ((self, other), (self, self), (other, other))
        )
        agreement: Values = both / np.sqrt(own * new + 1e-4)
        return agreement

    def repeats(self, earlier: "ViewSignature") -> bool:
        """Whether the camera is at rest, though much may be moving before it."""
        same = self.agreement(earlier)[self.has_detail] > _AT_REST
        return bool(same.size and same.mean() > 1 / 3)


def correlation(first: Values, second: Values) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float((first * second).sum() / np.sqrt((first**2).sum() * (second**2).sum() + 1e-6))


def _cell_means(plane: Values, grid: tuple[int, ...]) -> Values:
    return cv2.resize(plane, grid, interpolation=cv2.INTER_AREA)


# With detail in fewer of its cells, a view says too little to be missed.
MIN_DETAILED_SHARE = 0.15
_MIN_COMPARED_SHARE = 0.2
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
_MIN_SHIFT = 0.03


@dataclass(frozen=True)
class ViewChange:
    label: Literal["covered", "blurred", "moved", "relit", "unsettled"]
    score: float = 0.0
    reason: str = ""
    confirm_s: float = 5.0
    """Longer than a lens hunts, or than someone stands squarely before it."""


def judge(usual: ViewSignature, now: ViewSignature, is_steady: bool) -> ViewChange | None:
    """None if the view is as it was."""
    detailed = usual.has_detail
    if detailed.mean() < MIN_DETAILED_SHARE:
        return ViewChange("relit") if now.has_detail.mean() >= MIN_DETAILED_SHARE else None
    faded = detailed & (now.detail < _FADED**2 * usual.detail)
    if faded.sum() >= _LOST_SHARE * detailed.sum():
        return _why_faded(usual, now, faded)
    agreement = now.agreement(usual)[detailed & now.has_detail]
    if agreement.size < _MIN_COMPARED_SHARE * detailed.size or agreement.mean() > 0.6:
        return None
    shift = _shift(usual.edges, now.edges)
    if shift is not None:
        reason = f"the view has shifted by {shift:.0%} of the picture"
        moved = ViewChange("moved", min(0.5 + 5 * shift, 1), reason, confirm_s=3.0)
        return moved if shift >= _MIN_SHIFT else None
    if agreement.mean() > _STILL_VISIBLE:
        return None
    # Infrared turns some edges over.
    if (lost := float((np.abs(agreement) < _SAME_EDGES).mean())) < _LOST_SHARE:
        return ViewChange("relit")
    reason = f"{lost:.0%} of the view shows something else than before"
    return ViewChange("moved", lost, reason) if is_steady else ViewChange("unsettled")


def _why_faded(usual: ViewSignature, now: ViewSignature, faded: Values) -> ViewChange | None:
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
            return ViewChange("blurred", lost, f"the picture has lost {lost:.0%} of its sharpness")
    is_dark = now.layout.mean() < _DARK
    if is_visible or (is_dark and _is_unlit_room(usual, now)):
        return ViewChange("relit")
    # A lorry that leaves a bare yard takes the detail along, but the rest looks as it did.
    hidden = float((faded | (abs(now.layout - usual.layout) > 0.1 * usual.layout + 3)).mean())
    if hidden < _LOST_SHARE:
        return None
    verdict = ViewChange("covered", hidden, f"{hidden:.0%} of the view can no longer be seen")
    return replace(verdict, confirm_s=_TO_INFRARED_S) if is_dark else verdict


def _is_unlit_room(usual: ViewSignature, now: ViewSignature) -> bool:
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


def is_same_view(before: Image, after: Image) -> bool:
    """Compares edges, so movers and light do not count. A blank picture disproves nothing."""
    if before.shape != after.shape:
        return False
    size = small_size(before.shape[1] / before.shape[0])
    usual, now = (
        ViewSignature(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))
        for picture in (before, after)
    )
    verdict = judge(usual, now, is_steady=True)
    is_blank = now.has_detail.mean() < MIN_DETAILED_SHARE
    return verdict is None or verdict.label == "relit" or bool(is_blank)
