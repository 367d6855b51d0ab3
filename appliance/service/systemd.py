"""One line a message on standard error, with a priority that the journal understands.

Tells systemd that the service is ready and alive. Outside systemd it does nothing.
"""

import logging
import os
import socket
import sys
from contextlib import suppress


def notify(*assignments: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            target = "\0" + address[1:] if address.startswith("@") else address
            channel.sendto("\n".join(assignments).encode(), target)


def watchdog_s() -> float:
    """How long systemd waits to hear from us."""
    microseconds = int(os.environ.get("WATCHDOG_USEC", "0"))
    return microseconds / 1e6 or float("inf")


_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class _ForJournal(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{_PRIORITIES.get(record.levelno, 7)}>"
        return "\n".join(prefix + line for line in super().format(record).splitlines())


def set_up() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _ForJournal()
        if _goes_to_journal()
        else logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("appliance").setLevel(logging.INFO)


def _goes_to_journal() -> bool:
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
