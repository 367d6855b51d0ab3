"""Flesh and clothes on a skeleton, as rounded rods."""

import math
from dataclasses import dataclass

import numpy as np

from appliance.figures.routine import RATE_HZ, Routine
from appliance.figures.skeleton import OTHER_SIDE, Array, Joint, joints


@dataclass(frozen=True, eq=False)
class Body:
    ends: Array
    """Of shape (moments, rods, 2, 3)."""
    radii_m: Array
    colours: Array
    """BGR, one for each rod."""
    weave: Array
    """A square pattern around 0, which shades the body like folds and prints."""

    def at(self, time_s: float) -> Array:
        """It keeps its last pose for ever."""
        return np.array(self.ends[min(max(round(time_s * RATE_HZ), 0), len(self.ends) - 1)])


def random_weave(rng: np.random.Generator) -> Array:
    cells = rng.integers(8, 28)
    weave = rng.normal(0, rng.uniform(0.02, 0.16), (cells, cells))
    if rng.random() < 0.15:
        weave[::2] += rng.uniform(0.1, 0.4)
    return weave


def person(routine: Routine, size: float = 1.0) -> Body:
    """In random clothes. A `size` of 1 is 1.75 m tall."""
    rng = routine.rng

    def cloth(darkness: float) -> Array:
        grey = 225 * math.pow(rng.random(), darkness)
        return np.clip(12 + grey * rng.uniform(0.7, 1.2, 3), 0, 255)

    top, trousers, shoes, hair = cloth(1.5), cloth(2.4), cloth(2.5), cloth(5)
    skin = rng.uniform(70, 215) * np.array([0.75, 0.88, 1.12])
    sleeve = top if rng.random() < 0.6 else skin
    sock = trousers if rng.random() < 0.85 else skin
    girth, baggy, coat = rng.uniform(0.88, 1.3), rng.uniform(0.95, 1.25), rng.random() < 0.2
    at = joints(routine.poses, size)

    def part(start: int, end: int, share: float) -> Array:
        return at[:, start] + share * (at[:, end] - at[:, start])

    rods = [
        (at[:, Joint.NECK], at[:, Joint.HEAD], 0.05, skin),
        (part(Joint.NECK, Joint.HEAD, 0.75), at[:, Joint.HEAD], 0.083, skin),
        (part(Joint.NECK, Joint.HAIR, rng.uniform(0.6, 1)), at[:, Joint.HAIR], 0.092, hair),
        (part(Joint.PELVIS, Joint.CHEST, 0.3), at[:, Joint.CHEST], 0.125 * girth, top),
        (at[:, Joint.CHEST], part(Joint.CHEST, Joint.NECK, 0.5), 0.125 * girth, top),
    ]
    for side in (0, OTHER_SIDE):
        shoulder, elbow, wrist, hip, knee, ankle, toe = range(
            Joint.SHOULDER + side, Joint.TOE + side + 1
        )
        ribs = part(Joint.CHEST, shoulder, 0.6)
        rods += [
            (part(hip, Joint.CHEST, 0.2), ribs, 0.088 * girth, top),
            (part(Joint.CHEST, Joint.NECK, 0.85), at[:, shoulder], 0.058 * girth, top),
            (at[:, shoulder], at[:, elbow], 0.048 * baggy, top),
            (at[:, elbow], part(elbow, wrist, 0.8), 0.039 * baggy, sleeve),
            (part(elbow, wrist, 0.9), part(elbow, wrist, 1.15), 0.034, skin),
            (at[:, hip], part(hip, knee, 0.5), 0.088 * girth, top if coat else trousers),
            (part(hip, knee, 0.5), at[:, knee], 0.069 * baggy, trousers),
            (at[:, knee], part(knee, ankle, 0.9), 0.054 * baggy, sock),
            (at[:, ankle], at[:, toe], 0.043, shoes),
        ]
    starts, ends, radii, colours = zip(*rods, strict=True)
    return Body(
        np.stack([np.stack(starts, axis=1), np.stack(ends, axis=1)], axis=2),
        np.array(radii) * size,
        np.array(colours) * rng.uniform(0.93, 1.07, (len(rods), 1)),
        random_weave(rng),
    )
