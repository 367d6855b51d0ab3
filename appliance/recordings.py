"""Runs one job over many video files: on every core, in order, and past those that fail."""

import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import Progress

from appliance.capture.errors import CaptureError
from appliance.capture.video_file import VideoFile
from appliance.errors import ApplianceError
from appliance.frame import Frame

_REDRAW_S = 0.25
_FRAMES_A_REPORT = 100

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Recording:
    file: str
    """As the user gave it."""
    epoch_s: float | None
    """The Unix time of its first frame, if known."""
    duration_s: float | None

    def unix_s(self, frame: Frame) -> float | None:
        return None if self.epoch_s is None else self.epoch_s + frame.time_s


Job = Callable[[Recording, Iterator[Frame]], Iterable[_Result]]


@dataclass(frozen=True)
class _Remark:
    text: str
    is_failure: bool


class Batch:
    def __init__(self, videos: Iterable[str | Path], start: datetime | None, timezone: tzinfo):
        """`start` is when the first file begins, on the clock of `timezone` unless it says."""
        self.recordings: list[Recording] = []
        self.failures = 0
        self._console = Console(stderr=True, soft_wrap=True)
        next_s = start.replace(tzinfo=start.tzinfo or timezone).timestamp() if start else None
        for file in map(str, videos):
            try:
                self.recordings.append(recording := _inspect(file, next_s))
            except CaptureError as error:
                self._say(_Remark(str(error), is_failure=True))
            else:
                next_s = None if next_s is None else next_s + (recording.duration_s or 0.0)

    def run(self, job: Job[_Result], verb: str) -> Iterator[_Result]:
        """Yields what the job yields, file after file. The job and its results must pickle."""
        workers = min(len(self.recordings), _job_limit())
        lengths = [recording.duration_s for recording in self.recordings]
        with Progress(
            console=self._console,
            auto_refresh=False,
            disable=not lengths,
            redirect_stdout=sys.stdout.isatty(),
        ) as bar:
            total_s = sum(filter(None, lengths)) if all(lengths) else None
            task = bar.add_task(verb, total=total_s)
            drawn_s = bar.get_time()

            def show(done_s: float) -> None:
                nonlocal drawn_s
                if bar.get_time() - drawn_s >= _REDRAW_S:
                    drawn_s = bar.get_time()
                    bar.update(task, completed=done_s, refresh=True)

            recordings = self.recordings
            for item in (
                _in_workers(job, recordings, show, workers)
                if workers > 1
                else _in_turn(job, recordings, show)
            ):
                if isinstance(item, _Remark):
                    self._say(item)
                else:
                    yield item
            bar.update(task, total=1, completed=1)

    def _say(self, remark: _Remark) -> None:
        self.failures += remark.is_failure
        self._console.out(remark.text, highlight=False)


def _job_limit() -> int:
    given = os.environ.get("APPLIANCE_JOBS", "")
    if given and not given.isdecimal():
        raise ApplianceError(f'APPLIANCE_JOBS is "{given}"; set it to a number of processes')
    return int(given or len(os.sched_getaffinity(0)))


def _inspect(file: str, epoch_s: float | None) -> Recording:
    with VideoFile(file) as video:
        duration_s = video.duration_s
        if epoch_s is None:
            return Recording(file, video.created.timestamp() if video.created else None, duration_s)
        if duration_s is None:
            # The next file's start depends on it, and a bare stream has no header to say.
            for earlier, later in pairwise(video):
                duration_s = 2 * later.time_s - earlier.time_s
        return Recording(file, epoch_s, duration_s)


def _work(job: Job[Any], recording: Recording, reached: Callable[[float], None]) -> Iterator[Any]:
    def frames(video: VideoFile) -> Iterator[Frame]:
        for number, frame in enumerate(video):
            if number % _FRAMES_A_REPORT == 0:
                reached(frame.time_s)
            yield frame
        reached(recording.duration_s or 0.0)

    try:
        with VideoFile(recording.file) as video:
            yield from job(recording, frames(video))
        if video.damage:
            yield _Remark(f"{recording.file}: {video.damage}", is_failure=False)
    except CaptureError as error:
        yield _Remark(str(error), is_failure=True)


def _in_turn(
    job: Job[Any], recordings: Sequence[Recording], show: Callable[[float], None]
) -> Iterator[Any]:
    done_s = 0.0

    def reached(time_s: float) -> None:
        show(done_s + time_s)

    for recording in recordings:
        yield from _work(job, recording, reached)
        done_s += recording.duration_s or 0.0


class _Board:
    """Memory that forked workers share with their parent."""

    current: "_Board"

    def __init__(self, files: int) -> None:
        self.reached_s = multiprocessing.RawArray("d", files)
        self.cancelled = multiprocessing.RawValue("b")
        self.parent = os.getpid()

    def join(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _Board.current = self


def _spool(job: Job[Any], recording: Recording, index: int, spool: Path) -> None:
    board = _Board.current

    def reached(time_s: float) -> None:
        if os.getppid() != board.parent:
            os._exit(1)
        if board.cancelled.value:
            raise KeyboardInterrupt
        board.reached_s[index] = time_s

    with spool.open("wb") as file:
        for item in _work(job, recording, reached):
            pickle.dump(item, file)


def _in_workers(
    job: Job[Any], recordings: Sequence[Recording], show: Callable[[float], None], workers: int
) -> Iterator[Any]:
    """Results wait on disk for their turn, so memory does not grow with the footage."""
    board = _Board(len(recordings))
    fork = multiprocessing.get_context("fork")
    with (
        tempfile.TemporaryDirectory(prefix="appliance-") as folder,
        ProcessPoolExecutor(workers, fork, board.join) as pool,
    ):
        spools = [Path(folder, str(index)) for index in range(len(recordings))]
        try:
            futures = [
                pool.submit(_spool, job, recording, index, spools[index])
                for index, recording in enumerate(recordings)
            ]
            for future, spool in zip(futures, spools, strict=True):
                while not wait([future], _REDRAW_S).done:
                    show(sum(board.reached_s))
                future.result()
                with spool.open("rb") as file, suppress(EOFError):
                    while True:
                        yield pickle.load(file)
                spool.unlink()
        except BrokenProcessPool:
            raise ApplianceError(
                "a worker was killed, perhaps for lack of memory; try APPLIANCE_JOBS=1"
            ) from None
        finally:
            board.cancelled.value = 1
            pool.shutdown(cancel_futures=True)
