"""What is not a person: furniture and vehicles as blocks, and pets and clutter as capsules."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from appliance.frame import Image
from appliance.geometry import Box
from models.synthetic.figures.body import Body, random_texture
from models.synthetic.figures.routine import RATE_HZ
from models.synthetic.figures.skeleton import Array, rotation
from models.synthetic.figures.view import NEAREST_M, View

_CORNERS = np.array([(x, y, z) for y in (0, 1) for x, z in ((-1, -1), (1, -1), (1, 1), (-1, 1))])
_FACES = np.array([(4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)])


@dataclass(frozen=True, eq=False)
class Block:
    corners: Array
    greys: Array
    """Of its top, back, right, front and left."""


def block(
    rng: np.random.Generator,
    size: Sequence[float],
    at: Sequence[float],
    grey: float,
    taper: Sequence[float] = (1, 1),
    top: float | None = None,
) -> Block:
    corners = _CORNERS * np.array(size) * (0.5, 1, 0.5)
    corners[4:, ::2] *= taper
    greys = grey * rng.uniform(0.65, 1.05, 5)
    greys[0] = grey * 1.1 if top is None else top
    return Block(corners + at, greys)


def furniture(rng: np.random.Generator, name: str) -> list[Block]:
    grey = rng.uniform(20, 220)
    width, height, depth, ahead = {
        "chair": (0.45, 0.44, 0.45, 0.08),
        "sofa": (rng.uniform(0.9, 2), 0.42, 0.8, 0),
        "bed": (rng.uniform(0.9, 1.6), 0.42, 2.05, 0),
        "desk": (1.3, 0.74, 0.7, 0.75),
        "cupboard": (*rng.uniform((0.3, 0.3, 0.3), (1.4, 1.9, 0.7)), 0),
        "low": (*rng.uniform((0.5, 0.3, 0.3), (1.3, 0.85, 0.6)), 0),
    }[name]
    blocks = [block(rng, (width, height, depth), (0, 0, ahead), grey)]
    if name in ("chair", "desk"):
        feet = _CORNERS[:4] * (width, 0, depth) * 0.45 + (0, 0, ahead)
        blocks = [block(rng, (0.04, height, 0.04), foot, grey * 0.6) for foot in feet]
        blocks.append(block(rng, (width, 0.05, depth), (0, height - 0.05, ahead), grey))
    if name in ("chair", "sofa"):
        blocks.append(block(rng, (width, 0.42, 0.07), (0, height + 0.05, ahead - depth / 2), grey))
    if name == "bed":
        blocks.append(block(rng, (0.6, 0.12, 0.4), (0, height, -0.75), rng.uniform(60, 230)))
    return blocks


def vehicle(rng: np.random.Generator) -> list[Block]:
    """A car, a van or a lorry."""
    paint, glass = rng.uniform(20, 235), rng.uniform(10, 70)
    width, length, waist = rng.uniform((1.65, 3.7, 0.55), (1.95, 5.0, 0.8))
    roof, cabin, back = rng.uniform((0.42, 0.55, -0.5), (0.6, 0.75, -0.15))
    if rng.random() < 0.25:
        length, roof, cabin, back = length * rng.uniform(1, 1.6), rng.uniform(0.7, 1.6), 0.85, -0.3
    shade = rng.uniform(8, 45)
    blocks = [
        block(rng, (width * 1.08, 0.01, length), (*rng.normal(0, 0.15, 3) * (1, 0, 1),), shade)
    ]
    wheels = _CORNERS[:4] * (width * 0.46, 0, length * 0.31)
    blocks += [block(rng, (0.22, 0.35, 0.4), at, 20, (1, 1.7)) for at in wheels]
    blocks.append(block(rng, (width, waist, length), (0, 0.25, 0), paint, (0.95, 0.94)))
    lamps = _CORNERS[:4] * (width * 0.35, 0, length * 0.47) + (0, waist, 0)
    blocks += [block(rng, (0.35, 0.14, 0.12), at, rng.uniform(60, 255)) for at in lamps]
    arches = wheels * (1.06, 1, 1) + (0, 0.3, 0)
    blocks += [block(rng, (0.03, 0.33, 0.7), at, 22, (1, 0.55)) for at in arches]
    sides = glass if roof < 1.1 else paint
    size, taper = (
        (width * 0.93, roof, length * cabin),
        (0.82, rng.uniform(0.45, 0.6) + 0.3 * (cabin > 0.8)),
    )
    blocks.append(block(rng, size, (0, 0.25 + waist, back), sides, taper, paint * 1.1))
    return blocks


def draw(canvas: Image, view: View, blocks: Sequence[Block], place: Array) -> Box | None:
    """Later blocks cover earlier ones, but for thin ones on the far side."""
    corners = np.stack([b.corners for b in blocks]) @ rotation(1, place[2]).T
    corners += (place[0], 0, place[1])
    pixels, depths = view.project(corners)
    if depths.min() <= NEAREST_M:
        return None
    quads = pixels[:, _FACES]
    first, second = quads[:, :, 2] - quads[:, :, 0], quads[:, :, 3] - quads[:, :, 1]
    facing = first[..., 0] * second[..., 1] < first[..., 1] * second[..., 0]
    points = np.ascontiguousarray(quads * 16, np.int32)
    is_small = np.ptp(corners, axis=1).max(axis=1) < 0.75
    behind = is_small & (depths.mean(axis=1) > depths.mean())
    for index in np.argsort(~behind, kind="stable"):
        for face in np.flatnonzero(facing[index]):
            grey = (float(blocks[index].greys[face]),)
            cv2.fillConvexPoly(canvas, points[index, face], grey, cv2.LINE_AA, 4)
    size = view.width_px, view.height_px
    low, high = (np.clip(edge / size, 0, 1) for edge in (pixels.min((0, 1)), pixels.max((0, 1))))
    return Box(*low.tolist(), *(high - low).tolist())


def _path(rng: np.random.Generator, seconds: float, speed: float) -> tuple[Array, Array]:
    """Places and headings of a wander that passes the origin half way."""
    moments = int(seconds * RATE_HZ)
    headings = rng.uniform(0, 360) + np.linspace(0, rng.normal(0, 60), moments)
    steps = rotation(1, headings) @ (0, 0, speed / RATE_HZ)
    places = np.cumsum(steps, axis=0)
    return places - places[moments // 2], headings


def _body(rng: np.random.Generator, ends: Array, radii: Array, path: tuple[Array, Array]) -> Body:
    places, headings = path
    placed = np.einsum("tij,trej->trei", rotation(1, headings), ends) + places[:, None, None]
    greys = rng.uniform(15, 220) * rng.uniform(0.75, 1.15, (len(radii), 1))
    textures = np.tile(random_texture(rng), (len(radii), 1, 1))
    return Body(placed, radii, np.repeat(greys, 3, axis=1), textures)


def pet(rng: np.random.Generator, seconds: float, lies_down: bool = False) -> Body:
    """A cat or a dog, which half way may flop down at the origin, or jump off something."""
    height, speed = rng.uniform(0.2, 0.6), rng.uniform(0.3, 2.0)
    path = _path(rng, seconds, speed)
    time_s = np.arange(len(path[0])) / RATE_HZ
    phase, zero = time_s * (5 + 2.5 * speed / height**0.5), time_s * 0
    late = np.clip((time_s - seconds / 2) / 0.5, 0, 1)
    legs, lift = 1 + zero, zero
    if (trick := rng.random()) < 0.3 or lies_down:
        legs = 1 - 0.7 * late
        path[0][len(time_s) // 2 :] = 0
        phase = np.minimum(phase, phase[len(time_s) // 2])
    elif trick < 0.45:
        lift = (1 - late**2) * 0.6 / height

    def at(x: float, y: Array, z: Array | float) -> Array:
        return np.stack([x + zero, y + lift, z + zero], axis=1)

    half, nod = rng.uniform(0.45, 0.7), rng.uniform(0, 0.45) + 0.05 * np.sin(phase)
    head, tail = at(0, legs + nod, half + 0.35), rng.uniform(-0.4, 0.6)
    capsules = [
        (at(0, legs * 0.85, -half), at(0, legs * 0.85, half), rng.uniform(0.2, 0.3)),
        (at(0, legs * 0.9, half), head, 0.17),
        (head, head + np.array([0, -0.07, rng.uniform(0.08, 0.3)]), 0.11),
        (head, head + np.array([0.1, 0.22, 0]), 0.05),
        (head, head + np.array([-0.1, 0.22, 0]), 0.05),
        (at(0, legs, -half), at(0, legs + tail + 0.1 * np.sin(phase), -half - 0.65), 0.05),
    ]
    for x, z, shift in ((0.13, half, 0), (-0.13, half, 3), (0.13, -half, 3), (-0.13, -half, 0)):
        capsules.append(
            (at(x, legs * 0.8, z), at(x, zero + 0.05, z + 0.3 * np.sin(phase + shift)), 0.075)
        )
    ends = np.stack([np.stack(capsule[:2], axis=1) for capsule in capsules], axis=1)
    return _body(rng, ends * height, np.array([capsule[2] for capsule in capsules]) * height, path)


def vacuum(rng: np.random.Generator, seconds: float) -> Body:
    path = _path(rng, seconds, rng.uniform(0.15, 0.4))
    spokes = rotation(1, np.linspace(0, 180, 8, endpoint=False)) @ (0, 0, 0.14)
    ends = np.stack([spokes, -spokes], axis=1) + np.array([0, 0.05, 0])
    return _body(rng, np.tile(ends, (len(path[0]), 1, 1, 1)), np.full(8, 0.045), path)


def clutter(rng: np.random.Generator, seconds: float) -> Body:
    """A ball, a bag, a plant or washing: it rolls, sways or drops."""
    path = _path(rng, seconds, rng.choice((0, 1)) * rng.uniform(0.2, 1.5))
    time_s = np.arange(len(path[0]))[:, None, None] / RATE_HZ
    count, size = rng.choice((1, 2, 6, 20)), rng.uniform(0.1, 0.5)
    ends = np.tile(rng.normal(0, size * (count > 1), (count, 2, 3)), (len(time_s), 1, 1, 1))
    ends[..., 0] += size * 0.3 * np.sin(time_s * rng.uniform(1, 7, (count, 2)))
    drop = np.maximum(time_s - rng.uniform(0.5, 2 * seconds), 0) ** 2 * 4.9
    ends[..., 1] = np.maximum(ends[..., 1] + rng.uniform(0.3, 1.5) - drop, 0.08)
    return _body(rng, ends, rng.uniform(0.3, 0.8, count) * size / count**0.5, path)
