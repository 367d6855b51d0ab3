"""Short runs of equal length that each change one thing. They make the table in the card."""

import json
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from models.training.preparing import CORES
from models.training.recipe import Recipe
from models.training.runs import train
from models.training.templates import template_scores
from models.training.tubes import Tube

BASE = Recipe(steps=1000, rendered_shards=32)
_FILMED = replace(BASE, rendered_share=0)
VARIANTS = {
    "wide": replace(BASE, width=1.5),
    "base": BASE,
    "crop-96": replace(BASE, crop_px=96),
    "no-shift": replace(BASE, shift_share=0),
    "rate-10": replace(BASE, sample_hz=10, runs_a_batch=32),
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
}
_CORES_A_RUN = 3
# Forked processes find these as they are; sent to each, they would take longer than to prepare.
_TUBES: list[Sequence[Tube]] = []


def ablate(
    training: Sequence[Tube], validation: Sequence[Tube], folder: Path
) -> Iterator[tuple[str, dict[str, float]]]:
    _TUBES[:] = training, validation
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(max(CORES // _CORES_A_RUN, 1), fork) as pool:
        jobs: dict[str, Future[dict[str, float]]] = {}
        for name, recipe in {**VARIANTS, "templates": BASE}.items():
            if recipe.distil_from:
                jobs[recipe.distil_from].result()
            jobs[name] = pool.submit(_scores, folder / name)
        yield from ((name, job.result()) for name, job in jobs.items())


def _scores(folder: Path) -> dict[str, float]:
    training, validation = _TUBES
    if recipe := VARIANTS.get(folder.name):
        return train(recipe, training, validation, folder, min(CORES, _CORES_A_RUN + 1))
    if not (result := folder.with_suffix(".json")).exists():
        result.write_text(json.dumps(template_scores(BASE, training, validation)))
    return dict(json.loads(result.read_bytes()))
