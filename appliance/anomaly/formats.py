"""Knowledge as two NumPy archives, and back. docs/anomalies.md describes them."""

import io
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from appliance.anomaly.experience import PEAK_BINS, Experience
from appliance.anomaly.gallery import Gallery, no_looks, stacked
from appliance.anomaly.grid import CELLS, HEADINGS, HOURS, Counts
from appliance.anomaly.habits import Habits
from appliance.anomaly.likeness import Likeness, Marks
from appliance.anomaly.memory import Knowledge

VERSION = 1

_COUNTS = ("speeds", "headings", "hours_watched_s", "hours_active_s")
_TOTALS = ("exposure_s", "lessons", "watched_s")
_MARKS = {"speed": HEADINGS, "direction": HEADINGS, "place": HEADINGS, "hour": HOURS}

_Read = TypeVar("_Read")
_Archive = Mapping[str, Any]


class DamagedError(Exception):
    pass


class NewerError(Exception):
    pass


def scene_bytes(knowledge: Knowledge) -> bytes:
    incidents = knowledge.incidents
    header = [
        {"id": name, "excess": each.excess, "pardoned": each.pardoned}
        for name, each in incidents.items()
    ]
    marks = {cue: np.zeros((len(incidents), CELLS, bins), bool) for cue, bins in _MARKS.items()}
    for row, each in enumerate(incidents.values()):
        for cue, table in marks.items():
            for cell, index in getattr(each, cue):
                table[row, cell, index] = True
    return _archive(
        knowledge.habits.experience,
        {"incidents": header},
        {name: getattr(knowledge.habits, name).astype(np.float32) for name in _COUNTS}
        | {f"incident_{cue}": table for cue, table in marks.items()},
    )


def appearance_bytes(knowledge: Knowledge, model_hash: str) -> bytes:
    gallery = knowledge.gallery
    looks = {name: each.look for name, each in knowledge.incidents.items() if each.look is not None}
    return _archive(
        gallery.experience,
        {"model": model_hash, "incidents": list(looks)},
        {
            "looks": gallery.looks.astype(np.float16),
            "weights": gallery.weights,
            "incident_looks": stacked(*(look[None] for look in looks.values())).astype(np.float16),
        },
    )


def read_scene(content: bytes) -> Knowledge:
    def read(header: _Archive, archive: _Archive) -> Knowledge:
        blank, listed = Habits(), header["incidents"]
        counts = {name: _counts(archive[name], getattr(blank, name).shape) for name in _COUNTS}
        marks = {
            cue: archive[f"incident_{cue}"].reshape(len(listed), CELLS, bins)
            for cue, bins in _MARKS.items()
        }
        incidents = {
            str(each["id"]): Likeness(
                _marks(marks["speed"][row]),
                _marks(marks["direction"][row]),
                _marks(marks["place"][row]),
                _marks(marks["hour"][row]),
                float(each["excess"]),
                pardoned=bool(each["pardoned"]),
            )
            for row, each in enumerate(listed)
        }
        experience = _experience(header, archive, len(blank.experience.peaks))
        return Knowledge(Habits(**counts, experience=experience), incidents=incidents)

    return _opened(content, read)


def with_appearance(knowledge: Knowledge, content: bytes, model_hash: str) -> Knowledge:
    """Another model's embeddings mean nothing to this one, and are left out."""

    def read(header: _Archive, archive: _Archive) -> Knowledge:
        if header["model"] != model_hash:
            return knowledge
        looks = archive["looks"].astype(np.float32)
        if looks.ndim != 2 or not np.isfinite(looks).all():
            raise ValueError("its looks are not a table of numbers")
        weights = _counts(archive["weights"], looks.shape[:1])
        gallery = Gallery(
            looks if len(looks) else no_looks(), weights, _experience(header, archive, 1)
        )
        own = dict(zip(header["incidents"], archive["incident_looks"].astype("f"), strict=True))
        incidents = {
            name: replace(each, look=own.get(name)) for name, each in knowledge.incidents.items()
        }
        return Knowledge(knowledge.habits, gallery, incidents)

    return _opened(content, read)


def _archive(experience: Experience, header: _Archive, arrays: _Archive) -> bytes:
    totals = {name: getattr(experience, name) for name in _TOTALS}
    text = json.dumps({"version": VERSION, "ready": experience.progress == 1, **totals, **header})
    file = io.BytesIO()
    np.savez_compressed(
        file, header=np.frombuffer(text.encode(), np.uint8), peaks=experience.peaks, **arrays
    )
    return file.getvalue()


def _opened(content: bytes, read: Callable[[_Archive, _Archive], _Read]) -> _Read:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content)) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["version"] > VERSION:
                raise NewerError(f"format {header['version']}, and this one reads {VERSION}")
            return read(header, archive)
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
    if counts.shape != shape or not (np.isfinite(counts) & (counts >= 0)).all():
        raise ValueError("it holds impossible counts")
    return counts


def _marks(table: Any) -> Marks:
    return frozenset((cell, index) for cell, index in np.argwhere(table).tolist())
