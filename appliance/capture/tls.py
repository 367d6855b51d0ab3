"""Checks an encrypted camera's certificate, against a pinned copy or the system's authorities."""

import socket
import ssl
from pathlib import Path
from typing import Any

from appliance.capture.errors import CaptureError
from appliance.config.address import Address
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
