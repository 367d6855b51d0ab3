"""Domain randomization of rendered people: limb noise, clothes, bags, and puppets.

A puppet is a filmed person, cut out and jointed, so that a drawn look does not give a fall away.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import cast

import cv2
import numpy as np

from appliance.frame import Image
from appliance.geometry import Box
from appliance.motion.images import erode, gradient
from models.synthetic.backdrops import empty, is_fixed
from models.synthetic.figures.body import Body, random_texture
from models.synthetic.figures.routine import RATE_HZ, Routine
from models.synthetic.figures.skeleton import INDEX, OTHER_SIDE, Array, Joint, joints, rotation
from models.synthetic.figures.view import View
from models.training.store import Clip

_LAG_S = 0.06
_LIMBS = slice(INDEX["arm_l"], None)

_HEIGHT_PX = 96
_STATURE_M = 1.75
# Where the soles, knees, pelvis, neck and crown are, as shares of a cut-out's height from its top.
_CUTS = (1.0, 0.73, 0.52, 0.16, 0.0)
# Pieces overlap by this share of the height, so that a bent joint shows no gap.
_OVERLAP = 0.04
# Seen end on, a piece is still as long as a body is deep.
_MIN_LENGTH_M = 0.2
_FOREGROUND_THRESHOLD = 14
_MAX_FOREGROUND_SHARE = 0.15
# A ghost or a shadow has an outline no steeper than the background's.
_MIN_EDGE_RATIO = 2.2
_MIN_HEIGHT_PX = 66
_MAX_PER_CLIP = {"scenes": 30}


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
    texture = body.textures[rng.integers(len(body.textures))]
    is_same = (body.textures == texture).all(axis=(1, 2))
    colours, textures = body.colours.copy(), body.textures.copy()
    colours[is_same] = grey * rng.uniform(0.8, 1.3)
    textures[is_same] *= rng.uniform(0.2, 1)
    return replace(body, colours=colours, textures=textures)


def with_load(body: Body, routine: Routine, size: float, is_seated: bool) -> Body:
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
        textures=np.concatenate([body.textures, random_texture(rng)[None]]),
    )


def cutouts(clips: Iterable[Clip]) -> list[Image]:
    """Upright people who are whole and alone, as grey and opacity."""
    found: list[Image] = []
    for clip in clips:
        if is_fixed(clip) and clip.label in ("person", "walk", "run", "no_fight"):
            ground, pictures = empty(clip), clip.pictures()
            every = 1 + len(pictures) // 150
            own = [figure for picture in pictures[::every] for figure in _figures(picture, ground)]
            found += own[:: 1 + len(own) // _MAX_PER_CLIP.get(clip.source, 5)]
    return found


def _figures(picture: Image, ground: Image) -> Iterator[Image]:
    change = cv2.inRange(
        cv2.blur(cv2.absdiff(picture, ground), (3, 3)), (_FOREGROUND_THRESHOLD,), (255,)
    )
    mask = cv2.morphologyEx(change, cv2.MORPH_CLOSE, np.ones((5, 3), np.uint8))
    if cv2.countNonZero(mask) > _MAX_FOREGROUND_SHARE * mask.size:
        return
    for outline in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(outline)
        is_whole = min(left, top, mask.shape[1] - left - width, len(mask) - top - height) > 0
        if not (is_whole and height >= _MIN_HEIGHT_PX and 0.22 < width / height < 0.45):
            continue
        shape = np.zeros((height, width), np.uint8)
        cv2.drawContours(shape, [outline], 0, (255,), cv2.FILLED, offset=(-left, -top))
        head, trunk = shape[: height // 8].mean(), shape[height // 5 : height // 2].mean()
        place = np.s_[top : top + height, left : left + width]
        rim = cv2.subtract(shape, erode(shape, 2))
        now, before = (
            cv2.mean(gradient(each[place].astype(np.float32)), rim)[0] for each in (picture, ground)
        )
        if trunk > 160 and head < 0.75 * trunk and now > _MIN_EDGE_RATIO * before:
            both = np.dstack([picture[place], _soft(shape)])
            size = round(width * _HEIGHT_PX / height), _HEIGHT_PX
            yield cast(Image, cv2.resize(both, size, interpolation=cv2.INTER_AREA))


def _soft(shape: Image) -> Image:
    """Without the rim, which is the old background."""
    return cast(Image, cv2.blur(cv2.erode(shape, np.ones((2, 2), np.uint8)), (2, 2)))


@dataclass(frozen=True, eq=False)
class Puppet:
    cutout: Image
    spine: Array
    """Of shape (moments, cuts, 3): where each of the cuts is."""

    @classmethod
    def of(cls, rng: np.random.Generator, cutout: Image, joints: Array) -> "Puppet":
        soles, knees = (
            (joints[:, joint] + joints[:, joint + OTHER_SIDE]) / 2
            for joint in (Joint.ANKLE, Joint.KNEE)
        )
        neck = joints[:, Joint.NECK]
        crown = neck + 1.4 * (joints[:, Joint.HAIR] - neck)
        spine = np.stack([soles, knees, joints[:, Joint.PELVIS], neck, crown], axis=1)
        varied = cutout[:, :: rng.choice((-1, 1))].copy()
        varied[..., 0] = 255 * (varied[..., 0] / 255) ** np.exp(rng.normal(-0.15, 0.35))
        return cls(varied, spine)

    def paint(self, canvas: Image, view: View, time_s: float) -> Box | None:
        moment = min(round(time_s * RATE_HZ), len(self.spine) - 1)
        points, depths = view.project(self.spine[moment])
        lengthwise, size = points[0] - points[-1], (view.width_px, view.height_px)
        covered = np.zeros(canvas.shape, np.uint8)
        pieces = zip(pairwise(_CUTS), pairwise(points), pairwise(depths), strict=True)
        for (low, high), (foot, head), ends_m in sorted(pieces, key=lambda piece: -sum(piece[2])):
            px_per_m = 2 * view.focal_px / sum(ends_m)
            along = foot - head + 0.05 * lengthwise + 1e-6
            length_px = max(float(np.hypot(*(foot - head))), _MIN_LENGTH_M * px_per_m)
            along /= np.hypot(*along)
            across = np.array([along[1], -along[0]]) * px_per_m * _STATURE_M / _HEIGHT_PX
            turn = np.column_stack([across, along * length_px / ((low - high) * _HEIGHT_PX)])
            first, last = (round(s * _HEIGHT_PX) for s in (max(high - _OVERLAP, 0), low + _OVERLAP))
            middle = self.cutout.shape[1] / 2, (low + high) / 2 * _HEIGHT_PX - first
            placing = np.column_stack([turn, (foot + head) / 2 - turn @ middle])
            grey, opacity = (
                cv2.warpAffine(self.cutout[first:last, :, plane], placing, size, borderMode=border)
                for plane, border in enumerate((cv2.BORDER_REPLICATE, cv2.BORDER_CONSTANT))
            )
            share = opacity.astype(np.float32) / 255
            canvas[:] = cv2.blendLinear(grey, canvas, share, 1 - share)
            covered |= opacity > 127
        left, top, width, height = np.divide(cv2.boundingRect(covered), size * 2).tolist()
        return Box(left, top, width, height) if width else None
