"""Converts FFmpeg's pictures, in any pixel format, to upright frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import av
import cv2
import numpy as np
from av.sidedata.sidedata import Type as SideDataType
from av.video.plane import VideoPlane
from av.video.reformatter import VideoReformatter

from appliance.frame import Frame, Image

# Formats whose first plane already is 8-bit luma.
LUMA_FIRST_FORMATS = frozenset(
    {"gray", "nv12", "nv21", "nv16", "nv24"}
    | {
        f"yuv{kind}{layout}p"
        for kind in ("", "j", "a")
        for layout in (410, 411, 420, 422, 440, 444)
    }
)
# No camera's pixel aspect ratio is further from 1; a header that says so is wrong.
MAX_PIXEL_ASPECT = 4.0


@dataclass(frozen=True, slots=True)
class Orientation:
    """One of the eight rotations and reflections, as a transposition and then mirrors."""

    transpose: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @classmethod
    def from_display_matrix(cls, matrix: Sequence[int]) -> "Orientation":
        """The nearest to a container's 3x3 matrix."""
        a, b, _, c, d = matrix[:5]
        if abs(a) >= abs(b):
            return cls(False, a < 0, d < 0)
        return cls(True, c < 0, b < 0)

    @classmethod
    def from_settings(cls, clockwise_degrees: int, flip: str) -> "Orientation":
        turn = {
            0: cls(),
            90: cls(transpose=True, mirror_x=True),
            180: cls(mirror_x=True, mirror_y=True),
            270: cls(transpose=True, mirror_y=True),
        }[clockwise_degrees]
        return turn.then(cls(mirror_x=flip == "horizontal", mirror_y=flip == "vertical"))

    def then(self, other: "Orientation") -> "Orientation":
        x, y = (self.mirror_y, self.mirror_x) if other.transpose else (self.mirror_x, self.mirror_y)
        return Orientation(
            self.transpose != other.transpose, x != other.mirror_x, y != other.mirror_y
        )

    def apply(self, image: Image) -> Image:
        if self.transpose:
            image = cast(Image, cv2.transpose(image))
        if self.mirror_x or self.mirror_y:
            axis = -1 if self.mirror_x and self.mirror_y else int(self.mirror_x)
            image = cast(Image, cv2.flip(image, axis))
        return image


UPRIGHT = Orientation()


class FrameConverter:
    """Makes upright frames of one stream's pictures, and notices when their size changes."""

    def __init__(self, pixel_aspect: float = 1.0, mounting: Orientation = UPRIGHT) -> None:
        is_plausible = 1 / MAX_PIXEL_ASPECT <= pixel_aspect <= MAX_PIXEL_ASPECT
        self._pixel_aspect = pixel_aspect if is_plausible else 1.0
        self._mounting = mounting
        self._orientation = mounting
        self._size: tuple[int, int] | None = None
        self._reformatter = VideoReformatter()
        self._last: Frame | None = None

    def convert(self, picture: av.VideoFrame, time_s: float, after_break: bool = False) -> Frame:
        size = (picture.width, picture.height)
        if self._size is None:
            self._orientation = _recorded_orientation(picture).then(self._mounting)
        elif size != self._size:
            after_break = True
        self._size = size
        orientation = self._orientation
        self._last = Frame(
            orientation.apply(self._luma(picture)),
            time_s,
            partial(_colour, picture, orientation),
            after_break,
            1 / self._pixel_aspect if orientation.transpose else self._pixel_aspect,
        )
        return self._last

    def repeat(self, time_s: float) -> Frame | None:
        """The last picture again, if there was one. It stands in for one that nobody looks at."""
        last = self._last
        return last and Frame(last.luma, time_s, last.colour, False, last.pixel_aspect)

    def _luma(self, picture: av.VideoFrame) -> Image:
        if picture.format.name not in LUMA_FIRST_FORMATS:
            # Not "gray", which would stretch the range and so differ from 8-bit video.
            picture = self._reformatter.reformat(picture, format="yuv420p", threads=1)
        plane = picture.planes[0]
        rows = _rows(plane)
        rows.flags.writeable = False
        return rows if plane.line_size > 0 else np.ascontiguousarray(rows[::-1])


def planar_picture(
    content: bytes | Image, width: int, height: int, offsets: Sequence[int], strides: Sequence[int]
) -> av.VideoFrame:
    """A copy of the three planes of an 8-bit 4:2:0 picture, whose rows may be padded."""
    picture = av.VideoFrame(width, height, "yuv420p")
    for plane, offset, stride in zip(picture.planes, offsets, strides, strict=False):
        _rows(plane)[:] = np.ndarray(_rows(plane).shape, np.uint8, content, offset, (stride, 1))
    return picture


def _rows(plane: VideoPlane) -> Image:
    shape, strides = (plane.height, plane.width), (abs(plane.line_size), 1)
    return np.ndarray(shape, np.uint8, cast(bytes, plane), 0, strides)


def _recorded_orientation(picture: av.VideoFrame) -> Orientation:
    matrix = picture.side_data.get(SideDataType.DISPLAYMATRIX)
    if matrix is None:
        return UPRIGHT
    return Orientation.from_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())


def _colour(picture: av.VideoFrame, orientation: Orientation) -> Image:
    # A reformatter serves one thread only, and this may be called from any.
    bgr = VideoReformatter().reformat(picture, format="bgr24", threads=1).to_ndarray()
    return orientation.apply(np.array(cast(Image, bgr), order="C"))
