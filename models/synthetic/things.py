"""Movers that are neither people nor vehicles."""

import numpy as np

from models.synthetic.figures.body import Body, random_weave
from models.synthetic.figures.routine import RATE_HZ
from models.synthetic.figures.skeleton import Array, rotation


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
    weaves = np.tile(random_weave(rng), (len(radii), 1, 1))
    return Body(placed, radii, np.repeat(greys, 3, axis=1), weaves)


def pet(rng: np.random.Generator, seconds: float) -> Body:
    """A cat or a dog, which may flop down or jump off something."""
    height, speed = rng.uniform(0.2, 0.6), rng.uniform(0.3, 2.0)
    path = _path(rng, seconds, speed)
    time_s = np.arange(len(path[0])) / RATE_HZ
    phase, zero = time_s * (5 + 2.5 * speed / height**0.5), time_s * 0
    late = np.clip((time_s - seconds / 2) / 0.5, 0, 1)
    legs, lift = 1 + zero, zero
    if (trick := rng.random()) < 0.3:
        legs = 1 - 0.7 * late
        path[0][len(time_s) // 2 :] = 0
        phase = np.minimum(phase, phase[len(time_s) // 2])
    elif trick < 0.45:
        lift = (1 - late**2) * 0.6 / height

    def at(x: float, y: Array, z: Array | float) -> Array:
        return np.stack([x + zero, y + lift, z + zero], axis=1)

    half, nod = rng.uniform(0.45, 0.7), rng.uniform(0, 0.45) + 0.05 * np.sin(phase)
    head, tail = at(0, legs + nod, half + 0.35), rng.uniform(-0.4, 0.6)
    rods = [
        (at(0, legs * 0.85, -half), at(0, legs * 0.85, half), rng.uniform(0.2, 0.3)),
        (at(0, legs * 0.9, half), head, 0.17),
        (head, head + np.array([0, -0.07, rng.uniform(0.08, 0.3)]), 0.11),
        (head, head + np.array([0.1, 0.22, 0]), 0.05),
        (head, head + np.array([-0.1, 0.22, 0]), 0.05),
        (at(0, legs, -half), at(0, legs + tail + 0.1 * np.sin(phase), -half - 0.65), 0.05),
    ]
    for x, z, shift in ((0.13, half, 0), (-0.13, half, 3), (0.13, -half, 3), (-0.13, -half, 0)):
        rods.append(
            (at(x, legs * 0.8, z), at(x, zero + 0.05, z + 0.3 * np.sin(phase + shift)), 0.075)
        )
    ends = np.stack([np.stack(rod[:2], axis=1) for rod in rods], axis=1)
    return _body(rng, ends * height, np.array([rod[2] for rod in rods]) * height, path)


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
