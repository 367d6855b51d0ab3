"""`appliance learn`: what is normal for a camera, from footage of it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path

from appliance.accelerators import open_accelerator
from appliance.anomaly.features import FeatureExtractor, Features
from appliance.anomaly.scorer import AnomalyScorer
from appliance.anomaly.store import SceneStore
from appliance.camera_pipeline import CameraPipeline
from appliance.capture.pictures import Orientation
from appliance.config import CameraSettings
from appliance.errors import ApplianceError
from appliance.frame import Frame
from appliance.inference.model import describe
from appliance.recordings.batch import Batch
from appliance.recordings.parts import Place
from appliance.recordings.playlist import clock_text, find_files, inspect


def learn(
    videos: Sequence[str | Path],
    state_folder: Path,
    settings: CameraSettings,
    timezone: tzinfo,
    start: datetime | None,
) -> None:
    """Files are measured side by side but learnt in order, so every run gives one result."""
    store = SceneStore(state_folder, describe().hash)
    memory = store.load()
    # Finds a folder that cannot be used now, rather than after hours of footage.
    store.save(memory)
    scene = AnomalyScorer(memory, settings.false_alarms_per_day, all_normal=True)
    files, notes = find_files(videos)
    mounting = Orientation.from_settings(settings.rotate, settings.flip)
    batch = Batch(inspect(files, start, timezone), mounting, notes)
    learnt_s, is_spliced = None, False
    with closing(batch.run(partial(_Sampling, settings, timezone), "Learning")) as samples:
        for sample in samples:
            if isinstance(sample, _Splice):
                is_spliced = True
                continue
            if sample.new_view:
                print("The camera was moved, so what came before is forgotten.", file=sys.stderr)
            scene.step(replace(sample, step_s=0.0) if is_spliced else sample)
            learnt_s, is_spliced = (learnt_s or 0.0) + sample.step_s, False
    if learnt_s is not None:
        scene.finish_lesson()
        store.save(memory)
        known = clock_text(memory.known.habits.experience.watched_s)
        print(
            f"Learnt from {clock_text(learnt_s)}; {state_folder} now knows {known}.",
            file=sys.stderr,
        )
    if batch.failures:
        raise ApplianceError(f"{batch.failures} of {len(files)} files could not be read")


class _Splice:
    """The samples that follow are on another run's clock."""


class _Sampling:
    def __init__(self, settings: CameraSettings, timezone: tzinfo) -> None:
        events = tuple(each for each in settings.events if each != "anomaly")
        without_anomaly = settings.model_copy(update={"events": events})
        self._pipeline = CameraPipeline(
            without_anomaly, open_accelerator("cpu"), timezone, None
        ).pipeline
        self._sampler = FeatureExtractor()
        self._is_trusted = False

    def step(self, frame: Frame, place: Place) -> Iterator[Features | _Splice]:
        seen = self._pipeline.step(frame, place.unix_s).observation
        if seen and (sample := self._sampler.sample(seen)):
            self._is_trusted = sample.trusted
            yield sample

    def finish(self) -> tuple[()]:
        return ()

    def hand_over(self, later: "_Sampling", later_began_s: float) -> _Splice | None:
        """Not while the lens is covered, which `later` would take for the usual view."""
        return _Splice() if self._is_trusted and later._is_trusted else None
