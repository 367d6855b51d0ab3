"""IP cameras: RTSP, and over HTTP, MJPEG, single JPEG pictures and ordinary streams.

Finds out whether a camera asks for a digest algorithm that FFmpeg lacks.

FFmpeg reports that as a refused login, and does not show the camera's challenge.

Checks an encrypted camera's certificate, against a pinned copy or the system's authorities.
"""

import http.client
import re
import socket
import ssl
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

import av
from av.container import InputContainer

from appliance.capture import file, packets
from appliance.capture.packets import Codec, Packet
from appliance.capture.timestamps import LiveClock, dejitter
from appliance.config.url import Address
from appliance.errors import CaptureError, LoginError
from appliance.tls import client_context


def ffmpeg_options(address: Address, pinned: Path | None, timeout_s: float) -> dict[str, str]:
    """FFmpeg checks its own connection again, but cannot say why a check failed."""
    if not address.is_encrypted:
        return {}
    certificate = _handshake(address, pinned, timeout_s)
    options = {"tls_verify": "1"}
    if trusted := pinned or ssl.get_default_verify_paths().cafile:
        options["ca_file"] = str(trusted)
    if pinned:
        # A camera's own certificate seldom names its address. The pin alone identifies it.
        options["verifyhost"] = _name_in(certificate) or address.host
    return options


def _handshake(address: Address, pinned: Path | None, timeout_s: float) -> dict[str, Any]:
    try:
        context = client_context(pinned)
    except ValueError:
        raise CaptureError(f"{pinned} cannot be read as a certificate in PEM form") from None
    context.check_hostname = pinned is None
    try:
        with (
            socket.create_connection((address.host, address.port), timeout_s) as plain,
            context.wrap_socket(plain, server_hostname=address.host) as encrypted,
        ):
            return encrypted.getpeercert() or {}
    except ssl.SSLCertVerificationError as error:
        advice = (
            f"it must be the one in {pinned}, and in date"
            if pinned
            else 'if the camera made its own, save a copy and name it as "certificate"'
        )
        raise CaptureError(
            f"the camera's certificate is not trusted ({error.verify_message}); {advice}"
        ) from None
    except (OSError, UnicodeError) as error:
        raise CaptureError(f"cannot make an encrypted connection ({error})") from None


def _name_in(certificate: dict[str, Any]) -> str | None:
    names = [name for kind, name in certificate.get("subjectAltName", ()) if kind == "DNS"]
    names += [name for kind, name in certificate.get("subjectAltName", ()) if kind == "IP Address"]
    names += [name for ((key, name), *_) in certificate["subject"] if key == "commonName"]
    return str(names[0]) if names else None


# As in libavformat/httpauth.c, which compares with case and answers only the last challenge.
SUPPORTED_ALGORITHMS = frozenset({"MD5", "MD5-sess"})
MAX_STATUS_LINE_BYTES = 1024


def unsupported_algorithm(address: Address, pinned: Path | None, timeout_s: float) -> str | None:
    """Asks without a login, so that it does not count towards the camera's lock-out."""
    try:
        challenges = _challenges(address, pinned, timeout_s)
    except (OSError, ValueError, http.client.HTTPException):
        return None
    digests = [each for each in challenges if each.lower().startswith("digest ")]
    named = digests and re.search(r'[\s,]algorithm="?([\w-]{1,32})', digests[-1], re.ASCII)
    return named[1] if named and named[1] not in SUPPORTED_ALGORITHMS else None


def _challenges(address: Address, pinned: Path | None, timeout_s: float) -> list[str]:
    url = replace(address, username=None, password=None).secret_url
    if address.scheme.startswith("rtsp"):
        request = f"DESCRIBE {url} RTSP/1.0\r\nCSeq: 1\r\nAccept: application/sdp"
    else:
        path, host = "/" + address.rest.removeprefix("/"), str(address).partition("://")[2]
        request = f"GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close"
    with ExitStack() as stack:
        link = stack.enter_context(
            socket.create_connection((address.host, address.port), timeout_s)
        )
        if address.is_encrypted:
            # The path may hold a token, so the certificate is checked here too.
            context = client_context(pinned)
            context.check_hostname = pinned is None
            link = stack.enter_context(context.wrap_socket(link, server_hostname=address.host))
        link.sendall(f"{request}\r\n\r\n".encode())
        reply = stack.enter_context(link.makefile("rb"))
        reply.readline(MAX_STATUS_LINE_BYTES)
        return http.client.parse_headers(reply).get_all("WWW-Authenticate", [])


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
    **packets.DECODER_OPTIONS,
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
    options = OPTIONS | ffmpeg_options(address, certificate, OPEN_TIMEOUT_S)
    connected_s = time.monotonic()
    try:
        with _open(address, options) as container:
            stream = packets.video_stream(container)
            if packets.is_of_stills(container):
                yield from _poll(stream, address, options, fps or DEFAULT_SNAPSHOT_FPS, stop)
            elif container.format.name == "hls" or _is_recording(container):
                yield from file.play(stream, stop)
            elif container.format.name in UNSTAMPED_FORMATS:
                yield from dejitter(_follow(stream), connected_s)
            else:
                yield from _follow(stream)
    except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
        algorithm = unsupported_algorithm(address, certificate, CHALLENGE_TIMEOUT_S)
        raise LoginError(WRONG_DIGEST.format(algorithm) if algorithm else REFUSED_LOGIN) from None
    except av.FFmpegError as error:
        # The error's own text holds the whole URL.
        reason = REASONS.get(type(error), f"cannot read the camera ({error.strerror})")
        raise CaptureError(reason) from None


def _open(address: Address, options: dict[str, str]) -> InputContainer:
    timeouts_s = (OPEN_TIMEOUT_S, READ_TIMEOUT_S)
    return packets.open_input(address.secret_url, options=options, timeout=timeouts_s)


def _is_recording(container: InputContainer) -> bool:
    """It would arrive as fast as the network allows."""
    return container.format.name != "rtsp" and bool(container.duration) and bool(container.size)


def _follow(stream: av.VideoStream) -> Iterator[Packet]:
    coding, clock = Codec(stream), LiveClock()
    for data in packets.video_packets(stream):
        now_s = time.monotonic()
        yield Packet(data, coding, clock.place(coding.stamp_s(data), now_s), now_s)


def _poll(
    first: av.VideoStream, address: Address, options: dict[str, str], fps: float, stop: Event
) -> Iterator[Packet]:
    if not first.codec_context.width:
        raise CaptureError(NO_VIDEO)
    coding, due_s = Codec(first), time.monotonic()
    pictures = list(packets.video_packets(first))
    while True:
        now_s = time.monotonic()
        yield from (Packet(data, coding, now_s, now_s) for data in pictures[:1])
        due_s = max(due_s + 1 / fps, now_s)
        if stop.wait(due_s - now_s):
            return
        with _open(address, options) as container:
            pictures = list(packets.video_packets(packets.video_stream(container)))
