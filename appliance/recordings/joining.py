"""Whether a file carries on the stream of the file before it."""

from collections.abc import Sequence
from typing import Any, cast

import cv2
import numpy as np

from appliance.capture.video_file import BREAK_S
from appliance.frame import Frame, Image
from appliance.motion.picture import shrink
from appliance.motion.view import is_same_view
from appliance.recordings.playlist import Recording

# Creation times are whole seconds, and a file's sound may outlast its pictures.
TIME_TOLERANCE_S = 2.0
SEAM_FRAMES = 6
"""How many are compared on each side of a boundary."""
# Grey levels of the small picture: more than a key frame changes, a mover, and a body.
_CHANGED_LEVELS, _MOVING_LEVELS, _SOLID_LEVELS = 12, 15, 24
# These leave room for the frames that a recorder drops between two files.
_MAX_SEAM_RATIO = 2.0
_REACH_PX = 5
# Of the picture: more than a burnt-in clock, and less than a person across a room.
_MIN_CUT_SHARE = 0.004


def may_follow(earlier: Recording, later: Recording) -> bool:
    """By the headers alone, so that it can be asked before any decoding."""
    if earlier.epoch_s is None or later.epoch_s is None or later.epoch_s <= earlier.epoch_s:
        return False
    end_s = earlier.epoch_s + (earlier.duration_s or later.epoch_s - earlier.epoch_s)
    return -TIME_TOLERANCE_S <= later.epoch_s - end_s < BREAK_S


def pause_between(
    end_s: float, tail: Sequence[Frame], later: Recording, head: Sequence[Frame]
) -> float | None:
    """The time missing between two files of one stream, or None if they are not of one.

    The earlier file's pictures end with `tail`, at the Unix time `end_s`.
    """
    assert later.epoch_s is not None
    pause_s = later.epoch_s - end_s
    if not -TIME_TOLERANCE_S <= pause_s < BREAK_S or not is_same_view(tail[-1].luma, head[0].luma):
        return None
    if later.is_assumed_to_follow and is_jump_cut(tail, head):
        return None
    return pause_s if pause_s > TIME_TOLERANCE_S else 0.0


def is_jump_cut(tail: Sequence[Frame], head: Sequence[Frame]) -> bool:
    """Whether the motion on either side of a boundary fails to explain the change across it,
    in amount or in place, as between two takes in one room."""
    before, after = ([shrink(frame) for frame in frames] for frames in (tail, head))
    if any(picture.shape != after[0].shape for picture in (*before, *after)):
        return True
    across = cv2.absdiff(before[-1], after[0])
    beside = max(_above(cv2.absdiff(each[0], each[-1])).mean() for each in (before, after))
    excess = _above(across).mean() - _MAX_SEAM_RATIO * beside
    moving = _above(np.maximum(np.ptp(before, axis=0), np.ptp(after, axis=0)), _MOVING_LEVELS)
    near = cv2.dilate(moving, np.ones((2 * _REACH_PX + 1,) * 2, np.uint8))
    elsewhere = (_above(across, _SOLID_LEVELS, side_px=3) > near).mean()
    return bool(max(excess, elsewhere) > _MIN_CUT_SHARE)


def _above(difference: Any, levels: int = _CHANGED_LEVELS, side_px: int = 2) -> Image:
    """1 where it exceeds the level, without specks of under `side_px`."""
    mask, kernel = (difference > levels).astype(np.uint8), np.ones((side_px, side_px), np.uint8)
    return cast(Image, cv2.morphologyEx(mask, cv2.MORPH_OPEN, kernel))
