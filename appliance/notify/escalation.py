"""What a target is sent next: escalation, the order after an outage, and the folding of floods.

It has no clock and no thread. A message is worded when it is sent, so it says what is true then.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from appliance.config.notify import MAX_ESCALATION_S, TargetSettings
from appliance.notify.alerts import Alert, Kind, Moment
from appliance.token_bucket import TokenBucket

# Of each kind of event from one camera, this many go at once, and then one in each interval.
FLOOD_BURST = 3
FOLD_S = 300.0
# A test that cannot be delivered is given up, so that it does not ring hours later.
MAX_TEST_AGE_S = 120.0

# Conditions, whose end is news. That an intruder has left is not.
_FOLLOWED_TYPES = ("inactivity", "absence", "tamper", "health")
_TOLD_STAGES = ("open, seen", "resolved", "dismissed", "lost")


@dataclass(frozen=True)
class Batch:
    """What one message is about."""

    alerts: list[Alert]
    """If one is open, that is the first, and the others are of its kind."""
    tally: Counter[str] = field(default_factory=Counter)

    @property
    def subject(self) -> Alert | None:
        """The alert whose words, picture and buttons it has. None for a summary."""
        is_alone = len(self.alerts) == 1 and not self.tally
        return self.alerts[0] if is_alone or (self.alerts and not self.alerts[0].closed) else None


def due_in_s(alert: Alert, key: str, target: TargetSettings, now: Moment) -> float:
    """Until this target is owed a message. Infinite if it never will be, as things stand."""
    if key not in alert.places:
        return math.inf
    age_s, sent = alert.raised.age_s(now), alert.places[key]
    if sent is None:
        if alert.is_test:
            return 0.0 if age_s < MAX_TEST_AGE_S else math.inf
        if target.after and alert.closed and age_s - alert.closed.age_s(now) < target.after:
            return math.inf
        return target.after - age_s if target.after else 0.0
    is_followed = alert.event["type"] in _FOLLOWED_TYPES and alert.stage in _TOLD_STAGES
    if sent.stage != alert.stage and (alert.is_fall or alert.is_test or is_followed):
        return 0.0
    is_stale = alert.ended and alert.ended.age_s(now) > MAX_ESCALATION_S
    if target.repeat and not (alert.closed or alert.is_test or is_stale):
        return target.repeat - sent.at.age_s(now)
    return math.inf


class Planner:
    """For one target."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._buckets: dict[Kind, tuple[TokenBucket, float]] = {}

    def next_batch(
        self, alerts: Iterable[Alert], tally: Counter[str], target: TargetSettings, now: Moment
    ) -> tuple[Batch | None, float]:
        """What to send now, or else how long until there may be something."""
        waits_s = {alert: self._wait_s(alert, target, now) for alert in alerts}
        due = [alert for alert, wait_s in waits_s.items() if wait_s <= 0]
        # What nobody has heard of goes before a reminder, and then the oldest first.
        due.sort(key=lambda alert: self._last_sent_age_s(alert, now), reverse=True)
        single = [alert for alert in due if alert.is_fall or alert.is_test]
        others = [alert for alert in due if not (alert.is_fall or alert.is_test)]
        if urgent := [alert for alert in single if not alert.closed]:
            return Batch([min(urgent, key=lambda alert: alert.is_test)]), 0.0
        if first := next((alert for alert in others if not alert.closed), None):
            return self._folded_with(first, others, waits_s), 0.0
        if single:
            return Batch(single[:1]), 0.0
        if others or (tally and not any(self._is_held(a, target, now) for a in waits_s)):
            return Batch(others, tally), 0.0
        return None, min(waits_s.values(), default=math.inf)

    def count_sent(self, batch: Batch, now: Moment) -> None:
        """Before the alerts' places move."""
        for kind in {alert.kind for alert in batch.alerts if self._is_limited(alert)}:
            self._bucket(kind, now).take(1)

    def _folded_with(self, first: Alert, due: list[Alert], waits_s: dict[Alert, float]) -> Batch:
        """A reminder takes along all that would follow it, so that they keep in step."""
        same = [alert for alert in due if alert.kind == first.kind]
        same += [
            alert
            for alert, wait_s in waits_s.items()
            if alert.kind == first.kind and 0 < wait_s < math.inf and alert.places[self._key]
        ]
        newest = max(
            (alert for alert in same if not alert.closed), key=lambda alert: alert.raised.unix_s
        )
        return Batch([newest, *(alert for alert in same if alert is not newest)])

    def _wait_s(self, alert: Alert, target: TargetSettings, now: Moment) -> float:
        wait_s = due_in_s(alert, self._key, target, now)
        if wait_s <= 0 and self._is_limited(alert):
            return (1 - self._bucket(alert.kind, now).tokens) * FOLD_S
        return wait_s

    def _is_held(self, alert: Alert, target: TargetSettings, now: Moment) -> bool:
        return due_in_s(alert, self._key, target, now) <= 0 < self._wait_s(alert, target, now)

    def _is_limited(self, alert: Alert) -> bool:
        return not (alert.is_fall or alert.is_test or alert.places.get(self._key))

    def _last_sent_age_s(self, alert: Alert, now: Moment) -> tuple[bool, float]:
        sent = alert.places[self._key]
        return sent is None, (sent.at if sent else alert.raised).age_s(now)

    def _bucket(self, kind: Kind, now: Moment) -> TokenBucket:
        bucket, filled_s = self._buckets.get(kind) or (TokenBucket(FLOOD_BURST, FLOOD_BURST), 0.0)
        bucket.add(max(now.since_boot_s - filled_s, 0.0) / FOLD_S)
        self._buckets[kind] = bucket, now.since_boot_s
        return bucket
