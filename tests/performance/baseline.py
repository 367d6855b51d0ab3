"""The usual recorder's design, with nothing in it that it could do without: `baseline VIDEO`.

An FFmpeg process pipes 5 frames a second, a running average finds regions of motion, and each
gets one int8 MobileNetV2 pass at 320 px. It has no detection head, tracker or publisher.
"""

import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import av
import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from tests.performance.reference_model import plain_mobilenet_v2

_FPS = 5
_REGION_PX = 320
_GATE_HEIGHT_PX = 100
_THRESHOLD = 30
_MIN_AREA_PX = 10
_LEARNING_RATE = 0.01


def _frames(video: str) -> Iterator[NDArray[np.uint8]]:
    with av.open(video) as container:
        width, height = container.streams.video[0].width, container.streams.video[0].height
    reading = ["-v", "error", "-threads", "1", "-re", "-stream_loop", "-1", "-i", video]
    writing = ["-vf", f"fps={_FPS}", "-f", "rawvideo", "-pix_fmt", "yuv420p", "-"]
    with subprocess.Popen(["ffmpeg", *reading, *writing], stdout=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdout
        while content := ffmpeg.stdout.read(width * height * 3 // 2):
            yield np.frombuffer(content, np.uint8).reshape(-1, width)


def _regions(moved: NDArray[Any], scale: float) -> list[tuple[int, int, int]]:
    """Left, top and side. Movers that fit in one square share it."""
    regions: list[tuple[int, int, int]] = []
    for contour in cv2.findContours(moved, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = (round(scale * value) for value in cv2.boundingRect(contour))
        is_covered = any(
            left <= x <= left + side - width and top <= y <= top + side - height
            for left, top, side in regions
        )
        if cv2.contourArea(contour) >= _MIN_AREA_PX and not is_covered:
            side = max(width, height, _REGION_PX)
            regions.append(
                (max(x + (width - side) // 2, 0), max(y + (height - side) // 2, 0), side)
            )
    return regions


def main(video: str) -> None:
    cv2.setNumThreads(1)
    model = Interpreter(model_content=plain_mobilenet_v2(_REGION_PX), num_threads=1)
    model.allocate_tensors()
    entry = model.get_input_details()[0]["index"]
    average = None
    for frame in _frames(video):
        luma = frame[: len(frame) * 2 // 3]
        scale = len(luma) / _GATE_HEIGHT_PX
        small = cv2.resize(luma, None, None, 1 / scale, 1 / scale, cv2.INTER_NEAREST)
        small = cv2.GaussianBlur(small, (3, 3), 0)
        average = small.astype(np.float32) if average is None else average
        change = cv2.absdiff(small, cv2.convertScaleAbs(average))
        moved = cv2.dilate(cv2.inRange(change, (_THRESHOLD,), (255,)), np.ones((3, 3), np.uint8))
        cv2.accumulateWeighted(small, average, _LEARNING_RATE)
        if regions := _regions(moved, scale):
            colour = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_I420)
            for left, top, side in regions:
                crop = cv2.resize(colour[top : top + side, left : left + side], (_REGION_PX,) * 2)
                model.set_tensor(entry, (crop[None].view(np.uint8) ^ 128).view(np.int8))
                model.invoke()


if __name__ == "__main__":
    main(sys.argv[1])
