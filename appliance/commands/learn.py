"""`appliance learn`: what is normal for a camera, from footage of it."""

import sys
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, tzinfo
from functools import partial
from pathlib import Path

from appliance.accelerators import open_accelerator
from appliance.anomaly.sample import Sample, Sampler
from appliance.anomaly.scene import Scene
from appliance.anomaly.store import Store
from appliance.assembly import Assembly
from appliance.config import CameraSettings
from appliance.errors import ApplianceError
from appliance.frame import Frame
from appliance.inference.model import describe
from appliance.recordings import Batch, Recording


def learn(
    videos: Sequence[str | Path],
    state_folder: Path,
    settings: CameraSettings,
    timezone: tzinfo,
    start: datetime | None,
) -> None:
    """Files are measured side by side but learnt in order, so every run gives one result."""
    store = Store(state_folder, describe().hash)
    memory = store.load()
    # Finds a folder that cannot be used now, rather than after hours of footage.
    store.save(memory)
    scene = Scene(memory, settings.false_alarms_per_day, all_normal=True)
    batch = Batch(videos, start, timezone)
    learnt_s = None
    for sample in batch.run(partial(samples_of, settings, timezone), "Learning"):
        if sample.new_view:
            print("The camera was moved, so what came before is forgotten.", file=sys.stderr)
        scene.step(sample)
        learnt_s = (learnt_s or 0.0) + sample.step_s
    if learnt_s is not None:
        scene.finish_lesson()
        store.save(memory)
        known = _length(memory.known.habits.experience.watched_s)
        print(
            f"Learnt from {_length(learnt_s)}; {state_folder} now knows {known}.", file=sys.stderr
        )
    if batch.failures:
        raise ApplianceError(f"{batch.failures} of {len(videos)} files could not be read")


def samples_of(
    settings: CameraSettings, timezone: tzinfo, recording: Recording, frames: Iterator[Frame]
) -> Iterator[Sample]:
    events = tuple(each for each in settings.events if each != "anomaly")
    without_anomaly = settings.model_copy(update={"events": events})
    pipeline = Assembly(without_anomaly, open_accelerator("cpu"), timezone, None).pipeline
    sampler = Sampler()
    for frame in frames:
        pipeline.step(frame, recording.unix_s(frame))
        observation = pipeline.observation
        if observation and observation.frame is frame and (sample := sampler.sample(observation)):
            yield sample


def _length(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
