"""Cuts one run of labelled crops from a tube, through the product's own cropping."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from appliance.frame import Image
from appliance.inference.crops import LAGS_S, Picture, compose, cut_all, lagged
from models.training.labels import FALL, HARMLESS, NOTHING_THERE, UNKNOWN, Label, label
from models.training.recipe import Recipe
from models.training.tubes import Tube
from models.training.variation import Variation

WALK, _RUN, _CALM = (label(action=names)[1] for names in ("walk", "run", HARMLESS))
_PERSON, _, _UPRIGHT = label("person", posture="upright")[:3]
# A run that starts this long after the landing may show, or surely shows, no fall: only lying.
_LATE_S, _TOO_LATE_S = 0.0, 0.5
# An action keeps its label for this long after the picture freezes.
_MAX_HELD_S = 0.7


class Run(NamedTuple):
    crops: Image
    features: NDArray[np.float32]
    labels: NDArray[np.int64]


def _nearest(times_s: Sequence[float], time_s: float) -> int:
    after = min(bisect_left(times_s, time_s), len(times_s) - 1)
    return after - (after > 0 and time_s - times_s[after - 1] < times_s[after] - time_s)


def run_of(
    tube: Tube, start_s: float, samples: int, recipe: Recipe, variation: Variation | None = None
) -> Run:
    """Past the end of the clip, its last picture is held."""
    clip, trajectory = tube.clip, tube.trajectory
    haste = variation.haste if variation else 1.0
    pace = variation.pace * haste if variation else 1.0
    last_s = min(clip.times_s[-1], variation.stalls_s if variation else math.inf)
    is_slow = variation and variation.is_slow_video
    lags_s = [lag_s * haste for lag_s in ((0.0, 0.2, 0.2, 0.4) if is_slow else LAGS_S)]
    lumas, pictures = clip.pictures(), dict[int, Picture]()
    late_s = max(start_s, trajectory.times_s[0] - 0.4) - clip.fell_s
    shown = variation.trajectory(trajectory, clip.aspect) if variation else trajectory
    crops, features, labels = [], [], []
    for sample in range(samples):
        time_s = start_s + sample * pace / recipe.sample_hz
        indices = lagged(clip.times_s, _nearest(clip.times_s, time_s), lags_s)
        if is_held := time_s > last_s + 0.05:
            indices = [_nearest(clip.times_s, min(time_s - lag_s, last_s)) for lag_s in lags_s]
        now_s = clip.times_s[indices[0]]
        for index in indices:
            if index not in pictures:
                pictures[index] = Picture(lumas[index], clip.times_s[index], clip.aspect)
        window = trajectory.window(now_s)
        features.append(shown.features(now_s, window.side))
        features[-1][:2] = np.minimum(features[-1][:2] * haste, 2)
        window = variation.window(window) if variation else window
        cuts = cut_all([pictures[index] for index in indices], window, recipe.crop_px)
        crops.append(compose(variation.cuts(cuts, indices) if variation else cuts))
        held_s = time_s - last_s if is_held else 0.0
        labels.append(_label_at(tube, now_s, late_s, held_s, variation))
    run = Run(np.stack(crops), np.stack(features), np.array(labels))
    if variation and variation.hides_trajectory:
        run.features[:] = 0
    return run


def _label_at(
    tube: Tube, time_s: float, late_s: float, held_s: float, variation: Variation | None
) -> Label:
    """The run began `late_s` after a fall, and its picture has been held for `held_s`."""
    times_s = tube.trajectory.times_s
    if not times_s[0] - 0.25 <= time_s <= times_s[-1] + 0.1:
        return UNKNOWN
    kind, action, posture, activity, stance = known = tube.labels[_nearest(times_s, time_s)]
    if variation and variation.is_overturned:
        return _overturned_label(known)
    if late_s > _LATE_S and action & FALL:
        action = _CALM | FALL * (late_s <= _TOO_LATE_S)
    if held_s:
        if held_s >= _MAX_HELD_S:
            action = _CALM | action & FALL
        elif action != FALL:
            action |= _CALM
        return kind, action, posture, *UNKNOWN[3:]
    if variation and variation.haste > 1:
        action = _RUN if action == WALK else _CALM
    return kind, action, posture, activity, stance


def _overturned_label(known: Label) -> Label:
    if known[2] == _UPRIGHT and known[0] == _PERSON:
        return label("person", "fall other", "down")
    return known if known == NOTHING_THERE else (known[0], *UNKNOWN[1:])


def stacked(runs: Sequence[Run]) -> Run:
    return Run(*(np.stack(parts) for parts in zip(*runs, strict=True)))
