"""The classic baseline: motion history templates and their Hu moments, read by a linear model."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from appliance.frame import Image
from models.training.cutting import Run
from models.training.fitting import label_loss
from models.training.labels import GROUPS
from models.training.recipe import Recipe
from models.training.sampling import Sampler
from models.training.tubes import Tube
from models.training.validating import Array, validate

_TEMPLATE_PX = 12
_MOVED = 40
_RUNS = 4000
_SIZES = [len(group) for group in GROUPS]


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
