"""A source that is read for ever: it reconnects, and says when it is down."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from threading import Event

import av

from appliance.backoff import Backoff
from appliance.capture import sources
from appliance.capture.errors import CaptureError, LoginError
from appliance.capture.live_clock import SMALLEST_STEP_S
from appliance.capture.packets import Packet
from appliance.capture.receiver import Receiver
from appliance.capture.relay import SILENCE_S
from appliance.capture.ring import PacketRing
from appliance.config.camera import CameraSettings
from appliance.frame import Frame

# Short, since every frame missed may be part of a fall.
FIRST_RETRY_S = 0.02
# With a connection's time-out and the wait for a key frame, a camera is back within 10 s.
MAX_RETRY_S = 3.0
# With a silent attempt after it, something is still yielded every 15 s.
REPEAT_OUTAGE_S = 4.0
# A connection that gave frames for this long was sound, so the back-off starts afresh.
SOUND_S = 1.0
# Hikvision and Dahua lock an address out after five to seven failed logins in 30 minutes, and
# each attempt is one. With jitter these delays allow three. The first is short, in case the
# camera was only starting up.
FIRST_LOGIN_RETRY_S = 60.0
MAX_LOGIN_RETRY_S = 25 * 60.0
RELOAD_CHECK_S = 0.25
# Some cameras send a key frame only twice a minute, and connecting again would not hurry it.
LONGEST_WAIT_FOR_PICTURE_S = 60.0


@dataclass(frozen=True, slots=True)
class Outage:
    """No frames are coming. It is repeated for as long as that lasts."""

    reason: str
    """One line, which names the source and holds no secret."""
    time_s: float
    """On `time.monotonic`, and no earlier than the last frame."""
    is_final: bool = False
    """A file has been played to its end, and nothing follows."""


class Camera:
    def __init__(self, settings: CameraSettings) -> None:
        self.packets = PacketRing()
        """Stays empty unless clips are wanted and can be cut from the stream as it comes."""
        self.busy = False
        """For the reader to set after each frame: something is going on, so do not doze."""
        self.dropped_frames = 0
        self._settings = settings
        self._receiver = Receiver(settings, lambda: self.busy, self._count_drop)
        self._reloaded = Event()
        self._backoff = Backoff(FIRST_RETRY_S, MAX_RETRY_S)
        self._login_backoff = Backoff(FIRST_LOGIN_RETRY_S, MAX_LOGIN_RETRY_S, factor=math.inf)
        self._time_s = float("-inf")
        self._is_broken = self._has_given_frames = False
        self.configure(settings)

    def configure(self, settings: CameraSettings) -> None:
        """Follows a reload that left the source's keys alone, and retries at once if it is down.

        Any thread may call it.
        """
        is_upright = not settings.rotate and settings.flip == "none"
        self.packets.enable(settings.evidence == "clips" and is_upright)
        self._reloaded.set()

    def read(self, stop: Event) -> Generator[Frame | Outage, None, None]:
        """Yields something at least every 15 s, until stopped or a file ends."""
        while not stop.is_set():
            self._reloaded.clear()
            with closing(self._receiver):
                failure = yield from self._read_once(stop)
                if stop.is_set():
                    return
                yield from map(self._in_sequence, self._receiver.last_frames())
            if failure is None:
                yield self._outage("the file has ended", is_final=True)
                return
            backoff = self._login_backoff if isinstance(failure, LoginError) else self._backoff
            backoff.fail()
            yield from self._wait(backoff, str(failure), stop)

    def _wait(self, backoff: Backoff, reason: str, stop: Event) -> Iterator[Outage]:
        yield (outage := self._outage(reason))
        while (wait_s := backoff.wait_s) and not self._reloaded.is_set():
            if stop.wait(min(wait_s, RELOAD_CHECK_S)):
                return
            if time.monotonic() - outage.time_s >= REPEAT_OUTAGE_S:
                yield (outage := self._outage(reason))

    def _read_once(self, stop: Event) -> Generator[Frame | Outage, None, CaptureError | None]:
        """Returns why the connection failed, if it did."""
        try:
            yield from self._follow(stop)
        except CaptureError as error:
            return error
        except av.FFmpegError as error:
            return CaptureError(f"cannot be read ({error.strerror})")
        return None

    def _follow(self, stop: Event) -> Iterator[Frame | Outage]:
        began_s = picture_s = report_s = time.monotonic()
        with closing(sources.connect(self._settings, stop, self._count_drop)) as items:
            for item in items:
                if isinstance(item, Packet):
                    self.packets.add(item)
                for frame in self._receiver.frames(item):
                    yield self._in_sequence(frame)
                    picture_s = report_s = max(item.time_s, picture_s)
                    self._login_backoff.reset()
                    if picture_s - began_s > SOUND_S:
                        self._backoff.reset()
                if item.time_s - report_s > SILENCE_S:
                    reason = "video is coming, but no picture in it can be decoded yet"
                    if item.time_s - picture_s > LONGEST_WAIT_FOR_PICTURE_S:
                        raise CaptureError(reason)
                    report_s = item.time_s
                    yield self._outage(reason)

    def _in_sequence(self, frame: Frame) -> Frame:
        if self._receiver.take_break() or self._is_broken:
            frame = replace(frame, after_break=self._has_given_frames)
        if frame.time_s < self._time_s + SMALLEST_STEP_S:
            frame = replace(frame, time_s=self._time_s + SMALLEST_STEP_S)
        self._time_s, self._is_broken, self._has_given_frames = frame.time_s, False, True
        return frame

    def _outage(self, reason: str, is_final: bool = False) -> Outage:
        self._is_broken = True
        self._time_s = max(self._time_s, time.monotonic())
        return Outage(f"{self._settings.source}: {reason}", self._time_s, is_final)

    def _count_drop(self) -> None:
        self.dropped_frames += 1
