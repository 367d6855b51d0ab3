"""Finds out whether a camera asks for a digest algorithm that FFmpeg lacks.

FFmpeg reports that as a refused login, and does not show the camera's challenge.
"""

import http.client
import re
import socket
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from appliance.config.address import Address
from appliance.tls import client_context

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
