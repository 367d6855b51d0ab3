"""Whether a file carries on the stream of the file before it."""

from collections.abc import Sequence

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
# In the small picture, above what a key frame changes.
_CHANGED_LEVELS = 12
# Leaves room for the frames that a recorder drops between two files.
_MAX_SEAM_RATIO = 2.0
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
    """Whether far more changes across the boundary than beside it, as between takes in one room."""
    before, after = ([shrink(frame) for frame in frames] for frames in (tail, head))
    if any(picture.shape != after[0].shape for picture in (*before, *after)):
        return True
    beside = max(_changed_share(before[0], before[-1]), _changed_share(after[0], after[-1]))
    return _changed_share(before[-1], after[0]) > _MAX_SEAM_RATIO * beside + _MIN_CUT_SHARE


def _changed_share(one: Image, other: Image) -> float:
    changed = (cv2.absdiff(one, other) > _CHANGED_LEVELS).astype(np.uint8)
    return float(cv2.morphologyEx(changed, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)).mean())
