"""`appliance events` and the page's requests, on a month of 10,000 and of 100,000 events.

APPLIANCE_HISTORY_EVENTS names other sizes, such as 1000000. Times are of the CPU.
"""

import os
import statistics
import subprocess
import tempfile
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

from appliance.history.database import history_path
from tests.accuracy.figure import Figure
from tests.performance.harness import APPLIANCE
from tests.support.device import serving_page, write_config
from tests.support.history import busy_month, store
from tests.support.mosquitto import eventually
from tests.web.test_guard import ask

COMMANDS = {
    "a night": ["--since", "12h"],
    "the falls": ["--label", "fall"],
    "counts by hour": ["--count", "hour", "--csv"],
    "all, as CSV": ["--csv"],
}
REQUESTS = {
    "the latest": "events?camera=front",
    "an earlier day": "events?camera=front&day={earlier}",
    "the falls": "events?label=fall",
    "a day's counts by hour": "counts?label=crossing&by=hour&day={earlier}",
    "a month's counts by day": "counts?label=crossing&by=day&days=31&day={today}",
}
# The page asks for its list once a second.
MAX_REQUEST_MS = 100
RUNS = 9


def measure(quick: bool) -> list[Figure]:
    sizes = os.environ.get("APPLIANCE_HISTORY_EVENTS", "10000" if quick else "10000 100000")
    return [figure for size in sizes.split() for figure in _measure(int(size))]


def _measure(size: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        cameras = {"front": {"source": "/dev/v4l/absent"}}
        config = write_config(Path(name), None, cameras, web={"port": 0}, timezone="Europe/Berlin")
        state = config.with_name("state")
        store(state, busy_month(size))
        figures = [Figure(f"{size:,} events: MB on disk", history_path(state).stat().st_size / 1e6)]
        for words, options in COMMANDS.items():
            cpu_s, peak_mb = _run([*APPLIANCE, "events", "--config", config, *options])
            figures.append(Figure(f"events, {words}, s", cpu_s, detail=f"{peak_mb:.0f} MB"))
        today = datetime.now(timezone.utc).date()
        with serving_page(config) as service:
            # The check of the file at the start would be counted too.
            eventually(lambda: service.history._was_opened and service.history._swept_s > 0)
            time.sleep(2)
            for words, path in REQUESTS.items():
                path = path.format(today=today, earlier=today - timedelta(days=20))
                cpu_ms = statistics.median(_request_ms(service, path) for _ in range(RUNS))
                figures.append(Figure(f"page, {words}, ms", cpu_ms, at_most=MAX_REQUEST_MS))
    return figures


def _run(command) -> tuple[float, float]:
    """CPU seconds, and peak MB from /proc, since `wait4` would count this process too."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    peak_kb = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2]
        peak_kb = int(status.split()[0]) if status else peak_kb
        time.sleep(0.02)
    process.returncode = ended[1]
    assert process.returncode == 0
    return ended[2].ru_utime + ended[2].ru_stime, peak_kb / 1000


def _request_ms(service, path: str) -> float:
    began_s = time.process_time()
    status, body = ask(service, f"/api/{path}")
    assert status == 200
    assert b'"front"' in body
    assert b'"events": []' not in body
    return 1000 * (time.process_time() - began_s)
