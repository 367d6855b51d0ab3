"""Makes rendered people less alike and less like clockwork."""

from dataclasses import replace

import cv2
import numpy as np

from models.synthetic.figures.body import Body, random_weave
from models.synthetic.figures.routine import RATE_HZ, Routine
from models.synthetic.figures.skeleton import INDEX, Joint, joints, rotation

_LAG_S = 0.06
_LIMBS = slice(INDEX["arm_l"], None)


def loosen(routine: Routine) -> None:
    """Limbs lead or lag the trunk, and stray the more the faster the body moves."""
    rng, poses = routine.rng, routine.poses
    moments = np.arange(len(poses))
    if not {"walk", "run", "cycle"} >= set(routine.activities[1:]):
        for field in range(INDEX["bend"], poses.shape[1]):
            lag = rng.normal(0, _LAG_S * RATE_HZ)
            poses[:, field] = np.interp(moments - lag, moments, poses[:, field])
    change = np.abs(np.gradient(poses[:, INDEX["pitch"] :], axis=0)).mean(1, keepdims=True)
    effort = np.minimum(cv2.blur(change, (1, 9)), 1.5)
    count = poses[0, _LIMBS].size
    waves = np.sin(moments[:, None] * rng.uniform(0.08, 0.35, count) + rng.uniform(0, 7, count))
    reach = rng.uniform(0, 1) * np.repeat([14, 5], count // 2)
    poses[:, _LIMBS] += effort * waves * reach


def camouflaged(body: Body, rng: np.random.Generator, grey: float) -> Body:
    """With one garment, or the skin, nearly as bright as the ground."""
    weave = body.weaves[rng.integers(len(body.weaves))]
    is_same = (body.weaves == weave).all(axis=(1, 2))
    colours, weaves = body.colours.copy(), body.weaves.copy()
    colours[is_same] = grey * rng.uniform(0.8, 1.3)
    weaves[is_same] *= rng.uniform(0.2, 1)
    return replace(body, colours=colours, weaves=weaves)


def burdened(body: Body, routine: Routine, size: float, is_seated: bool) -> Body:
    """With something in the hand, or on the back: a bag, or a swivel chair's backrest."""
    rng, at = routine.rng, joints(routine.poses, size)
    if is_seated or rng.random() < 0.5:
        back = rotation(1, routine.poses[:, 2]) @ (0, 0, -0.22)
        ends = at[:, Joint.PELVIS] + back + (0, 0.15, 0), at[:, Joint.CHEST] + back
        radius_m = rng.uniform(0.17, 0.27) if is_seated else rng.uniform(0.1, 0.17)
    else:
        ends = at[:, Joint.WRIST], at[:, Joint.WRIST] + rng.normal((0, -0.25, 0), 0.15)
        radius_m = rng.uniform(0.03, 0.18)
    return replace(
        body,
        ends=np.concatenate([body.ends, np.stack(ends, axis=1)[:, None]], axis=1),
        radii_m=np.append(body.radii_m, radius_m),
        colours=np.vstack([body.colours, np.full(3, 10 + 220 * rng.random() ** 2)]),
        weaves=np.concatenate([body.weaves, random_weave(rng)[None]]),
    )
