"""Rebuilds the shipped heads from the footage. If it is interrupted, run it again."""

import ctypes
from dataclasses import replace
from pathlib import Path

import click
import cv2
import numpy as np
import torch

from appliance.inference import model
from models.footage import DATA
from models.training import refit
from models.training.dataset import CORES, Amount, prepare
from models.training.experiment import train
from models.training.initial import initial_heads
from models.training.recipe import Recipe

_ROOT = Path(__file__).parents[2]
# Drawing a batch takes an eighth as long as a CPU takes to learn from it.
_WORKERS = CORES - 1 if torch.cuda.is_available() else -(-CORES // 8)
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@click.command(help=__doc__)
@click.option(
    "--work",
    type=click.Path(file_okay=False, path_type=Path),
    default=_ROOT / "build" / "training",
    help="Where prepared footage and checkpoints are kept.",
)
@click.option(
    "--new-network",
    is_flag=True,
    help="Train another network from ImageNet instead, and leave it in the work folder.",
)
def main(work: Path, new_network: bool) -> None:
    if not DATA.is_dir():
        raise click.ClickException(f"no footage in {DATA}; set APPLIANCE_DATA to its folder")
    cv2.setNumThreads(1)
    torch.set_flush_denormal(True)
    if new_network:
        _train_network(work / "network")
    else:
        _refit_heads(work / "heads")


def _refit_heads(work: Path) -> None:
    torch.set_num_threads(1)
    training = prepare(work, "train", Amount(rendered_shards=4, every=6, max_scene_s=12))
    validation = prepare(work, "validation", Amount(rendered_shards=0, every=6, max_scene_s=30))
    heads = refit.refit(refit.embed(training, refit.RECIPE, refit.TRAINING_RUNS), refit.RECIPE)
    filmed = refit.embed(validation, replace(refit.RECIPE, rendered_share=0), refit.VALIDATION_RUNS)
    for output in refit.OUTPUTS:
        temperature = refit.best_temperature(heads, output, filmed)
        heads = refit.blended(refit.with_temperature(heads, output, temperature), output)
        _report(f"{output.name}, before", refit.scores(initial_heads(), output, filmed))
        after = refit.scores(heads, output, filmed) | {"temperature": temperature}
        _report(f"{output.name}, after", after)
    np.savez_compressed(model.SHIPPED / model.HEADS.name, **heads.arrays())


def _train_network(work: Path) -> None:
    _keep_freed_memory()
    training = prepare(work, "train", Amount(rendered_shards=56))
    validation = prepare(work, "validation", Amount(rendered_shards=4))
    folder = work / "model"
    _report(str(folder), train(Recipe(), training, validation, folder, _WORKERS))


def _keep_freed_memory() -> None:
    """Otherwise glibc maps every large tensor afresh, and a third of each step is page faults."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    mallopt(_M_MMAP_MAX, 0)


def _report(name: str, scores: dict[str, float]) -> None:
    click.echo(f"{name}: " + ", ".join(f"{key} {score:.3f}" for key, score in scores.items()))


main()
