"""IP cameras, through FFmpeg: RTSP, and over HTTP, MJPEG, JPEG snapshots and ordinary streams.

FFmpeg does not say why a certificate or a login was refused, so separate connections check the
TLS certificate and read the digest authentication challenge.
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
from appliance.capture.timestamps import ClockSync, dejitter
from appliance.config.url import Address
from appliance.errors import CaptureError, LoginError
from appliance.tls import client_context

# As in libavformat/httpauth.c, which compares with case and answers only the last challenge.
SUPPORTED_DIGESTS = {"MD5", "MD5-sess"}
if av.library_versions["libavformat"] >= (63, 16):  # FFmpeg 9.1
    SUPPORTED_DIGESTS |= {"SHA-256", "SHA-256-sess", "SHA-512-256", "SHA-512-256-sess"}
MAX_STATUS_LINE_BYTES = 1024

OPEN_TIMEOUT_S = 5.0
# FFmpeg's RTSP client gives up after twice this.
READ_TIMEOUT_S = 4.0
# Short, or the reader thread would report a time-out, which is retried sooner than a login.
CHALLENGE_TIMEOUT_S = 1.5
# Room for the backlog of a stall of twice READ_TIMEOUT_S at 100 Mbit/s, and the frames after it.
MAX_QUEUED_BYTES = 64 * 2**20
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
FORMATS_WITHOUT_TIMESTAMPS = frozenset({"mpjpeg", "mjpeg", "h264", "hevc"})

REFUSED_LOGIN = "the camera refused the login; check the user name and password, then reload"
WRONG_DIGEST = (
    "the camera asks for {} digest authentication, which this FFmpeg does not support; set the "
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


def read_packets(
    address: Address, certificate: Path | None, fps: float | None, stop: Event
) -> Generator[Packet, None, None]:
    options = OPTIONS | _tls_options(address, certificate, OPEN_TIMEOUT_S)
    connected_s = time.monotonic()
    try:
        with _open(address, options) as container:
            stream = packets.video_stream(container)
            if packets.is_still_image(container):
                yield from _poll_snapshots(
                    stream, address, options, fps or DEFAULT_SNAPSHOT_FPS, stop
                )
            elif container.format.name == "hls" or _is_recording(container):
                yield from file.play_stream(stream, stop)
            elif container.format.name in FORMATS_WITHOUT_TIMESTAMPS:
                yield from dejitter(_live_packets(stream), connected_s)
            else:
                yield from _live_packets(stream)
    except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
        algorithm = _unsupported_digest(address, certificate, CHALLENGE_TIMEOUT_S)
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


def _live_packets(stream: av.VideoStream) -> Iterator[Packet]:
    codec, sync = Codec(stream), ClockSync()
    for data in packets.video_packets(stream):
        now_s = time.monotonic()
        yield Packet(data, codec, sync.place(codec.stamp_s(data), now_s), now_s)


def _poll_snapshots(
    first: av.VideoStream, address: Address, options: dict[str, str], fps: float, stop: Event
) -> Iterator[Packet]:
    if not first.codec_context.width:
        raise CaptureError(NO_VIDEO)
    codec, due_s = Codec(first), time.monotonic()
    pictures = list(packets.video_packets(first))
    while True:
        now_s = time.monotonic()
        yield from (Packet(data, codec, now_s, now_s) for data in pictures[:1])
        due_s = max(due_s + 1 / fps, now_s)
        if stop.wait(due_s - now_s):
            return
        with _open(address, options) as container:
            pictures = list(packets.video_packets(packets.video_stream(container)))


def _tls_options(address: Address, pinned: Path | None, timeout_s: float) -> dict[str, str]:
    """Verifies the certificate against a pinned copy or the system's CAs, as FFmpeg then does."""
    if not address.is_encrypted:
        return {}
    certificate = verify_certificate(address, pinned, timeout_s)
    options = {"tls_verify": "1"}
    if trusted := pinned or ssl.get_default_verify_paths().cafile:
        options["ca_file"] = str(trusted)
    if pinned:
        # A camera's own certificate seldom names its address. The pin alone identifies it.
        options["verifyhost"] = _certificate_name(certificate) or address.host
    return options


def verify_certificate(address: Address, pinned: Path | None, timeout_s: float) -> dict[str, Any]:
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


def _certificate_name(certificate: dict[str, Any]) -> str | None:
    names = [name for kind, name in certificate.get("subjectAltName", ()) if kind == "DNS"]
    names += [name for kind, name in certificate.get("subjectAltName", ()) if kind == "IP Address"]
    names += [name for ((key, name), *_) in certificate["subject"] if key == "commonName"]
    return str(names[0]) if names else None


def _unsupported_digest(address: Address, pinned: Path | None, timeout_s: float) -> str | None:
    """The digest algorithm that the camera asks for, if FFmpeg lacks it.

    FFmpeg reports that as a refused login. This request has no login, so it does not count
    towards the camera's lock-out.
    """
    try:
        challenges = _challenges(address, pinned, timeout_s)
    except (OSError, ValueError, http.client.HTTPException):
        return None
    digests = [each for each in challenges if each.lower().startswith("digest ")]
    named = digests and re.search(r'[\s,]algorithm="?([\w-]{1,32})', digests[-1], re.ASCII)
    return named[1] if named and named[1] not in SUPPORTED_DIGESTS else None


def _challenges(address: Address, pinned: Path | None, timeout_s: float) -> list[str]:
    url = replace(address, username=None, password=None).secret_url
    if address.scheme.startswith("rtsp"):
        request = f"DESCRIBE {url} RTSP/1.0\r\nCSeq: 1\r\nAccept: application/sdp"
    else:
        path, host = "/" + address.rest.removeprefix("/"), str(address).partition("://")[2]
        request = f"GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close"
    with ExitStack() as stack:
        connection = stack.enter_context(
            socket.create_connection((address.host, address.port), timeout_s)
        )
        if address.is_encrypted:
            # The path may hold a token, so the certificate is checked here too.
            context = client_context(pinned)
            context.check_hostname = pinned is None
            connection = stack.enter_context(
                context.wrap_socket(connection, server_hostname=address.host)
            )
        connection.sendall(f"{request}\r\n\r\n".encode())
        reply = stack.enter_context(connection.makefile("rb"))
        reply.readline(MAX_STATUS_LINE_BYTES)
        return http.client.parse_headers(reply).get_all("WWW-Authenticate", [])
