"""The scene model on disk: three NumPy archives, which docs/anomalies.md describes.

The service and `learn` may both add to them. A save takes a file lock, reads what is there and
merges what is unsaved into it, so that neither loses the other's updates.
"""

import errno
import fcntl
import io
import json
import logging
import os
import time
import weakref
import zipfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from appliance.anomaly.cues import CELLS, KINDS, PEAK_BINS, Counts
from appliance.anomaly.model import (
    BINS,
    Gallery,
    KindHistograms,
    MotionHistograms,
    PeakStatistics,
    SceneModel,
    SceneStatistics,
    Signature,
    stack_embeddings,
)
from appliance.errors import ApplianceError, NewerFormatError
from appliance.inference.model import describe
from appliance.storage import make_private_folder, write_atomically

log = logging.getLogger(__name__)

VERSION = 1
# Far above any real count, and low enough that their sums stay finite in float32.
MAX_COUNT = 1e24

# SD cards wear out, and an hour's learning is little to lose.
SAVE_EVERY_S = 3600.0
RETRY_S = 300.0
# Makes the next `maintain` look at the files.
_STALE = (-1, -1)
MAX_PROBLEMS = 20

_COUNTS = ("speeds", "headings", "hours_watched_s", "hours_active_s")

_Archive = Mapping[str, Any]


class DamagedError(Exception):
    """The file's content cannot be used."""


def encode_scene(statistics: SceneStatistics) -> bytes:
    incidents = [
        {
            "id": name,
            "marks": {label: f"{bits:x}" for label, bits in each.marks.items() if label != "kind"},
            "excess": each.excess,
            "normal": each.is_normal,
        }
        for name, each in statistics.incidents.items()
    ]
    counts = {name: getattr(statistics.histograms, name).astype(np.float32) for name in _COUNTS}
    return _archive_bytes(statistics.histograms.peak_statistics, {"incidents": incidents}, counts)


def encode_appearance(statistics: SceneStatistics, model_hash: str) -> bytes:
    gallery, incidents = statistics.gallery, statistics.incidents
    owners = [name for name, each in incidents.items() for _ in each.embeddings]
    embeddings = stack_embeddings(
        gallery.embeddings, *(each.embeddings for each in incidents.values())
    )
    return _archive_bytes(
        gallery.peak_statistics,
        {"model": model_hash, "incidents": owners},
        {"looks": embeddings.astype(np.float16), "weights": gallery.weights},
    )


def encode_kinds(statistics: SceneStatistics) -> bytes:
    kinds, incidents = statistics.kinds, statistics.incidents.items()
    marks = {name: f"{each.marks['kind']:x}" for name, each in incidents if "kind" in each.marks}
    visits = kinds.visits.astype(np.float32)
    return _archive_bytes(kinds.peak_statistics, {"marks": marks}, {"visits": visits})


def decode_scene(content: bytes) -> SceneStatistics:
    with _open_archive(content) as (header, archive):
        empty = MotionHistograms()
        counts = {
            name: _checked_counts(archive[name], getattr(empty, name).shape) for name in _COUNTS
        }
        peak_statistics = _read_peaks(header, archive, len(empty.peak_statistics.peaks))
        incidents = {str(each["id"]): _read_signature(each) for each in header["incidents"]}
        return SceneStatistics(
            MotionHistograms(**counts, peak_statistics=peak_statistics), incidents=incidents
        )


def decode_appearance(
    statistics: SceneStatistics, content: bytes, model_hash: str
) -> SceneStatistics:
    """Adds the embeddings to `statistics`, unless they are another model's and so mean nothing."""
    embedding_size = describe().embedding_size
    with _open_archive(content) as (header, archive):
        if header["model"] != model_hash:
            return statistics
        embeddings, owners = archive["looks"].astype(np.float32), np.array(header["incidents"], str)
        is_table = embeddings.ndim == 2 and (
            not len(embeddings) or embeddings.shape[1] == embedding_size
        )
        if not is_table or not (np.abs(embeddings) <= 1).all():
            raise ValueError("its embeddings are not unit vectors of this model")
        common, others = np.split(embeddings, [len(embeddings) - len(owners)])
        weights = _checked_counts(archive["weights"], (len(common),))
        incidents = {
            name: replace(each, embeddings=others[owners == name])
            for name, each in statistics.incidents.items()
        }
        gallery = Gallery(common, weights, _read_peaks(header, archive, 1))
        return replace(statistics, gallery=gallery, incidents=incidents)


def decode_kinds(statistics: SceneStatistics, content: bytes) -> SceneStatistics:
    """Adds the counts of kinds, and their marks, to `statistics`."""
    with _open_archive(content) as (header, archive):
        visits = _checked_counts(archive["visits"], (CELLS, len(KINDS)))
        incidents = dict(statistics.incidents)
        for name in incidents.keys() & header["marks"].keys():
            marks = {**incidents[name].marks, **_read_marks({"kind": header["marks"][name]})}
            incidents[name] = replace(incidents[name], marks=marks)
        kinds = KindHistograms(visits, _read_peaks(header, archive, 1))
        return replace(statistics, kinds=kinds, incidents=incidents)


def _archive_bytes(peak_statistics: PeakStatistics, header: _Archive, arrays: _Archive) -> bytes:
    totals = {
        "exposure_s": peak_statistics.exposure_s,
        "lessons": peak_statistics.windows,
        "watched_s": peak_statistics.watched_s,
    }
    text = json.dumps(
        {"version": VERSION, "ready": peak_statistics.progress == 1, **totals, **header}
    )
    file = io.BytesIO()
    np.savez_compressed(
        file, header=np.frombuffer(text.encode(), np.uint8), peaks=peak_statistics.peaks, **arrays
    )
    return file.getvalue()


@contextmanager
def _open_archive(content: bytes) -> Iterator[tuple[_Archive, _Archive]]:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content)) as archive:
            # NumPy may stop short of a member's end, which is where its CRC is checked.
            if zipfile.ZipFile(io.BytesIO(content)).testzip():
                raise ValueError("a checksum is wrong")
            header = json.loads(archive["header"].tobytes())
            if header["version"] > VERSION:
                raise NewerFormatError(f"format {header['version']}, and this one reads {VERSION}")
            yield header, archive
    except NewerFormatError:
        raise
    except Exception as error:
        # Flipped bits surface from zipfile, zlib, tokenize and NumPy as a dozen kinds of error.
        raise DamagedError(str(error) or type(error).__name__) from None


def _read_peaks(header: _Archive, archive: _Archive, cues: int) -> PeakStatistics:
    totals = header["exposure_s"], header["lessons"], header["watched_s"]
    exposure_s, windows, watched_s = _checked_counts(totals, (3,)).tolist()
    peaks = _checked_counts(archive["peaks"], (cues, PEAK_BINS))
    return PeakStatistics(peaks, exposure_s, windows, watched_s, bool(header["ready"]))


def _checked_counts(stored: Any, shape: tuple[int, ...]) -> Counts:
    counts = np.asarray(stored, np.float64)
    if counts.shape != shape or not ((counts >= 0) & (counts <= MAX_COUNT)).all():
        raise ValueError("it holds impossible counts")
    return counts


def _read_marks(stored: _Archive) -> dict[str, int]:
    marks = {label: int(digits, 16) for label, digits in stored.items()}
    if any(bits >> CELLS * BINS[label] for label, bits in marks.items()):
        raise ValueError("it marks cells outside the picture")
    return marks


def _read_signature(entry: _Archive) -> Signature:
    if not 0 <= (excess := float(entry["excess"])) <= MAX_COUNT:
        raise ValueError("it holds an impossible speed")
    return Signature(_read_marks(entry["marks"]), excess, is_normal=bool(entry["normal"]))


class _OpenFolder:
    """Keeps a folder open, so that one made in its place cannot be given the same inode."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        weakref.finalize(self, os.close, self._descriptor)

    @property
    def was_replaced(self) -> bool:
        return not os.path.samestat(os.fstat(self._descriptor), self._path.stat())


class SceneStore:
    """For one thread at a time, except that any may call `take_problems`."""

    def __init__(
        self, state_folder: Path, model_hash: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._state_folder = state_folder
        self._folder = state_folder / "anomaly"
        self._scene = self._folder / "scene.npz"
        self._appearance = self._folder / "appearance.npz"
        self._kinds = self._folder / "kinds.npz"
        self._model_hash = model_hash
        self._clock = clock
        self._due_s = clock() + SAVE_EVERY_S
        self._not_before_s = clock()
        self._stamp: tuple[int, int] | None = None
        """Of the scene file that the model was last merged with."""
        self._open_folder: _OpenFolder | None = None
        self._problems: deque[str] = deque(maxlen=MAX_PROBLEMS)
        self._reported: set[str] = set()
        """Since the last good save, so that a lasting fault is reported once."""

    def take_problems(self) -> list[str]:
        """What was found damaged, lost or unusable since the last call, one sentence each."""
        return [self._problems.popleft() for _ in range(len(self._problems))]

    def load(self) -> SceneModel:
        """Writes nothing and never raises. What cannot be read is a problem, and is left out."""
        try:
            stamp = self._current_stamp()
            stored, damage = self._read()
            self._open_folder = _OpenFolder(self._state_folder) if stamp else None
        except (OSError, ApplianceError) as error:
            self._report(self._error_text(error), "; anomaly detection starts without it")
            return SceneModel()
        for path, fault in damage.items():
            self._report(f"{path} is damaged ({fault})", ", so what it held must be learnt again")
        self._stamp = _STALE if damage else stamp
        return SceneModel(stored)

    def maintain(self, model: SceneModel) -> None:
        """Picks up what `learn` wrote, and saves when it is time. It never raises."""
        now_s = self._clock()
        if now_s < self._not_before_s:
            return
        incidents = model.unsaved.incidents.values() if model.unsaved else ()
        is_urgent = model.is_reset or any(each.is_normal for each in incidents)
        try:
            if is_urgent or now_s >= self._due_s or self._current_stamp() != self._stamp:
                self.save(model)
        except (OSError, ApplianceError) as error:
            self._report(self._error_text(error))
            self._not_before_s = now_s + RETRY_S

    def save(self, model: SceneModel) -> None:
        """Adds what is unsaved to whatever is on disk by now, and gives the model the sum."""
        try:
            with self._locked():
                stored, damage = self._read()
                for path, fault in damage.items():
                    aside = _set_aside(path)
                    log.warning("%s is set aside as %s", path, aside.name)
                    self._report(f"{path} is damaged ({fault})", ", and is written again")
                is_lost = self._is_lost()
                if is_lost:
                    self._report(
                        f"{self._state_folder} was deleted",
                        "; the learnt scene is written again, but any taught actions are gone",
                    )
                statistics = model.known if damage or is_lost else model.merged_into(stored)
                if model.unsaved or damage or is_lost:
                    content = encode_appearance(statistics, self._model_hash)
                    write_atomically(self._appearance, content)
                    write_atomically(self._kinds, encode_kinds(statistics))
                    write_atomically(self._scene, encode_scene(statistics))
                self._stamp = self._current_stamp()
                self._open_folder = _OpenFolder(self._state_folder) if self._stamp else None
        except OSError as error:
            raise ApplianceError(self._error_text(error)) from None
        model.mark_saved(statistics)
        self._due_s = self._clock() + SAVE_EVERY_S
        self._reported.clear()

    def _is_lost(self) -> bool:
        """Deleting the `anomaly` folder alone is no loss: it is how a user starts afresh."""
        return (
            self._open_folder is not None
            and self._open_folder.was_replaced
            and not self._scene.exists()
        )

    def _report(self, fault: str, consequence: str = "") -> None:
        if fault not in self._reported:
            self._reported.add(fault)
            self._problems.append(fault + consequence)
            log.warning("%s%s", fault, consequence)

    def _read(self) -> tuple[SceneStatistics, dict[Path, str]]:
        """What is stored, and what is wrong with each file that could not be used."""
        statistics, damage = SceneStatistics(), {}
        for path in filter(Path.exists, (self._scene, self._appearance, self._kinds)):
            try:
                content = _read_bytes(path)
                if path == self._scene:
                    statistics = decode_scene(content)
                elif path == self._kinds:
                    statistics = decode_kinds(statistics, content)
                else:
                    statistics = decode_appearance(statistics, content, self._model_hash)
            except DamagedError as error:
                damage[path] = str(error)
            except NewerFormatError as error:
                raise ApplianceError(
                    f"{path} is from a newer release ({error}) and is left as it is; "
                    "upgrade appliance, or remove the file to learn afresh"
                ) from None
        return statistics, damage

    def _current_stamp(self) -> tuple[int, int] | None:
        try:
            status = self._scene.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns

    @contextmanager
    def _locked(self) -> Iterator[None]:
        make_private_folder(self._folder)
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _error_text(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"cannot use {self._folder} for what is learnt: {error.strerror}"
        return str(error)


def _read_bytes(path: Path) -> bytes:
    """Other errors, such as a lack of permission, may pass and leave the file as good as ever."""
    if not path.is_file():
        raise DamagedError("it is not a file")
    try:
        return path.read_bytes()
    except OSError as error:
        # ext4 gives the last two for a bad checksum and a corrupt inode.
        if error.errno in (errno.EIO, errno.EBADMSG, errno.EUCLEAN):
            raise DamagedError(error.strerror) from None
        raise


def _set_aside(path: Path) -> Path:
    """A folder can neither replace nor be replaced, so it gets a name of its own."""
    aside = path.with_suffix(".damaged")
    if path.is_dir() or aside.is_dir():
        aside = path.with_suffix(f".{path.stat().st_ino}.damaged")
    return path.replace(aside)
