"""The service under a wall clock that starts in 1970 and then jumps. Needs libfaketime."""

import time
from pathlib import Path

import pytest

from tests.support.device import BASE, Process, event_seen, stats_seen, unix_s, write_config
from tests.support.mosquitto import Mosquitto, Subscriber
from tests.support.staged import Stage

YEAR_S = 365 * 86400
# An event follows its cue by a frame or so, and more on a busy machine.
SLACK_S = 1.5


class WallClock:
    """Of the one process that is given `environment`."""

    def __init__(self, folder):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        self._file = folder / "faketime"
        self.environment = {
            "LD_PRELOAD": str(library or pytest.skip("needs libfaketime")),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def set_offset(self, seconds):
        self._file.with_suffix(".new").write_text(f"{round(seconds):+d}")
        self._file.with_suffix(".new").replace(self._file)


def cue(stage, words):
    stage.cue(words)
    cued_s = time.time()
    time.sleep(2 * SLACK_S)
    return cued_s


def test_queued_events_get_their_true_time_and_jumps_change_no_length(tmp_path):
    stage, clock = Stage(tmp_path), WallClock(tmp_path)
    clock.set_offset(1000 - time.time())
    camera = stage.camera(events=["action", "anomaly", "tamper"], evidence="clips")
    with (
        Mosquitto(tmp_path) as broker,
        Subscriber(broker) as seen,
    ):
        broker.freeze()
        config = write_config(tmp_path, broker, {"front": camera})
        with Process(config, "tests.support.misdated", clock.environment) as process:
            process.wait_for_log("front: online")
            began_s, ended_s = cue(stage, "fall"), cue(stage, "")
            clock.set_offset(0)
            broker.thaw()
            queued = event_seen(seen, label="fall", phase="end")
            errors_s = [unix_s(queued["start"]) - began_s, unix_s(queued["time"]) - ended_s]
            assert "clock_unset" not in queued

            for label, offset_s in [
                ("fight", YEAR_S),
                ("run", -3600),
                ("walk", 1000 - time.time()),
            ]:
                began_s = cue(stage, label)
                clock.set_offset(offset_s)
                time.sleep(2 * SLACK_S)
                ended_s = cue(stage, "")
                start, end = (event_seen(seen, label=label, phase=p) for p in ("start", "end"))
                assert start["start"] == end["start"]
                errors_s.append(unix_s(end["time"]) - unix_s(end["start"]) - (ended_s - began_s))
            stats_seen(seen, lambda stats: not stats["clock_set"])
            assert process.stop() == 0
        seen.wait_for(f"{BASE}/available", "offline")
    print(f"\ntimes and lengths were off by at most {max(map(abs, errors_s)):.2f} s")
    assert max(map(abs, errors_s)) < SLACK_S
    actions = [each for each in seen.events() if each["type"] == "action"]
    assert [each["label"] for each in actions[::2]] == ["fall", "fight", "run", "walk"]
    assert all(
        (tmp_path / "state" / each[n]).exists() for each in actions for n in ("snapshot", "clip")
    )
    assert process.log.count("the clock has jumped") == 3
