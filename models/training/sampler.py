"""Weighted sampling of runs of crops from tubes, with data augmentation."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from appliance.frame import Image
from appliance.inference.crops import Picture, Window
from models.training.cutting import WALK, Run, run_of, stacked
from models.training.labels import FALL, UNKNOWN
from models.training.recipe import RUN_S, Recipe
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
    "hmdb51/hit": 5,
    "ut_interaction": 8,
    "arid": 12,
    "le2i": 70,
}
# Rendered scenes that are drawn more often than they are made.
_OVERSAMPLING = {
    "pet": 2,
    "vacuum": 2,
    "clutter": 2,
    "lights": 2,
    "weather": 2,
    "traffic": 1.5,
}
# Of filmed runs. Empty places and vehicles are turned too, so that a tilted room means nothing.
_OVERTURNED_SHARE = 0.1
# Time reversal: a reversed fall is a hard negative, and reversal doubles the few filmed fights.
_BACKWARDS_SHARES = {"fall": 0.08, "fall_floor": 0.15, "fight": 0.3, "no_fight": 0.3}


class Sampler:
    def __init__(self, tubes: Sequence[Tube], recipe: Recipe) -> None:
        self._recipe = recipe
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

    def batch(self, rng: np.random.Generator) -> Run:
        return stacked([self.run(rng) for _ in range(self._recipe.runs_a_batch)])

    def _pick(self, rng: np.random.Generator) -> Tube:
        return self._tubes[np.searchsorted(self._cumulative, rng.random())]

    def _distractor(self, rng: np.random.Generator) -> Image:
        """A crop of another clip's first picture, in which nobody is down yet."""
        clip, (x, y, side) = self._pick(rng).clip, rng.uniform((0.3, 0.3, 0.2), (0.7, 0.7, 0.5))
        picture = Picture(clip.pictures()[0], 0, clip.aspect)
        return picture.cut(Window(x * clip.aspect, y, side), self._recipe.crop_px, 128)

    def run(self, rng: np.random.Generator) -> Run:
        tube = self._pick(rng)
        if rng.random() < _BACKWARDS_SHARES.get(tube.clip.label, 0):
            tube = tube.backwards()
        recipe, clip, times_s = self._recipe, tube.clip, tube.trajectory.times_s
        earliest_s = max(times_s[0] - 0.4, 0)
        start_s = rng.uniform(earliest_s, max(times_s[-1] - 0.8 * RUN_S, earliest_s))
        falling = [s for s, known in zip(times_s, tube.labels, strict=True) if known[1] == FALL]
        if falling and rng.random() < 0.6:
            start_s = max(falling[0] - rng.uniform(-0.25, 0.75) * RUN_S, earliest_s)
        is_plain = clip.source == "scenes" or clip.label in ("walk", "run")
        is_overturned = is_plain and rng.random() < _OVERTURNED_SHARE
        variation = Variation(rng, tube, self._distractor(rng), is_overturned)
        walks = sum(known[1] == WALK for known in tube.labels) > len(times_s) / 3
        if walks and clip.source in ("scenes", "arid") and not is_overturned and rng.random() < 0.2:
            variation.haste = rng.uniform(1.7, 2.3)
        elif not falling and rng.random() < 0.1:
            variation.stalls_s = start_s + rng.uniform(0.3, 0.7) * RUN_S
        return run_of(tube, start_s, recipe.run_samples, recipe, variation)


def _weights(tubes: Sequence[Tube]) -> list[float]:
    """Weights by how specific the labels are. A clip's total grows less than in proportion."""

    def information(tube: Tube) -> float:
        amount = sum(
            (known[0].bit_count() == 1) + 2 * (known[1].bit_count() == 1) + 0.3 * (known != UNKNOWN)
            for known in tube.labels
        )
        return min(amount, 200) * (1 if tube.is_tracked and not tube.is_dark else 0.5) + 1e-6

    amounts = [information(tube) for tube in tubes]
    totals: dict[str, float] = defaultdict(float)
    for tube, amount in zip(tubes, amounts, strict=True):
        totals[tube.clip.name] += amount
    weights = [a / totals[t.clip.name] ** 0.6 for t, a in zip(tubes, amounts, strict=True)]
    weights = [w * _OVERSAMPLING.get(t.clip.label, 1) for t, w in zip(tubes, weights, strict=True)]
    total = sum(weights)
    return [weight / total for weight in weights]
