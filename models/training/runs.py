"""One recipe from footage to files. Each stage is skipped or resumed if it was begun before."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from appliance.inference import model
from appliance.inference.heads import STORED, Heads
from models.training.exporting import Int8, export
from models.training.fitting import blend, fit, load_network
from models.training.recalling import fit_heads, long_runs
from models.training.recipe import Recipe
from models.training.sampling import Run, Sampler
from models.training.tubes import Tube
from models.training.validating import Array, validate

_CALIBRATION_BATCHES = 8


def scores(recipe: Recipe, int8: Int8, heads: Heads, tubes: Sequence[Tube]) -> dict[str, float]:
    def read(run: Run) -> tuple[Array, Array]:
        kinds, actions, *_ = zip(*heads.read_run(int8.embed(run.crops), run.features), strict=True)
        return np.array(kinds), np.array(actions)

    return validate(read, tubes, recipe)


def train(
    recipe: Recipe, training: Sequence[Tube], validation: Sequence[Tube], folder: Path
) -> dict[str, float]:
    """Leaves the model's files in the folder, and returns the int8 file's scores."""
    if not (result := folder / "scores.json").exists():
        sampler = Sampler(training, recipe)
        network = fit(recipe, sampler, folder)
        if recipe.blend_share:
            blend(network, load_network(folder.parent / recipe.start_from), recipe.blend_share)
        rng = np.random.default_rng(recipe.seed)
        int8 = export(network, (sampler.batch(rng) for _ in range(_CALIBRATION_BATCHES)), folder)
        heads = fit_heads(network, *long_runs(network, int8, sampler))
        np.savez_compressed(folder / model.HEADS.name, **{n: getattr(heads, n) for n in STORED})
        result.write_text(json.dumps(scores(recipe, int8, heads, validation)))
    return dict(json.loads(result.read_bytes()))
