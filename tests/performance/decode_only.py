"""The floor of cost, which is capture and decoding alone: `decode_only live|file VIDEO...`.

It decodes as the product does, and live it asks for frames as seldom as an idle gate.
"""

import sys
import threading
from collections import deque

from appliance.capture.camera import Camera
from appliance.capture.file import VideoFile
from appliance.config import CameraSettings
from appliance.motion.gate import IDLE_HZ, next_analysis_s


def _play(video: str) -> None:
    settings = CameraSettings.model_validate({"source": video, "loop": True})
    camera = Camera(settings)
    for frame in camera.read(threading.Event()):
        camera.due_s = next_analysis_s(frame.time_s, IDLE_HZ)


if __name__ == "__main__":
    for video in sys.argv[2:]:
        if sys.argv[1] == "live":
            threading.Thread(target=_play, args=[video]).start()
        else:
            with VideoFile(video) as frames:
                deque(frames, maxlen=0)
