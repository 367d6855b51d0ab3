"""A device called `porch`, as its publishing half alone, a whole service, or a process."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from unittest import mock

from appliance.config import load
from appliance.events import Event, new_id
from appliance.publish.outbox import Outbox
from appliance.publish.publisher import AddEvent, Publisher, SetStatus, UpdateStats
from appliance.publish.state import CameraStatus
from tests.support.mosquitto import TIMEOUT_S, eventually

BASE = "appliance/porch"
ROOT = Path(__file__).parents[2]


def write_config(folder, broker, cameras, mqtt=None, **more):
    """With a `broker` of None, `mqtt` is false."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "appliance.yaml"
    settings = {
        "device": "porch",
        "state_dir": folder / "state",
        "accelerator": "cpu",
        "mqtt": {"host": broker.host, "port": broker.port, **(mqtt or {})} if broker else False,
        "cameras": cameras,
        **more,
    }
    path.write_text(json.dumps(settings, default=str, ensure_ascii=False))
    return path


def event(label="fall", event_type="action", phase="start", **more):
    now_s = time.monotonic()
    return Event(new_id(), phase, event_type, label, now_s - 1, now_s, 0.9, "why", **more)


def end_of(start, ended="resolved"):
    return replace(start, phase="end", time_s=time.monotonic(), ended=ended)


def unix_s(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def event_seen(subscriber, **fields):
    """The first that has these fields."""
    return subscriber.wait_for("+/+/events", lambda sent: fields.items() <= sent.json.items()).json


def stats_seen(subscriber, wanted):
    """The first live ones that pass a test."""
    return subscriber.wait_for(
        "+/+/stats", lambda sent: not sent.retained and wanted(sent.json)
    ).json


@contextmanager
def disk_refusing():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


class Publishing:
    """A publisher with its outbox. No camera is opened."""

    def __init__(self, folder, broker, cameras=None, mqtt=None, **more):
        cameras = cameras or {"front": {}}
        cameras = {name: {"source": "webcam", **camera} for name, camera in cameras.items()}
        self.settings = load(write_config(folder, broker, cameras, mqtt, **more))
        self.commands = []
        self.outbox = Outbox(self.settings.state_dir / ".device/outbox.sqlite")
        self.publisher = Publisher(
            self.settings, self.outbox, self.commands.append, self._read_stats
        )
        self._jobs = []

    def __enter__(self):
        self.publisher.start()
        for camera in self.settings.cameras:
            self.status(camera)
        self.stats()
        return self

    def __exit__(self, *_):
        with closing(self.outbox):
            self.publisher.stop()

    def post(self, *requests):
        """Returns when the publisher has handled them."""
        self.publisher.post(*requests)
        self.publisher.recent_events()

    def send(self, event, camera="front", **fields):
        self.post(AddEvent(camera, event, fields))
        return event

    def status(self, camera="front", **changes):
        self.post(SetStatus(camera, CameraStatus(is_online=True, taught=(), **changes)))

    def stats(self):
        self.post(UpdateStats())
        return self.publisher.stats

    def run_on_publisher(self, job, after=()):
        """On its thread, straight `after` these requests, so that no commit is under way."""
        result = Future()
        self._jobs.append(lambda: result.set_result(job()))
        self.post(*after, UpdateStats())
        return result.result(0)

    def _read_stats(self):
        while self._jobs:
            self._jobs.pop()()
        return {"disk_error": None}


@contextmanager
def serving(config, jobs=1):
    """The whole service without its page. With one job, its cameras too are in this process."""
    from appliance.service.pool import WorkerPool
    from appliance.service.service import Service

    def keep_ticking():
        while not stop.wait(service.tick()):
            pass

    stop = threading.Event()
    with (
        mock.patch("appliance.service.pool.requested_jobs", return_value=jobs),
        closing(WorkerPool()) as pool,
        Service(load(config), pool) as service,
    ):
        thread = threading.Thread(target=keep_ticking, daemon=True)
        thread.start()
        try:
            yield service
        finally:
            stop.set()
            thread.join(TIMEOUT_S)
            assert not thread.is_alive()


@contextmanager
def serving_page(config, jobs=1):
    """The service with its page, which is at its `page_url`."""
    from appliance.commands.run import PageHost
    from appliance.web.saving import Saver

    with serving(config, jobs) as service, PageHost(Saver(config)) as page:
        page.open(service)
        service.page_url, service.config = page.url, config
        yield service


class Process:
    """`appliance run`. Another `module` may change something, and then run the command line."""

    def __init__(self, config, module="appliance", environment=None, wrapper=()):
        self._log = config.with_name(f"{uuid.uuid4().hex}.log")
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*wrapper, sys.executable, "-m", module, "run", config],
                stderr=log,
                cwd=ROOT,
                env=os.environ | (environment or {}),
            )
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.log[-6000:])

    @property
    def log(self):
        return self._log.read_text()

    @property
    def is_running(self):
        return self._process.poll() is None

    def wait_for_log(self, text):
        eventually(lambda: text in self.log, f"{text!r} in the log")

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def reload(self):
        self._process.send_signal(signal.SIGHUP)

    def stop(self, number=signal.SIGTERM):
        self._process.send_signal(number)
        return self._process.wait(TIMEOUT_S)

    def kill(self):
        self._process.kill()
        self._process.wait()
