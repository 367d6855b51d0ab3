"""A month of a simulated walkway: nothing may grow, and false alarms keep to their rate."""

import pickle
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from appliance.anomaly.store import SceneStore
from tests.accuracy.figure import Figure
from tests.accuracy.walkway import Walkway


@dataclass(frozen=True)
class _Day:
    cpu_per_sample_s: float
    held_mb: float
    resident_mb: float
    stored_mb: float
    alarms: int


def measure(quick: bool) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        walkway, store = Walkway(), SceneStore(Path(folder), "simulated")
        days = [_live(walkway, store, Path(folder)) for _ in range(5 if quick else 30)]
    walkway.live(12)
    found = len(walkway.cross(haste=3))
    # The first two days fill the gallery of embeddings.
    third = (len(days) - 2) // 3
    early, late = days[2 : 2 + third], days[-third:]
    cpu_early, cpu_late = (
        statistics.median(day.cpu_per_sample_s for day in part) for part in (early, late)
    )
    figures = [
        Figure("largest state, MB", max(day.stored_mb for day in days), detail=f"{len(days)} days"),
        Figure("most held by the rule, MB", max(day.held_mb for day in days)),
        Figure("resident growth, MB", days[-1].resident_mb - days[2].resident_mb),
        Figure("false alarms a day", statistics.mean(day.alarms for day in days[1:])),
        Figure("missing or extra events for a runner afterwards", abs(found - 1)),
    ]
    # One day against another is mostly timing noise.
    growth = [] if quick else [Figure("CPU a sample, last days over first", cpu_late / cpu_early)]
    return figures + growth


def _live(walkway: Walkway, store: SceneStore, folder: Path) -> _Day:
    samples, began_s = walkway.samples, time.process_time()
    alarms = len(walkway.live(24))
    cpu_s = time.process_time() - began_s
    store.save(walkway.model)
    return _Day(
        cpu_s / (walkway.samples - samples),
        len(pickle.dumps(walkway.rule)) / 1e6,
        psutil.Process().memory_info().rss / 1e6,
        sum(path.stat().st_size for path in folder.rglob("*.npz")) / 1e6,
        alarms,
    )
