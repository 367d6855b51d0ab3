"""The shape of the network, and how it is trained. The default shape is the one that ships."""

from dataclasses import dataclass

from appliance.inference.crops import SAMPLE_HZ

RUN_S = 2.8
HISTORY_S = 2.0


@dataclass(frozen=True)
class Recipe:
    steps: int = 20_000
    crop_px: int = 64
    stages: int = 5
    width: float = 1.0
    """Of each block's expanded channels, against MobileNetV2's."""
    embedding_size: int = 256
    shift_share: float = 1 / 4
    sample_hz: float = SAMPLE_HZ
    rendered_share: float = 0.68
    stance_weight: float = 3.0
    runs_a_batch: int = 10
    learning_rate: float = 3e-3
    freeze_after: float = 0.12
    """The share of the steps after which the first blocks are fixed, which halves a step's cost."""
    run_s: float = RUN_S
    seed: int = 0

    @property
    def run_samples(self) -> int:
        return round(self.run_s * self.sample_hz)
