"""Actions that a user has taught, kept in one file with the clips that taught them.

The head is only valid for the model whose hash it carries. After an upgrade it is fitted again
from the clips.
"""

import io
import json
import os
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from appliance.errors import ApplianceError
from appliance.inference import taught_file
from appliance.inference.accelerator import Accelerator
from appliance.inference.examples import Example, summarise
from appliance.inference.fitting import fit
from appliance.inference.heads import ACTIONS, Heads, TaughtHead
from appliance.inference.model import describe
from appliance.inference.taught_file import INDEX, VERSION
from appliance.storage import write_atomically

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
