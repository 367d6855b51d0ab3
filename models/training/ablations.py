"""Short runs of equal length that each change one thing. They make the table in the card."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from models.training.recipe import Recipe
from models.training.runs import train
from models.training.templates import template_scores
from models.training.tubes import Tube

BASE = Recipe(steps=250, rendered_shards=4, head_runs=800, freeze_after=0.2)
VARIANTS = {
    "base": BASE,
    "crop-96": replace(BASE, crop_px=96),
    "rate-10": replace(BASE, sample_hz=10),
    "stages-4": replace(BASE, stages=4),
    "stages-6": replace(BASE, stages=6),
    "shift-eighth": replace(BASE, shift_share=1 / 8),
    "base-again": replace(BASE, seed=1),
    "no-shift": replace(BASE, shift_share=0),
    "luma-only": replace(BASE, motion_channels=False),
    "distilled": replace(BASE, distil_from="crop-96"),
    "quantization-aware": replace(BASE, quantize_after=0.8),
}


def ablate(
    training: Sequence[Tube], validation: Sequence[Tube], folder: Path
) -> Iterator[tuple[str, dict[str, float]]]:
    for name, recipe in VARIANTS.items():
        yield name, train(recipe, training, validation, folder / name)
    if not (result := folder / "templates.json").exists():
        result.write_text(json.dumps(template_scores(BASE, training, validation)))
    yield "templates", json.loads(result.read_bytes())
