"""systemd's protocols: sd_notify, the watchdog, and log lines with the journal's priorities."""

import logging
import os
import socket
import sys
from contextlib import suppress

_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


def notify(*assignments: str) -> None:
    """Outside systemd it does nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            target = "\0" + address[1:] if address.startswith("@") else address
            channel.sendto("\n".join(assignments).encode(), target)


def watchdog_s() -> float:
    """The unit's `WatchdogSec`, or infinity."""
    microseconds = int(os.environ.get("WATCHDOG_USEC", "0"))
    return microseconds / 1e6 or float("inf")


class _JournalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{_PRIORITIES.get(record.levelno, 7)}>"
        return "\n".join(prefix + line for line in super().format(record).splitlines())


def set_up_logging() -> None:
    """To standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        _JournalFormatter()
        if _goes_to_journal()
        else logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("appliance").setLevel(logging.INFO)


def _goes_to_journal() -> bool:
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
