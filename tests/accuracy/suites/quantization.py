"""What int8 costs against the same weights as floats.

`analyze` always uses int8, so the float graph goes through the same pipeline in this process.
"""

from collections.abc import Mapping, Sequence
from datetime import timezone
from pathlib import Path
from typing import Any

from appliance.accelerators import tensorrt
from appliance.camera_pipeline import CameraPipeline
from appliance.capture.file import VideoFile
from appliance.config import CameraSettings
from appliance.events import Event
from tests.accuracy.actions import ActionTest, percent
from tests.accuracy.analysis import Analysis
from tests.accuracy.figure import Figure


def _in_float(videos: Sequence[Path], camera: Mapping[str, Any] | None) -> dict[Path, Analysis]:
    settings = CameraSettings.model_validate({"source": "webcam", **(camera or {})})
    graph, analyses = tensorrt.load(["CPUExecutionProvider"]), {}
    for video in videos:
        pipeline = CameraPipeline(settings, graph, timezone.utc, None).pipeline
        events: list[Event] = []
        with VideoFile(video) as frames:
            for frame in frames:
                events += pipeline.step(frame).events
        analyses[video] = Analysis(
            [
                event.message("", "", 0) | {"start_offset": event.start_s, "offset": event.time_s}
                for event in events + pipeline.finish("eof", frame.time_s)
            ]
        )
    return analyses


def measure(quick: bool) -> list[Figure]:
    every = 25 if quick else 1
    int8, floats = ActionTest(every).outcomes(), ActionTest(every, analyser=_in_float).outcomes()
    differ = sum(one != other for one, other in zip(int8, floats, strict=True))
    detail = f"{percent(int8):.1f}% against {percent(floats):.1f}%; {differ} of {len(int8)} differ"
    lost = percent(floats) - percent(int8)
    return [Figure("int8 against float, points lost", lost, detail=detail)]
