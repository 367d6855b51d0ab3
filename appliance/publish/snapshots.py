"""The snapshots that go to the broker. An event waits only briefly for its file to be read."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from appliance.config import Settings
from appliance.evidence import privacy
from appliance.evidence.background import Background
from appliance.publish.entry import Message

# For each of writing and reading. Both take milliseconds on a disk that works.
MAX_WAIT_S = 0.5


class SnapshotReader:
    """Reads one file at a time, on a thread of its own, since a disk may hang."""

    def __init__(self, get_settings: Callable[[], Settings], wake: Callable[[], None]) -> None:
        self._get_settings, self._wake = get_settings, wake
        self._thread = Background("snapshot reader", most_waiting=1)
        self._name: str | None = None
        self._content: Future[bytes | None] | None = None
        self._deadline_s = 0.0

    @property
    def wait_s(self) -> float | None:
        """Until the present read is given up."""
        if self._content is None or self._content.done():
            return None
        return max(self._deadline_s - time.monotonic(), 0.0) or None

    def is_wanted(self, message: Message) -> bool:
        is_named = "snapshot" in message and message["phase"] != "end"
        return is_named and self._get_settings().mqtt.snapshots

    def is_ready(self, message: Message) -> bool:
        """Begins the read. True once it is done or given up, and `take` may be called."""
        if message["snapshot"] != self._name:
            if self._content and not self._content.done():
                return True
            self._name, self._content = message["snapshot"], Future()
            self._deadline_s = time.monotonic() + MAX_WAIT_S
            self._thread.insist(partial(self._read, message["snapshot"], self._content))
        return self.wait_s is None

    def take(self, message: Message) -> bytes | None:
        """None if it could not be read in time, or may show what the present settings hide."""
        if message["snapshot"] != self._name or not (self._content and self._content.done()):
            return None
        jpeg, self._name, self._content = self._content.result(), None, None
        camera = self._get_settings().cameras.get(message["camera"])
        return jpeg if jpeg and privacy.allows(camera, privacy.masks_listed_in(jpeg)) else None

    def close(self) -> None:
        self._thread.finish(patience_s=0)

    def _read(self, name: str, content: Future[bytes | None]) -> None:
        try:
            content.set_result((self._get_settings().state_dir / name).read_bytes())
        except OSError:
            content.set_result(None)
        self._wake()
