"""Reads the real footage into clips."""

from collections.abc import Iterator

import cv2
import numpy as np

from appliance.capture.video_file import VideoFile
from appliance.frame import Image
from appliance.geometry import Box
from appliance.motion.gate import next_look_s
from models import splits
from models.training.labels import UNKNOWN
from models.training.store import Clip

SETS = ("surveillance_fights", "hmdb51", "ut_interaction", "arid", "kth")
_MOST_HEIGHT_PX = 240
# Of the hours of upcam that are for validation.
_MOST_S = 900.0


def filmed(source: str, split: splits.Split) -> Iterator[tuple[Clip, Image]]:
    for video in splits.scenes(split) if source == "scenes" else splits.actions(source, split):
        if video.label == "hit":
            # Mostly drums and hammers: neither fights nor sure to be calm.
            continue
        clip = Clip(video.path.stem, source, video.label, [])
        foreground, pictures = splits.foreground(video.path), []
        with VideoFile(video.path) as frames:
            for number, frame in enumerate(frames):
                if frame.time_s > _MOST_S:
                    break
                if clip.times_s and frame.time_s < next_look_s(clip.times_s[-1]):
                    continue
                height, width = frame.luma.shape
                scale = min(_MOST_HEIGHT_PX / height, 1)
                size = round(width * scale), round(height * scale)
                pictures.append(cv2.resize(frame.luma, size, interpolation=cv2.INTER_AREA))
                clip.times_s.append(frame.time_s)
                boxes = [
                    (Box(x / width, y / height, w / width, h / height), UNKNOWN)
                    for x, y, w, h in foreground.get(number, ())
                ]
                clip.truth.append(boxes if number in foreground else None)
        yield clip, np.stack(pictures)
