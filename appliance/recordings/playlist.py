"""From a command's arguments to a list of video files, each with its start time.

Two files are segments of one stream if their times meet, they show the same view, and there is no
jump cut between them.
"""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from statistics import median
from typing import Any, cast

import cv2
import numpy as np

from appliance.capture.file import BREAK_S, VideoFile
from appliance.config.url import is_url, redacted
from appliance.errors import CaptureError
from appliance.frame import Frame, Image
from appliance.motion.view import is_same_view
from appliance.thumbnail import thumbnail

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".asf", ".wmv", ".flv", ".ogv"}
    | {".ts", ".mts", ".m2ts", ".ps", ".mpg", ".mpeg", ".vob", ".mxf", ".dav", ".y4m"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpg", ".mjpeg"}
)
_HEAD_BYTES = 4096

# Creation times are whole seconds, and a file's sound may outlast its pictures.
TIME_TOLERANCE_S = 2.0
BOUNDARY_FRAMES = 6
"""How many are compared on each side of a boundary."""
# Grey levels of the small picture: more than a key frame changes, a mover, and a body.
_CHANGED_LEVELS, _MOVING_LEVELS, _SOLID_LEVELS = 12, 15, 24
# These leave room for the frames that a recorder drops between two files.
_MAX_BOUNDARY_RATIO = 2.0
_DILATION_PX = 5
# Of the picture: more than a burnt-in clock, and less than a person across a room.
_MIN_CUT_SHARE = 0.004


@dataclass(frozen=True)
class Recording:
    file: str
    """As the user gave it, unless it is a URL."""
    epoch_s: float | None = None
    """The Unix time of its first frame, if known."""
    duration_s: float | None = None
    problem: str | None = None
    """Why none of it can be read."""
    is_assumed_to_follow: bool = False
    """Its time comes from `--start` and the files before it, and not from the recorder."""


def find_files(arguments: Iterable[str | Path]) -> tuple[list[str], list[str]]:
    """The files, with each folder's videos in its place; and a line on what a folder also holds."""
    files, notes = [], []
    for argument in map(str, arguments):
        entries = _entries(argument)
        videos = [e for e in entries if e.suffix.lower() in VIDEO_SUFFIXES and not e.is_dir()]
        files += [str(video) for video in videos] or [argument]
        if videos and (others := sorted({*entries} - {*videos}, key=natural_key)):
            names = ", ".join(other.name for other in others[:3])
            more = f" and {len(others) - 3} more" if len(others) > 3 else ""
            notes.append(f"{argument}: passed over {names}{more}, as not named like videos")
    return files, notes


def natural_key(path: Path) -> tuple[list[str | int], str]:
    """Puts 2.mp4 before 10.mp4."""
    pieces = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name


def _entries(argument: str) -> list[Path]:
    """Nothing, unless it is a folder that can be listed."""
    try:
        entries = [entry for entry in Path(argument).iterdir() if not entry.name.startswith(".")]
    except OSError:
        return []
    return sorted(entries, key=natural_key) if argument else []


def probe(files: Sequence[str], start: datetime | None, timezone: tzinfo) -> list[Recording]:
    """`start` is when the first file begins, on the clock of `timezone` unless it says."""
    recordings = [_probe_file(file, timezone, measure=start is not None) for file in files]
    return _dated_in_sequence(recordings, _unix_s(start, timezone)) if start else recordings


def clock_text(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _probe_file(file: str, timezone: tzinfo, measure: bool) -> Recording:
    if is_url(file):
        problem = 'not a file; to watch a camera, use "appliance demo" or "appliance run"'
        return Recording(redacted(file), problem=problem)
    try:
        with VideoFile(file) as video:
            epoch_s = _unix_s(video.created, timezone) if video.created else None
            return Recording(file, epoch_s, video.measure_s() if measure else video.duration_s)
    except CaptureError as error:
        problem = str(error).removeprefix(f"{file}: ")
        if os.access(file, os.R_OK) and Path(file).is_dir():
            problem = "this folder holds no video; its subfolders are not searched"
        return Recording(file, problem=problem)


def _unix_s(time: datetime, timezone: tzinfo) -> float:
    return time.replace(tzinfo=time.tzinfo or timezone).timestamp()


def _dated_in_sequence(recordings: Sequence[Recording], start_s: float) -> list[Recording]:
    """An unreadable segment took time too: what the creation times say, or else the median."""
    readable = [each for each in recordings if not each.problem]
    median_s = median([each.duration_s or 0.0 for each in readable] or [0.0])
    patterns = {_name_pattern(each.file) for each in readable}
    dated: list[Recording] = []
    next_s = start_s
    shift_s = None  # From the recorder's clock to that of `start_s`.
    lost: list[int] = []
    for recording in recordings:
        if recording.problem:
            lost += [len(dated)] if _is_segment(recording.file, patterns) else []
            dated.append(recording)
            continue
        created_s = recording.epoch_s
        if lost and created_s is not None and shift_s is not None and created_s + shift_s > next_s:
            next_s = created_s + shift_s
        elif lost:
            next_s += len(lost) * median_s
            guess = f"later times assume that it lasted {clock_text(median_s)}, like the others"
            for index in lost:
                dated[index] = replace(dated[index], problem=f"{dated[index].problem}; {guess}")
        dated.append(replace(recording, epoch_s=next_s, is_assumed_to_follow=True))
        shift_s, lost = None if created_s is None else next_s - created_s, []
        next_s += recording.duration_s or 0.0
    return dated


def _name_pattern(file: str) -> tuple[str, str]:
    return re.sub(r"[0-9]+", "0", Path(file).stem), Path(file).suffix.lower()


def _is_segment(file: str, patterns: set[tuple[str, str]]) -> bool:
    """As opposed to a note or a picture that lay among the videos."""
    pattern = _name_pattern(file)
    if pattern in patterns:
        return True
    if pattern[1] not in {suffix for _, suffix in patterns}:
        return False
    try:
        with Path(file).open("rb") as content:
            head = content.read(_HEAD_BYTES)
    except OSError:
        return True
    return not head or b"\0" in head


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
    before, after = ([thumbnail(frame) for frame in frames] for frames in (tail, head))
    if any(picture.shape != after[0].shape for picture in (*before, *after)):
        return True
    across = cv2.absdiff(before[-1], after[0])
    beside = max(_threshold(cv2.absdiff(each[0], each[-1])).mean() for each in (before, after))
    excess = _threshold(across).mean() - _MAX_BOUNDARY_RATIO * beside
    moving = _threshold(np.maximum(np.ptp(before, axis=0), np.ptp(after, axis=0)), _MOVING_LEVELS)
    near = cv2.dilate(moving, np.ones((2 * _DILATION_PX + 1,) * 2, np.uint8))
    elsewhere = (_threshold(across, _SOLID_LEVELS, side_px=3) > near).mean()
    return bool(max(excess, elsewhere) > _MIN_CUT_SHARE)


def _threshold(difference: Any, levels: int = _CHANGED_LEVELS, side_px: int = 2) -> Image:
    """1 where it exceeds the level, after a morphological opening of `side_px`."""
    mask, kernel = (difference > levels).astype(np.uint8), np.ones((side_px, side_px), np.uint8)
    return cast(Image, cv2.morphologyEx(mask, cv2.MORPH_OPEN, kernel))
