"""Forward kinematics: from joint angles to the positions of a body's joints."""

from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

PLACE = ("x", "z", "heading")
"""A heading of 0 faces away, and 90 faces right."""
TRUNK = ("lift", "pitch", "roll", "spin", "bend", "twist")
"""`lift` raises the body's lowest point off the floor. A `pitch` of 90 lies face down."""
LIMBS = ("arm", "wing", "elbow", "hip", "straddle", "knee")
"""`arm` and `hip` swing forward, `wing` and `straddle` outward."""
FIELDS = PLACE + TRUNK + tuple(f"{limb}_{side}" for limb in LIMBS for side in "lr")
INDEX = {name: index for index, name in enumerate(FIELDS)}


class Joint(IntEnum):
    PELVIS = 0
    CHEST = auto()
    NECK = auto()
    HEAD = auto()
    HAIR = auto()
    SHOULDER = auto()
    ELBOW = auto()
    WRIST = auto()
    HIP = auto()
    KNEE = auto()
    ANKLE = auto()
    TOE = auto()


OTHER_SIDE = Joint.TOE - Joint.HAIR
"""Added to a limb's joint, which is the left one, gives the right one."""
# How far each joint stays off the floor. Arms give way, and so do not hold the body up.
_FLESH_M = np.array([0.11, 0.12, 0.06, 0.1, 0.1, *[0.04, -9, -9, 0.08, 0.02, 0.04, -0.05] * 2])


def pose(**angles: float) -> Array:
    """Standing, but for the given fields. A limb named with no side sets both."""
    values = np.zeros(len(FIELDS))
    for name, value in {"wing": 7, "elbow": 12, "straddle": 3, "knee": 3, **angles}.items():
        for field in (f"{name}_l", f"{name}_r") if name in LIMBS else (name,):
            values[INDEX[field]] = value
    return values


def rotation(axis: int, degrees: Array) -> Array:
    first, second = (axis + 1) % 3, (axis + 2) % 3
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrices = np.zeros((*np.shape(degrees), 3, 3))
    matrices[..., axis, axis] = 1
    matrices[..., first, first] = matrices[..., second, second] = cosine
    matrices[..., first, second], matrices[..., second, first] = -sine, sine
    return matrices


def joints(poses: Array, size: float = 1.0) -> Array:
    """For poses of shape (moments, fields), positions of shape (moments, joints, 3)."""
    angle = dict(zip(FIELDS, poses.T, strict=True))
    hips = rotation(1, angle["heading"]) @ rotation(0, angle["pitch"])
    hips = hips @ rotation(2, angle["roll"]) @ rotation(1, angle["spin"])
    waist = hips @ rotation(0, angle["bend"] / 2)
    trunk = hips @ rotation(0, angle["bend"]) @ rotation(1, angle["twist"])
    chest = waist @ (0, 0.27, 0)
    neck = chest + trunk @ (0, 0.26, 0)
    points = [chest * 0, chest, neck, neck + trunk @ (0, 0.13, 0.03), neck + trunk @ (0, 0.16, 0)]
    for side, sign in (("l", -1), ("r", 1)):
        arm, wing, elbow, hip, straddle, knee = (angle[f"{limb}_{side}"] for limb in LIMBS)
        upper_arm = trunk @ rotation(0, -arm) @ rotation(2, sign * wing)
        thigh = hips @ rotation(0, -hip) @ rotation(2, sign * straddle)
        shin = thigh @ rotation(0, knee)
        points.append(neck + trunk @ (sign * 0.175, -0.07, 0))
        points.append(points[-1] + upper_arm @ (0, -0.29, 0))
        points.append(points[-1] + upper_arm @ rotation(0, -elbow) @ (0, -0.3, 0))
        points.append(hips @ (sign * 0.085, -0.02, 0))
        points.append(points[-1] + thigh @ (0, -0.43, 0))
        points.append(points[-1] + shin @ (0, -0.42, 0))
        points.append(points[-1] + shin @ (0, -0.04, 0.15))
    body = np.stack(points, axis=1)
    lowest = (body[..., 1] - _FLESH_M).min(axis=1)
    place = np.stack([angle["x"], angle["lift"] - lowest * size, angle["z"]], axis=1)
    placed: Array = body * size + place[:, None]
    placed[..., 1] = np.maximum(placed[..., 1], angle["lift"][:, None] + 0.04)
    return placed
