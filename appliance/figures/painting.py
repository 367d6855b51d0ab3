"""Draws bodies onto a picture, grey or BGR."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from appliance.figures.body import Body
from appliance.figures.skeleton import Array
from appliance.figures.view import View
from appliance.frame import Image
from appliance.geometry import Box

_OVERSAMPLE = 2
_TO_GREY = np.array([[0.114], [0.587], [0.299]])


@dataclass(frozen=True)
class Light:
    slant: tuple[float, float] = (0.3, 0.2)
    """How far a shadow reaches in x and z for each metre of height."""
    shadow: float = 0.25
    shine: float = 0.25


PLAIN_LIGHT = Light()


def paint(
    canvas: Image, view: View, bodies: Sequence[Body], time_s: float, light: Light = PLAIN_LIGHT
) -> list[Box | None]:
    """Paints in place, and returns each body's box if it is in the picture."""
    rods = [body.at(time_s) for body in bodies]
    for body, ends in zip(bodies, rods, strict=True):
        if light.shadow:
            _cast_shadow(canvas, view, body, ends, light)
    boxes: list[Box | None] = [None] * len(bodies)
    depths = [view.project(ends[0, 0])[1] for ends in rods]
    for index in np.argsort(depths)[::-1]:
        boxes[index] = _paint_body(canvas, view, bodies[index], rods[index], light)
    return boxes


class _Patch:
    """The part of the canvas that some rods cover."""

    def __init__(self, canvas: Image, view: View, ends: Array, radii_m: Array) -> None:
        self.pixels, depths = view.project(ends)
        self.depths = depths.mean(axis=1)
        self.radii_px = radii_m * view.focal_px / self.depths
        size = view.width_px, view.height_px
        reach = self.radii_px[:, None, None]
        self.low, self.high = (self.pixels - reach).min((0, 1)), (self.pixels + reach).max((0, 1))
        self.corner = np.clip(self.low - 1, 0, size).astype(int)
        (left, top), (right, bottom) = self.corner, np.clip(self.high + 2, 0, size).astype(int)
        self.image = canvas[top:bottom, left:right]

    def strokes(self, scale: int, shift: float = 0.0, width: float = 1.0) -> list[list[int]]:
        """For each rod: x and y of both ends, and its thickness."""
        moved = (self.pixels - self.corner - shift * self.radii_px[:, None, None]) * scale
        thickness = np.clip(2 * width * scale * self.radii_px - 0.5, 1, 2000)
        table = np.column_stack([moved.reshape(-1, 4), thickness]).round().astype(int)
        return list(table.tolist())


def _cast_shadow(canvas: Image, view: View, body: Body, ends: Array, light: Light) -> None:
    flat = ends + ends[..., 1:2] * (light.slant[0], -1, light.slant[1])
    patch = _Patch(canvas, view, flat[::2], body.radii_m[::2] + 0.1)
    if not patch.image.size:
        return
    kept = np.full(patch.image.shape, 255, np.uint8)
    shade = (255 * (1 - light.shadow),) * 3
    for x, y, to_x, to_y, thickness in patch.strokes(1, width=0.5):
        cv2.line(kept, (x, y), (to_x, to_y), shade, thickness)
    softness = 1 + int(patch.radii_px.min())
    patch.image[:] = cv2.multiply(patch.image, cv2.blur(kept, (softness,) * 2), scale=1 / 255)


def _paint_body(canvas: Image, view: View, body: Body, ends: Array, light: Light) -> Box | None:
    patch = _Patch(canvas, view, ends, body.radii_m)
    if not patch.image.size:
        return None
    height, width = patch.image.shape[:2]
    large = height * _OVERSAMPLE, width * _OVERSAMPLE
    layer, cover = np.zeros(large + canvas.shape[2:], np.uint8), np.zeros(large, np.uint8)
    colours = body.colours if canvas.ndim == 3 else body.colours @ _TO_GREY
    dull, lit = (np.maximum(colours * (1 + s * light.shine / 2), 1).tolist() for s in (-1, 1))
    rods, gleams = patch.strokes(_OVERSAMPLE), patch.strokes(_OVERSAMPLE, 0.22, 0.6)
    for rod in np.argsort(patch.radii_px * -1e-3 - patch.depths).tolist():
        x, y, to_x, to_y, thickness = rods[rod]
        cv2.line(layer, (x, y), (to_x, to_y), dull[rod], thickness)
        x, y, to_x, to_y, thickness = gleams[rod]
        cv2.line(layer, (x, y), (to_x, to_y), lit[rod], thickness)
    cover[(layer.any(axis=2) if canvas.ndim == 3 else layer) > 0] = 255
    alpha = cv2.resize(cover, (width, height)).astype(np.float32) / 255
    shade = 1 + _woven(body.weave, patch)
    if canvas.ndim == 3:
        alpha, shade = alpha[..., None], shade[..., None]
    blended = patch.image * (1 - alpha) + cv2.resize(layer, (width, height)) * shade
    patch.image[:] = np.minimum(blended, 255)
    size = view.width_px, view.height_px
    left, top = np.clip(patch.low / size, 0, 1).tolist()
    right, bottom = np.clip(patch.high / size, 0, 1).tolist()
    return Box(left, top, right - left, bottom - top)


def _woven(weave: Array, patch: _Patch) -> Array:
    """The pattern travels and turns with the trunk, which is the body's thickest rod."""
    trunk = int(np.argmax(patch.radii_px * patch.depths))
    start, end = patch.pixels[trunk] - patch.corner
    along = (end - start + 1e-6) / np.hypot(*(end - start + 1e-6))
    turn = np.array([[along[1], -along[0]], along]) * len(weave) / (10 * patch.radii_px[trunk])
    to_weave = np.column_stack([turn, -turn @ start])
    height, width = patch.image.shape[:2]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pattern = weave.astype(np.float32)
    woven = cv2.warpAffine(pattern, to_weave, (width, height), None, flags, cv2.BORDER_WRAP)
    return np.maximum(woven, -0.9)
