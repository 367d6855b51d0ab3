"""Compares two views of a camera: the same, covered, blurred, moved or differently lit.

A view is reduced to three bands of an image pyramid on a grid of cells: fine detail (Laplacian
energy), edges (band-pass) and brightness. Edges are compared by normalised cross-correlation, and
shifts are found by phase correlation. Values are in grey levels unless they are shares.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.frame import Image
from appliance.thumbnail import thumbnail_size

Values = NDArray[Any]

# Cells are squares of about an eighth of the picture's height.
_CELL_PX = 12
# A noisy but flat picture stays below this, in grey levels of the finest band.
_MIN_DETAIL = 4.0
# Edges that correlate this well in successive pictures have not moved.
_STEADY_CORRELATION = 0.8
# With detail in fewer of its cells, a view cannot be checked for tampering.
MIN_DETAILED_SHARE = 0.15
# Of the detailed cells. With fewer in both views, their edges are not compared.
_MIN_COMPARED_SHARE = 0.2
# A cell has lost its detail when less than this much of its strength is left.
_FADED_RATIO = 0.4
# The share of the cells that must be affected for a change to count.
_LOST_SHARE = 0.6
# A cell is still sharp with this much of its strength.
_SHARP_RATIO = 0.8
# More than a burnt-in clock takes up.
_SHARP_SHARE = 0.15
# Faint or not, edges that correlate this well are the same edges.
_SAME_EDGE_CORRELATION = 0.55
# Chance alone gives a correlation of about 0.1 over a whole picture.
_VISIBLE_CORRELATION = 0.25
# The mean grey level below which a picture is dark.
_DARK_LEVEL = 40.0
# A camera sits in the dark for some seconds before it turns its infrared lamp on.
_INFRARED_DELAY_S = 7.0
# The finest band of a sensor at full gain, in grey levels.
_FULL_GAIN_NOISE = 9.0
# Smaller shifts come from wind and warmth, and leave zones where they were.
_MIN_SHIFT = 0.03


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
        self.brightness = _cell_means(half, grid)
        """Each cell's brightness."""
        self.noise = float(np.partition(energy, energy.size // 10, None)[energy.size // 10])
        """The energy of the sensor's noise in the finest band."""
        self.detail: Values = np.maximum(energy - self.noise, 0)
        """Each cell's energy above that."""
        self.has_detail: Values = self.detail > _MIN_DETAIL**2 + self.noise

    def blend(self, other: "ViewSignature", share: float) -> "ViewSignature":
        """A step of a moving average, in which passing objects average out."""
        return ViewSignature(cv2.addWeighted(self.plane, 1 - share, other.plane, share, 0))

    def edge_correlation(self, other: "ViewSignature") -> Values:
        """Each cell's correlation of edges, from -1 to 1."""
        grid = self.brightness.shape[::-1]
        both, own, new = (
            _cell_means(a.edges * b.edges, grid)
            for a, b in ((self, other), (self, self), (other, other))
        )
        correlation: Values = both / np.sqrt(own * new + 1e-4)
        return correlation

    def is_steady_since(self, earlier: "ViewSignature") -> bool:
        """Whether the camera has kept still, though much may be moving in front of it."""
        same = self.edge_correlation(earlier)[self.has_detail] > _STEADY_CORRELATION
        return bool(same.size and same.mean() > 1 / 3)


def _correlation(first: Values, second: Values) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float((first * second).sum() / np.sqrt((first**2).sum() * (second**2).sum() + 1e-6))


def _cell_means(plane: Values, grid: tuple[int, ...]) -> Values:
    return cv2.resize(plane, grid, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class ViewChange:
    label: Literal["covered", "blurred", "moved", "illumination", "unsteady"]
    score: float = 0.0
    reason: str = ""
    confirm_s: float = 5.0
    """Longer than a lens hunts, or than someone stands squarely before it."""


def classify_change(
    reference: ViewSignature, current: ViewSignature, is_steady: bool
) -> ViewChange | None:
    """None if the view is as it was."""
    detailed = reference.has_detail
    if detailed.mean() < MIN_DETAILED_SHARE:
        has_gained_detail = current.has_detail.mean() >= MIN_DETAILED_SHARE
        return ViewChange("illumination") if has_gained_detail else None
    faded = detailed & (current.detail < _FADED_RATIO**2 * reference.detail)
    if faded.sum() >= _LOST_SHARE * detailed.sum():
        return _classify_detail_loss(reference, current, faded)
    correlation = current.edge_correlation(reference)[detailed & current.has_detail]
    if correlation.size < _MIN_COMPARED_SHARE * detailed.size or correlation.mean() > 0.6:
        return None
    shift = _shift(reference.edges, current.edges)
    if shift is not None:
        reason = f"the view has shifted by {shift:.0%} of the picture"
        moved = ViewChange("moved", min(0.5 + 5 * shift, 1), reason, confirm_s=3.0)
        return moved if shift >= _MIN_SHIFT else None
    if correlation.mean() > _VISIBLE_CORRELATION:
        return None
    # Infrared inverts some edges.
    if (lost := float((np.abs(correlation) < _SAME_EDGE_CORRELATION).mean())) < _LOST_SHARE:
        return ViewChange("illumination")
    reason = f"{lost:.0%} of the view shows something else than before"
    return ViewChange("moved", lost, reason) if is_steady else ViewChange("unsteady")


def _classify_detail_loss(
    reference: ViewSignature, current: ViewSignature, faded: Values
) -> ViewChange | None:
    before, after = reference.brightness, current.brightness
    contrast = float(after[faded].std() / (before[faded].std() + 1e-3))
    gain = float(after.mean() / (before.mean() + 1e-3))
    # Coarse patches survive camera shake, which edges do not, and a smooth cover has none.
    patches = ((cells - cv2.blur(cells, (3, 3)))[faded] for cells in (before, after))
    is_visible = (
        current.edge_correlation(reference)[faded].mean() > _VISIBLE_CORRELATION
        or _correlation(*patches) > 0.35
    )
    has_same_layout = _correlation(before[faded], after[faded]) > 0.7
    # A lens blurs everything. Where some edges are as sharp as ever, something has only left.
    sharp = current.detail > _SHARP_RATIO**2 * reference.detail
    is_sharp = sharp[reference.has_detail].mean() > _SHARP_SHARE
    if (is_visible or has_same_layout) and contrast > 0.3 and gain > 0.6 and not is_sharp:
        remaining = math.sqrt(np.median(current.detail[faded] / reference.detail[faded]))
        lost = 1 - remaining / min(contrast, 1)
        if lost > 0.5:
            return ViewChange("blurred", lost, f"the picture has lost {lost:.0%} of its sharpness")
    is_dark = after.mean() < _DARK_LEVEL
    if is_visible or (is_dark and _is_unlit_room(reference, current)):
        return ViewChange("illumination")
    # A lorry that leaves a bare yard takes the detail along, but the rest looks as it did.
    hidden = float((faded | (abs(after - before) > 0.1 * before + 3)).mean())
    if hidden < _LOST_SHARE:
        return None
    change = ViewChange("covered", hidden, f"{hidden:.0%} of the view can no longer be seen")
    return replace(change, confirm_s=_INFRARED_DELAY_S) if is_dark else change


def _is_unlit_room(reference: ViewSignature, current: ViewSignature) -> bool:
    """A window or a lamp on standby still shows, yet no part is lit as it was."""
    # The first and last rows may hold a burnt-in clock.
    lights = current.has_detail[1:-1]
    before, after = reference.brightness[1:-1], current.brightness[1:-1]
    as_before = abs(after - before) < 0.2 * before
    is_partly_covered = (as_before & lights).mean() > 0.05
    return current.noise > _FULL_GAIN_NOISE**2 or bool(lights.any() and not is_partly_covered)


def _shift(reference: Values, current: Values) -> float | None:
    """The translation as a share of the picture, if one explains the difference."""
    (right, down), _ = cv2.phaseCorrelate(reference.copy(), current.copy())
    x, y = round(right), round(down)
    height, width = reference.shape
    if abs(x) > width // 2 or abs(y) > height // 2:
        return None
    before = reference[max(-y, 0) : height - max(y, 0), max(-x, 0) : width - max(x, 0)]
    after = current[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]
    return math.hypot(right / width, down / height) if _correlation(before, after) > 0.6 else None


def is_same_view(before: Image, after: Image) -> bool:
    """Compares edges, so moving objects and light do not count. A blank picture matches any."""
    if before.shape != after.shape:
        return False
    size = thumbnail_size(before.shape[1] / before.shape[0])
    reference, current = (
        ViewSignature(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))
        for picture in (before, after)
    )
    change = classify_change(reference, current, is_steady=True)
    is_blank = current.has_detail.mean() < MIN_DETAILED_SHARE
    return change is None or change.label == "illumination" or bool(is_blank)
