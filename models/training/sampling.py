"""Draws runs of crops from tubes, through the product's own cropping, and varies them."""

import copy
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from appliance.frame import Image
from appliance.inference.crops import Picture, compose, cut_all, lagged
from models.training.labels import HARMLESS, NOTHING_THERE, UNKNOWN, Label, label
from models.training.recipe import Recipe
from models.training.tubes import Tube
from models.training.variation import Variation

FILMED_SHARES = {
    "scenes/person": 16,
    "scenes/vehicle": 10,
    "scenes/other": 3,
    "scenes/mixed": 5,
    "surveillance_fights/fight": 12,
    "surveillance_fights/no_fight": 13,
    "hmdb51/fall_floor": 5,
    "hmdb51/run": 8,
    "hmdb51/walk": 9,
    "ut_interaction": 8,
    "arid": 12,
}
# Rendered scenes that are drawn more often than they are made.
_FAVOURED = {
    "pet": 2,
    "vacuum": 2,
    "clutter": 2,
    "lights": 2,
    "weather": 2,
    "lie_on_floor": 1.5,
    "travel": 1.3,
    "traffic": 1.5,
}
_FALL, _WALK, _RUN, _CALM = (label(action=names)[1] for names in ("fall", "walk", "run", HARMLESS))
_PERSON, _, _UPRIGHT, _ = label("person", posture="upright")
# Of filmed runs. Empty places and vehicles are turned too, so that a tilted room means nothing.
_OVERTURNED_SHARE = 0.14
# Of the rendered falls that the heads see. Springing up is as quick as falling.
_BACKWARDS_SHARE = 0.2


class Run(NamedTuple):
    crops: Image
    features: NDArray[np.float32]
    labels: NDArray[np.int64]


def _nearest(times_s: Sequence[float], time_s: float) -> int:
    after = min(bisect_left(times_s, time_s), len(times_s) - 1)
    return after - (after > 0 and time_s - times_s[after - 1] < times_s[after] - time_s)


def run_of(tube: Tube, start_s: float, recipe: Recipe, variation: Variation | None = None) -> Run:
    """Past the end of the clip, its last picture is held."""
    clip, course = tube.clip, tube.course
    haste = variation.haste if variation else 1.0
    pace = variation.pace * haste if variation else 1.0
    last_s = min(clip.times_s[-1], variation.stalls_s if variation else math.inf)
    lags_s = (0.0, 0.2, 0.2, 0.4) if variation and variation.is_slow_video else recipe.lags_s
    lags_s = tuple(lag_s * haste for lag_s in lags_s)
    lumas, pictures = clip.pictures(), dict[int, Picture]()
    crops, features, labels = [], [], []
    for sample in range(recipe.run_samples):
        time_s = start_s + sample * pace / recipe.sample_hz
        indices = lagged(clip.times_s, _nearest(clip.times_s, time_s), lags_s)
        if is_held := time_s > last_s + 0.05:
            indices = [_nearest(clip.times_s, min(time_s - lag_s, last_s)) for lag_s in lags_s]
        now_s = clip.times_s[indices[0]]
        for index in indices:
            pictures.setdefault(index, Picture(lumas[index], clip.times_s[index], clip.aspect))
        window = course.window(now_s)
        features.append(course.features(now_s, window.side))
        features[-1][:2] = np.minimum(features[-1][:2] * haste, 2)
        window = variation.window(window) if variation else window
        cuts = cut_all([pictures[index] for index in indices], window, recipe.crop_px)
        crops.append(compose(variation.cuts(cuts, indices) if variation else cuts))
        known = tube.labels[_nearest(course.times_s, now_s)]
        if not course.times_s[0] - 0.25 <= time_s <= course.times_s[-1] + 0.1:
            known = UNKNOWN
        elif variation and variation.is_overturned:
            known = _overturned(known)
        elif is_held and not known[1] & _FALL:
            known = known[0], _CALM, *known[2:]
        elif haste > 1:
            known = known[0], _RUN if known[1] == _WALK else _CALM, *known[2:]
        labels.append(known)
    run = Run(np.stack(crops), np.stack(features), np.array(labels))
    if not recipe.motion_channels:
        run.crops[..., 1:] = 128
    if variation and variation.hides_course:
        run.features[:] = 0
    return run


def _overturned(known: Label) -> Label:
    if known[2] == _UPRIGHT and known[0] == _PERSON:
        return label("person", "fall other", "down")
    return known if known == NOTHING_THERE else (known[0], *UNKNOWN[1:])


def stacked(runs: Sequence[Run]) -> Run:
    return Run(*(np.stack(parts) for parts in zip(*runs, strict=True)))


class Sampler:
    def __init__(self, tubes: Sequence[Tube], recipe: Recipe) -> None:
        self._recipe, self._bends_time = recipe, False
        groups: dict[str, list[Tube]] = defaultdict(list)
        for tube in tubes:
            specific = f"{tube.clip.source}/{tube.clip.label}"
            groups[specific if specific in FILMED_SHARES else tube.clip.source].append(tube)
        filmed = (1 - recipe.rendered_share) / sum(FILMED_SHARES.values())
        shares = {name: share * filmed for name, share in FILMED_SHARES.items()}
        self._tubes: list[Tube] = []
        weights = []
        for name, share in {**shares, "rendered": recipe.rendered_share}.items():
            self._tubes += groups[name]
            weights += [share * weight for weight in _weights(groups[name])]
        self._cumulative = np.cumsum(weights) / sum(weights)

    def for_heads(self, run_samples: int) -> "Sampler":
        """Its runs are longer, and some stall, are hurried or go backwards."""
        other = copy.copy(self)
        other._recipe, other._bends_time = replace(self._recipe, run_samples=run_samples), True
        return other

    def batch(self, rng: np.random.Generator) -> Run:
        picks = np.searchsorted(self._cumulative, rng.random(self._recipe.runs_a_batch))
        return stacked([self._run(self._tubes[pick], rng) for pick in picks])

    def _run(self, tube: Tube, rng: np.random.Generator) -> Run:
        if self._bends_time and tube.clip.label == "fall" and rng.random() < _BACKWARDS_SHARE:
            tube = tube.backwards()
        recipe, times_s = self._recipe, tube.course.times_s
        length_s = (recipe.run_samples - 1) / recipe.sample_hz
        earliest_s = max(times_s[0] - 0.4, 0)
        start_s = rng.uniform(earliest_s, max(times_s[-1] - length_s, earliest_s))
        falling = [s for s, known in zip(times_s, tube.labels, strict=True) if known[1] == _FALL]
        if falling and rng.random() < 0.55:
            start_s = max(falling[0] - rng.uniform(0.15, 0.75) * length_s, earliest_s)
        is_plain = tube.clip.source == "scenes" or tube.clip.label in ("walk", "run")
        is_overturned = is_plain and rng.random() < _OVERTURNED_SHARE
        variation = Variation(rng, recipe.crop_px, tube.clip, is_overturned)
        if self._bends_time and not is_overturned:
            walks = sum(known[1] == _WALK for known in tube.labels) > len(times_s) / 3
            if walks and tube.clip.source in ("scenes", "arid") and rng.random() < 0.4:
                variation.haste = rng.uniform(1.6, 2.2)
            elif not falling and rng.random() < 0.25:
                variation.stalls_s = start_s + rng.uniform(0.3, 0.7) * length_s
        run = run_of(tube, start_s, recipe, variation)
        is_late = falling and start_s > falling[0] and tube.clip.source == "rendered"
        if self._bends_time and (is_late or is_overturned):
            # It shows only someone who stirs on the floor, as they do in bed.
            run.labels[:, 1] = np.where(run.labels[:, 1] & _FALL, _CALM, run.labels[:, 1])
        return run


def _weights(tubes: Sequence[Tube]) -> list[float]:
    """A tube counts by what its labels tell. A busy clip gets more turns, but not in proportion."""

    def told(tube: Tube) -> float:
        sure = sum(
            (known[0].bit_count() == 1) + 2 * (known[1].bit_count() == 1) + 0.3 * (known != UNKNOWN)
            for known in tube.labels
        )
        return min(sure, 200) * (1 if tube.is_tracked else 0.5) + 1e-6

    amounts = [told(tube) for tube in tubes]
    totals: dict[str, float] = defaultdict(float)
    for tube, amount in zip(tubes, amounts, strict=True):
        totals[tube.clip.name] += amount
    weights = [a / totals[t.clip.name] ** 0.6 for t, a in zip(tubes, amounts, strict=True)]
    weights = [w * _FAVOURED.get(t.clip.label, 1) for t, w in zip(tubes, weights, strict=True)]
    total = sum(weights)
    return [weight / total for weight in weights]
