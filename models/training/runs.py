"""One recipe from footage to files. Each stage is skipped or resumed if it was begun before."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from models.training.exporting import Int8, export
from models.training.fitting import fit
from models.training.network import Network
from models.training.recipe import Recipe
from models.training.sampling import Run, Sampler
from models.training.tubes import Tube
from models.training.validating import Array, validate

_CALIBRATION_BATCHES = 24


def scores(network: Network, int8: Int8, tubes: Sequence[Tube]) -> dict[str, float]:
    @torch.no_grad()
    def read(run: Run) -> tuple[Array, Array]:
        embeddings = torch.from_numpy(int8.embed(run.crops))
        kinds, actions, *_ = network.read(embeddings, torch.from_numpy(run.features))
        return kinds.softmax(-1).numpy(), actions.softmax(-1).numpy()

    return validate(read, tubes, network.recipe)


def train(
    recipe: Recipe, training: Sequence[Tube], validation: Sequence[Tube], folder: Path
) -> dict[str, float]:
    """Leaves the model's files in the folder, and returns the int8 file's scores."""
    if not (result := folder / "scores.json").exists():
        sampler = Sampler(training, recipe)
        network = fit(recipe, sampler, folder)
        rng = np.random.default_rng(recipe.seed)
        int8 = export(network, (sampler.batch(rng) for _ in range(_CALIBRATION_BATCHES)), folder)
        result.write_text(json.dumps(scores(network, int8, validation)))
    return dict(json.loads(result.read_bytes()))
