"""Small matrix products that read an embedding. They run on the CPU whatever the accelerator."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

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

Matrix = NDArray[np.float32]


def softmax(logits: Sequence[float]) -> list[float]:
    """On a handful of numbers, plain Python is several times quicker than NumPy."""
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def blend(old: Sequence[float], new: Sequence[float], share: float) -> list[float]:
    return [before + share * (now - before) for before, now in zip(old, new, strict=True)]


@dataclass(frozen=True, eq=False)
class TaughtHead:
    labels: tuple[str, ...]
    weights: Matrix
    """A column for each label, and a last one for anything else."""
    bias: Matrix

    def read(self, summary: Embedding) -> dict[str, float]:
        """Each label against its best rival, so that one threshold suits any number of labels."""
        logits = (summary @ self.weights + self.bias).tolist()
        second, first = sorted(logits)[-2:]
        return {
            label: softmax((logit, second if logit == first else first))[0]
            for label, logit in zip(self.labels, logits, strict=False)
        }


class Reading(NamedTuple):
    kinds: list[float]
    actions: list[float]
    postures: list[float]
    notes: Matrix
    """What the heads keep of the run's last two seconds, for its next sample."""


def _through(layer: Matrix, inputs: Matrix) -> Matrix:
    return np.asarray(inputs @ layer[:-1] + layer[-1])


@dataclass(frozen=True, eq=False)
class Heads:
    """Each layer's last row is its bias."""

    note: Matrix
    """From an embedding and a course's features to a short note."""
    recall: Matrix
    """From the latest notes, oldest first, to what has been happening."""
    answer: Matrix
    """From the inputs of `note` and the outputs of `recall` to kinds, actions and postures."""
    everyday: Matrix
    """Summaries of ordinary footage: the counter-examples that every teaching starts with."""
    taught: TaughtHead | None = None

    @staticmethod
    @cache
    def shipped() -> "Heads":
        try:
            with np.load(model.HEADS) as arrays:
                note, recall, answer, everyday = (arrays[n].astype(np.float32) for n in STORED)
        except OSError as error:
            raise ApplianceError(f"cannot read the model: {error}; install it again") from None
        return Heads(note, recall, answer, everyday)

    @property
    def taught_labels(self) -> tuple[str, ...]:
        return self.taught.labels if self.taught else ()

    def read(self, embedding: Embedding, features: Matrix, notes: Matrix | None) -> Reading:
        """No notes means that a run starts here."""
        inputs = np.concatenate((embedding, features))
        note = np.maximum(_through(self.note, inputs), 0)
        notes = np.zeros(len(self.recall) - 1, np.float32) if notes is None else notes
        notes = np.concatenate((notes[len(note) :], note))
        recalled = np.maximum(_through(self.recall, notes), 0)
        logits = _through(self.answer, np.concatenate((inputs, recalled))).tolist()
        first, last = len(KINDS), -len(POSTURES)
        kinds, actions, postures = map(softmax, (logits[:first], logits[first:last], logits[last:]))
        return Reading(kinds, actions, postures, notes)

    def read_run(self, embeddings: Iterable[Embedding], features: Matrix) -> Iterator[Reading]:
        notes = None
        for embedding, trajectory in zip(embeddings, features, strict=True):
            yield (reading := self.read(embedding, trajectory, notes))
            notes = reading.notes
