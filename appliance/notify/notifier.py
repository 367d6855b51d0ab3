"""Turns events into alerts, and hands each target its next message.

It runs on the publisher's thread, where it only decides; all sending is done on other threads. A
message is handed over after its alert has been committed, and the next only after its delivery
has been, so a crash loses no alert and repeats at most one message for each target.
"""

import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from concurrent import futures
from contextlib import suppress
from functools import partial
from typing import Any

from appliance import clock
from appliance.apprise_url import NtfyTopic, Result
from appliance.background import in_background
from appliance.config import Settings
from appliance.events import Verdict
from appliance.evidence import images
from appliance.notify.alerts import Alert, AlertLog, Moment, Records, Sent
from appliance.notify.escalation import Batch, due_in_s
from appliance.notify.replies import ReplyReader
from appliance.notify.target import Attempt, Target, keys_of
from appliance.notify.wording import Writer, heading

log = logging.getLogger(__name__)

# A target that has failed for this long raises `health`.
MAX_FAILING_S = 60.0
# For a snapshot to be written and read, which takes milliseconds on a disk that works.
MAX_PICTURE_WAIT_S = 0.5
MAX_WAITING_VERDICTS = 1000
TIDY_EVERY_S = 30.0


class Notifier:
    """For one thread, but for `answer` and `problems`."""

    def __init__(
        self,
        settings: Settings,
        store: Records,
        wake: Callable[[], None],
        on_button: Callable[[str, str, Verdict], None],
    ) -> None:
        """`on_button` takes a camera, an event's id and a verdict, on another thread."""
        self._wake, self._on_button = wake, on_button
        self._boot = clock.boot_id()
        self._alerts = AlertLog(store)
        self._targets: dict[str, Target] = {}
        self._readers: dict[NtfyTopic, ReplyReader] = {}
        self._verdicts: deque[tuple[str, Verdict]] = deque(maxlen=MAX_WAITING_VERDICTS)
        self._is_started = False
        self._due_s = self._tidy_s = 0.0
        self.configure(settings)

    @property
    def wait_s(self) -> float | None:
        """Until `send` has work, unless something happens first."""
        has_timer = self._is_started and self._due_s < math.inf
        return max(self._due_s - time.monotonic(), 0.001) if has_timer else None

    @property
    def is_sending(self) -> bool:
        return any(target.attempt for target in self._targets.values())

    def start(self) -> None:
        self._is_started = True
        self._subscribe()

    def close(self) -> None:
        self._is_started = False
        self._subscribe()

    def configure(self, settings: Settings) -> None:
        """A new target takes what is unsettled, so a corrected URL gets the backlog."""
        self._settings, targets = settings, {}
        for index, key in enumerate(keys_of(settings.notify)):
            if target := self._targets.get(key):
                target.configure(index, settings.notify[index])
            targets[key] = target or Target(key, index, settings.notify[index])
        self._targets, self._due_s, self._tidy_s = targets, 0.0, 0.0
        self._alerts.keep_tallies(targets)
        for alert in self._alerts:
            is_past = alert.is_settled and alert.closed
            keys = [key for key in self._takers(alert.event) if not is_past or key in alert.places]
            if not keys:
                self._alerts.remove(alert)
            elif not is_past or keys != list(alert.places):
                alert.places = {key: alert.places.get(key) for key in keys}
                self._alerts.save(alert)
        self._subscribe()

    def add(self, message: Mapping[str, Any], began: Moment, at: Moment) -> None:
        """Takes every message of every event. A start that it already has is passed over."""
        alert = self._alerts.get(message["id"])
        if message["phase"] != "end":
            if alert or not (keys := self._takers(message)):
                return
            alert = self._alerts.start(message, began, at, keys)
            if alert.is_fall or alert.is_test:
                for key in keys:
                    self._targets[key].retry_now()
        if alert is None:
            return
        if message["phase"] != "start" and not alert.is_test:
            self._alerts.end(alert, message, at)
        self._settle(alert, self._now())
        self._due_s = 0.0

    def answer(self, event_id: str, verdict: Verdict) -> None:
        self._verdicts.append((event_id, verdict))
        self._wake()

    def collect(self) -> bool:
        """Takes in verdicts and deliveries. Whether there was any, which must be committed."""
        has_changed = False
        while self._verdicts:
            event_id, verdict = self._verdicts.popleft()
            if alert := self._alerts.get(event_id):
                self._alerts.answer(alert, verdict, self._now())
                has_changed, self._due_s, self._tidy_s = True, 0.0, 0.0
        for target in [target for target in self._targets.values() if target.attempt]:
            if attempt := target.take_delivered():
                self._record(target, attempt)
                has_changed = True
            if not target.attempt:
                self._due_s = 0.0
        return has_changed

    def send(self) -> None:
        """Call it after a commit."""
        if (now_s := time.monotonic()) < self._due_s or not self._is_started:
            return
        now = self._now()
        self._tidy(now, now_s)
        waits_s = [self._serve(target, now) for target in self._targets.values()]
        tidy_s = self._tidy_s if self._targets else math.inf
        self._due_s = min(now_s + min(waits_s, default=math.inf), tidy_s)

    def problems(self) -> list[str]:
        """Of the targets that have failed for long."""
        failures = []
        for target in list(self._targets.values()):
            reader = target.topic and self._readers.get(target.topic)
            failures.append((target.name, target.failure))
            if reader and not target.failure:
                failures.append((f"the buttons of {target.name}", reader.failure))
        return [
            f"{name}: {failure[1]}"
            for name, failure in failures
            if failure and time.monotonic() - failure[0] >= MAX_FAILING_S
        ]

    def stats(self) -> list[dict[str, Any]]:
        now = self._now()
        return [
            {
                "target": target.name,
                "waiting": len(self._owed(target, now)) + self._alerts.tally(key).total(),
                "error": target.failure and target.failure[1],
            }
            for key, target in self._targets.items()
        ]

    def results(self, event_id: str) -> dict[int, Result | None]:
        """By the index of each target that takes the event. None while it has not been tried."""
        results: dict[int, Result | None] = {}
        alert, now = self._alerts.get(event_id), self._now()
        for index, (key, target) in enumerate(self._targets.items()):
            if alert and key in alert.places:
                results[index] = None
                if target.last and target.last[0].age_s(now) <= alert.raised.age_s(now):
                    result = target.last[1]
                    if alert.places[key]:
                        results[index] = Result(None, result.picture_problem)
                    elif result.problem:
                        results[index] = result
        return results

    def _now(self) -> Moment:
        return Moment(self._boot, clock.since_boot_s(), time.time())

    def _takers(self, message: Mapping[str, Any]) -> list[str]:
        return [key for key, target in self._targets.items() if target.settings.takes(message)]

    def _owed(self, target: Target, now: Moment) -> list[Alert]:
        alerts = self._alerts.active.values()
        return [a for a in alerts if due_in_s(a, target.key, target.settings, now) <= 0]

    def _serve(self, target: Target, now: Moment) -> float:
        """Returns how long until it needs looking at again."""
        try:
            return target.wait_s or self._begin_next(target, now)
        except Exception:
            log.exception("a fault in making a message for %s", target.name)
            target.fail("a fault in making its message", time.monotonic())
            return target.wait_s

    def _begin_next(self, target: Target, now: Moment) -> float:
        alerts, tally = self._alerts.active.values(), self._alerts.tally(target.key)
        batch, wait_s = target.planner.next_batch(alerts, tally, target.settings, now)
        if batch is None:
            target.failure = None
            return wait_s
        writer = Writer(self._settings.device, self._settings.timezone, now)
        read_picture = partial(self._read_picture, _pictured(batch, target))
        result = target.begin(batch, writer.write(batch, target.key), now, read_picture)
        result.add_done_callback(lambda _: self._wake())
        return target.wait_s

    def _record(self, target: Target, attempt: Attempt) -> None:
        key, batch, now = target.key, attempt.batch, self._now()
        target.planner.count_sent(batch, now)
        self._alerts.set_tally(key, self._alerts.tally(key) - batch.tally)
        for alert, stage in zip(batch.alerts, attempt.stages, strict=True):
            if key in alert.places and self._alerts.get(alert.ids[0]) is alert:
                alert.places[key] = Sent(stage, attempt.at)
                self._alerts.save(alert)
                self._settle(alert, now)

    def _settle(self, alert: Alert, now: Moment) -> None:
        """One that is open stays active, since its end is still to come."""
        waits_s = (due_in_s(alert, key, t.settings, now) for key, t in self._targets.items())
        if (alert.ended or alert.is_test) and all(wait_s == math.inf for wait_s in waits_s):
            self._alerts.save(alert, is_settled=True)

    def _tidy(self, now: Moment, now_s: float) -> None:
        if now_s >= self._tidy_s:
            self._tidy_s = now_s + TIDY_EVERY_S
            for alert in list(self._alerts.active.values()):
                self._settle(alert, now)
            self._alerts.expire(now)
        for alert in self._alerts.overflow():
            for key, target in self._targets.items():
                is_owed = due_in_s(alert, key, target.settings, now) < math.inf
                is_on_its_way = target.attempt and alert in target.attempt.batch.alerts
                if is_owed and not (alert.places[key] or is_on_its_way):
                    one = Counter([heading(alert, self._settings.device)])
                    self._alerts.set_tally(key, self._alerts.tally(key) + one)
            self._alerts.remove(alert)

    def _subscribe(self) -> None:
        wanted = {t.topic for t in self._targets.values() if t.topic and self._is_started}
        for topic in self._readers.keys() - wanted:
            self._readers.pop(topic).stop()
        for topic in wanted - self._readers.keys():
            self._readers[topic] = ReplyReader(topic, self._redeem)

    def _redeem(self, token: str) -> None:
        """On a reader's thread. The verdict comes back through `answer`, which uses it up."""
        if found := self._alerts.find_token(token):
            alert, verdict = found
            self._on_button(alert.event["camera"], alert.event["id"], verdict)

    def _read_picture(self, event: Mapping[str, Any] | None) -> bytes | None:
        """On a target's thread. None if it may show what the present settings hide."""
        if event is None:
            return None
        path = self._settings.state_dir / event["snapshot"]
        deadline_s = time.monotonic() + MAX_PICTURE_WAIT_S

        def read() -> bytes:
            while not path.exists() and time.monotonic() < deadline_s:
                time.sleep(0.005)
            return bytes(path.read_bytes())

        with suppress(OSError, futures.TimeoutError):
            jpeg = in_background("picture", read).result(MAX_PICTURE_WAIT_S)
            camera = self._settings.cameras.get(event["camera"])
            if images.allows(camera, images.masks_listed_in(jpeg)):
                return jpeg
        return None


def _pictured(batch: Batch, target: Target) -> Mapping[str, Any] | None:
    """The event whose snapshot goes with the message: the first, or a reminder.

    The file is read each time, since a better view may have replaced it.
    """
    if not (target.settings.picture and (alert := batch.subject) and "snapshot" in alert.event):
        return None
    sent = alert.places[target.key]
    return alert.event if sent is None or sent.stage == alert.stage else None
