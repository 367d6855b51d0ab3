"""A live source of frames that reconnects with back-off and reports outages.

`connect` opens one connection of any kind, a `ReaderThread` queues its packets, a `Receiver`
decodes them, and `Camera` repeats this for ever. Times are seconds on `time.monotonic`.
"""

import math
import queue
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Generic, TypeVar

import av

from appliance.backoff import Backoff
from appliance.capture.decoder import MAX_LATE_S, DecodedStream, Decoder, SoftwareDecoder
from appliance.capture.doze import Doze
from appliance.capture.file import SYSTEM_CLOCK, Clock, play_file
from appliance.capture.gstreamer import HardwareDecoder, hardware_elements
from appliance.capture.packets import Codec, Packet, PacketRing, RawFrame
from appliance.capture.pictures import FrameConverter, Orientation
from appliance.capture.timestamps import MIN_LIVE_STEP_S
from appliance.config.camera import Attached, CameraSettings, Device, SourceSettings
from appliance.errors import CaptureError, LoginError
from appliance.frame import Frame

# Longer than a Wi-Fi stall, and well inside the 15 s in which a dead camera is to be reported.
NO_VIDEO_TIMEOUT_S = 10.0
# Two seconds of raw 480p.
MAX_QUEUED_BYTES = 16 * 2**20
STOP_POLL_S = 0.5
# Packets are left to gather for at most this long, which is well short of being late.
MAX_BATCH_S = 1.0
# A frame that is expected this share of a period before its moment may yet be the one that is due.
JITTER_STEPS = 0.1

Item = TypeVar("Item", Packet, RawFrame)
Connect = Callable[
    [SourceSettings, Event, Callable[[], None], Clock], Generator[Packet | RawFrame, None, None]
]

# Short, since every frame missed may be part of a fall.
FIRST_RETRY_S = 0.02
# With a connection's time-out and the wait for a key frame, a camera is back within 10 s.
MAX_RETRY_S = 3.0
# Even if the next attempt times out, something is still yielded every 15 s.
REPEAT_OUTAGE_S = 4.0
# A connection that gave frames for this long counts as stable, and resets the back-off.
STABLE_CONNECTION_S = 1.0
# Hikvision and Dahua lock an address out after five to seven failed logins in 30 minutes, and
# each attempt is one. With jitter these delays allow three. The first is short, in case the
# camera was only starting up.
FIRST_LOGIN_RETRY_S = 60.0
MAX_LOGIN_RETRY_S = 25 * 60.0
RELOAD_POLL_S = 0.25
# Some cameras send a key frame only twice a minute, and connecting again would not hurry it.
MAX_WAIT_FOR_PICTURE_S = 60.0


@dataclass(frozen=True, slots=True)
class Outage:
    """No frames are coming. It is repeated for as long as that lasts."""

    reason: str
    """One line, which names the source and holds no secret."""
    time_s: float
    """On `time.monotonic`, and no earlier than the last frame."""
    is_final: bool = False
    """A file has been played to its end, and nothing follows."""


class ReaderThread(Generic[Item]):
    """Reads a connection on its own thread, into a queue that is bounded in bytes.

    The pipeline's pauses then lose no packets and skew no arrival times, and a call that hangs in
    a driver or a DNS look-up neither hides an outage nor delays a stop.
    """

    def __init__(
        self,
        connection: Callable[[Event], Generator[Item, None, None]],
        on_drop: Callable[[], None],
        max_bytes: int = MAX_QUEUED_BYTES,
    ) -> None:
        """`connection` yields until it fails, or until the event that it is given is set."""
        self._connection: Callable[[Event], Generator[Item, None, None]] = connection
        self._on_drop = on_drop
        self._max_bytes = max_bytes
        self._queue: queue.SimpleQueue[Item | Exception] = queue.SimpleQueue()
        self._closed = Event()
        # Each is written by one thread only.
        self._bytes_in = self._bytes_out = self._dropped = 0

    def items(self, stop: Event) -> Generator[Item, None, None]:
        Thread(target=self._read, name="capture", daemon=True).start()
        reported = 0
        try:
            while (item := self._next(stop)) is not None:
                if isinstance(item, Exception):
                    raise item
                self._bytes_out += item.size
                while reported < self._dropped:
                    reported += 1
                    self._on_drop()
                yield item
        finally:
            self._closed.set()

    def _next(self, stop: Event) -> Item | Exception | None:
        deadline_s = time.monotonic() + NO_VIDEO_TIMEOUT_S
        while not stop.is_set():
            try:
                return self._queue.get(timeout=STOP_POLL_S)
            except queue.Empty:
                if time.monotonic() > deadline_s:
                    return CaptureError(f"no video has come for {NO_VIDEO_TIMEOUT_S:.0f} s")
        return None

    def _read(self) -> None:
        try:
            with closing(self._connection(self._closed)) as items:
                for item in items:
                    self._enqueue(item)
                    if self._closed.is_set():
                        return
            self._queue.put(CaptureError("the stream has ended"))
        except Exception as error:
            self._queue.put(error)

    def _enqueue(self, item: Item) -> None:
        while self._bytes_in - self._bytes_out > self._max_bytes:
            if item.is_droppable:
                self._dropped += 1
                return
            if self._closed.wait(0.05):
                return
        self._bytes_in += item.size
        self._queue.put(item)


def connect(
    settings: SourceSettings, stop: Event, on_drop: Callable[[], None], clock: Clock
) -> Generator[Packet | RawFrame, None, None]:
    """Ends when stopped or at the end of a file; any other end is a `CaptureError`."""
    # Each kind is imported only when it is used, which saves memory and time at the start.
    match settings.source:
        case Path() as path:
            return play_file(path, settings.loop, stop, clock)
        case Attached("picamera" | "csi" as kind, index):
            from appliance.capture import csi, picamera

            read = picamera.read_frames if kind == "picamera" else csi.read_frames
            frames = partial(read, index, settings.size, settings.fps)
            return ReaderThread(frames, on_drop).items(stop)
        case Attached() | Device() as device:
            from appliance.capture import webcam

            connection = partial(webcam.read_packets, device, settings.size, settings.fps)
            return ReaderThread(connection, on_drop).items(stop)
        case _:
            from appliance.capture import network

            assert settings.address
            connection = partial(
                network.read_packets, settings.address, settings.certificate, settings.fps
            )
            return ReaderThread(connection, on_drop, network.MAX_QUEUED_BYTES).items(stop)


class Receiver:
    """Turns packets into frames, and chooses a decoder for each new stream."""

    def __init__(
        self,
        settings: SourceSettings,
        is_busy: Callable[[], bool],
        on_drop: Callable[[], None],
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self._clock = clock
        self._settings = settings
        self._is_busy = is_busy
        self._on_drop = on_drop
        self._mounting = Orientation.from_settings(settings.rotate, settings.flip)
        self._converter = FrameConverter(mounting=self._mounting)
        self._hardware: HardwareDecoder | None = None
        self._decoded: DecodedStream | None = None
        self._stream: DecodedStream | Doze | None = None
        self._is_new_stream = False

    @property
    def next_check_s(self) -> float:
        """A dozing stream makes no frame before this."""
        return self._stream.next_check_s if isinstance(self._stream, Doze) else -math.inf

    def frames(self, item: Packet | RawFrame, due_s: float = -math.inf) -> Iterator[Frame]:
        """Frames before `due_s` may repeat the last picture."""
        if isinstance(item, RawFrame):
            if self._clock.now_s() - item.time_s > MAX_LATE_S:
                self._on_drop()
            else:
                repeat = self._converter.repeat(item.time_s) if item.time_s < due_s else None
                yield repeat or self._converter.convert(item.picture, item.time_s)
            return
        if self._decoded is None or item.codec is not self._decoded.codec:
            yield from self.flush()
            self._start_stream(item.codec)
        assert self._stream
        yield from self._stream.frames(item, due_s)

    def take_break(self) -> bool:
        """Whether a new stream has begun since this was last asked."""
        is_new, self._is_new_stream = self._is_new_stream, False
        return is_new

    def flush(self) -> Iterator[Frame]:
        if self._stream:
            yield from self._stream.flush()

    def close(self) -> None:
        if self._decoded:
            self._decoded.close()
        self._decoded = self._stream = None

    def _start_stream(self, codec: Codec) -> None:
        self.close()
        self._decoded = DecodedStream(
            codec, self._select_decoder(codec), self._mounting, self._on_drop, self._clock.now_s
        )
        doze = self._settings.doze
        self._stream = Doze(self._decoded, self._is_busy) if doze else self._decoded
        self._is_new_stream = True

    def _select_decoder(self, codec: Codec) -> Decoder:
        # Dozing would stop and start the hardware at every key frame.
        wanted = self._settings.decoder == "auto" and not self._settings.doze
        # The hardware decoder also drops a file's rotation metadata.
        wanted &= not isinstance(self._settings.source, Path)
        has_failed = self._hardware is not None and self._hardware.has_failed
        if wanted and not has_failed and (elements := hardware_elements(codec)):
            self._hardware = HardwareDecoder(codec, elements)
            return self._hardware
        return SoftwareDecoder(codec)


class Camera:
    """Reads one source until it is stopped. Frame times rise across reconnections."""

    def __init__(
        self, settings: CameraSettings, clock: Clock = SYSTEM_CLOCK, connect: Connect = connect
    ) -> None:
        self.packets = PacketRing()
        """Stays empty unless clips are wanted and can be cut from the stream as it comes."""
        self.busy = False
        """For the reader to set after each frame: something is going on, so do not doze."""
        self.due_s = -math.inf
        """For the reader to set too: it will look at no frame before this time.

        Those frames are yielded late, together with the one that is due, and may repeat the last
        picture.
        """
        self.dropped_frames = 0
        self._settings = settings
        self._clock = clock
        self._connect = connect
        self._receiver = Receiver(settings, lambda: self.busy, self._count_drop, clock)
        self._reloaded = Event()
        self._backoff = Backoff(FIRST_RETRY_S, MAX_RETRY_S)
        self._login_backoff = Backoff(FIRST_LOGIN_RETRY_S, MAX_LOGIN_RETRY_S, factor=math.inf)
        self._time_s = float("-inf")
        self._had_outage = self._has_yielded_frames = False
        self.configure(settings)

    def configure(self, settings: CameraSettings) -> None:
        """Applies a reload that left the source's keys alone, and retries at once if it is down.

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
                yield from map(self._in_sequence, self._receiver.flush())
            if failure is None:
                yield self._outage("the file has ended", is_final=True)
                return
            backoff = self._login_backoff if isinstance(failure, LoginError) else self._backoff
            backoff.fail()
            yield from self._wait_to_retry(self._clock.now_s() + backoff.wait_s, str(failure), stop)

    def _wait_to_retry(self, retry_s: float, reason: str, stop: Event) -> Iterator[Outage]:
        yield (outage := self._outage(reason))
        while (wait_s := retry_s - self._clock.now_s()) > 0 and not self._reloaded.is_set():
            if stop.wait(min(wait_s, RELOAD_POLL_S)):
                return
            if self._clock.now_s() - outage.time_s >= REPEAT_OUTAGE_S:
                yield (outage := self._outage(reason))

    def _read_once(self, stop: Event) -> Generator[Frame | Outage, None, CaptureError | None]:
        """Returns why the connection failed, if it did."""
        try:
            yield from self._receive(stop)
        except CaptureError as error:
            return error
        except av.FFmpegError as error:
            return CaptureError(f"cannot be read ({error.strerror})")
        return None

    def _receive(self, stop: Event) -> Iterator[Frame | Outage]:
        began_s = picture_s = report_s = self._clock.now_s()
        last_s, batch_end_s = math.inf, -math.inf
        with closing(self._connect(self._settings, stop, self._count_drop, self._clock)) as items:
            for item in items:
                if isinstance(item, Packet):
                    self.packets.add(item)
                due_s = -math.inf if self._had_outage else self.due_s
                for frame in self._receiver.frames(item, due_s):
                    yield self._in_sequence(frame)
                    picture_s = report_s = max(item.time_s, picture_s)
                    self._login_backoff.reset()
                    if picture_s - began_s > STABLE_CONNECTION_S:
                        self._backoff.reset()
                if item.time_s - report_s > NO_VIDEO_TIMEOUT_S:
                    reason = "video is coming, but no picture in it can be decoded yet"
                    if item.time_s - picture_s > MAX_WAIT_FOR_PICTURE_S:
                        raise CaptureError(reason)
                    report_s = item.time_s
                    yield self._outage(reason)
                if item.time_s >= batch_end_s:
                    batch_end_s = self._sleep_until_due(item, item.time_s - last_s, stop)
                last_s = item.time_s

    def _sleep_until_due(self, item: Packet | RawFrame, step_s: float, stop: Event) -> float:
        """Lets packets gather until the next frame that is due is expected.

        After each wake-up the caches are cold, so fewer and longer spells of work cost less.
        Returns a time after which an item is the last of that batch.
        """
        wait_s = min(max(self.due_s, self._receiver.next_check_s) - item.time_s, MAX_BATCH_S)
        if not wait_s > step_s > 0:
            return item.time_s
        room = MAX_QUEUED_BYTES // 2 // item.size
        steps = min(math.ceil(wait_s / step_s - JITTER_STEPS), room)
        self._clock.wait_until(item.time_s + steps * step_s, stop)
        return item.time_s + (steps - 0.5) * step_s

    def _in_sequence(self, frame: Frame) -> Frame:
        """Marks the first frame after a break, and keeps times strictly rising."""
        if self._receiver.take_break() or self._had_outage:
            frame = replace(frame, after_break=self._has_yielded_frames)
        if frame.time_s < self._time_s + MIN_LIVE_STEP_S:
            frame = replace(frame, time_s=self._time_s + MIN_LIVE_STEP_S)
        self._time_s, self._had_outage, self._has_yielded_frames = frame.time_s, False, True
        return frame

    def _outage(self, reason: str, is_final: bool = False) -> Outage:
        self._had_outage = True
        self._time_s = max(self._time_s, self._clock.now_s())
        return Outage(f"{self._settings.source}: {reason}", self._time_s, is_final)

    def _count_drop(self) -> None:
        self.dropped_frames += 1
