"""Everything that a training run can vary. The defaults are those of a rebuild."""

from dataclasses import dataclass
from typing import Literal

from appliance.inference.crops import SAMPLE_HZ

RUN_S = 2.8
HISTORY_S = 2.0


@dataclass(frozen=True)
class Recipe:
    steps: int = 20_000
    rendered_shards: int = 56
    crop_px: int = 64
    stages: int = 5
    width: float = 1.0
    """Of each block's expanded channels, against MobileNetV2's."""
    embedding_size: int = 256
    shift_share: float = 1 / 4
    sample_hz: float = SAMPLE_HZ
    channels: Literal["motion", "luma", "colour"] = "motion"
    rendered_share: float = 0.68
    stance_weight: float = 3.0
    runs_a_batch: int = 10
    learning_rate: float = 3e-3
    freeze_after: float = 0.12
    """The share of the steps after which the first blocks are fixed, which halves a step's cost."""
    quantize_after: float = 1.0
    """The share of the steps after which training rounds as int8 does."""
    distil_from: str = ""
    """Another run, whose outputs are distilled beside the labels."""
    seed: int = 0

    @property
    def run_samples(self) -> int:
        return round(RUN_S * self.sample_hz)
