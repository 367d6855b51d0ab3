"""What each retained topic should say. Only the newest value is ever sent."""

import logging
from collections.abc import Iterable, Sequence

from appliance.publish.backoff import Backoff
from appliance.publish.link import Answer, Link

log = logging.getLogger(__name__)

_CLEARED = ""


class Retained:
    def __init__(self, link: Link, last_topic: str, earlier_topics: Iterable[str]) -> None:
        """`last_topic` vouches for the rest, so follows them. Earlier ones not set are cleared."""
        self._link = link
        self._last_topic = last_topic
        self._payloads = dict.fromkeys(earlier_topics, _CLEARED)
        self._due: dict[str, None] = {}
        self._in_flight: dict[int, str] = {}
        self._refused: set[str] = set()
        self._retry = Backoff(1.0, 300.0)
        self.topics_changed = False

    @property
    def topics(self) -> list[str]:
        """Those that the broker may hold."""
        return sorted(self._payloads)

    @property
    def is_settled(self) -> bool:
        return not (self._due or self._in_flight)

    def set(self, topic: str, payload: str) -> None:
        if payload != self._payloads.get(topic):
            self.topics_changed |= topic not in self._payloads
            self._payloads[topic] = payload
            self._due[topic] = None

    def set_in_steps(self, steps: Sequence[tuple[str, bytes]]) -> None:
        """While connected. The steps before a topic's last are sent once, and not kept."""
        last_steps = {topic: index for index, (topic, _) in enumerate(steps)}
        for index, (topic, payload) in enumerate(steps):
            if index == last_steps[topic]:
                self.set(topic, payload.decode())
                self._due[topic] = None
            else:
                self._link.publish(topic, payload, retain=True)

    def clear(self, topics: Iterable[str]) -> None:
        for topic in topics:
            self.set(topic, _CLEARED)

    def repeat(self) -> None:
        self._due = dict.fromkeys(self._payloads)

    def restart(self) -> None:
        self._in_flight.clear()
        self.repeat()

    def send(self) -> None:
        if self._refused and not self._retry.wait_s:
            self._due |= dict.fromkeys(self._refused)
            self._retry.fail()
        if not self._due:
            return
        # One value of a topic at a time, so that a slow link holds no queue of stale ones.
        ready = self._due.keys() - self._in_flight.values()
        for topic in sorted(ready, key=lambda topic: (topic == self._last_topic, topic)):
            del self._due[topic]
            self._in_flight[self._link.publish(topic, self._payloads[topic], retain=True)] = topic

    def note(self, answer: Answer) -> None:
        topic = self._in_flight.pop(answer.message_id, None)
        if topic is None:
            return
        if answer.refusal:
            if not self._refused:
                log.warning(
                    "the broker refuses %s (%s); see its access list", topic, answer.refusal
                )
                self._retry.fail()
            self._refused.add(topic)
            return
        if topic in self._refused:
            self._refused.remove(topic)
            self._retry.reset()
        if self._payloads[topic] == _CLEARED and topic not in self._due:
            del self._payloads[topic]
            self.topics_changed = True
