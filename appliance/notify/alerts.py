"""Alerts, and each target's place in them.

They are kept in the outbox's records, so an alert is stored in the same transaction as its event,
and shares its checksums, salvage and handling of a full disk.
"""

import logging
import secrets
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from appliance import clock
from appliance.config.notify import MAX_ESCALATION_S
from appliance.events import Verdict, title
from appliance.geometry import Box

log = logging.getLogger(__name__)

VERSION = 1
# Of each: alerts with nothing more to send, and those that are over and wait for a target.
MAX_KEPT = 200
MAX_FALLS = 1000
MAX_IDS = 20
# A fall that starts again after a break repeats its `start`, but for rounding.
SAME_START_S = 0.01
# Two boxes around one person who lies still overlap by more than this.
MIN_SAME_PLACE_IOU = 0.3

_ALERT = "alert/"
_TALLY = "alert-tally/"
_FIELDS = (
    *("id", "camera", "type", "label", "reason", "zones", "direction"),
    *("onset", "track", "box", "snapshot", "test"),
)

Kind = tuple[str, str, str]
"""A camera, a type and a label."""


class Records(Protocol):
    records: dict[str, Any]

    def put(self, name: str, value: Any) -> None: ...


class Moment(NamedTuple):
    """A time that keeps its meaning through a step of the wall clock, and through a reboot."""

    boot: str
    since_boot_s: float
    unix_s: float

    def age_s(self, now: "Moment") -> float:
        if self.boot == now.boot:
            return now.since_boot_s - self.since_boot_s
        by_wall_clock_s = now.unix_s - self.unix_s if clock.is_set(self.unix_s) else 0.0
        return max(by_wall_clock_s, now.since_boot_s)

    def true_unix_s(self, now: "Moment") -> float | None:
        """None if the clock was not set."""
        unix_s = now.unix_s - self.age_s(now) if self.boot == now.boot else self.unix_s
        return unix_s if clock.is_set(unix_s) else None


class Sent(NamedTuple):
    """The last message about an alert that a target accepted."""

    stage: str
    at: Moment


@dataclass(eq=False)
class Alert:
    """One incident. A fall that starts again after a break is still the same one."""

    event: dict[str, Any]
    """Some fields of its latest start."""
    ids: list[str]
    began: Moment
    raised: Moment
    """When it was detected, from which `after` counts."""
    places: dict[str, Sent | None] = field(default_factory=dict)
    """By the key of each target that takes it."""
    tokens: dict[str, Verdict] = field(default_factory=dict)
    ending: str | None = None
    ended: Moment | None = None
    verdict: Verdict | None = None
    closed: Moment | None = None
    """When it was first answered or over."""
    is_settled: bool = False
    """Nothing is left to send, unless something more happens."""

    @property
    def kind(self) -> Kind:
        return self.event["camera"], self.event["type"], self.event["label"]

    @property
    def name(self) -> str:
        return title(self.event["type"], self.event["label"], self.event.get("direction"))

    @property
    def is_fall(self) -> bool:
        return self.kind[1:] == ("action", "fall")

    @property
    def is_test(self) -> bool:
        return bool(self.event.get("test"))

    @property
    def is_dismissed(self) -> bool:
        return self.verdict == "normal" or self.ending == "dismissed"

    @property
    def is_over(self) -> bool:
        """After any other ending of a fall, they may still be there."""
        return self.is_dismissed or (
            self.ending == "resolved" if self.is_fall else self.ending is not None
        )

    @property
    def stage(self) -> str:
        """What a message would say of it. When this changes, there is news."""
        if self.is_dismissed:
            return "dismissed"
        is_seen = self.verdict == "seen" and not self.is_over
        return (self.ending or "open") + (", seen" if is_seen else "")

    def as_record(self) -> dict[str, Any]:
        """Shares nothing that changes later."""
        copies = {"ids": [*self.ids], "places": {**self.places}, "tokens": {**self.tokens}}
        return {"version": VERSION, **vars(self), **copies}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Alert":
        fields = {name: value for name, value in record.items() if name != "version"}
        for name in ("began", "raised", "ended", "closed"):
            fields[name] = fields[name] and Moment(*fields[name])
        fields["places"] = {
            key: sent and Sent(sent[0], Moment(*sent[1])) for key, sent in record["places"].items()
        }
        fields["ids"], fields["tokens"] = [*record["ids"]], {**record["tokens"]}
        return cls(**fields)


class AlertLog:
    """For one thread, but for `find_token`."""

    def __init__(self, store: Records) -> None:
        self.active: dict[str, Alert] = {}
        """Those that are not settled, by their first id."""
        self._store = store
        self._settled: dict[str, Alert] = {}
        self._by_id: dict[str, Alert] = {}
        for name, record in store.records.items():
            if not name.startswith(_ALERT):
                continue
            if record["version"] > VERSION:
                log.error("an alert was stored by a newer version, and is not sent; upgrade")
            else:
                self._index(Alert.from_record(record))

    def __iter__(self) -> Iterator[Alert]:
        return iter([*self._settled.values(), *self.active.values()])

    def get(self, event_id: str) -> Alert | None:
        return self._by_id.get(event_id)

    def find_token(self, token: str) -> tuple[Alert, Verdict] | None:
        for alert in list(self._by_id.values()):
            if verdict := alert.tokens.get(token):
                return alert, verdict
        return None

    def start(
        self, message: Mapping[str, Any], began: Moment, raised: Moment, targets: Iterable[str]
    ) -> Alert:
        event = {name: message[name] for name in _FIELDS if name in message}
        alert = Alert(event, [message["id"]], began, raised)
        if earlier := self._same_fall(alert):
            self._unindex(earlier)
            earlier.event, earlier.ending, earlier.ended = event, None, None
            earlier.ids[1:] = [*earlier.ids[1:], message["id"]][-MAX_IDS:]
            alert = earlier
        else:
            verdicts: list[Verdict] = ["seen"] if event["type"] == "health" else ["seen", "normal"]
            alert.tokens = {secrets.token_hex(16): verdict for verdict in verdicts}
        alert.places = {key: alert.places.get(key) for key in targets}
        self.save(alert)
        return alert

    def end(self, alert: Alert, message: Mapping[str, Any], at: Moment) -> None:
        alert.ending, alert.ended = message.get("ended", "once"), at
        alert.event = alert.event | {"box": message.get("box")}
        if alert.is_over:
            alert.closed = alert.closed or at
        self.save(alert)

    def answer(self, alert: Alert, verdict: Verdict, now: Moment) -> None:
        """`seen` also covers earlier alerts that were folded with it, which no fall is."""
        covered = [alert]
        if verdict == "seen" and not (alert.is_fall or alert.is_test):
            covered += [
                other
                for other in self.active.values()
                if other.kind == alert.kind and other.raised.age_s(now) >= alert.raised.age_s(now)
            ]
        for each in covered:
            if each.verdict not in (verdict, "normal"):
                each.verdict, each.closed = verdict, each.closed or now
                left = () if verdict == "normal" else each.tokens.items()
                each.tokens = {token: other for token, other in left if other != verdict}
                self.save(each)

    def save(self, alert: Alert, is_settled: bool = False) -> None:
        alert.is_settled = is_settled
        (self.active if is_settled else self._settled).pop(alert.ids[0], None)
        self._index(alert)
        self._store.put(_ALERT + alert.ids[0], alert.as_record())
        if len(self._settled) > MAX_KEPT:
            self.remove(min(self._settled.values(), key=lambda each: each.is_fall))

    def remove(self, alert: Alert) -> None:
        self._unindex(alert)
        self._store.put(_ALERT + alert.ids[0], None)

    def expire(self, now: Moment) -> None:
        """Their buttons stop working."""
        for alert in list(self._settled.values()):
            if (alert.ended or alert.raised).age_s(now) > MAX_ESCALATION_S:
                self.remove(alert)

    def overflow(self) -> list[Alert]:
        """The oldest of those that have ended, beyond what may wait."""
        if len(self.active) <= MAX_KEPT:
            return []
        ended = sorted((a for a in self.active.values() if a.ended), key=lambda a: not a.closed)
        falls, others = [a for a in ended if a.is_fall], [a for a in ended if not a.is_fall]
        return falls[:-MAX_FALLS] + others[:-MAX_KEPT]

    def tally(self, target: str) -> Counter[str]:
        """The alerts that overflowed before this target heard of them, by their heading."""
        return Counter(self._store.records.get(_TALLY + target, {}).get("counts", {}))

    def set_tally(self, target: str, counts: Counter[str]) -> None:
        record = {"version": VERSION, "counts": dict(counts)}
        self._store.put(_TALLY + target, record if counts else None)

    def keep_tallies(self, targets: Collection[str]) -> None:
        for name in list(self._store.records):
            if name.startswith(_TALLY) and name.removeprefix(_TALLY) not in targets:
                self._store.put(name, None)

    def _index(self, alert: Alert) -> None:
        (self._settled if alert.is_settled else self.active)[alert.ids[0]] = alert
        self._by_id |= dict.fromkeys(alert.ids, alert)

    def _unindex(self, alert: Alert) -> None:
        self.active.pop(alert.ids[0], None)
        self._settled.pop(alert.ids[0], None)
        for event_id in alert.ids:
            self._by_id.pop(event_id, None)

    def _same_fall(self, new: Alert) -> Alert | None:
        """An earlier one that ended with its subject perhaps still on the floor."""
        if not new.is_fall or new.is_test:
            return None
        interrupted = (a for a in self if a.kind == new.kind and a.ended and not a.is_over)
        return next((alert for alert in interrupted if _is_continued_by(alert, new)), None)


def _is_continued_by(earlier: Alert, new: Alert) -> bool:
    """Someone who is seen to fall beside them is another person, and says nothing of the first."""
    boxes = [Box(*alert.event["box"]) for alert in (earlier, new) if alert.event.get("box")]
    is_same_place = len(boxes) == 2 and boxes[0].iou(boxes[1]) >= MIN_SAME_PLACE_IOU
    if earlier.began.boot == new.began.boot and abs(earlier.began.age_s(new.began)) < SAME_START_S:
        return is_same_place or earlier.event.get("track") == new.event.get("track")
    # A restart forgets the fall, and then finds someone on the floor.
    return is_same_place and new.event.get("onset") == "unseen" and not earlier.closed
