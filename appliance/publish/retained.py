"""What each retained topic should say. Only the newest value is ever sent.

Some brokers hang up after refusing a message that wants an answer. So that an access list which
shuts out these topics cannot hold up events, none is asked for outside the device's own tree, nor
on the connection after one that left any unanswered. They are repeated now and then instead.
"""

import logging
from collections.abc import Iterable, Sequence

from appliance.publish.backoff import Backoff
from appliance.publish.link import Answer, Link

log = logging.getLogger(__name__)

_CLEARED = ""


class Retained:
    def __init__(self, link: Link, base_topic: str, earlier_topics: Iterable[str]) -> None:
        """Earlier topics are cleared, unless they are set again."""
        self.topics_changed = False
        self.is_blind = False
        """No answers are asked for on this connection."""
        self._link = link
        self._tree = f"{base_topic}/"
        self._payloads = dict.fromkeys(earlier_topics, _CLEARED)
        self._due: set[str] = set()
        self._in_flight: dict[int, str] = {}
        self._refused: set[str] = set()
        self._has_warned = False
        self._retry = Backoff(1.0, 300.0)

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
            self._due.add(topic)

    def set_in_steps(self, steps: Sequence[tuple[str, bytes]]) -> None:
        """While connected. The steps before a topic's last are sent once, and not kept."""
        last_steps = {topic: index for index, (topic, _) in enumerate(steps)}
        for index, (topic, payload) in enumerate(steps):
            if index == last_steps[topic]:
                self.set(topic, payload.decode())
                self._due.add(topic)
            else:
                self._link.publish(topic, payload, qos=0, retain=True)

    def clear(self, topics: Iterable[str]) -> None:
        for topic in topics:
            self.set(topic, _CLEARED)

    def repeat(self) -> None:
        self._due.update(self._payloads)

    def restart(self) -> None:
        """For a new connection."""
        self.is_blind = bool(self._in_flight or self._refused)
        self._in_flight.clear()
        self._refused.clear()
        self._retry.reset()
        self._retry.fail()
        self.repeat()

    def send(self) -> None:
        if (self._refused or self.is_blind) and not self._retry.wait_s:
            self._due.update(self._refused or filter(self._is_own, self._payloads))
            self._retry.fail()
        if not self._due:
            return
        # One value of a topic at a time, so that a slow link holds no queue of stale ones.
        for topic in sorted(self._due.difference(self._in_flight.values()), key=self._turn):
            self._due.remove(topic)
            qos = int(self._is_own(topic) and not self.is_blind)
            self._in_flight[self._link.publish(topic, self._payloads[topic], qos, True)] = topic

    def note(self, answer: Answer) -> None:
        topic = self._in_flight.pop(answer.message_id, None)
        if topic is None:
            return
        if answer.refusal:
            if not self._has_warned:
                log.warning(
                    "the broker refuses %s (%s); see its access list", topic, answer.refusal
                )
            self._has_warned = True
            self._refused.add(topic)
            return
        if topic in self._refused:
            self._refused.remove(topic)
            self._retry.reset()
        if self._payloads[topic] == _CLEARED and topic not in self._due and not self.is_blind:
            del self._payloads[topic]
            self.topics_changed = True

    def _is_own(self, topic: str) -> bool:
        return topic.startswith(self._tree)

    def _turn(self, topic: str) -> tuple[bool, bool, str]:
        """`available` vouches for the rest, so it follows them."""
        return topic == f"{self._tree}available", topic.endswith("/available"), topic
