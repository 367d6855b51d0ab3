"""The messages of one connection, from being handed in to being answered.

Some brokers hang up as they refuse a message, and whatever is written after it makes the refusal
unreadable. So after a connection that left messages unanswered, the first on each topic goes alone.
"""

from collections import deque
from dataclasses import dataclass

from paho.mqtt.client import Client


@dataclass(frozen=True, eq=False)
class Letter:
    topic: str
    payload: str | bytes
    retain: bool = False

    @property
    def address(self) -> str:
        """What an access list would tell apart; a snapshot's topic ends in an id."""
        return self.topic if self.retain else self.topic.rpartition("/")[0]


@dataclass(frozen=True)
class Answer:
    letter: Letter
    refusal: str | None


class Flow:
    def __init__(self, client: Client, is_wary: bool) -> None:
        self.was_just_refused = False
        self.receive_maximum = 65_535
        self._client = client
        self._is_wary = is_wary
        self._waiting: deque[Letter] = deque()
        self._in_flight: dict[int, Letter] = {}
        self._allowed: set[str] = set()

    @property
    def calls_for_care(self) -> bool:
        return bool(self._in_flight) or self.was_just_refused

    def add(self, letter: Letter) -> None:
        self._waiting.append(letter)
        self.send()

    def send(self) -> None:
        while self._waiting and not self._must_wait():
            letter = self._waiting.popleft()
            sent = self._client.publish(letter.topic, letter.payload, 1, letter.retain)
            self._in_flight[sent.mid] = letter

    def answer(self, message_id: int, refusal: str | None) -> Answer:
        letter = self._in_flight.pop(message_id)
        self.was_just_refused = refusal is not None
        if refusal is None:
            self._allowed.add(letter.address)
        return Answer(letter, refusal)

    def _must_wait(self) -> bool:
        if len(self._in_flight) >= self.receive_maximum:
            return True
        if not (self._is_wary and self._in_flight):
            return False
        letters = self._waiting[0], *self._in_flight.values()
        return any(letter.address not in self._allowed for letter in letters)
