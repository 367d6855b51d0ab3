"""A Raspberry Pi's ribbon-cable camera, through picamera2."""

import os
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import TimeoutError as CaptureTimeoutError
from contextlib import suppress
from threading import Event
from typing import Any

from av.video.reformatter import Colorspace

from appliance.capture.packets import RawFrame
from appliance.capture.pictures import planar_picture
from appliance.capture.timestamps import ClockSync
from appliance.errors import CaptureError

# Needs no padding on any Pi. The height follows the sensor's shape.
DEFAULT_WIDTH = 640
DEFAULT_FPS = 15.0
# A sensor takes a second or two to give its first frame.
CAPTURE_TIMEOUT_S = 6.0
# Some sensors' modes differ by a few border pixels.
MIN_FIELD_OF_VIEW = 0.97
BUFFER_COUNT = 4

SensorMode = Mapping[str, Any]


def load_picamera2() -> Any:
    """The class `Picamera2`."""
    try:
        from picamera2 import Picamera2
    except ImportError as error:
        raise CaptureError(
            f"picamera2 cannot be imported ({error}); run `sudo apt install "
            "--no-install-recommends python3-picamera2`, and make the virtual environment with "
            "--system-site-packages"
        ) from None
    except ValueError:
        raise CaptureError(
            "picamera2 was built for the system's numpy, which a newer one hides; run "
            "`pip install 'numpy<2'` in the virtual environment"
        ) from None
    return Picamera2


def read_frames(
    index: int, size: tuple[int, int] | None, fps: float | None, stop: Event
) -> Generator[RawFrame, None, None]:
    picamera2 = load_picamera2()
    try:
        if index >= (count := len(picamera2.global_camera_info())):
            raise CaptureError(
                f"libcamera finds {count} cameras; switch the Pi off, reseat the ribbon cable, "
                "and check `rpicam-hello --list-cameras`"
            )
        camera = _open(picamera2, index)
        try:
            camera.configure(_configuration(camera, size, fps or DEFAULT_FPS))
            camera.start()
            yield from _capture(camera, stop)
        finally:
            # A capture that timed out stays queued, and would make closing wait for ever.
            camera.cancel_all_and_flush()
            camera.close()
    except (TimeoutError, CaptureTimeoutError):
        raise CaptureError("the camera gives no frames; reseat the ribbon cable") from None
    except (RuntimeError, OSError, IndexError) as error:
        raise CaptureError(
            f"the camera cannot be started ({error}); is another program using it, perhaps the "
            "appliance service?"
        ) from None


def _open(picamera2: Any, index: int) -> Any:
    """`Picamera2(index)`, but without leaking the pipe that it makes before it fails."""
    camera = picamera2.__new__(picamera2)
    try:
        camera.__init__(index)
    except Exception:
        # This releases a sensor that was acquired, but fails or returns before it gets to the pipe.
        with suppress(Exception):
            camera.close()
        camera.is_open = False
        if (reader := getattr(camera, "notifymeread", None)) and not reader.closed:
            reader.close()
            os.close(camera.notifyme_w)
        raise
    return camera


def full_view_mode(modes: Sequence[SensorMode], width: int, fps: float) -> SensorMode:
    """The smallest mode that sees the whole scene. Left to itself, libcamera often crops."""

    def view(mode: SensorMode) -> int:
        return int(mode["crop_limits"][2] * mode["crop_limits"][3])

    widest = max(map(view, modes))
    return min(
        (mode for mode in modes if view(mode) >= MIN_FIELD_OF_VIEW * widest),
        key=lambda mode: (
            max(fps - mode["fps"], 0),
            max(width - mode["size"][0], 0),
            mode["size"],
            -mode["bit_depth"],
        ),
    )


def _configuration(camera: Any, size: tuple[int, int] | None, fps: float) -> Any:
    modes = [mode for mode in camera.sensor_modes if "crop_limits" in mode]
    if not modes:
        raise CaptureError('this is a USB camera; use "webcam" as its source')
    mode = full_view_mode(modes, size[0] if size else DEFAULT_WIDTH, fps)
    sensor_width, sensor_height = mode["size"]
    size = size or (DEFAULT_WIDTH, 2 * round(DEFAULT_WIDTH * sensor_height / sensor_width / 2))
    frame_us = round(1e6 / min(fps, mode["fps"]))
    return camera.create_video_configuration(
        # The main stream cannot be left out or be smaller, so it is made as cheap as it can be.
        main={"format": "YUV420", "size": size},
        lores={"format": "YUV420", "size": size},
        sensor={"output_size": mode["size"], "bit_depth": mode["bit_depth"]},
        controls={"FrameDurationLimits": (frame_us, frame_us)},
        buffer_count=BUFFER_COUNT,
    )


def _capture(camera: Any, stop: Event) -> Iterator[RawFrame]:
    width, height = camera.stream_configuration("lores")["size"]
    sync = ClockSync()
    while not stop.is_set():
        request = camera.capture_request(wait=CAPTURE_TIMEOUT_S)
        try:
            rows = request.make_array("lores")
            stamp_s = request.get_metadata()["SensorTimestamp"] / 1e9
        finally:
            request.release()
        stride = rows.shape[1]
        offsets = (0, stride * height, stride * height * 5 // 4)
        picture = planar_picture(rows, width, height, offsets, (stride, stride // 2, stride // 2))
        if width >= 1280 and height >= 720:
            picture.colorspace = Colorspace.ITU709
        yield RawFrame(picture, sync.place(stamp_s, time.monotonic()))
