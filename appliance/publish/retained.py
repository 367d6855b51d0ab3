"""What each retained topic should say. Only the newest value is ever sent.

Skips and names the optional messages that exceed the broker's Maximum Packet Size.
"""

import logging
from collections.abc import Iterable, Sequence

from appliance.backoff import Backoff
from appliance.publish.flow import Answer, Letter
from appliance.publish.link import Link

log = logging.getLogger(__name__)


class SizeLimit:
    def __init__(self, link: Link) -> None:
        self.skipped: set[str] = set()
        """The topics whose latest message was too large."""
        self._link = link

    def admits(self, topic: str, payload: bytes, listed_as: str | None = None) -> bool:
        name = listed_as or topic
        if self._link.fits(topic, payload):
            self.skipped.discard(name)
            return True
        if name not in self.skipped:
            self.skipped.add(name)
            log.warning(
                "skipped %s: its %d bytes exceed the broker's maximum packet size of %d; raise it",
                name,
                len(payload),
                self._link.max_packet_bytes,
            )
        return False


_CLEARED = ""


class Retained:
    def __init__(
        self, link: Link, size_limit: SizeLimit, base_topic: str, earlier_topics: Iterable[str]
    ) -> None:
        """Earlier topics are cleared, unless they are set again."""
        self.topics_changed = False
        self._link, self._size_limit = link, size_limit
        self._tree = f"{base_topic}/"
        self._payloads = dict.fromkeys(earlier_topics, _CLEARED)
        self._due: set[str] = set()
        self._in_flight: dict[str, Letter] = {}
        # A refusal can cost the connection, so these are held back, and one is tried now and then.
        self._refused: dict[str, None] = {}
        self._retry = Backoff(5.0, 3600.0)

    @property
    def topics(self) -> list[str]:
        """Those that the broker may hold."""
        return sorted(self._payloads)

    @property
    def is_settled(self) -> bool:
        return not (self._in_flight or self._due.difference(self._refused))

    def set(self, topic: str, payload: str) -> None:
        if payload != self._payloads.get(topic):
            self.topics_changed |= topic not in self._payloads
            self._payloads[topic] = payload
            self._due.add(topic)

    def set_in_steps(self, steps: Sequence[tuple[str, bytes]]) -> None:
        """While connected. The steps before a topic's last are sent once, and not kept."""
        last_steps = {topic: index for index, (topic, _) in enumerate(steps)}
        for index, (topic, payload) in enumerate(steps):
            if index == last_steps[topic]:
                self.set(topic, payload.decode())
                self._due.add(topic)
            elif topic not in self._refused and self._link.fits(topic, payload):
                self._link.publish(topic, payload, retain=True)

    def clear(self, topics: Iterable[str]) -> None:
        for topic in topics:
            self.set(topic, _CLEARED)

    def repeat(self) -> None:
        self._due.update(self._payloads)

    def restart(self) -> None:
        """For a new connection."""
        self._in_flight.clear()
        self.repeat()

    def forget_refusals(self) -> None:
        self._refused.clear()
        self._retry.reset()

    def send(self) -> None:
        # One value of a topic at a time, so that a slow link holds no queue of stale ones.
        ready = self._due.difference(self._in_flight, self._refused)
        if self._refused and not self._retry.wait_s:
            self._retry.fail()
            ready |= {next(iter(self._refused))}.difference(self._in_flight)
        for topic in sorted(ready, key=self._turn):
            self._due.discard(topic)
            payload = self._payloads[topic]
            if self._size_limit.admits(topic, payload.encode()):
                self._in_flight[topic] = self._link.publish(topic, payload, retain=True)

    def note(self, answer: Answer) -> None:
        topic = answer.letter.topic
        if answer.refusal and topic in self._payloads:
            self._hold_back(topic, answer.refusal)
        if self._in_flight.get(topic) is not answer.letter:
            return
        del self._in_flight[topic]
        if answer.refusal:
            return
        if topic in self._refused:
            self.forget_refusals()
        if self._payloads[topic] == _CLEARED and topic not in self._due:
            del self._payloads[topic]
            self.topics_changed = True

    def _hold_back(self, topic: str, reason: str) -> None:
        if not self._refused:
            log.warning("the broker refuses %s (%s); allow it in its access list", topic, reason)
            self._retry.fail()
        self._refused.pop(topic, None)
        self._refused[topic] = None
        self._due.add(topic)

    def _turn(self, topic: str) -> tuple[bool, bool, str]:
        """`available` vouches for the rest, so it follows them."""
        return topic == f"{self._tree}available", topic.endswith("/available"), topic
