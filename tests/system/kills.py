"""10,000 events through 100 kills of the service and the broker, freezes and refusals."""

import random
import time
from bisect import bisect
from collections import Counter
from pathlib import Path

import pytest

from tests.support.device import BASE, Process, write_config
from tests.support.mosquitto import TIMEOUT_S, Mosquitto, Subscriber, eventually
from tests.support.staged import Stage

pytestmark = pytest.mark.timeout(2 * 3600)

EVENTS, KILLS = 10_000, 100
OPEN, SHUT = "topic readwrite #", "topic read #"
# Long enough for the device to give the connection up.
LONG_FREEZE_S = 45


class FaultInjector:
    def __init__(self, config, broker, seen):
        self.done = Counter()
        self.killed_s = []
        self._config, self._broker, self._seen = config, broker, seen
        self._audit = Path(f"{config}.audit")
        self._audit.touch()
        self._rng = random.Random(7)
        self.process = Process(config, "tests.support.audited")

    @property
    def events(self):
        return self._audit.read_text().count(" start\n")

    def inject(self):
        rng = self._rng
        if rng.random() < 0.85:
            # Otherwise the fault may come while it starts.
            before = self.events
            eventually(lambda: self.events > before, "the service to detect", 5 * TIMEOUT_S)
        time.sleep(rng.uniform(0, 1))
        faults = [self.kill_service, self.kill_broker, self.freeze_broker, self.refuse]
        [fault] = rng.choices(faults, [5, 4, 1, 1])
        fault()

    def kill_service(self):
        assert self.process.is_running, self.process.log
        self.process.kill()
        self.killed_s.append(time.monotonic())
        assert "Traceback" not in self.process.log, self.process.log
        self.done["service killed"] += 1
        self.process = Process(self._config, "tests.support.audited")

    def kill_broker(self):
        self._broker.kill()
        self.done["broker killed"] += 1
        eventually(lambda: not self._seen.subscribed.is_set())
        self._pause()
        # A broker accepts what nobody has subscribed to, so the subscriber must be back first.
        self.process.freeze()
        self._broker.start()
        assert self._seen.subscribed.wait(TIMEOUT_S)
        self.process.thaw()

    def freeze_broker(self):
        self._broker.freeze()
        self.done["broker frozen"] += 1
        if self.done["broker frozen"] == 1:
            time.sleep(LONG_FREEZE_S)
        self._pause()
        self._broker.thaw()

    def refuse(self):
        self._broker.set_acl(SHUT)
        self.done["access refused"] += 1
        self._pause()
        self._broker.set_acl(OPEN)

    def read_audit(self):
        """The messages that reached the disk, in order, and when each message was decided."""
        stored, queued, decided = [], [], {}
        for step, *words in map(str.split, self._audit.read_text().splitlines()):
            if step == "decided":
                decided[words[0], words[1]] = float(words[2])
            elif step == "queued":
                queued.append(tuple(words))
            else:
                stored += queued if step == "stored" else []
                queued = []
        return stored, decided

    def _pause(self):
        time.sleep(self._rng.uniform(0.2, 3))
        if self._rng.random() < 0.2:
            self.kill_service()


def test_no_event_is_lost_or_out_of_order_and_every_start_is_ended(tmp_path):
    stage = Stage(tmp_path)
    stage.cue("churn 6")
    with (
        Mosquitto(tmp_path, acl=OPEN) as broker,
        # At QoS 0 the broker passes a message on before it accepts it, so a kill hides none.
        Subscriber(broker, f"{BASE}/events", qos=0) as seen,
    ):
        config = write_config(tmp_path, broker, {"front": stage.camera(evidence="none")})
        injector = FaultInjector(config, broker, seen)
        try:
            done = injector.done
            while (
                done["service killed"] + done["broker killed"] < KILLS
                or injector.events < 1.02 * EVENTS
            ):
                injector.inject()
            stage.cue("fight")
            eventually(lambda: "fight" in str(seen.messages[-100:]), "the backlog", 600)
            assert injector.process.stop() == 0
            eventually(lambda: b"shutdown" in seen.messages[-1].payload)
        finally:
            injector.process.kill()

    first = {}
    for sent in seen.messages:
        key = sent.json["id"], sent.json["phase"]
        assert first.setdefault(key, sent).payload == sent.payload, "a message has changed"
    stored, decided = injector.read_audit()
    position = {key: index for index, key in enumerate(first)}
    starts = [key for key, phase in first if phase == "start"]
    unstored_ms = [
        1000 * (injector.killed_s[bisect(injector.killed_s, time_s)] - time_s)
        for key, time_s in decided.items()
        if key not in first
    ]
    oldest_ms = max(unstored_ms, default=0)
    endings = Counter(sent.json.get("ended") for sent in first.values())
    print(f"\n{dict(done)}: {len(starts)} events in {len(first)} messages, ended {dict(endings)}")
    print(f"lost: {len(set(stored) - set(first))}; sent again: {len(seen.messages) - len(first)}")
    print(f"killed on the way to the disk: {len(unstored_ms)}, the oldest at {oldest_ms:.0f} ms")
    assert set(stored) <= set(first)
    assert [position[key] for key in stored] == sorted(position[key] for key in stored)
    assert all(position[key, "start"] < position[key, "end"] for key in starts)
    assert len(first) == 2 * len(starts) >= 2 * EVENTS
