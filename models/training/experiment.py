"""One experiment: train, export and validate a recipe. Each stage is skipped or resumed."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from appliance.inference import model
from appliance.inference.heads import Heads
from appliance.inference.stream import WARM_SAMPLES
from models.training.cutting import Run, stacked
from models.training.export import Int8Model, export
from models.training.recipe import Recipe
from models.training.sampler import Sampler
from models.training.trainer import fit
from models.training.tubes import Tube
from models.training.validation import Array, validate

_CALIBRATION_RUNS = 128
_EVERYDAY_SAMPLES = 6
_EVERYDAY_RUNS = 400


def scores(
    recipe: Recipe, int8: Int8Model, heads: Heads, tubes: Sequence[Tube]
) -> dict[str, float]:
    def read(run: Run) -> tuple[Array, Array]:
        kinds, actions, *_ = zip(
            *heads.predict_run(int8.embed(run.crops), run.features), strict=True
        )
        return np.array(kinds), np.array(actions)

    return validate(read, tubes, recipe)


def train(
    recipe: Recipe, training: Sequence[Tube], validation: Sequence[Tube], folder: Path, workers: int
) -> dict[str, float]:
    """Leaves the model's files in the folder, and returns the int8 file's scores."""
    if not (result := folder / "scores.json").exists():
        sampler = Sampler(training, recipe)
        network = fit(recipe, sampler, folder, workers)
        rng = np.random.default_rng(recipe.seed)
        runs = [sampler.run(rng) for _ in range(_EVERYDAY_RUNS)]
        batches = (stacked(runs[n : n + 8]) for n in range(0, _CALIBRATION_RUNS, 8))
        int8 = export(network, batches, folder)
        embedded = (int8.embed(run.crops[: WARM_SAMPLES + _EVERYDAY_SAMPLES]) for run in runs)
        everyday: Any = np.array([run[WARM_SAMPLES:].mean(0) for run in embedded], np.float16)
        heads = network.heads.exported(everyday)
        np.savez_compressed(folder / model.HEADS.name, **heads.arrays())
        result.write_text(json.dumps(scores(recipe, int8, heads, validation)))
    return dict(json.loads(result.read_bytes()))
