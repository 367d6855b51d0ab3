"""The classification heads: small dense layers on the embedding, always run on the CPU.

Each sample is projected to a short vector. A temporal layer reads the last two seconds of those,
and a classifier gives the probabilities of kinds, actions and postures.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from appliance.errors import ApplianceError
from appliance.events import Kind
from appliance.inference import model
from appliance.inference.model import Embedding

KINDS: tuple[Kind, ...] = ("person", "vehicle", "other")
ACTIONS = ("walk", "run", "fall", "fight", "other")
POSTURES = ("upright", "low", "down")
STORED = ("note", "recall", "answer", "everyday")
"""The names in heads.npz of the fields of `Heads`, in order."""

Matrix = NDArray[np.float32]


def softmax(logits: Sequence[float]) -> list[float]:
    """On a handful of numbers, plain Python is several times quicker than NumPy."""
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def moving_average(old: Sequence[float], new: Sequence[float], share: float) -> list[float]:
    return [before + share * (now - before) for before, now in zip(old, new, strict=True)]


def power_normalized(embeddings: Matrix) -> Matrix:
    """The square root evens out their skew, which helps a classifier that has few examples."""
    return np.sqrt(np.maximum(embeddings, 0))


@dataclass(frozen=True, eq=False)
class TaughtHead:
    labels: tuple[str, ...]
    weights: Matrix
    """A column for each label, and a last one for anything else."""
    bias: Matrix

    def logits(self, pooled: Matrix) -> Matrix:
        return power_normalized(pooled) @ self.weights + self.bias

    def predict(self, pooled: Embedding) -> dict[str, float]:
        """Each label against its best rival, so that one threshold suits any number of labels."""
        logits = self.logits(pooled).tolist()
        second, first = sorted(logits)[-2:]
        return {
            label: softmax((logit, second if logit == first else first))[0]
            for label, logit in zip(self.labels, logits, strict=False)
        }


class HeadOutput(NamedTuple):
    kinds: list[float]
    actions: list[float]
    postures: list[float]
    history: Matrix
    """The projections of the run's last two seconds, for its next sample."""


def _dense(layer: Matrix, inputs: Matrix) -> Matrix:
    return np.asarray(inputs @ layer[:-1] + layer[-1])


@dataclass(frozen=True, eq=False)
class Heads:
    """Each layer's last row is its bias."""

    projection: Matrix
    """From an embedding and a trajectory's features to a short vector."""
    temporal: Matrix
    """From the latest projections, oldest first, to temporal features."""
    classifier: Matrix
    """From the inputs of `projection` and the outputs of `temporal` to the logits."""
    everyday: Matrix
    """Pooled embeddings of ordinary footage: the negatives that all teaching starts with."""
    taught: TaughtHead | None = None

    @staticmethod
    @cache
    def shipped() -> "Heads":
        return Heads.load(model.HEADS)

    @staticmethod
    def load(path: Path) -> "Heads":
        try:
            with np.load(path) as arrays:
                return Heads(*(arrays[name].astype(np.float32) for name in STORED))
        except OSError as error:
            raise ApplianceError(f"cannot read the model: {error}; install it again") from None

    def arrays(self) -> dict[str, Any]:
        """As heads.npz holds them."""
        matrices = self.projection, self.temporal, self.classifier, self.everyday
        return dict(zip(STORED, matrices, strict=True))

    @property
    def taught_labels(self) -> tuple[str, ...]:
        return self.taught.labels if self.taught else ()

    def predict(self, embedding: Embedding, features: Matrix, history: Matrix | None) -> HeadOutput:
        """No history means that a run starts here."""
        inputs = np.concatenate((embedding, features))
        projected = np.maximum(_dense(self.projection, inputs), 0)
        history = projected if history is None else np.concatenate((history, projected))
        history = history[1 - len(self.temporal) :]
        # Before a run there are only zeros, so a short one reads few of the weights.
        temporal = np.maximum(_dense(self.temporal[-1 - len(history) :], history), 0)
        logits = _dense(self.classifier, np.concatenate((inputs, temporal))).tolist()
        first, last = len(KINDS), -len(POSTURES)
        kinds, actions, postures = map(softmax, (logits[:first], logits[first:last], logits[last:]))
        return HeadOutput(kinds, actions, postures, history)

    def predict_run(
        self, embeddings: Iterable[Embedding], features: Matrix
    ) -> Iterator[HeadOutput]:
        history = None
        for embedding, row in zip(embeddings, features, strict=True):
            yield (output := self.predict(embedding, row, history))
            history = output.history
