"""People's verdicts on alarms, whether they come by MQTT, from the page or from a notification.

`seen` changes no event. `normal` ends it as `dismissed`, and its camera may learn from it. The
history keeps both.
"""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from appliance.background import WorkQueue
from appliance.errors import ApplianceError
from appliance.events import Verdict, is_alarm
from appliance.history.store import History
from appliance.publish.event_log import DEVICE
from appliance.publish.outbox_file import EventJson
from appliance.publish.publisher import EndEvent, Publisher
from appliance.service.pool import AnyWorker

log = logging.getLogger(__name__)

MAX_WAITING = 100

Listener = Callable[[str, Verdict], None]
"""Takes an event's id. It runs on the thread that gave the verdict, and must not block."""


@dataclass(frozen=True)
class Receipt:
    is_known: bool
    """Whether the device still remembers the event."""
    is_learnt: bool = False
    """Whether a camera has learnt from it."""


class Verdicts:
    """For any thread."""

    def __init__(
        self,
        publisher: Publisher,
        history: History,
        workers: Callable[[], Mapping[str, AnyWorker]],
    ) -> None:
        """`workers` gives that of each camera."""
        self._publisher, self._history, self._workers = publisher, history, workers
        self._listeners: list[Listener] = []
        self._jobs = WorkQueue("verdicts", MAX_WAITING)

    def listen(self, listener: Listener) -> None:
        """It hears every verdict at once: repeats too, and those on events that are forgotten."""
        self._listeners.append(listener)

    def forget(self, event_id: str) -> None:
        """For a verdict that failed or whose mark was undone, so that it can be given again."""
        self._history.set_verdict(event_id, None)

    def give(self, event_id: str, verdict: Verdict, camera: str | None = None) -> Future[Receipt]:
        """Never blocks. With `camera`, another camera's event is refused as unknown."""
        result: Future[Receipt] = Future()
        result.set_running_or_notify_cancel()
        message = self._publisher.latest_message(event_id)
        if message and _is_of_another(message, camera):
            result.set_result(Receipt(is_known=False))
            return result
        self._tell_listeners(event_id, verdict)
        if message:
            self._history.set_verdict(event_id, verdict)
        if message and verdict == "seen":
            result.set_result(_logged(event_id, verdict, Receipt(is_known=True)))
        elif not self._jobs.offer(partial(self._apply, event_id, verdict, camera, message, result)):
            log.warning("ignored a verdict on %.40r: too many are waiting", event_id)
            self.forget(event_id)
            result.set_exception(ApplianceError("too many verdicts are waiting; give it again"))
        return result

    def give_on_latest(self, verdict: Verdict, camera: str) -> None:
        """For a button. `normal` can teach, so it takes one alarm: the newest open one, if any."""
        if not self._jobs.offer(lambda: self._give_on_latest(verdict, camera)):
            log.warning("ignored a verdict: too many are waiting")

    def close(self) -> None:
        self._jobs.finish(0)

    def _give_on_latest(self, verdict: Verdict, camera: str) -> None:
        alarms = [
            event
            for event in self._publisher.recent_events()
            if event["camera"] == camera and is_alarm(event["type"], event["label"])
        ]
        still_open = [event for event in alarms if event["phase"] == "start"]
        if verdict == "normal":
            chosen = (still_open or alarms)[:1]
        else:
            # Someone whose fall was not seen to end may still be there.
            chosen = [
                event
                for event in alarms
                if event is alarms[0]
                or event in still_open
                or (
                    event["label"] == "fall" and event.get("ended") not in ("resolved", "dismissed")
                )
            ]
        if not chosen:
            log.warning("%s: ignored a verdict: there is no recent alarm", camera or "the device")
        for event in chosen:
            self.give(event["id"], verdict)

    def _tell_listeners(self, event_id: str, verdict: Verdict) -> None:
        for listener in self._listeners:
            try:
                listener(event_id, verdict)
            except Exception:
                log.exception("a fault in passing on a verdict")

    def _apply(
        self,
        event_id: str,
        verdict: Verdict,
        camera: str | None,
        message: EventJson | None,
        result: Future[Receipt],
    ) -> None:
        """With no `message`, the event is no longer among the recent ones."""
        try:
            record = None if message else self._history.find(event_id)
            if record and not _is_of_another(record.message, camera):
                message = record.message
                self._history.set_verdict(event_id, verdict)
            is_learnt = verdict == "normal" and self._dismiss(event_id, camera, message)
        except Exception as error:
            log.error("%s", error, exc_info=not isinstance(error, ApplianceError))
            self.forget(event_id)
            result.set_exception(error)
        else:
            receipt = Receipt(bool(message) or is_learnt, is_learnt)
            result.set_result(_logged(event_id, verdict, receipt))

    def _dismiss(self, event_id: str, camera: str | None, message: EventJson | None) -> bool:
        """Whether a camera has learnt from it, as it may from an event that has expired."""
        owner = message["camera"] if message else camera
        if message and (message["type"] == "health" or message.get("test")):
            # No pipeline holds these open, and a stuck one must not be waited for.
            owner = DEVICE
        workers = {name: each for name, each in self._workers().items() if owner in (name, None)}
        try:
            return any(worker.dismiss(name, event_id) for name, worker in workers.items())
        finally:
            # For what no pipeline has ended.
            self._publisher.post(EndEvent(event_id, "dismissed"))


def _is_of_another(message: EventJson, camera: str | None) -> bool:
    is_refused = camera is not None and message["camera"] not in (camera, DEVICE)
    if is_refused:
        log.warning("%s: ignored a verdict on %.40r, of another camera", camera, message["id"])
    return is_refused


def _logged(event_id: str, verdict: Verdict, receipt: Receipt) -> Receipt:
    if not receipt.is_known:
        log.warning("verdict %s: %.40r is no known event", verdict, event_id)
    else:
        learnt = ", and its camera has learnt from it" if receipt.is_learnt else ""
        log.info("event %.40r is %s%s", event_id, verdict, learnt)
    return receipt
