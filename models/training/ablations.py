"""Short runs that each change one thing. They make the table in the card."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from models.training.recipe import Recipe
from models.training.runs import train
from models.training.templates import template_scores
from models.training.tubes import Tube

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


def ablate(
    training: Sequence[Tube], validation: Sequence[Tube], folder: Path, workers: int
) -> Iterator[tuple[str, dict[str, float]]]:
    for name, recipe in VARIANTS.items():
        yield name, train(recipe, training, validation, folder / name, workers)
    if not (result := folder / "templates.json").exists():
        result.write_text(json.dumps(template_scores(BASE, training, validation)))
    yield "templates", json.loads(result.read_bytes())
