"""The floor of cost, which is capture and decoding alone: `decode_only live|file VIDEO...`."""

import sys
import threading
from collections import deque

from appliance.capture.camera import Camera
from appliance.capture.file import VideoFile
from appliance.config import CameraSettings


def _play(video: str) -> None:
    settings = CameraSettings.model_validate({"source": video, "loop": True})
    deque(Camera(settings).read(threading.Event()), maxlen=0)


if __name__ == "__main__":
    for video in sys.argv[2:]:
        if sys.argv[1] == "live":
            threading.Thread(target=_play, args=[video]).start()
        else:
            with VideoFile(video) as frames:
                deque(frames, maxlen=0)
