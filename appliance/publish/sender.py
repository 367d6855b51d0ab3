"""Publishes the outbox in order, each snapshot just before its event.

An entry leaves the outbox only on a PUBACK that accepts it. After a refusal or a lost connection,
sending goes back to the oldest entry (go-back-N).
"""

import json
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Future
from functools import partial

from appliance.background import WorkQueue
from appliance.backoff import Backoff
from appliance.config import Settings
from appliance.evidence import images
from appliance.publish.client import Client, Message, PubAck
from appliance.publish.outbox import Outbox
from appliance.publish.outbox_file import Entry, EventJson

log = logging.getLogger(__name__)

# Events without a PUBACK. A new `state` queues behind these, and a lost connection repeats them.
MAX_IN_FLIGHT = 20
# A snapshot cannot be called back from the connection when a mask changes, so few may queue there.
MAX_IN_FLIGHT_WITH_SNAPSHOT = 3
# Each batch that is taken from the outbox costs a write to the disk.
BATCH_SIZE = 500
# A broker may disconnect on a snapshot that is too large for it. The event must still get through.
MAX_SNAPSHOT_TRIES = 2
# For each of writing and reading. Both take milliseconds on a disk that works.
MAX_SNAPSHOT_WAIT_S = 0.5


def as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


class SizeLimit:
    """Skips and names the optional messages that exceed the broker's Maximum Packet Size."""

    def __init__(self, client: Client) -> None:
        self.skipped: set[str] = set()
        """The topics whose latest message was too large."""
        self._client = client

    def allows(self, topic: str, payload: bytes, listed_as: str | None = None) -> bool:
        name = listed_as or topic
        if self._client.fits(topic, payload):
            self.skipped.discard(name)
            return True
        if name not in self.skipped:
            self.skipped.add(name)
            log.warning(
                "skipped %s: its %d bytes exceed the broker's maximum packet size of %d; raise it",
                name,
                len(payload),
                self._client.max_packet_bytes,
            )
        return False


class SnapshotReader:
    """Reads one file at a time, on a thread of its own, since a disk may hang."""

    def __init__(self, get_settings: Callable[[], Settings], wake: Callable[[], None]) -> None:
        self._get_settings, self._wake = get_settings, wake
        self._thread = WorkQueue("snapshot reader", 1)
        self._name: str | None = None
        self._content: Future[bytes | None] | None = None
        self._deadline_s = 0.0

    @property
    def wait_s(self) -> float | None:
        """Until the present read is given up."""
        if self._content is None or self._content.done():
            return None
        return max(self._deadline_s - time.monotonic(), 0.0) or None

    def is_wanted(self, message: EventJson) -> bool:
        is_named = "snapshot" in message and message["phase"] != "end"
        return is_named and self._get_settings().mqtt.snapshots

    def is_ready(self, message: EventJson) -> bool:
        """Begins the read. True once it is done or given up, and `take` may be called."""
        if message["snapshot"] != self._name:
            if self._content and not self._content.done():
                return True
            self._name, self._content = message["snapshot"], Future()
            self._deadline_s = time.monotonic() + MAX_SNAPSHOT_WAIT_S
            self._thread.force(partial(self._read, message["snapshot"], self._content))
        return self.wait_s is None

    def take(self, message: EventJson) -> bytes | None:
        """None if it could not be read in time, or may show what the present settings hide."""
        if message["snapshot"] != self._name or not (self._content and self._content.done()):
            return None
        jpeg, self._name, self._content = self._content.result(), None, None
        camera = self._get_settings().cameras.get(message["camera"])
        return jpeg if jpeg and images.allows(camera, images.masks_listed_in(jpeg)) else None

    def close(self) -> None:
        self._thread.finish(timeout_s=0)

    def _read(self, name: str, content: Future[bytes | None]) -> None:
        try:
            content.set_result((self._get_settings().state_dir / name).read_bytes())
        except OSError:
            content.set_result(None)
        self._wake()


class Sender:
    def __init__(
        self,
        outbox: Outbox,
        client: Client,
        base_topic: str,
        snapshots: SnapshotReader | None = None,
        size_limit: SizeLimit | None = None,
    ) -> None:
        self.refusal: str | None = None
        self._size_limit = size_limit or SizeLimit(client)
        self._outbox, self._client = outbox, client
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
        self._in_flight: dict[Message, int] = {}
        self._acknowledged: set[Message] = set()
        self._window = 1
        self._snapshot_wait_s: float | None = None

    def fetch(self) -> None:
        """Takes the next batch from the outbox, which stores it first. `send` does this too."""
        has_room = len(self._in_flight) < self._window and not self._retry.wait_s
        if has_room and not self._queue and self._outbox.depth > len(self._in_flight):
            after = max(self._in_flight.values(), default=self._outbox.accepted)
            self._queue.extend(self._outbox.take(after, BATCH_SIZE if self._window > 1 else 1))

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
            payloads = map(as_json, _truncations(message))
            payload = next((p for p in payloads if self._client.fits(topic, p.encode())), None)
            if payload is None:
                self._on_too_large()
                return
            if not self._send_snapshot(entry.number, message):
                return
            self._in_flight[self._client.publish(topic, payload)] = entry.number
            self._queue.popleft()
            self.fetch()

    def on_puback(self, puback: PubAck) -> None:
        sent = puback.message
        if puback.refusal and isinstance(sent.payload, bytes) and not sent.retain:
            log.warning("the broker refuses %s (%s)", sent.topic, puback.refusal)
            self._snapshot_retry.fail()
        if sent not in self._in_flight:
            return
        if puback.refusal:
            self._refuse(
                f"the broker refuses events ({puback.refusal}); "
                f"let this user write {self._base_topic}/# in its access list"
            )
            return
        self._acknowledged.add(sent)
        while (oldest := next(iter(self._in_flight), None)) in self._acknowledged:
            self._acknowledged.remove(oldest)
            number = self._in_flight.pop(oldest)
            self._snapshot_tries.pop(number, None)
            self._outbox.accept(number)
        if self.refusal:
            log.info("the broker accepts events again")
            self._snapshot_retry.reset()
        self.refusal, self._window = None, MAX_IN_FLIGHT
        self._retry.reset()

    def _send_snapshot(self, number: int, message: EventJson) -> bool:
        """False if the event must wait for it."""
        snapshots = self._snapshots
        may_try = (
            self._snapshot_tries[number] < MAX_SNAPSHOT_TRIES and not self._snapshot_retry.wait_s
        )
        if not (may_try and snapshots and snapshots.is_wanted(message)):
            return True
        if len(self._in_flight) >= MAX_IN_FLIGHT_WITH_SNAPSHOT:
            return False
        if not snapshots.is_ready(message):
            self._snapshot_wait_s = snapshots.wait_s or 0.001
            return False
        folder = f"{self._base_topic}/{message['camera']}/snapshot"
        topic = f"{folder}/{message['id']}"
        if (jpeg := snapshots.take(message)) and self._size_limit.allows(
            topic, jpeg, f"{folder}/+"
        ):
            self._snapshot_tries[number] += 1
            self._client.publish(topic, jpeg)
        return True

    def _on_too_large(self) -> None:
        if not self._in_flight:
            self._refuse(
                f"an event exceeds the broker's maximum packet size of "
                f"{self._client.max_packet_bytes} bytes; raise it, and restart the broker"
            )

    def _refuse(self, refusal: str) -> None:
        if refusal != self.refusal:
            log.error("%s; events are kept", refusal)
        self.refusal = refusal
        self._retry.fail()
        self.restart()


def _truncations(message: EventJson) -> Iterator[EventJson]:
    """The message, then with less and less of the text that an alert can do without."""
    yield message
    reason = message["reason"]
    while reason:
        reason = reason[: len(reason) // 2]
        yield (message := message | {"reason": f"{reason}..."})
    yield (message := {k: v for k, v in message.items() if k not in ("snapshot", "clip")})
    yield message | {"zones": []}
