"""Small matrix products that read an embedding. They run on the CPU whatever the accelerator."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from appliance.errors import ApplianceError
from appliance.inference import model
from appliance.inference.accelerator import Embedding
from appliance.observation import Kind

KINDS: tuple[Kind, ...] = ("person", "vehicle", "other")
ACTIONS = ("walk", "run", "fall", "fight", "other")
POSTURES = ("upright", "low", "down")

Matrix = NDArray[np.float32]


def softmax(logits: Sequence[float]) -> list[float]:
    """On a handful of numbers, plain Python is several times quicker than NumPy."""
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


@dataclass(frozen=True, eq=False)
class TaughtHead:
    labels: tuple[str, ...]
    weights: Matrix
    """A column for each label, and a last one for anything else."""
    bias: Matrix

    def read(self, summary: Embedding) -> dict[str, float]:
        logits = summary @ self.weights + self.bias
        return dict(zip(self.labels, softmax(logits.tolist()), strict=False))


@dataclass(frozen=True, eq=False)
class Heads:
    weights: Matrix
    """From an embedding and a course's features to kinds, actions and postures, in that order."""
    bias: Matrix
    everyday: Matrix
    """Summaries of ordinary footage: the counter-examples that every teaching starts with."""
    taught: TaughtHead | None = None

    @staticmethod
    @cache
    def shipped() -> "Heads":
        try:
            with np.load(model.HEADS) as arrays:
                return Heads(
                    *(arrays[n].astype(np.float32) for n in ("weights", "bias", "everyday"))
                )
        except OSError as error:
            raise ApplianceError(f"cannot read the model: {error}; install it again") from None

    @property
    def taught_labels(self) -> tuple[str, ...]:
        return self.taught.labels if self.taught else ()

    def read(
        self, embedding: Embedding, features: Matrix
    ) -> tuple[list[float], list[float], list[float]]:
        """The probabilities of `KINDS`, `ACTIONS` and `POSTURES`."""
        logits = (np.concatenate((embedding, features)) @ self.weights + self.bias).tolist()
        kinds, postures = len(KINDS), -len(POSTURES)
        return softmax(logits[:kinds]), softmax(logits[kinds:postures]), softmax(logits[postures:])
