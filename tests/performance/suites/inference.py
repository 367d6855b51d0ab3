"""What one track's sample costs, beside a plain MobileNetV2 on the same interpreter."""

import time
from collections.abc import Callable
from datetime import timezone
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np

from appliance.accelerators.cpu import Cpu, runtime
from appliance.camera_pipeline import CameraPipeline
from appliance.capture.file import VideoFile
from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.geometry import Box
from appliance.inference.crops import FrameBuffer
from appliance.inference.heads import Heads
from appliance.inference.stream import Stream
from tests.accuracy.figure import Figure
from tests.performance import clips
from tests.performance.reference_model import plain_mobilenet_v2

_PASSES = 50


def _cpu_ms(work: Callable[[], object]) -> float:
    began_s = time.process_time()
    for _ in range(_PASSES):
        work()
    return 1000 * (time.process_time() - began_s) / _PASSES


def measure(quick: bool) -> list[Figure]:
    plain = runtime().Interpreter(model_content=plain_mobilenet_v2(224), num_threads=1)
    plain.allocate_tensors()
    cpu, heads, stream, ring, steps = Cpu(), Heads.shipped(), Stream(), FrameBuffer(), count(1)
    stream.trajectory.add(0, Box(0.4, 0.2, 0.15, 0.6), 16 / 9)
    lumas = np.random.default_rng(0).integers(256, size=(4, 360, 640), dtype=np.uint8)

    def sample() -> None:
        # Two new frames for each sample, as a busy gate gives. One track pays for halving them.
        for step in (next(steps), next(steps)):
            luma = lumas[step % len(lumas)]
            ring.add(Frame(luma, step / 10, luma.copy))
        stream.sample(ring.ticks[-1], cpu, heads, moving=True)

    rounds = [(_cpu_ms(sample), _cpu_ms(plain.invoke)) for _ in range(3 if quick else 15)]
    own_ms, plain_ms = map(median, zip(*rounds, strict=True))
    name = "one track's sample, over a plain int8 MobileNetV2 pass at 224 px"
    detail = f"{own_ms:.2f} ms for crop, pass and heads, against {plain_ms:.2f} ms"
    return [
        Figure(name, own_ms / plain_ms, at_most=0.25, detail=detail),
        Figure("passes on an empty, noisy scene", _passes(clips.idle_720p(), cpu), at_most=0),
    ]


def _passes(video: Path, cpu: Cpu) -> int:
    pipeline = CameraPipeline(CameraSettings.defaults(), cpu, timezone.utc, None).pipeline
    with VideoFile(video) as frames:
        for frame in frames:
            pipeline.step(frame)
    return pipeline.scheduler.inferences
