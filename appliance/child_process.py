"""One of our modules in a process of its own, for native libraries that crash or cannot reset."""

import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

EXIT_TIMEOUT_S = 1.0


class ChildProcess:
    """Runs `python -m module`, which finds its end of `pipe` with `connect_to_parent`."""

    def __init__(self, module: str, *arguments: str) -> None:
        self.pipe, child_pipe = Pipe()
        with child_pipe:
            self._process = subprocess.Popen(
                [sys.executable, "-m", module, str(child_pipe.fileno()), *arguments],
                # Python puts the current folder first on the path, so it must be ours.
                cwd=Path(__file__).parents[1],
                pass_fds=[child_pipe.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )

    def close(self, timeout_s: float = EXIT_TIMEOUT_S) -> None:
        """Closes the pipe, and gives the child this long to release its device."""
        self.pipe.close()
        self._wait(timeout_s)
        self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._wait(EXIT_TIMEOUT_S)

    def exit_reason(self) -> str:
        self._wait(EXIT_TIMEOUT_S)
        return describe_exit(self._process.returncode or 0)

    def _wait(self, timeout_s: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_s)


def describe_exit(code: int) -> str:
    return str(signal.strsignal(-code)) if code < 0 else f"exit code {code}"


def connect_to_parent() -> tuple[Connection, list[str]]:
    """In the child: its end of the pipe, and its arguments."""
    # systemd may signal the whole service, which still needs its children while it shuts down.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return Connection(int(sys.argv[1])), sys.argv[2:]
