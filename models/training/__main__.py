"""Rebuilds the shipped model from the footage. If it is interrupted, run it again."""

import ctypes
import shutil
from pathlib import Path

import click
import cv2
import torch

from appliance.inference import model
from models.footage import DATA
from models.training.ablations import BASE, ablate
from models.training.dataset import CORES, prepare
from models.training.experiment import train
from models.training.recipe import Recipe

_ROOT = Path(__file__).parents[2]
_VALIDATION_SHARDS = 4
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
@click.option("--ablations", is_flag=True, help="Run short experiments instead.")
def main(work: Path, ablations: bool) -> None:
    if not DATA.is_dir():
        raise click.ClickException(f"no footage in {DATA}; set APPLIANCE_DATA to its folder")
    cv2.setNumThreads(1)
    torch.set_flush_denormal(True)
    _keep_freed_memory()
    recipe = BASE if ablations else Recipe()
    training = prepare(work, "train", recipe.rendered_shards, colour=ablations)
    validation = prepare(work, "validation", _VALIDATION_SHARDS, colour=ablations)
    if ablations:
        for name, scores in ablate(training, validation, work / "runs", _WORKERS):
            _report(name, scores)
        return
    run = work / "runs" / "shipped"
    _report("shipped", train(recipe, training, validation, run, _WORKERS))
    for file in (model.TFLITE, model.ONNX, model.HEADS, model.SIDE_FILE):
        shutil.copy(run / file.name, _ROOT / "appliance" / "model_files")


def _keep_freed_memory() -> None:
    """Otherwise glibc maps every large tensor afresh, and a third of each step is page faults."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    mallopt(_M_MMAP_MAX, 0)


def _report(name: str, scores: dict[str, float]) -> None:
    click.echo(f"{name}: " + ", ".join(f"{key} {score:.3f}" for key, score in scores.items()))


main()
