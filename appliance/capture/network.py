"""IP cameras: RTSP, and over HTTP, MJPEG, single JPEG pictures and ordinary streams."""

import time
from collections.abc import Generator, Iterator
from pathlib import Path
from threading import Event

import av
from av.container import InputContainer

from appliance.capture import containers, digest, playback, tls
from appliance.capture.dejitter import dejitter
from appliance.capture.errors import CaptureError, LoginError
from appliance.capture.live_clock import LiveClock
from appliance.capture.packets import Coding, Packet
from appliance.config.address import Address

OPEN_TIMEOUT_S = 5.0
# FFmpeg's RTSP client gives up after twice this.
READ_TIMEOUT_S = 4.0
# Short, or the relay would report silence in place of the refused login, which is retried sooner.
CHALLENGE_TIMEOUT_S = 1.5
# Room for the backlog of a stall of that length at 100 Mbit/s, with the frames that follow it.
MAX_WAITING_BYTES = 64 * 2**20
# A small camera takes about this long to make and send a picture.
DEFAULT_SNAPSHOT_FPS = 5.0

OPTIONS = {
    # Without "file", a playlist from the network cannot name one of this machine's.
    "protocol_whitelist": "rtsp,rtsps,rtp,srtp,udp,tcp,tls,http,https,httpproxy,crypto",
    # Falls back to UDP where the camera refuses TCP.
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
    # The first picture tells all that is needed; by default FFmpeg would watch for seconds.
    "fpsprobesize": "0",
    "analyzeduration": "500000",
    **containers.DECODER_OPTIONS,
}
# These have no timestamps but those that FFmpeg makes up.
UNSTAMPED_FORMATS = frozenset({"mpjpeg", "mjpeg", "h264", "hevc"})

REFUSED_LOGIN = "the camera refused the login; check the user name and password, then reload"
WRONG_DIGEST = (
    "the camera asks for {} digest authentication, which FFmpeg does not support; set the "
    "camera's digest algorithm to MD5 alone, then reload"
)
WRONG_PATH = "the camera has no stream at this path; check the end of the URL"
NO_ANSWER = "the camera does not answer"
NO_VIDEO = "the camera does not answer with video; check the URL"
REASONS: dict[type[Exception], str] = {
    av.error.HTTPNotFoundError: WRONG_PATH,
    av.error.HTTPBadRequestError: WRONG_PATH,
    av.error.ConnectionRefusedError: "the connection was refused; check the address and the port",
    av.error.ExitError: NO_ANSWER,
    av.error.TimeoutError: NO_ANSWER,
    av.error.InvalidDataError: NO_VIDEO,
    av.error.EOFError: "the camera closed the connection",
}


def read(
    address: Address, certificate: Path | None, fps: float | None, stop: Event
) -> Generator[Packet, None, None]:
    options = OPTIONS | tls.ffmpeg_options(address, certificate, OPEN_TIMEOUT_S)
    connected_s = time.monotonic()
    try:
        with _open(address, options) as container:
            stream = containers.video_stream(container)
            if containers.is_of_stills(container):
                yield from _poll(stream, address, options, fps or DEFAULT_SNAPSHOT_FPS, stop)
            elif container.format.name == "hls" or _is_recording(container):
                yield from playback.play(stream, stop)
            elif container.format.name in UNSTAMPED_FORMATS:
                yield from dejitter(_follow(stream), connected_s)
            else:
                yield from _follow(stream)
    except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
        algorithm = digest.unsupported_algorithm(address, certificate, CHALLENGE_TIMEOUT_S)
        raise LoginError(WRONG_DIGEST.format(algorithm) if algorithm else REFUSED_LOGIN) from None
    except av.FFmpegError as error:
        # The error's own text holds the whole URL.
        reason = REASONS.get(type(error), f"cannot read the camera ({error.strerror})")
        raise CaptureError(reason) from None


def _open(address: Address, options: dict[str, str]) -> InputContainer:
    timeouts_s = (OPEN_TIMEOUT_S, READ_TIMEOUT_S)
    return containers.open_input(address.secret_url, options=options, timeout=timeouts_s)


def _is_recording(container: InputContainer) -> bool:
    """It would arrive as fast as the network allows."""
    return container.format.name != "rtsp" and bool(container.duration) and bool(container.size)


def _follow(stream: av.VideoStream) -> Iterator[Packet]:
    coding, clock = Coding(stream), LiveClock()
    for data in containers.video_packets(stream):
        now_s = time.monotonic()
        yield Packet(data, coding, clock.place(coding.stamp_s(data), now_s), now_s)


def _poll(
    first: av.VideoStream, address: Address, options: dict[str, str], fps: float, stop: Event
) -> Iterator[Packet]:
    if not first.codec_context.width:
        raise CaptureError(NO_VIDEO)
    coding, due_s = Coding(first), time.monotonic()
    pictures = list(containers.video_packets(first))
    while True:
        now_s = time.monotonic()
        yield from (Packet(data, coding, now_s, now_s) for data in pictures[:1])
        due_s = max(due_s + 1 / fps, now_s)
        if stop.wait(due_s - now_s):
            return
        with _open(address, options) as container:
            pictures = list(containers.video_packets(containers.video_stream(container)))
