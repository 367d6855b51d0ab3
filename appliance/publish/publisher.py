"""The publisher: the one thread that touches the outbox and the broker.

    post(AddEvent) -> EventLog -> Outbox -> Sender -> Client
                                         -> Notifier -> a thread for each message to a person

Other threads `post` requests, which it handles in order. It sleeps unless there is work.
"""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from paho.mqtt.client import MQTTMessage

from appliance.apprise_url import Result
from appliance.config import Settings
from appliance.events import Ending, Event, Verdict
from appliance.evidence.recorder import Outcome
from appliance.history.record import Record
from appliance.notify.alerts import Moment
from appliance.notify.notifier import Notifier
from appliance.publish import commands, home_assistant, identity
from appliance.publish.client import Client, Connected, PubAck, Will
from appliance.publish.event_log import EventLog, RecentEvents
from appliance.publish.outbox import Outbox
from appliance.publish.outbox_file import Entry, EventJson
from appliance.publish.sender import Sender, SizeLimit, SnapshotReader, as_json
from appliance.publish.state import CameraStatus, DeviceState, RetainedTopics

log = logging.getLogger(__name__)

MAX_QUEUED = 10_000
# Queued requests share one commit, but the first must not wait long for it. In CPU time, or a
# busy board would commit once for every request and fall further behind.
BATCH_S = 0.01
# A PUBACK is worth no commit of its own while more are coming; a crash only repeats its message.
LAZY_COMMIT_S = 0.2
# The first connection waits this long for the cameras, so that none is wrongly shown as offline.
CAMERA_GRACE_S = 3.0
MAX_SLEEP_S = 10.0
REPLY_TIMEOUT_S = 30.0
# How long a backlog may hold up a shutdown. It is safe on the disk anyway.
SHUTDOWN_DRAIN_S = 3.0
# How long a shutdown waits for the PUBACKs of the last retained messages.
SHUTDOWN_SETTLE_S = 1.0


@dataclass(frozen=True)
class AddEvent:
    camera: str
    event: Event
    fields: Mapping[str, Any] = field(default_factory=dict)
    """More fields for its message, such as `snapshot`."""
    pending_snapshot: Outcome | None = None
    """The event is stored at once, but waits briefly for this before it is sent."""


@dataclass(frozen=True)
class EndEvent:
    """Sends nothing unless it is open. Whoever started it may still end it, to no effect."""

    event_id: str
    ending: Ending


@dataclass(frozen=True)
class EndOpenEvents:
    camera: str
    ending: Ending


@dataclass(frozen=True)
class EndAfterCrash:
    """As `offline`, and without the files that the camera's worker did not live to write."""

    camera: str


@dataclass(frozen=True)
class SetStatus:
    camera: str
    status: CameraStatus


@dataclass(frozen=True)
class Configure:
    settings: Settings
    """With the same `device`, `mqtt` and `state_dir`."""


@dataclass(frozen=True)
class UpdateStats:
    pass


@dataclass(frozen=True)
class Delivery:
    is_done: bool
    problem: str | None
    """Why events are not getting through, if that is known."""
    targets: Mapping[int, Result | None]
    """By the index of each `notify` target that takes it. None while it has not been tried."""


@dataclass(frozen=True)
class _ListEvents:
    reply: Future[list[EventJson]] = field(default_factory=Future)


@dataclass(frozen=True)
class _CheckDelivery:
    event_id: str
    reply: Future[Delivery] = field(default_factory=Future)


Request = (
    AddEvent
    | EndEvent
    | EndOpenEvents
    | EndAfterCrash
    | SetStatus
    | Configure
    | UpdateStats
    | _ListEvents
    | _CheckDelivery
)


class Publisher:
    """What is public is for any thread. What is private, and the callbacks, run on its own.

    The exception is a command from a notification's button, which comes on that reader's thread.
    """

    def __init__(
        self,
        settings: Settings,
        outbox: Outbox,
        on_command: Callable[[commands.Command], None],
        read_stats: Callable[[], Mapping[str, Any]],
        on_record: Callable[[Record], None] = lambda _: None,
    ) -> None:
        """`on_record` gets every message for the history, and must not block."""
        self._on_record = on_record
        self.stats: Mapping[str, Any] = {}
        """As last published."""
        self.progress_s = time.monotonic()
        """When its loop last ran, for the watchdog."""
        self._mqtt, self._base = settings.mqtt, identity.base_topic(settings)
        self._outbox, self._on_command, self._read_stats = outbox, on_command, read_stats
        outbox.is_queueing = settings.mqtt.is_on

        will = Will(f"{self._base}/available", "offline")
        self._client = client = Client(settings.mqtt, identity.client_id(settings), will)
        self._size_limit = SizeLimit(client)
        self._recent = RecentEvents(outbox)
        self._notifier = Notifier(
            settings, outbox, client.wake, lambda *answer: on_command(commands.Feedback(*answer))
        )
        self._events = EventLog(settings.device, outbox, self._recent, client.wake, self._on_entry)
        self._retained = RetainedTopics(settings, outbox, client, self._size_limit)
        self._state = DeviceState(settings, outbox, self._recent, client, self._retained)
        self._snapshots = SnapshotReader(lambda: self._state.settings, client.wake)
        self._sender = Sender(outbox, client, self._base, self._snapshots, self._size_limit)
        self._clones = identity.CloneDetector(settings.device)

        self._requests: queue.Queue[tuple[Request, ...]] = queue.Queue(MAX_QUEUED)
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        self._service_stats: Mapping[str, Any] = {}
        self._reported_problems = self._problems()
        self._starting_cameras = set(settings.cameras)
        self._connect_by_s = time.monotonic() + CAMERA_GRACE_S
        self._commit_by_s: float | None = None
        self._is_stopping = self._is_shutting_down = False
        self._events.end_after_crash(settings.state_dir)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected

    def recent_records(self) -> list[Record]:
        """Only before `start`."""
        return [self._record(entry) for entry in self._recent.latest.values()]

    def start(self) -> None:
        self._notifier.start()
        self._thread.start()

    def stop(self) -> None:
        """Handles what is queued, ends the open events, and says that the device is offline."""
        self._is_stopping = True
        self._client.wake()
        self._thread.join()

    def post(self, *requests: Request) -> None:
        """Requests that are posted together are committed together."""
        self._requests.put(requests)
        self._client.wake()

    def answer(self, event_id: str, verdict: Verdict) -> None:
        """Stops an alert's escalation. It never blocks."""
        self._notifier.answer(event_id, verdict)

    def alert_problems(self) -> list[str]:
        """Of the `notify` targets that keep failing."""
        return self._notifier.problems()

    def is_armed_by_command(self, camera: str) -> bool:
        return self._state.is_armed_by_command(camera)

    def latest_message(self, event_id: str) -> EventJson | None:
        """Of a recent event, without waiting. Its times are not filled in."""
        entry = self._recent.latest.get(event_id)
        return entry.message if entry else None

    def recent_events(self) -> list[EventJson]:
        """The latest message of each, newest first. Waits for the requests before it."""
        self.post(request := _ListEvents())
        return request.reply.result(REPLY_TIMEOUT_S)

    def check_delivery(self, event_id: str) -> Delivery:
        """Of a recent event's latest message. Waits for the requests before it."""
        self.post(request := _CheckDelivery(event_id))
        return request.reply.result(REPLY_TIMEOUT_S)

    def _run(self) -> None:
        while not (self._is_stopping and self._requests.empty()):
            self.progress_s = time.monotonic()
            if self._outbox.follow_clock():
                log.info("the clock has jumped; unsent events follow it")
                self._state.mark_states_stale()
            self._flush(commit_now=self._handle_batch())
            self._wait(MAX_SLEEP_S if self._requests.empty() and not self._is_stopping else 0.0)
        self._shut_down()

    def _handle_batch(self) -> bool:
        """Whether there was any request."""
        had_any = not self._requests.empty()
        until_s = time.thread_time() + BATCH_S
        while not self._requests.empty() and time.thread_time() < until_s:
            for request in self._requests.get():
                try:
                    self._handle(request)
                except Exception as error:
                    log.exception("a fault in publishing")
                    if isinstance(request, _ListEvents | _CheckDelivery):
                        request.reply.set_exception(error)
        return had_any

    def _handle(self, request: Request) -> None:
        match request:
            case AddEvent(camera, event, fields, pending_snapshot):
                self._events.add(camera, event, fields, pending_snapshot)
            case EndEvent(event_id, ending):
                self._events.end_event(event_id, ending)
            case EndOpenEvents(camera, ending):
                self._events.end_open_events(camera, ending)
            case EndAfterCrash(camera):
                self._events.end_after_worker_crash(camera, self._state.settings.state_dir)
            case SetStatus(camera, status):
                self._starting_cameras.discard(camera)
                self._state.set_status(camera, status)
            case Configure(settings):
                self._state.configure(settings)
                self._notifier.configure(settings)
                for entry in self._recent.open.values():
                    self._alert(entry)
            case UpdateStats():
                self._update_stats(reread=True)
            case _ListEvents():
                request.reply.set_result(self._events.recent_events())
            case _CheckDelivery(event_id):
                # A lost connection is no problem yet: the next attempt may work, or show the cause.
                problem = self._sender.refusal if self._client.was_just_lost else self._broker_error
                is_done = not self._mqtt.is_on or self._events.is_delivered(event_id)
                results = self._notifier.results(event_id)
                request.reply.set_result(Delivery(is_done, problem, results))

    def _on_entry(self, entry: Entry) -> None:
        self._alert(entry)
        self._on_record(self._record(entry))

    def _record(self, entry: Entry) -> Record:
        epoch_s = self._outbox.epoch_of(entry)
        times_s = entry.start_s, entry.time_s, epoch_s + entry.time_s
        return Record(entry.message, entry.boot, epoch_s, *times_s)

    def _alert(self, entry: Entry) -> None:
        began, at = (
            Moment(entry.boot, time_s, entry.epoch_s + time_s)
            for time_s in (entry.start_s, entry.time_s)
        )
        self._notifier.add(entry.message, began, at)

    def _flush(self, commit_now: bool) -> None:
        """Stores and sends all that is due."""
        commit_now |= self._events.release_held() | self._events.report_losses()
        commit_now |= self._notifier.collect()
        if self._client.is_connected:
            self._sender.fetch()
        self._commit(commit_now)
        self._state.refresh_states(self._events.take_changed_cameras())
        if self._client.is_connected:
            # `state` goes first: it shows a new fall while a backlog is still draining.
            self._retained.send()
            self._sender.send(self._events.held_numbers)
        self._notifier.send()
        if self._reported_problems != self._problems():
            self._update_stats()
            self._client.wake()
        elif self._outbox.losses:
            self._client.wake()

    def _commit(self, at_once: bool) -> None:
        self._retained.store_list()
        now_s = time.monotonic()
        if at_once or self._outbox.disk_error or now_s >= (self._commit_by_s or math.inf):
            self._outbox.commit()
            self._commit_by_s = None
        elif self._outbox.has_changes and not self._commit_by_s:
            self._commit_by_s = now_s + LAZY_COMMIT_S

    def _wait(self, timeout_s: float) -> None:
        """Until the next timer, request or packet."""
        now_s = time.monotonic()
        grace_s = max(self._connect_by_s - now_s, 0.0) if self._starting_cameras else 0.0
        commit_s = self._commit_by_s and max(self._commit_by_s - now_s, 0.001)
        parts_s = self._sender.wait_s, self._events.wait_s, self._notifier.wait_s
        timeout_s = min([timeout_s, *filter(None, (grace_s, commit_s, *parts_s))])
        for incoming in self._client.wait(timeout_s, self._mqtt.is_on and not grace_s):
            if isinstance(incoming, Connected):
                if self._client.is_connected:
                    self._on_connected()
            elif isinstance(incoming, PubAck):
                self._on_puback(incoming)
            elif not self._is_shutting_down:
                self._on_message(incoming)

    def _shut_down(self) -> None:
        self._is_shutting_down = True
        self._outbox.check_file()
        self._events.end_all_open_events()
        self._state.set_all_offline()
        self._starting_cameras.clear()
        self._flush_until(self._is_drained, SHUTDOWN_DRAIN_S)
        self._notifier.close()
        self._update_stats()
        self._state.set_topic("available", "offline")
        self._flush_until(
            lambda: self._retained.is_settled or not self._client.is_connected, SHUTDOWN_SETTLE_S
        )
        self._client.close(keep_will=not self._retained.is_settled)
        self._snapshots.close()

    def _is_drained(self) -> bool:
        can_publish = self._mqtt.is_on and not self._broker_error
        return not (self._notifier.is_sending or (self._outbox.depth and can_publish))

    def _flush_until(self, is_done: Callable[[], bool], timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        self._flush(commit_now=True)
        while not is_done() and (left_s := deadline_s - time.monotonic()) > 0:
            self._wait(left_s)
            self._flush(commit_now=False)

    @property
    def _broker_error(self) -> str | None:
        return self._sender.refusal or self._client.failure

    def _problems(self) -> object:
        """What `stats` must show as soon as it changes."""
        return self._outbox.disk_error, self._outbox.dropped, len(self._size_limit.skipped)

    def _update_stats(self, reread: bool = False) -> None:
        """The service's rates need some seconds between readings; the outbox's figures do not."""
        outbox = self._outbox
        outbox.check_file()
        if reread or not self._service_stats:
            self._service_stats = self._read_stats()
        self._reported_problems = self._problems()
        self.stats = {
            **self._service_stats,
            "instance": self._clones.instance,
            "name_shared": self._clones.is_name_shared,
            "outbox": outbox.depth,
            "outbox_dropped": outbox.dropped,
            "outbox_in_memory": outbox.in_memory if outbox.disk_error else 0,
            "disk_error": outbox.disk_error or self._service_stats["disk_error"],
            "broker_error": self._broker_error,
            "too_large": sorted(self._size_limit.skipped),
            "notify": self._notifier.stats(),
        }
        self._state.set_topic("stats", as_json(self.stats))

    def _on_connected(self) -> None:
        self._client.subscribe(f"{self._base}/available")
        self._client.subscribe(f"{self._base}/stats")
        if self._mqtt.home_assistant:
            self._client.subscribe(home_assistant.STATUS_TOPIC)
        if self._mqtt.commands:
            for topic in commands.TOPICS:
                self._client.subscribe(f"{self._base}/{topic}", retain_as_published=True)
        self._sender.restart()
        self._retained.restart()
        self._state.mark_states_stale()
        self._state.send_discovery()
        self._update_stats()

    def _on_puback(self, puback: PubAck) -> None:
        was_refused = self._sender.refusal
        self._sender.on_puback(puback)
        self._retained.on_puback(puback)
        if was_refused and not self._sender.refusal:
            self._retained.forget_refusals()

    def _on_message(self, message: MQTTMessage) -> None:
        topic, payload = message.topic, bytes(message.payload)
        if topic.endswith("/set") and topic.startswith(f"{self._base}/"):
            self._on_set_topic(message)
        elif message.retain:
            return
        elif topic == f"{self._base}/stats":
            if self._clones.is_new_clone(payload):
                self._update_stats()
        elif topic == f"{self._base}/available":
            if payload != b"online":
                # A clone has left, or the will of an earlier connection has come late.
                self._retained.resend_all()
        elif topic == home_assistant.STATUS_TOPIC and payload == b"online":
            self._state.send_discovery(restarted=True)
            self._retained.resend_all()

    def _on_set_topic(self, message: MQTTMessage) -> None:
        cameras = self._state.statuses
        if self._mqtt.commands and (
            command := commands.parse_command(message, self._base, cameras)
        ):
            if isinstance(command, commands.Arm):
                self._state.arm(command.camera, command.is_armed)
            self._on_command(command)
