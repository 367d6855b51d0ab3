"""Fits the head for taught actions: a softmax regression on a few hundred rows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from appliance.inference.examples import Lesson
from appliance.inference.heads import Matrix, TaughtHead

OTHER = "other"
_DECAY = 0.005
_STEPS = 200
_MOMENTUM = 0.9
# Rows of one clip are much alike, so a long clip is thinned to this many.
_MOST_ROWS = 60


def fit(lessons: Sequence[Lesson], everyday: Matrix) -> TaughtHead:
    labels = tuple(sorted({lesson.label for lesson in lessons} - {OTHER}))
    lessons = [*(lesson for lesson in lessons if len(lesson.summaries))]
    clips = Counter(lesson.label for lesson in lessons)
    rows, classes = [everyday], [np.full(len(everyday), len(labels))]
    shares = [np.full(len(everyday), 1 / len(everyday))]
    for lesson in lessons:
        kept = lesson.summaries[:: -(-len(lesson.summaries) // _MOST_ROWS)]
        rows.append(kept)
        classes.append(np.full(len(kept), (*labels, OTHER).index(lesson.label)))
        shares.append(np.full(len(kept), 1 / len(kept) / clips[lesson.label]))
    inputs, share = np.concatenate(rows), np.concatenate(shares).astype(np.float32)
    share /= share.sum()
    mean = share @ inputs
    spread = np.sqrt(share @ (inputs - mean) ** 2)
    spread += spread.mean()
    scaled = np.column_stack([(inputs - mean) / spread, np.ones(len(inputs), np.float32)])
    targets = np.eye(len(labels) + 1, dtype=np.float32)[np.concatenate(classes)]
    weights = _descend(scaled, targets, share)
    unscaled = weights[:-1] / spread[:, None]
    return TaughtHead(labels, unscaled, weights[-1] - mean @ unscaled)


def _descend(inputs: Matrix, targets: Matrix, share: Matrix) -> Matrix:
    weighted = inputs.T * share
    rate = 1 / float(np.linalg.eigvalsh(weighted @ inputs)[-1] / 2 + _DECAY)
    weights = np.zeros((inputs.shape[1], targets.shape[1]), np.float32)
    velocity = np.zeros_like(weights)
    for _ in range(_STEPS):
        ahead = weights + _MOMENTUM * velocity
        gradient = weighted @ (_probabilities(inputs @ ahead) - targets) + _DECAY * ahead
        velocity = _MOMENTUM * velocity - rate * gradient
        weights = weights + velocity
    return weights


def _probabilities(logits: Matrix) -> Matrix:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def verdict(head: TaughtHead, lesson: Lesson) -> str:
    """The label that a whole clip is most like."""
    mean = _probabilities(lesson.summaries @ head.weights + head.bias).mean(axis=0)
    return (*head.labels, OTHER)[int(mean.argmax())]


def cross_validate(
    lessons: Sequence[Lesson], everyday: Matrix, folds: int = 5
) -> Counter[tuple[str, str]]:
    """Counts clips by their label and by the verdict of a head that was fitted without them."""
    ordered = sorted(lessons, key=lambda lesson: lesson.label)
    table: Counter[tuple[str, str]] = Counter()
    for fold in range(min(folds, len(ordered))):
        head = fit([one for n, one in enumerate(ordered) if n % folds != fold], everyday)
        table.update((one.label, verdict(head, one)) for one in ordered[fold::folds])
    return table
