"""Actions that a user has taught, kept in one file with the clips that taught them.

The head is only valid for the model whose hash it carries. After an upgrade it is fitted again
from the clips.

Fits the head for taught actions: a softmax regression on a few hundred rows.

A clip that teaches an action, and what the network makes of it.
"""

import io
import json
import os
import zipfile
from collections import Counter, defaultdict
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
from appliance.inference.crops import FrameBuffer, Picture
from appliance.inference.following import change_within, follow
from appliance.inference.group_roi import GroupStream
from appliance.inference.heads import ACTIONS, Heads, Matrix, TaughtHead
from appliance.inference.model import Accelerator, Embedding, describe
from appliance.inference.stream import WARM_SAMPLES, Stream
from appliance.inference.taught_file import INDEX, VERSION
from appliance.motion.gate import next_look_s
from appliance.storage import write_atomically

# Tracks with less of the movement than this share of the busiest one's are bystanders.
_MAIN_SHARE = 0.5
_MAX_TRACKS = 4
_JPEG_QUALITY = 90


@dataclass(frozen=True, eq=False)
class Example:
    label: str
    aspect: float
    times_s: list[float]
    jpegs: list[bytes]

    @classmethod
    def record(cls, label: str, frames: Iterable[Frame]) -> "Example":
        """Keeps what the pipeline could use: grey, small, and no faster than the gate looks."""
        aspect, times_s, jpegs = 1.0, cast(list[float], []), []
        for frame in frames:
            if not times_s or frame.time_s >= next_look_s(times_s[-1]):
                quality = cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY
                jpegs.append(cv2.imencode(".jpg", Picture.of(frame).luma, quality)[1].tobytes())
                times_s.append(frame.time_s)
                aspect = frame.aspect
        return cls(label, aspect, times_s, jpegs)

    def frames(self, mirrored: bool) -> Iterator[Frame]:
        for time_s, jpeg in zip(self.times_s, self.jpegs, strict=True):
            luma = cast(Image, cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE))
            luma = cast(Image, cv2.flip(luma, 1)) if mirrored else luma
            pixel_aspect = self.aspect * luma.shape[0] / luma.shape[1]
            yield Frame(luma, time_s, luma.copy, pixel_aspect=pixel_aspect)


@dataclass(frozen=True, eq=False)
class ExampleSet:
    label: str
    summaries: Matrix
    """A row for each sample of the clip's main movers, as filmed and mirrored. It may be empty."""


def summarise(example: Example, accelerator: Accelerator) -> ExampleSet:
    rows = [row for flip in (False, True) for row in _main_movers(example, flip, accelerator)]
    return ExampleSet(example.label, np.array(rows, np.float32))


def _main_movers(example: Example, mirrored: bool, accelerator: Accelerator) -> list[Embedding]:
    ring, heads, group = FrameBuffer(), Heads.shipped(), GroupStream()
    together: list[Embedding] = []
    streams: dict[int, Stream] = defaultdict(Stream)
    summaries: dict[int, list[Embedding]] = defaultdict(list)
    movement: dict[int, float] = defaultdict(float)
    for frame, motion, tracks in follow(example.frames(mirrored)):
        is_tick = ring.add(frame, motion.is_unchanged)
        for track in tracks:
            streams[track.id].trajectory.add(frame.time_s, track.box, frame.aspect)
            movement[track.id] += change_within(motion, track.box)
        if not is_tick:
            continue
        busiest = sorted(tracks, key=lambda track: -movement[track.id])[:_MAX_TRACKS]
        sampled = [(track, streams[track.id], summaries[track.id]) for track in busiest]
        group.follow(tracks, frame.time_s, frame.aspect)
        sampled += [(group.track, group.stream, together)] if group.track else []
        for track, stream, rows in sampled:
            for tick in stream.unseen(ring, WARM_SAMPLES):
                stream.sample(tick, accelerator, heads, moving=True)
            if stream.is_warm and not track.hidden and frame.time_s - track.moved_s < 1.0:
                rows.append(stream.summary)
    most = max((movement[key] for key, rows in summaries.items() if rows), default=0.0)
    return together + [
        row
        for key, rows in summaries.items()
        if movement[key] >= _MAIN_SHARE * most
        for row in rows
    ]


OTHER = "other"
_DECAY = 0.005
_STEPS = 200
_MOMENTUM = 0.9
# Rows of one clip are much alike, so a long clip is thinned to this many.
_MAX_ROWS = 60


def fit(lessons: Sequence[ExampleSet], everyday: Matrix) -> TaughtHead:
    labels = tuple(sorted({lesson.label for lesson in lessons} - {OTHER}))
    lessons = [*(lesson for lesson in lessons if len(lesson.summaries))]
    clips = Counter(lesson.label for lesson in lessons)
    rows, classes = [everyday], [np.full(len(everyday), len(labels))]
    shares = [np.full(len(everyday), 1 / len(everyday))]
    for lesson in lessons:
        kept = lesson.summaries[:: -(-len(lesson.summaries) // _MAX_ROWS)]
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


def verdict(head: TaughtHead, lesson: ExampleSet) -> str:
    """The label that a whole clip is most like."""
    mean = _probabilities(lesson.summaries @ head.weights + head.bias).mean(axis=0)
    return (*head.labels, OTHER)[int(mean.argmax())]


def cross_validate(
    lessons: Sequence[ExampleSet], everyday: Matrix, folds: int = 5
) -> Counter[tuple[str, str]]:
    """Counts clips by their label and by the verdict of a head that was fitted without them."""
    ordered = sorted(lessons, key=lambda lesson: lesson.label)
    table: Counter[tuple[str, str]] = Counter()
    for fold in range(min(folds, len(ordered))):
        head = fit([one for n, one in enumerate(ordered) if n % folds != fold], everyday)
        table.update((one.label, verdict(head, one)) for one in ordered[fold::folds])
    return table


TAUGHT_FILE = taught_file.NAME
# Far above any fitted weight, and low enough that logits stay finite in float32.
_MAX_WEIGHT = 1e12


def load_heads(state_folder: Path | None, accelerator: Accelerator) -> Heads:
    """The shipped heads, with whatever this camera was taught. It writes nothing.

    Whatever is wrong with the file, only ApplianceError is raised.
    """
    shipped = Heads.shipped()
    if state_folder is None or not os.path.lexists(path := state_folder / TAUGHT_FILE):
        return shipped
    model = describe()
    with taught_file.opened(path) as (index, archive):
        if index["model"] == model.hash:
            return replace(shipped, taught=_head(index, model.embedding_size))
        examples = [_example(archive, number, clip) for number, clip in enumerate(index["clips"])]
        lessons = [summarise(example, accelerator) for example in examples]
        return replace(shipped, taught=_checked(fit(lessons, shipped.everyday)))


def _head(index: dict[str, Any], embedding_size: int) -> TaughtHead:
    labels = taught_file.labels_in(index)
    weights, bias = (np.array(index[name], np.float32) for name in ("weights", "bias"))
    if weights.shape != (embedding_size, len(labels) + 1) or bias.shape != (len(labels) + 1,):
        raise ValueError("its weights have the wrong shape")
    return _checked(TaughtHead(labels, weights, bias))


def _checked(head: TaughtHead) -> TaughtHead:
    """A label that is built in would replace that action's probability, even a fall's."""
    if not head.labels or set(head.labels) & set(ACTIONS):
        raise ValueError("it has no labels of its own")
    if not all((np.abs(array) <= _MAX_WEIGHT).all() for array in (head.weights, head.bias)):
        raise ValueError("it holds impossible weights")
    return head


def _example(archive: zipfile.ZipFile, number: int, clip: dict[str, Any]) -> Example:
    jpegs = [archive.read(f"{number}/{n}.jpg") for n in range(len(clip["times_s"]))]
    return Example(clip["label"], clip["aspect"], clip["times_s"], jpegs)


def refuse_newer(path: Path) -> None:
    """A file that is missing or damaged may be replaced."""
    with suppress(taught_file.DamagedError), taught_file.opened(path):
        pass


def save(state_folder: Path, head: TaughtHead, examples: Sequence[Example]) -> None:
    index = {
        "version": VERSION,
        "model": describe().hash,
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
