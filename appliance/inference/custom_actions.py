"""Custom actions: the clips that teach them, their head, and the contents of `taught.zip`.

The head is a softmax regression on a few hundred pooled embeddings, with every class weighted
alike, fitted by Nesterov's gradient descent with weight decay.
"""

import io
import itertools
import json
import math
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np

from appliance.errors import ApplianceError
from appliance.frame import Frame, Image
from appliance.inference import taught_file
from appliance.inference.crops import Picture
from appliance.inference.heads import ACTIONS, Matrix, TaughtHead, power_normalized
from appliance.inference.model import describe
from appliance.inference.taught_file import INDEX, VERSION
from appliance.motion.gate import next_analysis_s
from appliance.storage import write_atomically

TAUGHT_FILE = taught_file.NAME
OTHER = "other"
_JPEG_QUALITY = 90
# Bounds the rounds in which a very short clip is played.
_MIN_LOOP_S = 0.5
_WEIGHT_DECAY = 0.005
_STEPS = 200
_MOMENTUM = 0.9
# The fit weights all classes alike, but most of what a camera sees is none of the taught ones.
_OTHER_LOG_PRIOR = 1.5
# Rises when a head's input changes under the same model, so that stored heads are fitted again.
_INPUT_VERSION = 2
# Rows of one clip are much alike, so a long clip is thinned to this many.
_MAX_ROWS = 60
# Far above any fitted weight, and low enough that logits stay finite in float32.
_MAX_WEIGHT = 1e12


@dataclass(frozen=True, eq=False)
class Example:
    """One labelled clip."""

    label: str
    aspect: float
    times_s: list[float]
    jpegs: list[bytes]

    @classmethod
    def record(cls, label: str, frames: Iterable[Frame]) -> "Example":
        """Keeps what the pipeline could use: grey, small, and no faster than the gate runs."""
        aspect, times_s, jpegs = 1.0, cast(list[float], []), []
        for frame in frames:
            if not times_s or frame.time_s >= next_analysis_s(times_s[-1]):
                quality = cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY
                jpegs.append(cv2.imencode(".jpg", Picture.of(frame).luma, quality)[1].tobytes())
                times_s.append(frame.time_s)
                aspect = frame.aspect
        return cls(label, aspect, times_s, jpegs)

    def with_lead_in(self, seconds: float) -> "Example":
        """Played to and fro, so that it lasts at least so much longer and ends as it was filmed."""
        steps_s = [later - earlier for earlier, later in itertools.pairwise(self.times_s)]
        rounds = math.ceil(seconds / 2 / max(sum(steps_s), _MIN_LOOP_S))
        times_s = itertools.accumulate((steps_s + steps_s[::-1]) * rounds + steps_s, initial=0.0)
        jpegs = (self.jpegs[:-1] + self.jpegs[:0:-1]) * rounds + self.jpegs
        return replace(self, times_s=list(times_s), jpegs=jpegs)

    def frames(self, mirrored: bool) -> Iterator[Frame]:
        for time_s, jpeg in zip(self.times_s, self.jpegs, strict=True):
            luma = cast(Image, cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE))
            luma = cast(Image, cv2.flip(luma, 1)) if mirrored else luma
            pixel_aspect = self.aspect * luma.shape[0] / luma.shape[1]
            yield Frame(luma, time_s, luma.copy, pixel_aspect=pixel_aspect)


@dataclass(frozen=True, eq=False)
class ExampleSet:
    label: str
    embeddings: Matrix
    """A row for each sample of one clip's main movers, as filmed and mirrored. It may be empty."""


def fit(example_sets: Sequence[ExampleSet], everyday: Matrix) -> TaughtHead:
    """`everyday` holds negatives. Standardisation is folded into the weights."""
    labels = tuple(sorted({example_set.label for example_set in example_sets} - {OTHER}))
    example_sets = [example_set for example_set in example_sets if len(example_set.embeddings)]
    clips = Counter(example_set.label for example_set in example_sets)
    rows, classes = [everyday], [np.full(len(everyday), len(labels))]
    weights_by_clip = [np.full(len(everyday), 1 / len(everyday))]
    for example_set in example_sets:
        kept = example_set.embeddings[:: -(-len(example_set.embeddings) // _MAX_ROWS)]
        rows.append(kept)
        classes.append(np.full(len(kept), (*labels, OTHER).index(example_set.label)))
        weights_by_clip.append(np.full(len(kept), 1 / len(kept) / clips[example_set.label]))
    inputs = power_normalized(np.concatenate(rows))
    row_weights = np.concatenate(weights_by_clip).astype(np.float32)
    row_weights /= row_weights.sum()
    mean = row_weights @ inputs
    deviation = np.sqrt(row_weights @ (inputs - mean) ** 2)
    deviation += deviation.mean()
    scaled = np.column_stack([(inputs - mean) / deviation, np.ones(len(inputs), np.float32)])
    targets = np.eye(len(labels) + 1, dtype=np.float32)[np.concatenate(classes)]
    weights = _gradient_descent(scaled, targets, row_weights)
    weights[-1, -1] += _OTHER_LOG_PRIOR
    unscaled = weights[:-1] / deviation[:, None]
    return TaughtHead(labels, unscaled, weights[-1] - mean @ unscaled)


def _gradient_descent(inputs: Matrix, targets: Matrix, row_weights: Matrix) -> Matrix:
    weighted = inputs.T * row_weights
    rate = 1 / float(np.linalg.eigvalsh(weighted @ inputs)[-1] / 2 + _WEIGHT_DECAY)
    weights = np.zeros((inputs.shape[1], targets.shape[1]), np.float32)
    velocity = np.zeros_like(weights)
    for _ in range(_STEPS):
        ahead = weights + _MOMENTUM * velocity
        gradient = weighted @ (_softmax(inputs @ ahead) - targets) + _WEIGHT_DECAY * ahead
        velocity = _MOMENTUM * velocity - rate * gradient
        weights = weights + velocity
    return weights


def _softmax(logits: Matrix) -> Matrix:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _classify(head: TaughtHead, example_set: ExampleSet) -> str:
    """The label that a whole clip is most like."""
    mean = _softmax(head.logits(example_set.embeddings)).mean(axis=0)
    return (*head.labels, OTHER)[int(mean.argmax())]


def cross_validate(
    example_sets: Sequence[ExampleSet], everyday: Matrix, folds: int = 5
) -> Counter[tuple[str, str]]:
    """Counts clips by their label and by the prediction of a head that was fitted without them."""
    ordered = sorted(example_sets, key=lambda example_set: example_set.label)
    table: Counter[tuple[str, str]] = Counter()
    for fold in range(min(folds, len(ordered))):
        head = fit([one for n, one in enumerate(ordered) if n % folds != fold], everyday)
        table.update((one.label, _classify(head, one)) for one in ordered[fold::folds])
    return table


def _stamp() -> str:
    return f"{describe().hash}-{_INPUT_VERSION}"


def is_head_current(index: dict[str, Any]) -> bool:
    """If not, the stored head must be fitted again from the stored clips."""
    return bool(index["model"] == _stamp())


def stored_head(index: dict[str, Any]) -> TaughtHead:
    labels, embedding_size = taught_file.labels_in(index), describe().embedding_size
    weights, bias = (np.array(index[name], np.float32) for name in ("weights", "bias"))
    if weights.shape != (embedding_size, len(labels) + 1) or bias.shape != (len(labels) + 1,):
        raise ValueError("its weights have the wrong shape")
    return TaughtHead(labels, weights, bias)


def check_head(head: TaughtHead) -> None:
    """A label that is built in would replace that action's probability, even a fall's."""
    if not head.labels or set(head.labels) & set(ACTIONS):
        raise ValueError("it has no labels of its own")
    if not all((np.abs(array) <= _MAX_WEIGHT).all() for array in (head.weights, head.bias)):
        raise ValueError("it holds impossible weights")


def stored_examples(index: dict[str, Any], archive: zipfile.ZipFile) -> Iterator[Example]:
    for number, clip in enumerate(index["clips"]):
        jpegs = [archive.read(f"{number}/{n}.jpg") for n in range(len(clip["times_s"]))]
        yield Example(clip["label"], clip["aspect"], clip["times_s"], jpegs)


def refuse_newer(path: Path) -> None:
    """A file that is missing or damaged may be replaced."""
    with suppress(taught_file.DamagedError), taught_file.opened(path):
        pass


def save(state_folder: Path, head: TaughtHead, examples: Sequence[Example]) -> None:
    index = {
        "version": VERSION,
        "model": _stamp(),
        "labels": head.labels,
        "weights": head.weights.tolist(),
        "bias": head.bias.tolist(),
        "clips": [{"label": e.label, "aspect": e.aspect, "times_s": e.times_s} for e in examples],
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(INDEX, json.dumps(index))
        for number, example in enumerate(examples):
            for n, jpeg in enumerate(example.jpegs):
                archive.writestr(f"{number}/{n}.jpg", jpeg)
    path = state_folder / TAUGHT_FILE
    try:
        write_atomically(path, content.getvalue())
    except OSError as error:
        raise ApplianceError(f"cannot write {path}: {error.strerror}") from None
