"""Starts the product and its peers side by side, and reads what each one costs."""

import json
import os
import platform
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import av
import click
import psutil

from appliance.config.settings import MqttSettings
from appliance.fleet.listener import Listener
from appliance.publish.embedded_broker import HOST, embedded_broker, free_port
from tests.accuracy.figure import Figure
from tests.performance import network_clock

APPLIANCE = [sys.executable, "-m", "appliance"]
_WARM_UP_S = 8.0
_WINDOW_S = 20.0
_NETWORK_CLOCK = [sys.executable, "-m", network_clock.__name__]
# As /proc/cpuinfo names them, on x86 and on Arm.
_DOT_PRODUCT_FLAGS = {"avx512_vnni", "avx_vnni", "asimddp"}

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    core_share: float
    resident_mb: float
    network_share: float = 0.0
    """The part of `core_share` that is passes of networks, if it ran `with_network_clock`."""

    @property
    def other_share(self) -> float:
        return self.core_share - self.network_share

    def figure(self, name: str) -> Figure:
        parts = f"networks {100 * self.network_share:.2f}, the rest {100 * self.other_share:.2f}"
        detail = parts if self.network_share else ""
        return Figure(f"{name}, % of a core", 100 * self.core_share, detail=detail)

    def __str__(self) -> str:
        return f"{self.core_share:.2%} of a core"


class Harness:
    def __init__(self, folder: Path, port: int) -> None:
        self._folder, self._port = folder, port

    def listener(self) -> Listener:
        return Listener(MqttSettings(host=HOST, port=self._port))

    def config(self, videos: Sequence[Path], **camera: Any) -> Path:
        """Every default is on. Each configuration is a device of its own, with no state yet."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        settings = {
            "device": folder.name,
            "state_dir": folder,
            "mqtt": {"host": HOST, "port": self._port},
            "cameras": {
                f"c{number}": {"source": video, "loop": True, **camera}
                for number, video in enumerate(videos)
            },
        }
        (path := folder / "appliance.yaml").write_text(json.dumps(settings, default=str))
        return path

    def service(self, *videos: Path, **camera: Any) -> Command:
        return [*APPLIANCE, "run", self.config(videos, **camera)]

    def with_network_clock(self, command: Command) -> Command:
        """For a `python -m` command that runs its networks in its own process."""
        return [*_NETWORK_CLOCK, Path(tempfile.mkdtemp(dir=self._folder), "clock"), *command[2:]]

    def motion(self, video: Path) -> Command:
        """On its defaults, with the camera's size and rate, and with recording off."""
        if not shutil.which("motion"):
            raise click.ClickException("this suite needs Motion; install Debian's package motion")
        with av.open(video) as container:
            stream = container.streams.video[0]
            size = f"width {stream.width}\nheight {stream.height}\nframerate {stream.average_rate}"
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        (path := folder / "motion.conf").write_text(
            f"netcam_url file://{video}\n{size}\nmovie_output off\ntarget_dir {folder}\n"
        )
        return ["motion", "-n", "-c", path]


def processor() -> Figure:
    """These instructions make a network's pass several times cheaper, and nothing else."""
    description = Path("/proc/cpuinfo").read_text()
    flags = sorted(_DOT_PRODUCT_FLAGS & set(description.split()))
    detail = f"{platform.machine()} with {', '.join(flags) or 'none'}"
    return Figure("processor has int8 dot-product instructions", bool(flags), detail=detail)


def decode_only(*videos: Path, mode: str = "live") -> Command:
    return [sys.executable, "-m", "tests.performance.decode_only", mode, *videos]


def baseline(video: Path) -> Command:
    return [sys.executable, "-m", "tests.performance.baseline", video]


@contextmanager
def open_harness() -> Iterator[Harness]:
    port = free_port(0)
    with tempfile.TemporaryDirectory() as folder, embedded_broker(port):
        yield Harness(Path(folder), port)


@contextmanager
def running(command: Command) -> Iterator[psutil.Process]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
    ) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            if process.poll() is not None:
                raise RuntimeError(f"{command} stopped by itself with {process.returncode}")
            os.killpg(process.pid, signal.SIGKILL)


def compare(commands: Callable[[], Mapping[str, Command]], runs: int) -> dict[str, Cost]:
    """All run at once, so that they meet the same load. The median of the runs counts."""
    rounds = [_compare_once(commands()) for _ in range(runs)]
    return {
        name: Cost(*map(statistics.median, zip(*(astuple(r[name]) for r in rounds), strict=True)))
        for name in rounds[0]
    }


def _compare_once(commands: Mapping[str, Command]) -> dict[str, Cost]:
    with ExitStack() as stack:
        roots = {name: stack.enter_context(running(command)) for name, command in commands.items()}
        time.sleep(_WARM_UP_S)
        trees = {name: [root, *root.children(recursive=True)] for name, root in roots.items()}
        before_s = {name: cpu_s(tree) for name, tree in trees.items()}
        networks_s = {name: _networks_s(command) for name, command in commands.items()}
        time.sleep(_WINDOW_S)
        return {
            name: Cost(
                (cpu_s(tree) - before_s[name]) / _WINDOW_S,
                resident_mb(tree),
                (_networks_s(commands[name]) - networks_s[name]) / _WINDOW_S,
            )
            for name, tree in trees.items()
        }


def _networks_s(command: Command) -> float:
    return network_clock.read_s(Path(command[3])) if command[:3] == _NETWORK_CLOCK else 0.0


def resident_mb(processes: Sequence[psutil.Process]) -> float:
    """A page that they share counts once, and for one process this is its RSS.

    Their plain PSS would also shrink with every other program that uses the same libraries.
    """
    anonymous_kb, files_kb = 0, 0
    for process in processes:
        lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()[1:]
        kb = {name: int(size) for name, size, _ in map(str.split, lines)}
        anonymous_kb += kb["Pss_Anon:"]
        files_kb = max(files_kb, kb["Rss:"] - kb["Anonymous:"])
    return (anonymous_kb + files_kb) * 1024 / 1e6


def cpu_s(processes: Sequence[psutil.Process]) -> float:
    """From each one's CPU clock, since /proc counts in ticks that are too coarse for this."""
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)
