"""Knowledge as two NumPy archives, and back. docs/anomalies.md describes them."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from appliance.anomaly.experience import PEAK_BINS, Experience
from appliance.anomaly.gallery import Gallery, stacked
from appliance.anomaly.grid import CELLS, Counts
from appliance.anomaly.habits import Habits
from appliance.anomaly.likeness import BINS, Likeness
from appliance.anomaly.memory import Knowledge
from appliance.inference.model import describe

VERSION = 1
# Far above any real count, and low enough that their sums stay finite in float32.
MAX_COUNT = 1e24

_COUNTS = ("speeds", "headings", "hours_watched_s", "hours_active_s")
_TOTALS = ("exposure_s", "lessons", "watched_s")

_Archive = Mapping[str, Any]


class DamagedError(Exception):
    pass


class NewerError(Exception):
    pass


def scene_bytes(knowledge: Knowledge) -> bytes:
    incidents = [
        {
            "id": name,
            "marks": {label: f"{bits:x}" for label, bits in each.marks.items()},
            "excess": each.excess,
            "normal": each.pardoned,
        }
        for name, each in knowledge.incidents.items()
    ]
    counts = {name: getattr(knowledge.habits, name).astype(np.float32) for name in _COUNTS}
    return _archive(knowledge.habits.experience, {"incidents": incidents}, counts)


def appearance_bytes(knowledge: Knowledge, model_hash: str) -> bytes:
    gallery, incidents = knowledge.gallery, knowledge.incidents
    owners = [name for name, each in incidents.items() for _ in each.looks]
    looks = stacked(gallery.looks, *(each.looks for each in incidents.values()))
    return _archive(
        gallery.experience,
        {"model": model_hash, "incidents": owners},
        {"looks": looks.astype(np.float16), "weights": gallery.weights},
    )


def read_scene(content: bytes) -> Knowledge:
    with _opened(content) as (header, archive):
        blank = Habits()
        counts = {name: _counts(archive[name], getattr(blank, name).shape) for name in _COUNTS}
        experience = _experience(header, archive, len(blank.experience.peaks))
        incidents = {str(each["id"]): _likeness(each) for each in header["incidents"]}
        return Knowledge(Habits(**counts, experience=experience), incidents=incidents)


def with_appearance(knowledge: Knowledge, content: bytes, model_hash: str) -> Knowledge:
    """Another model's embeddings mean nothing to this one, and are left out."""
    embedding_size = describe().embedding_size
    with _opened(content) as (header, archive):
        if header["model"] != model_hash:
            return knowledge
        looks, owners = archive["looks"].astype(np.float32), np.array(header["incidents"], str)
        is_table = looks.ndim == 2 and (not len(looks) or looks.shape[1] == embedding_size)
        if not is_table or not (np.abs(looks) <= 1).all():
            raise ValueError("its looks are not unit vectors of this model")
        usual, others = np.split(looks, [len(looks) - len(owners)])
        weights = _counts(archive["weights"], (len(usual),))
        incidents = {
            name: replace(each, looks=others[owners == name])
            for name, each in knowledge.incidents.items()
        }
        gallery = Gallery(usual, weights, _experience(header, archive, 1))
        return Knowledge(knowledge.habits, gallery, incidents)


def _archive(experience: Experience, header: _Archive, arrays: _Archive) -> bytes:
    totals = {name: getattr(experience, name) for name in _TOTALS}
    text = json.dumps({"version": VERSION, "ready": experience.progress == 1, **totals, **header})
    file = io.BytesIO()
    np.savez_compressed(
        file, header=np.frombuffer(text.encode(), np.uint8), peaks=experience.peaks, **arrays
    )
    return file.getvalue()


@contextmanager
def _opened(content: bytes) -> Iterator[tuple[_Archive, _Archive]]:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content)) as archive:
            # NumPy may stop short of a member's end, which is where its CRC is checked.
            if zipfile.ZipFile(io.BytesIO(content)).testzip():
                raise ValueError("a checksum is wrong")
            header = json.loads(archive["header"].tobytes())
            if header["version"] > VERSION:
                raise NewerError(f"format {header['version']}, and this one reads {VERSION}")
            yield header, archive
    except NewerError:
        raise
    except Exception as error:
        # Flipped bits surface from zipfile, zlib, tokenize and NumPy as a dozen kinds of error.
        raise DamagedError(str(error) or type(error).__name__) from None


def _experience(header: _Archive, archive: _Archive, cues: int) -> Experience:
    exposure_s, lessons, watched_s = _counts([header[name] for name in _TOTALS], (3,)).tolist()
    peaks = _counts(archive["peaks"], (cues, PEAK_BINS))
    return Experience(peaks, exposure_s, lessons, watched_s, bool(header["ready"]))


def _counts(stored: Any, shape: tuple[int, ...]) -> Counts:
    counts = np.asarray(stored, np.float64)
    if counts.shape != shape or not ((counts >= 0) & (counts <= MAX_COUNT)).all():
        raise ValueError("it holds impossible counts")
    return counts


def _likeness(entry: _Archive) -> Likeness:
    marks = {label: int(digits, 16) for label, digits in entry["marks"].items()}
    if any(bits >> CELLS * BINS[label] for label, bits in marks.items()):
        raise ValueError("it marks cells outside the picture")
    if not 0 <= (excess := float(entry["excess"])) <= MAX_COUNT:
        raise ValueError("it holds an impossible speed")
    return Likeness(marks, excess, pardoned=bool(entry["normal"]))
