"""Validation scores (accuracy, ROC AUC, log loss, calibration), to choose between recipes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from appliance.inference.heads import ACTIONS, KINDS
from appliance.inference.stream import WARM_SAMPLES
from models.training.cutting import Run, run_of
from models.training.recipe import Recipe
from models.training.sampler import Sampler
from models.training.tubes import Tube

Array = NDArray[np.float32]
Reader = Callable[[Run], tuple[Array, Array]]
"""The probabilities of kinds and of actions, for each sample of a run."""

_MAX_S = 5.0
_LOSS_RUNS = 400
_MAX_TUBES = {"scenes": 25, "hmdb51": 2, "rendered": 1}


def area_under_curve(positives: Sequence[float], negatives: Sequence[float]) -> float:
    return float(np.mean(np.sign(np.subtract.outer(positives, negatives))) + 1) / 2


def _busiest(tubes: Sequence[Tube]) -> list[Tube]:
    by_clip: dict[str, list[Tube]] = defaultdict(list)
    for tube in sorted(tubes, key=lambda tube: -sum(tube.changes)):
        kept = by_clip[tube.clip.name]
        if (
            tube.is_tracked
            and not (tube.is_dark or tube.is_group)
            and len(kept) < _MAX_TUBES.get(tube.clip.source, 4)
        ):
            kept.append(tube)
    return [tube for kept in by_clip.values() for tube in kept]


def calibration_error(confidence: Array, is_right: NDArray[np.bool_]) -> float:
    """Expected calibration error, over ten bins."""
    bins = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(confidence))


def _sample_scores(
    name: str, read: Reader, tubes: Sequence[Tube], recipe: Recipe
) -> dict[str, float]:
    """Over thousands of samples, so they are steadier than the figures over clips."""
    sampler = Sampler(tubes, recipe)
    runs = (sampler.run(np.random.default_rng(number)) for number in range(_LOSS_RUNS))
    warm = slice(WARM_SAMPLES - 1, None)
    pairs = [(read(run)[1][warm], run.labels[warm, 1]) for run in runs]
    actions, labels = map(np.concatenate, zip(*pairs, strict=True))
    allowed = (labels[:, None] >> np.arange(len(ACTIONS)) & 1).astype(bool)
    is_sure = allowed.sum(1) == 1
    is_right = allowed[np.arange(len(actions)), actions.argmax(1)]
    return {
        f"{name} loss": float(-np.log((actions * allowed).sum(1) + 1e-4).mean()),
        f"{name} calibration error": calibration_error(actions.max(1)[is_sure], is_right[is_sure]),
    }


def validate(read: Reader, tubes: Sequence[Tube], recipe: Recipe) -> dict[str, float]:
    """Kinds by accuracy, averaged over clips; actions by area under the curve, over clips."""
    right: dict[str, list[float]] = defaultdict(list)
    peaks: dict[tuple[str, str], dict[str, Array]] = defaultdict(dict)
    for tube in _busiest(tubes):
        clip, times_s = tube.clip, tube.trajectory.times_s
        start_s = max(times_s[0] - 0.4, 0)
        samples = int(min(times_s[-1] - start_s, _MAX_S) * recipe.sample_hz) + 1
        if samples <= WARM_SAMPLES:
            continue
        kinds, actions = read(run_of(tube, start_s, samples, recipe))
        if clip.source == "scenes":
            right[clip.name[:3]].append(KINDS[kinds.mean(0).argmax()] == clip.label)
        steady = (actions[WARM_SAMPLES:] + actions[WARM_SAMPLES - 1 : -1]) / 2
        name = f"{clip.name}@{start_s}" if clip.source == "scenes" else clip.name
        clips = peaks[clip.source, clip.label]
        clips[name] = np.maximum(clips.get(name, 0), steady.max(0))

    def area(action: str, source: str, label: str, against: Callable[[str, str], bool]) -> float:
        column = ACTIONS.index(action)
        others = [
            p[column] for key, clips in peaks.items() if against(*key) for p in clips.values()
        ]
        return area_under_curve([p[column] for p in peaks[source, label].values()], others)

    calm = {"walk", "run", "person", "no_fight"}
    return {
        "kind": float(np.mean([np.mean(answers) for answers in right.values()])),
        "filmed falls": area("fall", "hmdb51", "fall_floor", lambda _, label: label in calm),
        "rendered falls": area(
            "fall", "rendered", "fall", lambda s, n: s == "rendered" and n != "fall"
        ),
        "fights": area(
            "fight",
            "surveillance_fights",
            "fight",
            lambda _, label: label in calm - {"walk", "run"},
        ),
        "running": area("run", "hmdb51", "run", lambda _, label: label == "walk"),
        **_sample_scores("filmed", read, tubes, replace(recipe, rendered_share=0)),
        **_sample_scores("rendered", read, tubes, replace(recipe, rendered_share=1)),
    }
