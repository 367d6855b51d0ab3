"""The one thread that touches the outbox and the broker. It sleeps unless there is work.

Stores, sends and listens for one device. All of it runs on the courier's thread.
"""

import logging
import queue
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, TypeVar

from paho.mqtt.client import MQTTMessage

from appliance.config import Settings
from appliance.publish import commands, home_assistant, identity
from appliance.publish.event_log import EventLog
from appliance.publish.flow import Answer
from appliance.publish.link import Connected, Link
from appliance.publish.outbox import Outbox
from appliance.publish.sender import Sender, SnapshotReader, as_json
from appliance.publish.state import CameraStatus, RetainedState

log = logging.getLogger(__name__)

# The first connection waits this long for the cameras, so that none is called offline in haste.
CAMERA_GRACE_S = 3.0
# An acknowledgement is worth no write of its own while more are coming; a crash only repeats it.
LAZY_COMMIT_S = 0.2
MAX_WAIT_S = 10.0


class Publisher:
    def __init__(
        self,
        settings: Settings,
        outbox: Outbox,
        obey: Callable[[commands.Command], None],
        read_stats: Callable[[], Mapping[str, Any]],
    ) -> None:
        self._mqtt = settings.mqtt
        self._outbox, self._obey, self._read_stats = outbox, obey, read_stats
        self._base = identity.base_topic(settings)
        self.link = Link(settings.mqtt, identity.client_id(settings), f"{self._base}/available")
        self.event_log = EventLog(settings.device, outbox, self.link.wake)
        self.board = RetainedState(settings, outbox, self.event_log.history, self.link)
        self.stats: dict[str, Any] = {}
        self._retained = self.board.retained
        self._snapshots = SnapshotReader(lambda: self.board.settings, self.link.wake)
        self._sender = Sender(outbox, self.link, self._base, self._snapshots, self.board.size_limit)
        self._twins = identity.TwinWatch(settings.device)
        self._given_stats: Mapping[str, Any] = {}
        self._reported_problems = self._problems()
        self._unheard = set(settings.cameras)
        self._dial_by_s = time.monotonic() + CAMERA_GRACE_S
        self._commit_by_s: float | None = None
        self._is_leaving = False
        self.event_log.end_what_a_crash_left(settings.state_dir)

    @property
    def trouble(self) -> str | None:
        """Why events are not getting through, if that is known."""
        return self._sender.refusal or self.link.failure

    @property
    def lasting_trouble(self) -> str | None:
        """A lost connection is none yet: the next attempt may work, or show the cause."""
        return self._sender.refusal if self.link.was_just_lost else self.trouble

    def set_status(self, camera: str, status: CameraStatus) -> None:
        self._unheard.discard(camera)
        self.board.set_status(camera, status)

    def update_stats(self, read_anew: bool = True) -> None:
        """The device's rates need some seconds between readings; the outbox's figures do not."""
        outbox = self._outbox
        outbox.check_file()
        stats = self._read_stats() if read_anew or not self._given_stats else self._given_stats
        self._given_stats, self._reported_problems = stats, self._problems()
        self.stats = {
            **stats,
            "instance": self._twins.instance,
            "name_shared": self._twins.is_name_shared,
            "outbox": outbox.depth,
            "outbox_dropped": outbox.dropped,
            "outbox_in_memory": outbox.in_memory if outbox.disk_error else 0,
            "disk_error": outbox.disk_error or stats["disk_error"],
            "broker_error": self.trouble,
            "too_large": sorted(self.board.size_limit.skipped),
        }
        self.board.post("stats", as_json(self.stats))

    def follow_clock(self) -> None:
        if self._outbox.follow_clock():
            log.info("the clock has jumped; unsent events follow it")
            self.board.mark_states_stale()

    def flush(self, has_news: bool) -> None:
        """Stores and sends all that is due. `has_news` is whether anything was just added."""
        has_news |= self.event_log.release_held() | self.event_log.report_losses()
        if self.link.is_connected:
            self._sender.fetch()
        self._commit(at_once=has_news)
        self.board.refresh_states(self.event_log.cameras_with_news)
        self.event_log.cameras_with_news.clear()
        if self.link.is_connected:
            # `state` goes first: it tells of a new fall while a backlog is still draining.
            self._retained.send()
            self._sender.send(self.event_log.held)
        if self._reported_problems != self._problems():
            self.update_stats(read_anew=False)
            self.link.wake()
        elif self._outbox.losses:
            self.link.wake()

    def wait(self, timeout_s: float = MAX_WAIT_S) -> None:
        now_s = time.monotonic()
        grace_s = self._dial_by_s - now_s if self._unheard else 0.0
        commit_s = self._commit_by_s and max(self._commit_by_s - now_s, 0.001)
        waits = filter(
            None, (max(grace_s, 0.0), commit_s, self._sender.wait_s, self.event_log.wait_s)
        )
        for news in self.link.wait(min([timeout_s, *waits]), may_dial=grace_s <= 0):
            if isinstance(news, Connected):
                if self.link.is_connected:
                    self._on_connection()
            elif isinstance(news, Answer):
                self._on_answer(news)
            elif not self._is_leaving:
                self._on_message(news)

    def leave(self, patience_s: float) -> None:
        """Sends what it can, then says that the device is offline."""
        self._is_leaving = True
        self._outbox.check_file()
        self.event_log.end_all_open_events()
        for camera, status in self.board.statuses.items():
            self.set_status(camera, replace(status, is_online=False, has_motion=False))
        self._unheard.clear()
        self._flush_until(lambda: not self._outbox.depth or bool(self.trouble), patience_s)
        self.update_stats(read_anew=False)
        self.board.post("available", "offline")
        self._flush_until(lambda: self._retained.is_settled or not self.link.is_connected, 1.0)
        self.link.close(keep_will=not self._retained.is_settled)
        self._snapshots.close()

    def _problems(self) -> object:
        """What `stats` must show as soon as it changes."""
        return self._outbox.disk_error, self._outbox.dropped, len(self.board.size_limit.skipped)

    def _flush_until(self, is_done: Callable[[], bool], patience_s: float) -> None:
        deadline_s = time.monotonic() + patience_s
        self.flush(has_news=True)
        while not is_done() and (left_s := deadline_s - time.monotonic()) > 0:
            self.wait(left_s)
            self.flush(has_news=False)

    def _commit(self, at_once: bool) -> None:
        self.board.remember_topics()
        now_s = time.monotonic()
        if at_once or self._outbox.disk_error or now_s >= (self._commit_by_s or float("inf")):
            self._outbox.commit()
            self._commit_by_s = None
        elif self._outbox.has_changes and not self._commit_by_s:
            self._commit_by_s = now_s + LAZY_COMMIT_S

    def _on_connection(self) -> None:
        self.link.subscribe(f"{self._base}/available")
        self.link.subscribe(f"{self._base}/stats")
        if self._mqtt.home_assistant:
            self.link.subscribe(home_assistant.STATUS_TOPIC)
        if self._mqtt.commands:
            for topic in commands.TOPICS:
                self.link.subscribe(f"{self._base}/{topic}", show_retain_flag=True)
        self._sender.restart()
        self._retained.restart()
        self.board.mark_states_stale()
        self.board.announce()
        self.update_stats(read_anew=False)

    def _on_answer(self, answer: Answer) -> None:
        was_refused = self._sender.refusal
        self._sender.note(answer)
        self._retained.note(answer)
        if was_refused and not self._sender.refusal:
            self._retained.forget_refusals()

    def _on_message(self, message: MQTTMessage) -> None:
        topic, payload = message.topic, bytes(message.payload)
        if topic.endswith("/set") and topic.startswith(f"{self._base}/"):
            self._on_command(message)
        elif message.retain:
            return
        elif topic == f"{self._base}/stats":
            if self._twins.is_new_twin(payload):
                self.update_stats(read_anew=False)
        elif topic == f"{self._base}/available":
            if payload != b"online":
                # A clone has left, or the will of an earlier connection has come late.
                self._retained.repeat()
        elif topic == home_assistant.STATUS_TOPIC and payload == b"online":
            self.board.announce(restarted=True)
            self._retained.repeat()

    def _on_command(self, message: MQTTMessage) -> None:
        if self._mqtt.commands and (command := commands.read(message, self.board.statuses)):
            if isinstance(command, commands.Arm):
                self.board.arm(command.camera, command.is_armed)
            self._obey(command)


MAX_WAITING = 10_000
# Jobs that are waiting share one write to the disk, but the first must not wait long for it.
# In CPU time, or a busy board would write once for every job and fall further behind.
BATCH_S = 0.01
# How long a backlog may hold up a shutdown. It is safe on the disk anyway.
FAREWELL_S = 3.0

_Result = TypeVar("_Result")


class PublisherThread:
    def __init__(self, publisher: Publisher) -> None:
        self.progress_s = time.monotonic()
        self._publisher = publisher
        self._jobs: queue.Queue[Callable[[Publisher], object]] = queue.Queue(MAX_WAITING)
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name="courier", daemon=True)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._is_stopping = True
        self._publisher.link.wake()
        self._thread.join()

    def post(self, job: Callable[[Publisher], object]) -> None:
        """From any other thread. Jobs run in order."""
        self._jobs.put(job)
        self._publisher.link.wake()

    def ask(self, job: Callable[[Publisher], _Result], timeout_s: float = 30.0) -> _Result:
        answer: Future[_Result] = Future()

        def do(publisher: Publisher) -> None:
            try:
                answer.set_result(job(publisher))
            except Exception as error:
                answer.set_exception(error)

        self.post(do)
        return answer.result(timeout_s)

    def _run(self) -> None:
        publisher = self._publisher
        while not (self._is_stopping and self._jobs.empty()):
            self.progress_s = time.monotonic()
            publisher.follow_clock()
            publisher.flush(has_news=self._do_jobs())
            if self._jobs.empty() and not self._is_stopping:
                publisher.wait()
            else:
                publisher.wait(0.0)
        publisher.leave(FAREWELL_S)

    def _do_jobs(self) -> bool:
        had_any = not self._jobs.empty()
        until_s = time.thread_time() + BATCH_S
        while not self._jobs.empty() and time.thread_time() < until_s:
            try:
                self._jobs.get()(self._publisher)
            except Exception:
                log.exception("a fault in publishing")
        return had_any
