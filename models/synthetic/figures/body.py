"""Flesh and clothes on a skeleton, as capsules."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from models.synthetic.figures.routine import RATE_HZ, Routine
from models.synthetic.figures.skeleton import OTHER_SIDE, Array, Joint, joints

TEXTURE_CELLS = 64
TEXTURE_CELL_M = 0.012
_FOLDS = 8


@dataclass(frozen=True, eq=False)
class Body:
    ends: Array
    """Of shape (moments, capsules, 2, 3)."""
    radii_m: Array
    colours: Array
    """BGR, one for each capsule."""
    textures: Array
    """For each capsule, a square pattern around 0 that shades it like folds and prints."""

    def at(self, time_s: float) -> Array:
        """It keeps its last pose for ever."""
        return np.array(self.ends[min(max(round(time_s * RATE_HZ), 0), len(self.ends) - 1)])


def random_texture(rng: np.random.Generator) -> Array:
    def blotches(cells: tuple[int, ...]) -> Array:
        size = TEXTURE_CELLS, TEXTURE_CELLS
        return np.asarray(cv2.resize(rng.standard_normal(cells), size, None, 0, 0, cv2.INTER_CUBIC))

    creases = np.minimum(np.abs(blotches(tuple(rng.integers(3, 9, 2)))), 0.4) - 0.35
    texture = rng.uniform(0.02, 0.16) * blotches((5, 5)) + rng.uniform(0, 1) * creases
    if rng.random() < 0.3:
        print_cells = [(24, 1), (1, 24), (10, 10), (20, 20)][rng.integers(4)]
        texture += rng.uniform(0.08, 0.4) * np.sign(blotches(print_cells))
    return np.asarray(texture)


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

    capsules = [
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
        capsules += [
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
    if rng.random() < 0.25:
        capsules.append((part(Joint.NECK, Joint.HAIR, 0.1), at[:, Joint.HAIR], 0.085, hair))
    if coat:
        thighs = (part(Joint.HIP + s, Joint.KNEE + s, 0.75) for s in (0, OTHER_SIDE))
        capsules.append((at[:, Joint.PELVIS], sum(thighs, at[:, 0] * 0) / 2, 0.15 * girth, top))
    clothed = [capsule for capsule in capsules if capsule[3] is top or capsule[3] is trousers]
    for index in rng.integers(len(clothed), size=_FOLDS):
        start, end, radius, colour = clothed[index]
        first, last = (
            start + share * (end - start) + rng.normal(0, 0.3 * radius, 3)
            for share in rng.random(2)
        )
        capsules.append((first, last, 0.8 * radius, colour))
    starts, ends, radii, colours = zip(*capsules, strict=True)
    textures = {id(colour): random_texture(rng) for colour in (top, trousers, shoes, hair)}
    textures[id(skin)] = 0.2 * textures[id(shoes)]
    return Body(
        np.stack([np.stack(starts, axis=1), np.stack(ends, axis=1)], axis=2),
        np.array(radii) * size,
        np.array(colours) * rng.uniform(0.95, 1.05, (len(capsules), 1)),
        np.array([textures[id(colour)] for colour in colours]),
    )
