"""A camera's latest frame and what the pipeline made of it, encoded on request."""

import base64
from typing import Any

import cv2
import numpy as np

from appliance.evidence.pictures import black_out, shown
from appliance.frame import Image
from appliance.observation import Observation, Track
from appliance.service.camera import CameraWorker

MAX_SIDE_PX = 1280
JPEG_QUALITY = 75
_SURE = 0.5
"""An action less likely than this is not written on a track."""


def _trail_colours() -> Image:
    """BGRA by level of the history: yellow for a new change, through red to nothing."""
    stops = (0, 100, 200, 255)
    channels = ((90, 60, 40, 90), (20, 60, 150, 225), (200, 255, 255, 255), (0, 70, 120, 140))
    levels = [np.interp(np.arange(256), stops, channel) for channel in channels]
    return np.stack(levels, axis=1).astype(np.uint8)


_TRAIL_COLOURS = _trail_colours()


def live_view(camera: CameraWorker, have: str) -> dict[str, Any]:
    """`have` is the stamp of the frame that the browser shows already."""
    observation = camera.observation
    return {
        "online": camera.is_online,
        "armed": camera.is_armed,
        "error": camera.last_error,
        "learning": camera.learning_progress,
        "frame": _frame(camera, observation)
        if observation and _stamp(observation) != have
        else None,
    }


def learnt_normal(camera: CameraWorker) -> dict[str, Any]:
    if (overlay := camera.learnt_overlay()) is None:
        return {"activity": [], "heading": []}
    return {
        "activity": overlay.activity.astype(float).round(2).tolist(),
        "heading": overlay.heading.astype(float).round(2).tolist(),
    }


def _stamp(observation: Observation) -> str:
    return f"{observation.time_s:.3f}"


def _frame(camera: CameraWorker, observation: Observation) -> dict[str, Any]:
    privacy = camera.settings.privacy
    picture = shown(observation.frame, privacy, MAX_SIDE_PX)
    # The history shows silhouettes, so it is masked as the picture is.
    trails = _TRAIL_COLOURS[black_out(observation.motion.history, privacy)]
    return {
        "stamp": _stamp(observation),
        "aspect": observation.frame.aspect,
        "motion": bool(observation.motion.is_open),
        "picture": _data_url("jpeg", picture, cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY),
        "history": _data_url("png", trails),
        "tracks": [_track(observation, track) for track in observation.tracks],
    }


def _track(observation: Observation, track: Track) -> dict[str, Any]:
    recognition = observation.recognitions.get(track.id)
    actions = recognition.actions if recognition and recognition.kind == "person" else {}
    likely = [label for label, score in actions.items() if score >= _SURE and label != "other"]
    return {
        "id": track.id,
        "box": track.box.as_list(),
        "hidden": bool(track.hidden),
        "kind": observation.kind_of(track),
        "action": max(likely, key=actions.__getitem__, default=None),
    }


def _data_url(form: str, image: Image, *options: int) -> str:
    _, encoded = cv2.imencode(f".{form}", image, options)
    return f"data:image/{form};base64,{base64.b64encode(encoded.tobytes()).decode()}"
