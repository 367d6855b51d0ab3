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
from appliance.recordings.parts import FrameLocation
from appliance.recordings.playlist import clock_text, find_files, probe


def learn(
    videos: Sequence[str | Path],
    state_folder: Path,
    settings: CameraSettings,
    timezone: tzinfo,
    start: datetime | None,
) -> None:
    """Files are measured side by side but learnt in order, so every run gives one result."""
    store = SceneStore(state_folder, describe().hash)
    scene_model = store.load()
    # Finds a folder that cannot be used now, rather than after hours of footage.
    store.save(scene_model)
    scorer = AnomalyScorer(scene_model, settings.false_alarms_per_day, all_normal=True)
    files, notes = find_files(videos)
    orientation = Orientation.from_settings(settings.rotate, settings.flip)
    batch = Batch(probe(files, start, timezone), orientation, notes)
    learnt_s, is_spliced = None, False
    with closing(batch.run(partial(_FeatureRun, settings, timezone), "Learning")) as samples:
        for sample in samples:
            if isinstance(sample, _Splice):
                is_spliced = True
                continue
            if sample.new_view:
                print("The camera was moved, so what came before is forgotten.", file=sys.stderr)
            scorer.step(replace(sample, step_s=0.0) if is_spliced else sample)
            learnt_s, is_spliced = (learnt_s or 0.0) + sample.step_s, False
    if learnt_s is not None:
        scorer.finish_window()
        store.save(scene_model)
        known = clock_text(scene_model.known.histograms.peak_statistics.watched_s)
        print(
            f"Learnt from {clock_text(learnt_s)}; {state_folder} now knows {known}.",
            file=sys.stderr,
        )
    if batch.failures:
        raise ApplianceError(f"{batch.failures} of {len(files)} files could not be read")


class _Splice:
    """The samples that follow are on another run's clock."""


class _FeatureRun:
    """The pipeline as a job that yields anomaly features."""

    def __init__(self, settings: CameraSettings, timezone: tzinfo) -> None:
        events = tuple(each for each in settings.events if each != "anomaly")
        without_anomaly = settings.model_copy(update={"events": events})
        self._pipeline = CameraPipeline(without_anomaly, open_accelerator("cpu"), timezone, None)
        self._extractor = FeatureExtractor()
        self._is_trusted = False

    def step(self, frame: Frame, location: FrameLocation) -> Iterator[Features | _Splice]:
        observation = self._pipeline.step(frame, location.unix_s).observation
        if observation and (sample := self._extractor.sample(observation)):
            self._is_trusted = sample.is_trusted
            yield sample

    def finish(self) -> tuple[()]:
        return ()

    def hand_over(self, later: "_FeatureRun", later_began_s: float) -> _Splice | None:
        """Not while the lens is covered, which `later` would take for the usual view."""
        return _Splice() if self._is_trusted and later._is_trusted else None
