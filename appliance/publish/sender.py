"""Sends the outbox in order, and lets go of an event only when the broker has accepted it."""

import json
import logging
from collections import Counter, deque
from collections.abc import Container, Iterator

from appliance.publish.backoff import Backoff
from appliance.publish.entry import Entry, Message
from appliance.publish.flow import Answer, Letter
from appliance.publish.link import Link
from appliance.publish.outbox import Outbox
from appliance.publish.size_limit import SizeLimit
from appliance.publish.snapshots import SnapshotReader

log = logging.getLogger(__name__)

# Events without a PUBACK. A new `state` queues behind these, and a lost connection repeats them.
MAX_IN_FLIGHT = 20
# A snapshot cannot be called back from the connection when a mask changes, so few may queue there.
MAX_IN_FLIGHT_WITH_SNAPSHOT = 3
# Each batch that is taken from the outbox costs a write to the disk.
BATCH = 500
# A broker may hang up on a picture that is too large for it. The event must still get through.
SNAPSHOT_TRIES = 2


def as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


class Sender:
    def __init__(
        self,
        outbox: Outbox,
        link: Link,
        base_topic: str,
        snapshots: SnapshotReader | None = None,
        size_limit: SizeLimit | None = None,
    ) -> None:
        self.refusal: str | None = None
        self._size_limit = size_limit or SizeLimit(link)
        self._outbox, self._link = outbox, link
        self._base_topic = base_topic
        self._snapshots = snapshots
        self._retry = Backoff(0.25, 20.0)
        self._snapshot_retry = Backoff(10.0, 3600.0)
        self._snapshot_tries: Counter[int] = Counter()
        self.restart()

    @property
    def wait_s(self) -> float | None:
        """Until a refused event is tried again, or an event stops waiting for its snapshot."""
        return self._retry.wait_s or self._snapshot_wait_s

    def restart(self) -> None:
        """Goes back to the oldest entry, and sends it alone: none may overtake a refused one."""
        self._queue: deque[Entry] = deque()
        self._in_flight: dict[Letter, int] = {}
        self._answered: set[Letter] = set()
        self._window = 1
        self._snapshot_wait_s: float | None = None

    def fetch(self) -> None:
        """Takes the next batch from the outbox, which stores it first. `send` does this too."""
        has_room = len(self._in_flight) < self._window and not self._retry.wait_s
        if has_room and not self._queue and self._outbox.depth > len(self._in_flight):
            after = max(self._in_flight.values(), default=self._outbox.accepted)
            self._queue.extend(self._outbox.take(after, BATCH if self._window > 1 else 1))

    def send(self, held: Container[int] = ()) -> None:
        """Stops at the first entry whose number is `held`."""
        self.fetch()
        self._snapshot_wait_s = None
        topic = f"{self._base_topic}/events"
        while self._queue and len(self._in_flight) < self._window:
            entry = self._queue[0]
            if entry.number in held:
                return
            message = self._outbox.render(entry)
            payloads = map(as_json, _ever_shorter(message))
            payload = next((p for p in payloads if self._link.fits(topic, p.encode())), None)
            if payload is None:
                self._on_too_large()
                return
            if not self._send_snapshot(entry.number, message):
                return
            self._in_flight[self._link.publish(topic, payload)] = entry.number
            self._queue.popleft()
            self.fetch()

    def note(self, answer: Answer) -> None:
        letter = answer.letter
        if answer.refusal and isinstance(letter.payload, bytes) and not letter.retain:
            log.warning("the broker refuses %s (%s)", letter.topic, answer.refusal)
            self._snapshot_retry.fail()
        if letter not in self._in_flight:
            return
        if answer.refusal:
            self._refuse(
                f"the broker refuses events ({answer.refusal}); "
                f"let this user write {self._base_topic}/# in its access list"
            )
            return
        self._answered.add(letter)
        while (oldest := next(iter(self._in_flight), None)) in self._answered:
            self._answered.remove(oldest)
            number = self._in_flight.pop(oldest)
            self._snapshot_tries.pop(number, None)
            self._outbox.accept(number)
        if self.refusal:
            log.info("the broker accepts events again")
            self._snapshot_retry.reset()
        self.refusal, self._window = None, MAX_IN_FLIGHT
        self._retry.reset()

    def _send_snapshot(self, number: int, message: Message) -> bool:
        """False if the event must wait for it."""
        snapshots = self._snapshots
        may_try = self._snapshot_tries[number] < SNAPSHOT_TRIES and not self._snapshot_retry.wait_s
        if not (may_try and snapshots and snapshots.is_wanted(message)):
            return True
        if len(self._in_flight) >= MAX_IN_FLIGHT_WITH_SNAPSHOT:
            return False
        if not snapshots.is_ready(message):
            self._snapshot_wait_s = snapshots.wait_s or 0.001
            return False
        folder = f"{self._base_topic}/{message['camera']}/snapshot"
        topic = f"{folder}/{message['id']}"
        if (jpeg := snapshots.take(message)) and self._size_limit.admits(
            topic, jpeg, f"{folder}/+"
        ):
            self._snapshot_tries[number] += 1
            self._link.publish(topic, jpeg)
        return True

    def _on_too_large(self) -> None:
        if not self._in_flight:
            self._refuse(
                f"an event exceeds the broker's maximum packet size of "
                f"{self._link.max_packet_bytes} bytes; raise it, and restart the broker"
            )

    def _refuse(self, refusal: str) -> None:
        if refusal != self.refusal:
            log.error("%s; events are kept", refusal)
        self.refusal = refusal
        self._retry.fail()
        self.restart()


def _ever_shorter(message: Message) -> Iterator[Message]:
    """The message, then with less and less of the text that an alert can do without."""
    yield message
    reason = message["reason"]
    while reason:
        reason = reason[: len(reason) // 2]
        yield (message := message | {"reason": f"{reason}..."})
    yield (message := {k: v for k, v in message.items() if k not in ("snapshot", "clip")})
    yield message | {"zones": []}
