"""One target: a message at a time, each on a thread of its own, with back-off after a failure."""

import hashlib
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from appliance import apprise_url
from appliance.apprise_url import Notification, Result
from appliance.background import in_background
from appliance.backoff import Backoff
from appliance.config.notify import TargetSettings
from appliance.evidence import images
from appliance.notify import replies
from appliance.notify.alerts import Moment
from appliance.notify.escalation import Batch, Planner

log = logging.getLogger(__name__)

MAX_RETRY_S = 30.0
# A server that trickles its answer defeats the socket's time-outs. Its thread is left behind.
MAX_ATTEMPT_S = 90.0
MAX_STUCK_THREADS = 3
MAX_TRIAL_S = 45.0


@dataclass(frozen=True)
class Attempt:
    batch: Batch
    title: str
    stages: list[str]
    """Of its alerts, when the message was worded."""
    at: Moment
    result: Future[Result]
    deadline_s: float


def keys_of(targets: Sequence[TargetSettings]) -> Iterator[str]:
    """A target keeps its place for as long as its URL stays, wherever it is in the list."""
    seen: Counter[str] = Counter()
    for target in targets:
        digest = hashlib.sha256(target.url.get_secret_value().encode()).hexdigest()[:16]
        seen[digest] += 1
        yield f"{digest}-{seen[digest]}"


def name_of(index: int, target: TargetSettings) -> str:
    """As in the errors of `check`."""
    return f"notify[{index}] ({apprise_url.service_name(target.url.get_secret_value())})"


class Target:
    def __init__(self, key: str, index: int, settings: TargetSettings) -> None:
        self.key, self.planner = key, Planner(key)
        self.attempt: Attempt | None = None
        self.last: tuple[Moment, Result] | None = None
        """The last attempt's time and result."""
        self.failure: tuple[float, str] | None = None
        """Since when it has failed, and why."""
        self._retry = Backoff(1.0, MAX_RETRY_S)
        self._stuck: list[Future[Result]] = []
        self.configure(index, settings)

    def configure(self, index: int, settings: TargetSettings) -> None:
        """With the same URL."""
        self.name, self.settings = name_of(index, settings), settings
        self._url = settings.url.get_secret_value()
        self.topic = apprise_url.ntfy_topic(self._url) if settings.answer else None
        self.retry_now()

    @property
    def wait_s(self) -> float:
        """Until it can take a message, at the latest. 0 if it can now."""
        if self.attempt:
            return max(self.attempt.deadline_s - time.monotonic(), 0.001)
        return self._retry.wait_s

    def retry_now(self) -> None:
        self._retry.reset()

    def begin(
        self,
        batch: Batch,
        notification: Notification,
        now: Moment,
        read_picture: Callable[[], bytes | None],
    ) -> Future[Result]:
        if self.topic and batch.subject:
            notification = replace(notification, actions=replies.buttons(self.topic, batch.subject))
        self._stuck = [each for each in self._stuck if not each.done()]
        may_send = len(self._stuck) < MAX_STUCK_THREADS

        def send() -> Result:
            if not may_send:
                return Result(apprise_url.NO_ANSWER)
            return apprise_url.send(self._url, replace(notification, jpeg=read_picture()))

        result = in_background(self.name, send)
        stages = [alert.stage for alert in batch.alerts]
        deadline_s = time.monotonic() + MAX_ATTEMPT_S
        self.attempt = Attempt(batch, notification.title, stages, now, result, deadline_s)
        return result

    def take_delivered(self) -> Attempt | None:
        """Finishes an attempt that is done or overdue, and returns it if it succeeded."""
        attempt = self.attempt
        if not attempt or not (attempt.result.done() or time.monotonic() >= attempt.deadline_s):
            return None
        result = Result(apprise_url.NO_ANSWER)
        if not attempt.result.done():
            self._stuck.append(attempt.result)
        elif fault := attempt.result.exception():
            result = Result(f"a fault in sending ({type(fault).__name__})")
        else:
            result = attempt.result.result()
        self.attempt, self.last = None, (attempt.at, result)
        if result.problem:
            self.fail(result.problem, attempt.deadline_s - MAX_ATTEMPT_S)
            return None
        log.info("%s was sent: %s", self.name, attempt.title)
        if result.picture_problem:
            log.warning("%s: sent without its picture: %s", self.name, result.picture_problem)
        if self.failure:
            log.info("%s takes alerts again", self.name)
        self.failure = None
        self._retry.reset()
        return attempt

    def fail(self, problem: str, began_s: float) -> None:
        since_s, earlier = self.failure or (began_s, None)
        if problem != earlier:
            log.error("%s: %s; its alerts are kept, and tried again", self.name, problem)
        self.failure = since_s, problem
        self._retry.fail()


def try_targets(
    targets: Mapping[int, TargetSettings], notification: Notification
) -> dict[int, Result]:
    """All at once, with no outbox, for `doctor` and `test-event`. Any picture is a grey one."""
    grey = images.jpeg(np.full((90, 160, 3), 128, np.uint8))
    attempts = {
        index: in_background(
            "trial",
            partial(
                apprise_url.send,
                target.url.get_secret_value(),
                replace(notification, jpeg=grey if target.picture else None),
            ),
        )
        for index, target in targets.items()
    }
    futures.wait(attempts.values(), MAX_TRIAL_S)
    late = Result(apprise_url.NO_ANSWER)
    return {index: each.result() if each.done() else late for index, each in attempts.items()}
