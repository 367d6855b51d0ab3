"""Draws bodies onto a picture, grey or BGR."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.frame import Image
from appliance.geometry import Box
from models.synthetic.figures.body import TEXTURE_CELL_M, TEXTURE_CELLS, Body
from models.synthetic.figures.skeleton import Array
from models.synthetic.figures.view import View

# A smaller body is drawn at twice the size, for smooth edges.
_SMOOTHED_PX = 4000
_TO_GREY = np.array([[0.114], [0.587], [0.299]])


@dataclass(frozen=True)
class Light:
    slant: tuple[float, float] = (0.3, 0.2)
    """How far a shadow reaches in x and z for each metre of height."""
    shadow: float = 0.25
    shine: float = 0.4


PLAIN_LIGHT = Light()


def paint(
    canvas: Image, view: View, bodies: Sequence[Body], time_s: float, light: Light = PLAIN_LIGHT
) -> list[Box | None]:
    """Paints in place, and returns each body's box if it is in the picture."""
    capsules = [body.at(time_s) for body in bodies]
    for body, ends in zip(bodies, capsules, strict=True):
        if light.shadow:
            _cast_shadow(canvas, view, body, ends, light)
    boxes: list[Box | None] = [None] * len(bodies)
    depths = [view.project(ends[0, 0])[1] for ends in capsules]
    for index in np.argsort(depths)[::-1]:
        boxes[index] = _paint_body(canvas, view, bodies[index], capsules[index], light)
    return boxes


class _Patch:
    """The part of the canvas that some capsules cover."""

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

    def strokes(self, scale: int, width: float = 1.0) -> list[list[int]]:
        """For each capsule: x and y of both ends, and its thickness."""
        moved = (self.pixels - self.corner) * scale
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
    scale = 2 if height * width < _SMOOTHED_PX else 1
    capsule_ids, strokes = np.zeros((height * scale, width * scale), np.uint8), patch.strokes(scale)
    for capsule in np.argsort(patch.radii_px * -1e-3 - patch.depths).tolist():
        x, y, to_x, to_y, thickness = strokes[capsule]
        cv2.line(capsule_ids, (x, y), (to_x, to_y), (capsule + 1,), thickness)
    places = np.flatnonzero(capsule_ids)
    capsules, (rows, columns) = (
        capsule_ids.take(places).astype(np.intp) - 1,
        divmod(places, width * scale),
    )
    shades = _shades(patch, body, light, capsules, (columns + 1j * rows) / scale)
    colours = body.colours if canvas.ndim == 3 else body.colours @ _TO_GREY
    layer = np.zeros((capsule_ids.size, colours.shape[1]), np.uint8)
    layer[places] = np.clip(colours[capsules] * shades[:, None], 0, 255)
    figure = cv2.resize(layer.reshape(capsule_ids.shape + canvas.shape[2:]), (width, height))
    kept = cv2.resize(cv2.inRange(capsule_ids, (0,), (0,)), (width, height))
    kept = cv2.merge([kept] * colours.shape[1])
    patch.image[:] = cv2.add(cv2.multiply(patch.image, kept, scale=1 / 255), figure)
    size = view.width_px, view.height_px
    left, top = np.clip(patch.low / size, 0, 1).tolist()
    right, bottom = np.clip(patch.high / size, 0, 1).tolist()
    return Box(left, top, right - left, bottom - top)


def _shades(
    patch: _Patch, body: Body, light: Light, capsules: NDArray[np.intp], points: NDArray[Any]
) -> Array:
    """Shading of each point of a capsule, from its roundness and texture. Points are complex."""
    starts, ends = ((patch.pixels - patch.corner) @ (1, 1j)).T
    lengths = np.abs(ends - starts + 1e-6)
    along = (ends - starts + 1e-6) / lengths
    # In radii from the capsule's start: along it, and across it.
    own = (points - starts[capsules]) * (along.conj() / patch.radii_px)[capsules]
    outward = own - np.clip(own.real, 0, (lengths / patch.radii_px)[capsules])
    to_lamp = -light.slant[0] - 0.6j
    lit = (outward * (along * to_lamp.conjugate())[capsules]).real - 0.7 * np.abs(outward) ** 2
    cells = own * (body.radii_m / TEXTURE_CELL_M)[capsules] + 11 * capsules * (1 + 2j)
    row, column = (part.astype(np.intp) % TEXTURE_CELLS for part in (cells.real, cells.imag))
    return np.asarray((1 + light.shine * (lit + 0.2)) * (1 + body.textures[capsules, row, column]))
