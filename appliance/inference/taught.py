"""Actions that a user has taught, kept in one file with the clips that taught them.

The head is only valid for the model whose hash it carries. After an upgrade it is fitted again
from the clips.
"""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from appliance.errors import ApplianceError
from appliance.inference.accelerator import Accelerator
from appliance.inference.examples import Example, summarise
from appliance.inference.fitting import fit
from appliance.inference.heads import Heads, TaughtHead
from appliance.inference.model import describe
from appliance.storage import write_atomically

TAUGHT_FILE = "taught.zip"
VERSION = 1
_INDEX = "index.json"


def load_heads(state_folder: Path | None, accelerator: Accelerator) -> Heads:
    """The shipped heads, with whatever this camera was taught. It writes nothing."""
    shipped = Heads.shipped()
    if state_folder is None or not (path := state_folder / TAUGHT_FILE).exists():
        return shipped
    refuse_newer(path)
    try:
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read(_INDEX))
            if index["model"] == describe().hash:
                weights, bias = (np.array(index[name], np.float32) for name in ("weights", "bias"))
                return replace(shipped, taught=TaughtHead(tuple(index["labels"]), weights, bias))
            examples = [
                Example(
                    clip["label"],
                    clip["aspect"],
                    clip["times_s"],
                    [archive.read(f"{number}/{n}.jpg") for n in range(len(clip["times_s"]))],
                )
                for number, clip in enumerate(index["clips"])
            ]
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise ApplianceError(
            f"{path} cannot be read ({error}); run appliance teach again"
        ) from None
    lessons = [summarise(example, accelerator) for example in examples]
    return replace(shipped, taught=fit(lessons, shipped.everyday))


def refuse_newer(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            version = json.loads(archive.read(_INDEX))["version"]
    except (OSError, ValueError, KeyError, zipfile.BadZipFile):
        return
    if version > VERSION:
        raise ApplianceError(f"{path} was written by a newer release; upgrade, or remove it")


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
        archive.writestr(_INDEX, json.dumps(index))
        for number, example in enumerate(examples):
            for n, jpeg in enumerate(example.jpegs):
                archive.writestr(f"{number}/{n}.jpg", jpeg)
    path = state_folder / TAUGHT_FILE
    try:
        write_atomically(path, content.getvalue())
    except OSError as error:
        raise ApplianceError(f"cannot write {path}: {error.strerror}") from None
