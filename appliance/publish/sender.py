"""Sends the outbox in order, and lets go of an event only when the broker has accepted it."""

import json
import logging
from collections import Counter
from collections.abc import Callable

from appliance.publish.backoff import Backoff
from appliance.publish.entry import Message
from appliance.publish.flow import Answer, Letter
from appliance.publish.link import Link
from appliance.publish.outbox import Outbox

log = logging.getLogger(__name__)

# Enough to drain a backlog over a slow link; few enough for any broker's receive maximum.
WINDOW = 10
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
        snapshot_of: Callable[[Message], bytes | None] = lambda _: None,
    ) -> None:
        self.refusal: str | None = None
        self._outbox, self._link = outbox, link
        self._base_topic = base_topic
        self._snapshot_of = snapshot_of
        self._retry = Backoff(0.25, 20.0)
        self._snapshot_retry = Backoff(10.0, 3600.0)
        self._snapshot_tries: Counter[int] = Counter()
        self.restart()

    @property
    def wait_s(self) -> float | None:
        """Until a refused event is tried again."""
        return self._retry.wait_s or None

    def restart(self) -> None:
        """Goes back to the oldest entry, and sends it alone: none may overtake a refused one."""
        self._in_flight: dict[Letter, int] = {}
        self._answered: set[Letter] = set()
        self._window = 1

    def send(self) -> None:
        room = self._window - len(self._in_flight)
        # Each batch costs a write, so a backlog goes in large ones.
        waiting = self._outbox.depth - len(self._in_flight)
        if not waiting or room < min(waiting, self._window // 2 + 1) or self._retry.wait_s:
            return
        after = max(self._in_flight.values(), default=self._outbox.accepted)
        for entry in self._outbox.take(after, room):
            message = self._outbox.render(entry)
            self._send_snapshot(entry.number, message)
            letter = self._link.publish(f"{self._base_topic}/events", as_json(message))
            self._in_flight[letter] = entry.number

    def note(self, answer: Answer) -> None:
        letter = answer.letter
        if answer.refusal and isinstance(letter.payload, bytes) and not letter.retain:
            log.warning("the broker refuses %s (%s)", letter.topic, answer.refusal)
            self._snapshot_retry.fail()
        if letter not in self._in_flight:
            return
        if answer.refusal:
            self._on_refusal(answer.refusal)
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
        self.refusal, self._window = None, WINDOW
        self._retry.reset()

    def _send_snapshot(self, number: int, message: Message) -> None:
        may_try = self._snapshot_tries[number] < SNAPSHOT_TRIES and not self._snapshot_retry.wait_s
        if may_try and (jpeg := self._snapshot_of(message)):
            self._snapshot_tries[number] += 1
            topic = f"{self._base_topic}/{message['camera']}/snapshot/{message['id']}"
            self._link.publish(topic, jpeg)

    def _on_refusal(self, reason: str) -> None:
        refusal = (
            f"the broker refuses events ({reason}); "
            f"let this user write {self._base_topic}/# in its access list"
        )
        if refusal != self.refusal:
            log.error("%s; they are kept", refusal)
        self.refusal = refusal
        self._retry.fail()
        self.restart()
