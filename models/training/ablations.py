"""Ablations: short runs that each change one thing, and a classic baseline.

The baseline is a linear model over motion history templates and their Hu moments.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

from appliance.frame import Image
from models.training.cutting import Run
from models.training.experiment import train
from models.training.labels import GROUPS
from models.training.recipe import Recipe
from models.training.sampler import Sampler
from models.training.trainer import label_loss
from models.training.tubes import Tube
from models.training.validation import Array, validate

BASE = Recipe(steps=250, rendered_shards=32, runs_a_batch=8, freeze_after=1)
_LONGER = replace(BASE, steps=4000, freeze_after=Recipe.freeze_after)
_FILMED = replace(BASE, rendered_share=0)
VARIANTS = {
    "wide": replace(BASE, width=1.5),
    "base": BASE,
    "crop-96": replace(BASE, crop_px=96),
    "rate-10": replace(BASE, sample_hz=10, runs_a_batch=4),
    "stages-6": replace(BASE, stages=6),
    "stages-4": replace(BASE, stages=4),
    "narrow": replace(BASE, width=0.5),
    "base-again": replace(BASE, seed=1),
    "no-stances": replace(BASE, stance_weight=0),
    "luma-only": replace(BASE, channels="luma"),
    "quantization-aware": replace(BASE, quantize_after=0.85),
    "filmed-only": _FILMED,
    "filmed-only-colour": replace(_FILMED, channels="colour"),
    "distilled": replace(BASE, distil_from="wide"),
    "longer": _LONGER,
    "longer-no-shift": replace(_LONGER, shift_share=0),
}

_TEMPLATE_PX = 12
_MOVED = 40
_RUNS = 4000
_SIZES = [len(group) for group in GROUPS]


def ablate(
    training: Sequence[Tube], validation: Sequence[Tube], folder: Path, workers: int
) -> Iterator[tuple[str, dict[str, float]]]:
    for name, recipe in VARIANTS.items():
        yield name, train(recipe, training, validation, folder / name, workers)
    if not (result := folder / "templates.json").exists():
        result.write_text(json.dumps(template_scores(BASE, training, validation)))
    yield "templates", json.loads(result.read_bytes())


def _describe(crop: Image) -> Array:
    history = np.ascontiguousarray(crop[..., 2])
    template = cv2.resize(history, (_TEMPLATE_PX,) * 2, interpolation=cv2.INTER_AREA) / 255
    energy = (history > _MOVED).astype(np.uint8)
    moments = np.concatenate([cv2.HuMoments(cv2.moments(image)) for image in (history, energy)])
    return np.concatenate(
        [template.ravel(), np.log(np.abs(moments.ravel()) + 1e-20)], dtype=np.float32
    )


def _inputs(run: Run) -> torch.Tensor:
    described = np.stack([_describe(crop) for crop in run.crops])
    return torch.from_numpy(np.concatenate([described, run.features], axis=1))


def template_scores(
    recipe: Recipe, training: Sequence[Tube], validation: Sequence[Tube]
) -> dict[str, float]:
    """It has few weights, so fewer runs than the network's serve, and is fitted to convergence."""
    sampler, rng = Sampler(training, recipe), np.random.default_rng(recipe.seed)
    described, known = [], []
    for _ in range(_RUNS):
        run = sampler.run(rng)
        described.append(_inputs(run))
        known.append(torch.from_numpy(run.labels))
    inputs, labels = torch.stack(described), torch.stack(known)
    spread, mean = torch.std_mean(inputs, (0, 1))
    inputs = (inputs - mean) / spread
    linear = torch.nn.Linear(inputs.shape[-1], sum(_SIZES))
    optimizer = torch.optim.LBFGS(linear.parameters(), max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        total = label_loss(linear(inputs).split(_SIZES, -1), labels)
        total.backward()
        return total

    optimizer.step(loss)

    @torch.no_grad()
    def read(run: Run) -> tuple[Array, Array]:
        kinds, actions, *_ = linear((_inputs(run) - mean) / spread).split(_SIZES, -1)
        return kinds.softmax(-1).numpy(), actions.softmax(-1).numpy()

    return validate(read, validation, recipe)
