"""Runs one job over many video files on a process pool, in order, and past those that fail.

Workers spool their results to temporary files, and share their progress through memory.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import Progress

from appliance.capture.pictures import Orientation
from appliance.cores import requested_jobs, usable_cores
from appliance.errors import ApplianceError
from appliance.recordings.parts import Handover, Job, Notice, PartReader, Plan, Position, split
from appliance.recordings.playlist import Recording

_REDRAW_S = 0.25

_Result = TypeVar("_Result")
_ReadPart = Callable[[int], Iterable[tuple[Position, Any]]]
_ShowProgress = Callable[[Sequence[float]], None]


class Batch:
    def __init__(
        self, recordings: Sequence[Recording], orientation: Orientation, notes: Iterable[str] = ()
    ) -> None:
        self.recordings, self._orientation = recordings, orientation
        self.notices: list[Notice] = []
        self._console = Console(stderr=True, soft_wrap=True)
        for note in notes:
            self._console.out(note, highlight=False)
        for index, recording in enumerate(recordings):
            if recording.problem:
                self._report(Notice(index, recording.problem, is_failure=True))

    @property
    def failures(self) -> int:
        return sum(notice.is_failure for notice in self.notices)

    def run(
        self, job: Job[_Result], description: str, may_cut_streams: bool = True
    ) -> Generator[_Result, None, None]:
        """Yields the job's results in order. They must pickle."""
        plan = Plan(
            job, self.recordings, self._orientation, split(self.recordings, may_cut_streams)
        )
        workers = min(len(plan.parts), requested_jobs() or usable_cores())
        starts = [part.start for part in plan.parts]
        with (
            self._progress(description) as show,
            _parallel(plan, show, workers) if workers > 1 else _serial(plan, show) as read,
        ):
            begin = Position(0, 0)
            while begin.file < len(self.recordings):
                for position, result in read(bisect_right(starts, begin.file) - 1):
                    if position < begin:
                        continue
                    if isinstance(result, Handover):
                        begin = result.position
                    elif isinstance(result, Notice):
                        self._report(result)
                    else:
                        yield result

    @contextmanager
    def _progress(self, description: str) -> Iterator[_ShowProgress]:
        lengths = [each.duration_s for each in self.recordings if not each.problem]
        with Progress(
            console=self._console,
            auto_refresh=False,
            disable=not lengths,
            redirect_stdout=bool(sys.stdout and sys.stdout.isatty()),
        ) as bar:
            task = bar.add_task(
                description, total=sum(filter(None, lengths)) if all(lengths) else None
            )
            drawn_s = bar.get_time()

            def show(reached_s: Sequence[float]) -> None:
                nonlocal drawn_s
                if bar.get_time() - drawn_s >= _REDRAW_S:
                    drawn_s = bar.get_time()
                    bar.update(task, completed=sum(reached_s), refresh=True)

            yield show
            bar.update(task, total=1, completed=1)

    def _report(self, notice: Notice) -> None:
        self.notices.append(notice)
        self._console.out(f"{self.recordings[notice.file].file}: {notice.text}", highlight=False)


@contextmanager
def _serial(plan: Plan, show: _ShowProgress) -> Iterator[_ReadPart]:
    reached_s = [0.0] * len(plan.recordings)

    def on_progress(index: int, offset_s: float) -> None:
        reached_s[index] = max(reached_s[index], offset_s)
        show(reached_s)

    yield lambda number: PartReader(plan, plan.parts[number], on_progress)


class _SharedState:
    """Memory that forked workers share with their parent."""

    current: "_SharedState"

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.reached_s = multiprocessing.RawArray("d", len(plan.recordings))
        self.file_of_part = multiprocessing.RawArray("q", len(plan.parts))
        self.is_cancelled = multiprocessing.RawArray("b", len(plan.parts))
        self.parent = os.getpid()

    def init_worker(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _SharedState.current = self

    def cancel_overtaken_by(self, number: int) -> None:
        """A part that was read right through without a handover is not needed."""
        for later in range(number + 1, len(self.plan.parts)):
            if self.plan.parts[later].stop > self.file_of_part[number]:
                break
            self.is_cancelled[later] = 1


def _spool(number: int, spool: Path) -> None:
    shared = _SharedState.current

    def on_progress(index: int, offset_s: float) -> None:
        if os.getppid() != shared.parent:
            os._exit(1)
        if shared.is_cancelled[number]:
            raise KeyboardInterrupt
        shared.file_of_part[number] = index
        shared.reached_s[index] = max(shared.reached_s[index], offset_s)

    with spool.open("wb") as file:
        for item in PartReader(shared.plan, shared.plan.parts[number], on_progress):
            pickle.dump(item, file)


@contextmanager
def _parallel(plan: Plan, show: _ShowProgress, workers: int) -> Iterator[_ReadPart]:
    """Results wait on disk for their turn, so memory does not grow with the footage."""
    shared = _SharedState(plan)
    fork = multiprocessing.get_context("fork")
    with (
        tempfile.TemporaryDirectory(prefix="appliance-") as folder,
        ProcessPoolExecutor(workers, fork, shared.init_worker) as pool,
    ):
        spools = [Path(folder, str(number)) for number in range(len(plan.parts))]

        def read(number: int) -> Iterator[tuple[Position, Any]]:
            while not wait([futures[number]], _REDRAW_S).done:
                shared.cancel_overtaken_by(number)
                show(shared.reached_s[:])
            shared.cancel_overtaken_by(number)
            futures[number].result()
            with spools[number].open("rb") as file, suppress(EOFError):
                while True:
                    yield pickle.load(file)
            spools[number].unlink()

        try:
            futures = [pool.submit(_spool, number, spool) for number, spool in enumerate(spools)]
            yield read
        except BrokenProcessPool:
            raise ApplianceError(
                "a worker was killed, perhaps for lack of memory; try APPLIANCE_JOBS=1"
            ) from None
        finally:
            shared.is_cancelled[:] = [1] * len(plan.parts)
            pool.shutdown(cancel_futures=True)
