"""A camera's stored marks, and listing and undoing them whether or not the service runs.

An action's mark is a file, `marks/<event id>.json`, and deleting that undoes it. `marks/recent/`
holds the events that can still be marked. An anomaly's mark is a part of the learnt scene.
"""

import base64
import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np

from appliance.anomaly.model import SceneStatistics, Signature
from appliance.anomaly.store import SceneStore
from appliance.errors import ApplianceError, NewerFormatError
from appliance.events import ROUTINE_ACTIONS, time_of_id, title, utc_text
from appliance.geometry import Box
from appliance.inference.model import describe
from appliance.rules.marks import MAX_BRIEF_S, MAX_MARKS, Marks, Movement
from appliance.storage import write_atomically

VERSION = 1

Movements = Mapping[str, Movement]


@dataclass(frozen=True)
class Mark:
    """As it is listed."""

    id: str
    """Of its event."""
    time: str | None
    """When that event was decided, in UTC."""
    title: str
    box: list[float] | None
    is_active: bool
    """False if it is only embeddings, and another model made them."""


class _Folder:
    """A file for each movement."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.stored: dict[str, Movement] = {}
        """What this object has read or written."""
        self._damaged: list[Path] = []

    def ids(self) -> list[str]:
        """Oldest first."""
        try:
            paths = list(self._path.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(path.stem for path in paths if path.suffix == ".json")

    def load(self, report_problem: Callable[[str], None]) -> dict[str, Movement]:
        for event_id in self.ids():
            path = self._file(event_id)
            try:
                self.stored[event_id] = _decode(path.read_bytes())
            except FileNotFoundError:
                continue
            except (OSError, NewerFormatError) as error:
                report_problem(f"{path} cannot be used ({error}), and is left as it is")
            except (ValueError, LookupError, TypeError):
                report_problem(f"{path} is damaged, so that movement may alarm again")
                self._damaged.append(path)
        return dict(self.stored)

    def is_current(self, movements: Movements) -> bool:
        return movements == self.stored and not self._damaged

    def write(self, movements: Movements) -> None:
        while self._damaged:
            with suppress(FileNotFoundError):
                (path := self._damaged.pop()).replace(path.with_suffix(".damaged"))
        for event_id, movement in movements.items():
            if movement is not self.stored.get(event_id):
                write_atomically(self._file(event_id), _encode(movement))
                self.stored[event_id] = movement
        for event_id in self.stored.keys() - movements.keys():
            self.remove(event_id)

    def remove(self, event_id: str) -> None:
        self._file(event_id).unlink(missing_ok=True)
        self.stored.pop(event_id, None)

    def _file(self, event_id: str) -> Path:
        return self._path / f"{event_id}.json"


class MarkStore:
    """For one thread at a time."""

    def __init__(self, state_folder: Path) -> None:
        self._marked = _Folder(state_folder / "marks")
        self._recent = _Folder(state_folder / "marks" / "recent")

    def load(self, report_problem: Callable[[str], None]) -> Marks:
        """Writes nothing and never raises."""
        marks = Marks(describe().hash)
        try:
            marks.marked = dict(list(self._marked.load(report_problem).items())[-MAX_MARKS:])
            marks.recent = self._recent.load(report_problem)
        except OSError as error:
            report_problem(f"cannot read {error.filename}: {error.strerror}; marks are not applied")
        return marks

    def has_work(self, marks: Marks) -> bool:
        """Any mark may have been undone."""
        is_current = self._marked.is_current({}) and self._recent.is_current(_stored(marks.recent))
        return bool(marks.marked) or not is_current

    def save(self, marked: Movements, recent: Movements) -> set[str]:
        """Returns the ids of the marks that were undone since it stored them."""
        undone = self._marked.stored.keys() - self._marked.ids()
        self._recent.write(_stored(recent))
        kept = {key: each for key, each in marked.items() if key not in undone}
        self._marked.write(kept)
        return undone


def list_marks(state_folder: Path) -> list[Mark]:
    """Newest first. What cannot be read is not applied either, and is left out."""
    model = describe().hash
    actions = [
        Mark(
            event_id,
            _time(event_id),
            each.label if len(each.boxes) else "lying still",
            each.box.as_list(),
            each.model == model or not len(each.boxes),
        )
        for event_id, each in MarkStore(state_folder).load(lambda _: None).marked.items()
    ]
    incidents = SceneStore(state_folder, model).load().known.incidents
    anomalies = [_anomaly_mark(key, each) for key, each in incidents.items() if each.is_normal]
    return sorted(actions + anomalies, key=lambda mark: mark.id, reverse=True)


def undo_mark(state_folder: Path, event_id: str) -> bool:
    """False if there is no such mark. A running service follows within seconds."""
    folder = _Folder(state_folder / "marks")
    try:
        if event_id in folder.ids():
            folder.remove(event_id)
            return True
    except OSError as error:
        raise ApplianceError(f"cannot change {error.filename}: {error.strerror}") from None
    store = SceneStore(state_folder, describe().hash)
    scene = store.load()
    signature = scene.known.incidents.get(event_id)
    if not (signature and signature.is_normal):
        return False
    scene.add(SceneStatistics(incidents={event_id: replace(signature, is_normal=False)}))
    store.save(scene)
    return True


def _stored(recent: Movements) -> Movements:
    """Walks and runs are too frequent for a write each."""
    return {key: each for key, each in recent.items() if each.label not in ROUTINE_ACTIONS}


def _anomaly_mark(event_id: str, signature: Signature) -> Mark:
    labels = [*signature.marks, *(["appearance"] if len(signature.embeddings) else [])]
    box = signature.box()
    name = title("anomaly", " and ".join(labels or ["appearance"]))
    return Mark(event_id, _time(event_id), name, box.as_list() if box else None, bool(labels))


def _time(event_id: str) -> str | None:
    unix_s = time_of_id(event_id)
    return None if unix_s is None else utc_text(unix_s)


def _encode(movement: Movement) -> bytes:
    stored = {
        "version": VERSION,
        "label": movement.label,
        "model": movement.model,
        "box": [round(float(value), 4) for value in astuple(movement.box)],
        "down_s": movement.down_s,
        "boxes": movement.boxes.astype(float).round(4).tolist(),
        "embeddings": base64.b64encode(movement.embeddings.astype("<f2").tobytes()).decode(),
    }
    return json.dumps(stored).encode()


def _decode(content: bytes) -> Movement:
    stored = json.loads(content)
    if stored["version"] > VERSION:
        raise NewerFormatError("a newer release wrote it")
    movement = Movement(str(stored["label"]), Box(*map(float, stored["box"])), str(stored["model"]))
    if count := len(stored["boxes"]):
        boxes = np.array(stored["boxes"], np.float32).reshape(count, 4)
        embeddings = np.frombuffer(base64.b64decode(stored["embeddings"]), "<f2")
        width = describe().embedding_size if movement.model == describe().hash else -1
        rows = embeddings.astype(np.float32).reshape(count, width)
        # A longer row would match everything.
        if not ((np.linalg.norm(rows, axis=1) <= 1.01).all() and np.isfinite(boxes).all()):
            raise ValueError("impossible samples")
        movement = replace(movement, boxes=boxes, embeddings=rows)
    if stored["down_s"] is not None:
        if not 0 <= stored["down_s"] <= MAX_BRIEF_S:
            raise ValueError("an impossible time")
        movement = replace(movement, down_s=float(stored["down_s"]))
    if not all(map(math.isfinite, astuple(movement.box))):
        raise ValueError("an impossible box")
    return movement
