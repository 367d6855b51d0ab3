"""Everything that a training run can vary. Two runs in a row make the shipped model."""

from dataclasses import dataclass

from appliance.inference.crops import LAGS_S
from appliance.inference.ring import SAMPLE_HZ


@dataclass(frozen=True)
class Recipe:
    steps: int = 11_000
    rendered_shards: int = 14
    crop_px: int = 64
    stages: int = 5
    embedding_size: int = 256
    shift_share: float = 1 / 4
    sample_hz: float = SAMPLE_HZ
    lags_s: tuple[float, ...] = LAGS_S
    motion_channels: bool = True
    rendered_share: float = 0.6
    runs_a_batch: int = 16
    run_samples: int = 7
    learning_rate: float = 1.1e-3
    freeze_after: float = 0.15
    """The share of the steps after which the first blocks are fixed, which halves a step's cost."""
    quantize_after: float = 1.0
    """The share of the steps after which training rounds as int8 does."""
    start_from: str = ""
    """Another run, whose weights are the first. Otherwise they are ImageNet's."""
    blend_share: float = 0.0
    """How far the finished weights are moved back to that run's. A blend overfits less."""
    distil_from: str = ""
    """Another run, whose answers are learnt beside the labels."""
    head_runs: int = 12_000
    """How many long runs the heads are fitted on, once the network is finished."""
    seed: int = 0


FIRST = Recipe()
SHIPPED = Recipe(
    steps=7_000, start_from="first", blend_share=0.5, freeze_after=0, learning_rate=7e-4, seed=1
)
