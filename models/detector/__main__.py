"""Builds the object detector: label (optional), train, export, and score."""

import ctypes
import time
from pathlib import Path

import click
import cv2
import torch

from models import splits
from models.detector import exporting, photos, scoring, teacher
from models.detector.network import Detector
from models.detector.sampling import Sampler
from models.detector.training import CHECKPOINT, Trainer, load_detector
from models.footage import DATA
from models.training import store

_STILLS = DATA / "stills"
_RENDERED_SCENES = 1200
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
# Where the CPU has no instructions for it, bfloat16 is slower than float.
_DTYPE = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32

_work = click.option(
    "--work",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(__file__).parents[2] / "build" / "detector",
    help="Where prepared pictures, the checkpoint and the exported files are kept.",
)


@click.group(help=__doc__)
def main() -> None:
    if not _STILLS.is_dir():
        raise click.ClickException(f"no stills in {_STILLS}; set APPLIANCE_DATA")
    cv2.setNumThreads(1)
    torch.set_flush_denormal(True)


@main.command()
@_work
def label(work: Path) -> None:
    """Have the teacher label video frames. Needs transformers and timm."""
    labeller = teacher.Teacher(_DTYPE)
    for split in ("train", "validation"):
        (work / split).mkdir(parents=True, exist_ok=True)
        for source in teacher.SOURCES:
            if not (path := work / split / source).exists():
                store.dump(path, labelled := list(labeller.photos(source, split)))
                click.echo(f"{split}, {source}: {len(labelled)} frames")


@main.command()
@_work
@click.option("--minutes", type=click.FloatRange(min=1), default=240, show_default=True)
def train(work: Path, minutes: float) -> None:
    """Train for this long. An interrupted run resumes, and ends its schedule in this time."""
    # Otherwise glibc maps every large tensor afresh, and a third of each step is page faults.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    mallopt(_M_MMAP_MAX, 0)
    sets, is_begun = _prepared(work, "train"), (work / CHECKPOINT).exists()
    click.echo(", ".join(f"{source} {len(pictures)}" for source, pictures in sets.items()))
    trainer = Trainer(Detector(pretrained=not is_begun), Sampler(sets), _DTYPE)
    if is_begun:
        trainer.resume(work)
    for line in trainer.run(work, minutes * 60):
        click.echo(f"{time.strftime('%X')} {line}")


@main.command()
@_work
def export(work: Path) -> None:
    """Write the checkpoint's averaged weights as int8 .tflite and float .onnx, with a side file."""
    if not (work / CHECKPOINT).exists():
        raise click.ClickException(f"no {CHECKPOINT} in {work}; train first")
    exporting.export(load_detector(work), Sampler(_prepared(work, "train")), work)
    click.echo(f"wrote {exporting.TFLITE}, {exporting.ONNX} and {exporting.SIDE_FILE} in {work}")


@main.command()
@_work
@click.option("--test", is_flag=True, help="Score the held-out fifth of the empty rooms instead.")
def score(work: Path, test: bool) -> None:
    """Score the exported int8 model on the validation pictures."""
    if not (path := work / exporting.TFLITE).exists():
        raise click.ClickException(f"no {path.name} in {work}; export first")
    sets = _prepared(work, "test" if test else "validation")
    for line in scoring.report(exporting.Int8Detector(path), sets):
        click.echo(line)


def _prepared(work: Path, split: splits.Split) -> dict[str, list[photos.Photo]]:
    """Decodes and renders whatever is not yet in the folder."""
    (folder := work / split).mkdir(parents=True, exist_ok=True)
    archives = sorted(_STILLS.glob("*.zip"))
    for archive in archives:
        if not (path := folder / archive.stem).exists():
            store.dump(path, photos.stills(archive, split))
    if split == "train" and not (path := folder / photos.RENDERED).exists():
        rooms = store.load(folder / photos.ROOMS)
        store.dump(path, list(photos.rendered(0, _RENDERED_SCENES, rooms)))
    sources = [*(archive.stem for archive in archives), photos.RENDERED, *teacher.SOURCES]
    return {source: store.load(folder / source) for source in sources if (folder / source).exists()}


main()
