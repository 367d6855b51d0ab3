"""Stands in for picamera2 0.3.38, with a Camera Module 2 attached.

`test_picamera.py` checks its signatures and keys against the real source.
"""

import time
from concurrent.futures import TimeoutError  # noqa: A004
from typing import ClassVar

import cv2
import numpy as np


def mode(width, height, fps, crop, bit_depth=10):
    return {"size": (width, height), "fps": fps, "crop_limits": crop, "bit_depth": bit_depth}


IMX219 = [
    mode(*size, bit_depth=bits)
    for bits in (10, 8)
    for size in [
        (640, 480, 103.33, (1000, 752, 1280, 960)),
        (1640, 1232, 41.85, (0, 0, 3280, 2464)),
        (1920, 1080, 47.57, (680, 692, 1920, 1080)),
        (3280, 2464, 21.19, (0, 0, 3280, 2464)),
    ]
]
PADDING = 255
ROW_ALIGNMENT = 128


class CompletedRequest:
    def __init__(self, camera):
        self._camera = camera
        self._stamp_ns = time.monotonic_ns()

    def make_array(self, name):
        """Red on the left and blue on the right, with padded rows."""
        assert self in self._camera.held
        width, height = self._camera.config[name]["size"]
        stride = -(-width // ROW_ALIGNMENT) * ROW_ALIGNMENT
        picture = np.full((height, stride, 3), PADDING, np.uint8)
        picture[:, : width // 2], picture[:, width // 2 : width] = (0, 0, 200), (200, 0, 0)
        return cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)

    def get_metadata(self):
        return {"SensorTimestamp": self._stamp_ns}

    def release(self):
        self._camera.held.remove(self)


class Picamera2:
    attached = 1
    frames_before_freezing = None
    opened: ClassVar[list] = []

    @staticmethod
    def global_camera_info():
        return [{"Num": number} for number in range(Picamera2.attached)]

    def __init__(self, camera_num=0, verbose_console=None, tuning=None, allocator=None):
        if camera_num >= self.attached or any(other.is_open for other in self.opened):
            raise RuntimeError("Camera __init__ sequence did not complete.")
        self.number, self.is_open, self.held = camera_num, True, set()
        self._is_started = self._has_job = False
        self._frames = 0
        self.opened.append(self)

    @property
    def sensor_modes(self):
        return IMX219

    def create_video_configuration(
        self, main=None, lores=None, *, buffer_count=6, controls=None, sensor=None
    ):
        streams = {"main": main, "lores": lores, "sensor": sensor}
        return streams | {"buffer_count": buffer_count, "controls": controls}

    def configure(self, camera_config=None):
        sizes = zip(camera_config["lores"]["size"], camera_config["main"]["size"], strict=True)
        if any(lores > main or lores % 2 for lores, main in sizes):
            raise RuntimeError("lores stream dimensions may not exceed main stream")
        self.config = camera_config

    def stream_configuration(self, name="main"):
        return self.config[name]

    def start(self, config=None, show_preview=False):
        self._is_started = True

    def capture_request(self, wait=None, signal_function=None, flush=None):
        assert self._is_started
        if (
            self._frames == self.frames_before_freezing
            or len(self.held) == self.config["buffer_count"]
        ):
            assert not isinstance(wait, bool | None), "this would wait for ever"
            self._has_job = True
            raise TimeoutError
        self._frames += 1
        time.sleep(self.config["controls"]["FrameDurationLimits"][0] / 1e6)
        self.held.add(request := CompletedRequest(self))
        return request

    def cancel_all_and_flush(self):
        self._has_job = False

    def close(self):
        assert not self._has_job, "this would wait for ever"
        self.is_open = False
