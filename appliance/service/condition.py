"""How a camera is doing: for its retained topics, for `stats` and for the watchdog."""

import logging
import time
from dataclasses import replace
from typing import Any

from appliance.frame import Image
from appliance.inference.accelerator import Accelerator, Embedding, State
from appliance.publish.courier import Courier
from appliance.publish.noticeboard import CameraStatus

log = logging.getLogger(__name__)

# A camera that is down still says so every 15 s, so a longer silence is a hang.
STALLED_S = 30.0


class Condition:
    def __init__(self, camera: str, courier: Courier, is_armed: bool) -> None:
        self.status = CameraStatus(is_armed=is_armed)
        self.last_error: str | None = None
        self.progress_s = time.monotonic()
        self._camera, self._courier = camera, courier
        self._is_announced = False
        self._frames = self._gated_frames = 0
        self._reported = (self.progress_s, 0, 0)

    def count_frame(self, is_gated: bool) -> None:
        self._frames += 1
        self._gated_frames += is_gated

    def rates(self) -> dict[str, float | None]:
        """Since the call before."""
        now = time.monotonic(), self._frames, self._gated_frames
        elapsed_s, frames, gated = (a - b for a, b in zip(now, self._reported, strict=True))
        self._reported = now
        return {
            "fps": round(frames / elapsed_s, 1) if frames else 0.0,
            "gated": round(min(gated / frames, 1.0), 3) if frames else None,
        }

    def announce(self, **changes: Any) -> None:
        status = replace(self.status, **changes)
        if status != self.status or not self._is_announced:
            self.status, self._is_announced = status, True
            self._courier.post(lambda publisher: publisher.set_status(self._camera, status))

    def go_online(self, **changes: Any) -> None:
        log.info("%s: online", self._camera)
        self.last_error = None
        self.announce(is_online=True, **changes)

    def go_offline(self, problem: str, fault: Exception | None = None) -> None:
        if problem != self.last_error:
            log.error("%s: %s", self._camera, problem, exc_info=fault)
        self.last_error = problem
        self.announce(is_online=False, has_motion=False, occupancy={})

    def is_making_progress(self) -> bool:
        """If not, the camera is announced as offline."""
        if time.monotonic() - self.progress_s < STALLED_S:
            return True
        self.go_offline(f"its pipeline has been stuck for over {STALLED_S:.0f} s")
        return False


class WatchedAccelerator:
    """Counts a pass as progress: fitting taught actions to a new model can outlast the watchdog."""

    def __init__(self, accelerator: Accelerator, condition: Condition) -> None:
        self._accelerator, self._condition = accelerator, condition

    @property
    def name(self) -> str:
        return self._accelerator.name

    def infer(self, crop: Image, state: State | None) -> tuple[Embedding, State]:
        self._condition.progress_s = time.monotonic()
        return self._accelerator.infer(crop, state)
