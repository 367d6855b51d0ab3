"""What the page shows of a camera's last analysed frame, with the privacy masks applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2

from appliance.evidence.images import masked_picture
from appliance.frame import Image
from appliance.geometry import Polygon
from appliance.observation import Observation, Track
from appliance.privacy import black_out

MAX_SIDE_PX = 1280
JPEG_QUALITY = 75


@dataclass(frozen=True, eq=False)
class LiveView:
    stamp: str
    """Tells this frame from others."""
    aspect: float
    has_motion: bool
    jpeg: bytes
    motion_history: Image
    tracks: tuple[Track, ...]
    actions: Mapping[int, Mapping[str, float]]
    """By track id, the probability of each label."""


def live_view(
    observation: Observation, privacy: Sequence[Polygon], shown_stamp: str
) -> LiveView | None:
    """None if this is the frame that is shown already."""
    if (stamp := f"{observation.time_s:.3f}") == shown_stamp:
        return None
    picture = masked_picture(observation.frame, privacy, MAX_SIDE_PX)
    return LiveView(
        stamp,
        observation.frame.aspect,
        bool(observation.motion.is_open),
        cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes(),
        # The history shows silhouettes, so it is masked as the picture is.
        black_out(observation.motion.history, privacy),
        observation.tracks,
        {track: dict(each.actions) for track, each in observation.predictions.items()},
    )
