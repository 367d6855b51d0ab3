"""Runs one job over many video files: on every core, in order, and past those that fail."""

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
from appliance.errors import ApplianceError
from appliance.recordings.parts import Handover, Job, PartReader, Plan, Position, Remark, split
from appliance.recordings.playlist import Recording

_REDRAW_S = 0.25

_Result = TypeVar("_Result")
_ReadPart = Callable[[int], Iterable[tuple[Position, Any]]]
_Show = Callable[[Sequence[float]], None]


class Batch:
    def __init__(
        self, recordings: Sequence[Recording], mounting: Orientation, notes: Iterable[str] = ()
    ) -> None:
        self.recordings, self._mounting = recordings, mounting
        self.remarks: list[Remark] = []
        self._console = Console(stderr=True, soft_wrap=True)
        for note in notes:
            self._console.out(note, highlight=False)
        for index, recording in enumerate(recordings):
            if recording.fault:
                self._say(Remark(index, recording.fault, is_failure=True))

    @property
    def failures(self) -> int:
        return sum(remark.is_failure for remark in self.remarks)

    def run(self, job: Job[_Result], verb: str) -> Generator[_Result, None, None]:
        """Yields the job's results in order. They must pickle."""
        plan = Plan(job, self.recordings, self._mounting, split(self.recordings))
        workers = min(len(plan.parts), _job_limit())
        starts = [part.start for part in plan.parts]
        with (
            self._progress(verb) as show,
            _in_workers(plan, show, workers) if workers > 1 else _in_turn(plan, show) as read,
        ):
            begin = Position(0, 0)
            while begin.file < len(self.recordings):
                for position, result in read(bisect_right(starts, begin.file) - 1):
                    if position < begin:
                        continue
                    if isinstance(result, Handover):
                        begin = result.position
                    elif isinstance(result, Remark):
                        self._say(result)
                    else:
                        yield result

    @contextmanager
    def _progress(self, verb: str) -> Iterator[_Show]:
        lengths = [each.duration_s for each in self.recordings if not each.fault]
        with Progress(
            console=self._console,
            auto_refresh=False,
            disable=not lengths,
            redirect_stdout=bool(sys.stdout and sys.stdout.isatty()),
        ) as bar:
            task = bar.add_task(verb, total=sum(filter(None, lengths)) if all(lengths) else None)
            drawn_s = bar.get_time()

            def show(reached_s: Sequence[float]) -> None:
                nonlocal drawn_s
                if bar.get_time() - drawn_s >= _REDRAW_S:
                    drawn_s = bar.get_time()
                    bar.update(task, completed=sum(reached_s), refresh=True)

            yield show
            bar.update(task, total=1, completed=1)

    def _say(self, remark: Remark) -> None:
        self.remarks.append(remark)
        self._console.out(f"{self.recordings[remark.file].file}: {remark.text}", highlight=False)


def _job_limit() -> int:
    given = os.environ.get("APPLIANCE_JOBS", "")
    if given and not given.isdecimal():
        raise ApplianceError(f'APPLIANCE_JOBS is "{given}"; set it to a number of processes')
    return int(given or len(os.sched_getaffinity(0)))


@contextmanager
def _in_turn(plan: Plan, show: _Show) -> Iterator[_ReadPart]:
    reached_s = [0.0] * len(plan.recordings)

    def reached(index: int, offset_s: float) -> None:
        reached_s[index] = max(reached_s[index], offset_s)
        show(reached_s)

    yield lambda number: PartReader(plan, plan.parts[number], reached)


class _Board:
    """Memory that forked workers share with their parent."""

    current: "_Board"

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.reached_s = multiprocessing.RawArray("d", len(plan.recordings))
        self.file_of_part = multiprocessing.RawArray("q", len(plan.parts))
        self.is_cancelled = multiprocessing.RawArray("b", len(plan.parts))
        self.parent = os.getpid()

    def join(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _Board.current = self

    def cancel_overtaken_by(self, number: int) -> None:
        """A part that was read right through without a handover is not needed."""
        for later in range(number + 1, len(self.plan.parts)):
            if self.plan.parts[later].stop > self.file_of_part[number]:
                break
            self.is_cancelled[later] = 1


def _spool(number: int, spool: Path) -> None:
    board = _Board.current

    def reached(index: int, offset_s: float) -> None:
        if os.getppid() != board.parent:
            os._exit(1)
        if board.is_cancelled[number]:
            raise KeyboardInterrupt
        board.file_of_part[number] = index
        board.reached_s[index] = max(board.reached_s[index], offset_s)

    with spool.open("wb") as file:
        for item in PartReader(board.plan, board.plan.parts[number], reached):
            pickle.dump(item, file)


@contextmanager
def _in_workers(plan: Plan, show: _Show, workers: int) -> Iterator[_ReadPart]:
    """Results wait on disk for their turn, so memory does not grow with the footage."""
    board = _Board(plan)
    fork = multiprocessing.get_context("fork")
    with (
        tempfile.TemporaryDirectory(prefix="appliance-") as folder,
        ProcessPoolExecutor(workers, fork, board.join) as pool,
    ):
        spools = [Path(folder, str(number)) for number in range(len(plan.parts))]

        def read(number: int) -> Iterator[tuple[Position, Any]]:
            while not wait([futures[number]], _REDRAW_S).done:
                board.cancel_overtaken_by(number)
                show(board.reached_s[:])
            board.cancel_overtaken_by(number)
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
            board.is_cancelled[:] = [1] * len(plan.parts)
            pool.shutdown(cancel_futures=True)
