"""Runs the pipeline over example clips, for teaching custom actions and for training.

Both then see the tracks and the crops that a camera would. A taught head is valid only for the
model and the input that it is stamped with, so after an upgrade it is fitted again from the
stored clips.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timezone
from pathlib import Path

import numpy as np

from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.inference import custom_actions, taught_file
from appliance.inference.custom_actions import Example, ExampleSet
from appliance.inference.heads import Heads
from appliance.inference.model import Accelerator, Embedding
from appliance.inference.scheduler import Scheduler
from appliance.observation import Observation
from appliance.pipeline import Pipeline
from appliance.rules.registry import RuleRegistry

# A track with less motion than this share of the busiest one's is a bystander.
_MAIN_SHARE = 0.5
# A sample shows the action only if its track has moved this recently.
_MOVING_S = 1.0
# A camera has had time to find someone who stands in view, which a short clip may not give it.
_LEAD_IN_S = 5.0


def observe_clip(frames: Iterable[Frame], scheduler: Scheduler) -> Iterator[Observation]:
    """One for each analysed frame. The action rules run too, because their hints shape tracks."""
    settings = CameraSettings.defaults().model_copy(update={"events": ("action",)})
    pipeline = Pipeline(settings, scheduler, RuleRegistry().configure(settings), timezone.utc)
    for frame in frames:
        if observation := pipeline.step(frame).observation:
            yield observation


def embed(example: Example, accelerator: Accelerator) -> ExampleSet:
    rows = _embed_both_ways(example, accelerator, 0.0)
    if not rows:
        longer = example.with_lead_in(_LEAD_IN_S)
        length_s = example.times_s[-1] - example.times_s[0]
        rows = _embed_both_ways(longer, accelerator, longer.times_s[-1] - length_s)
    return ExampleSet(example.label, np.array(rows, np.float32))


def load_heads(state_folder: Path | None, accelerator: Accelerator) -> Heads:
    """The shipped heads, with whatever this camera was taught. It writes nothing.

    Whatever is wrong with the file, only ApplianceError is raised.
    """
    shipped = Heads.shipped()
    if state_folder is None or not os.path.lexists(path := state_folder / taught_file.NAME):
        return shipped
    with taught_file.opened(path) as (index, archive):
        if custom_actions.is_head_current(index):
            head = custom_actions.stored_head(index)
        else:
            examples = custom_actions.stored_examples(index, archive)
            head = custom_actions.fit([embed(e, accelerator) for e in examples], shipped.everyday)
        custom_actions.check_head(head)
        return replace(shipped, taught=head)


def _embed_both_ways(example: Example, accelerator: Accelerator, from_s: float) -> list[Embedding]:
    clips = example.frames(mirrored=False), example.frames(mirrored=True)
    return [row for frames in clips for row in _embed_main_movers(frames, accelerator, from_s)]


def _embed_main_movers(
    frames: Iterable[Frame], accelerator: Accelerator, from_s: float
) -> list[Embedding]:
    """The pooled embedding of each sample of the group ROI, and of the tracks that move most."""
    samples: dict[int | None, dict[float, Embedding]] = defaultdict(dict)  # None is the group ROI.
    motion: dict[int, float] = defaultdict(float)
    scheduler = Scheduler(accelerator, Heads.shipped(), is_teaching=True)
    for observation in observe_clip(frames, scheduler):
        for track in observation.tracks:
            motion[track.id] += observation.motion.changed_share(track.box)
        sampled = [(t.id, t, observation.predictions.get(t.id)) for t in observation.tracks]
        group = [(None, *observation.group)] if observation.group else []
        for key, track, latest in (*sampled, *group):
            if latest and not track.hidden and observation.time_s - track.moved_s < _MOVING_S:
                for prediction in (*latest.replayed, latest):
                    if prediction.pooled_embedding is not None and prediction.time_s >= from_s:
                        samples[key][prediction.time_s] = prediction.pooled_embedding
    busiest = max((motion[key] for key in samples if key is not None), default=0.0)
    main = [key for key in samples if key is None or motion[key] >= _MAIN_SHARE * busiest]
    return [row for key in main for row in samples[key].values()]
