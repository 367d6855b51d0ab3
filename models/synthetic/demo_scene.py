"""A rendered room in which someone walks in, falls, gets up and leaves.

To remake the demo's clip: `python -m models.synthetic.demo_scene appliance/demo.mp4`.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import cv2
import numpy as np

from appliance.frame import Image
from models.synthetic.figures import falls
from models.synthetic.figures.body import Body, person
from models.synthetic.figures.painting import paint
from models.synthetic.figures.routine import Routine
from models.synthetic.figures.view import View

FPS = 15
_VIEW = View(640, 360, distance_m=6.0, tilt=20.0, span_m=3.8, spot=(0.0, 0.9, 0.0))
_WALL_Z = 2.2
_SEED = 4
_FAST = {"preset": "ultrafast", "crf": "20", "g": "30"}
# No B-frames, as a camera encodes.
_SMALL = {"preset": "veryslow", "crf": "28", "g": "30", "bf": "0", "threads": "1"}

_Colour = Sequence[float]


def write_scene(path: Path, small: bool = False) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", FPS, _SMALL if small else _FAST)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = _VIEW.width_px, _VIEW.height_px
        for picture in _pictures():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "bgr24")))
        container.mux(stream.encode())


def _pictures() -> Iterator[Image]:
    room, (body, seconds) = _room(), _visitor()
    for number in range(round(seconds * FPS)):
        picture = room.copy()
        paint(picture, _VIEW, [body], number / FPS)
        yield picture


def _visitor() -> tuple[Body, float]:
    routine = Routine(np.random.default_rng(_SEED), x=-4.4, z=0.1, heading=90).rest(1.0)
    falls.fall(routine.walk(3.4)).rest(5.0)
    falls.get_up(routine).rest(1.0).walk(4.2).rest(4.5)
    return person(routine), routine.duration_s


def _room() -> Image:
    rng = np.random.default_rng(_SEED)
    room = np.full((_VIEW.height_px, _VIEW.width_px, 3), (206, 214, 218), np.uint8)

    def face(colour: _Colour, *corners: tuple[float, float, float]) -> None:
        points = np.round(_VIEW.project(np.array(corners))[0] * 16).astype(np.int32)
        cv2.fillConvexPoly(room, points, tuple(colour), cv2.LINE_AA, 4)

    def upright(colour: _Colour, xs: Sequence[float], ys: Sequence[float], z: float) -> None:
        (left, right), (low, high) = xs, ys
        face(colour, (left, low, z), (right, low, z), (right, high, z), (left, high, z))

    def level(colour: _Colour, xs: Sequence[float], y: float, zs: Sequence[float]) -> None:
        (left, right), (near, far) = xs, zs
        face(colour, (left, y, near), (right, y, near), (right, y, far), (left, y, far))

    for x in np.arange(-6, 6, 0.25).tolist():
        wood = np.array([128, 164, 196]) * rng.uniform(0.92, 1.04)
        level(wood.tolist(), (x, x + 0.25), 0, (-3, _WALL_Z))
    upright((238, 240, 240), (-6, 6), (0, 0.12), _WALL_Z)
    upright((240, 242, 242), (-3.5, -2.4), (0, 2.15), _WALL_Z)
    upright((88, 118, 150), (-3.42, -2.48), (0, 2.07), _WALL_Z)
    upright((244, 244, 244), (-1.3, 0.5), (1.0, 2.2), _WALL_Z)
    for left in (-1.23, -0.37):
        upright((240, 212, 172), (left, left + 0.8), (1.07, 2.13), _WALL_Z)
    upright((60, 66, 74), (1.8, 2.8), (1.35, 2.0), _WALL_Z)
    upright((120, 170, 140), (1.86, 2.74), (1.41, 1.94), _WALL_Z)
    upright((128, 104, 78), (1.2, 3.4), (0.4, 0.95), _WALL_Z - 0.1)
    level((150, 124, 96), (1.2, 3.4), 0.45, (_WALL_Z - 0.9, _WALL_Z - 0.1))
    upright((112, 90, 66), (1.2, 3.4), (0.03, 0.45), _WALL_Z - 0.9)
    cv2.putText(room, "SIMULATED", (10, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (70, 70, 70), 1, 16)
    return room


if __name__ == "__main__":
    write_scene(Path(sys.argv[1]), small=True)
