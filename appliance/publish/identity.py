"""The device's base topic and client ID, and telling it from a clone of the same image."""

import hashlib
import json
import logging
import secrets
import time
from contextlib import suppress
from pathlib import Path

from appliance.config import Settings

log = logging.getLogger(__name__)

# Several rounds of `stats`.
CLONE_TIMEOUT_S = 60.0

# A clone shares its machine id, but not its board or its network cards.
_HARDWARE_IDS = (
    "etc/machine-id",
    "sys/firmware/devicetree/base/serial-number",
    "sys/class/net/*/device/net/*/address",
    "sys/class/net/eth0/address",
)


def fingerprint(state_dir: Path) -> str:
    """The same after a power cut, and different on another board."""
    digest = hashlib.sha256(bytes(state_dir.absolute()))
    for pattern in _HARDWARE_IDS:
        for path in sorted(Path("/").glob(pattern)):
            with suppress(OSError):
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def base_topic(settings: Settings) -> str:
    return f"{settings.mqtt.prefix}/{settings.device}"


def client_id(settings: Settings) -> str:
    """Stable, so that a restart replaces its own dead connection before that one's will is due."""
    if settings.mqtt.client_id:
        return settings.mqtt.client_id
    name = f"{base_topic(settings)}/{fingerprint(settings.state_dir)}"
    return f"appliance{hashlib.sha256(name.encode()).hexdigest()[:14]}"


class CloneDetector:
    """Notices another device that publishes `stats` under our name."""

    def __init__(self, device: str) -> None:
        self.instance = secrets.token_hex(4)
        self._device = device
        self._seen_s = float("-inf")

    @property
    def is_name_shared(self) -> bool:
        return time.monotonic() - self._seen_s < CLONE_TIMEOUT_S

    def is_new_clone(self, live_stats: bytes) -> bool:
        try:
            if json.loads(live_stats)["instance"] == self.instance:
                return False
        except (ValueError, LookupError, TypeError, RecursionError):
            return False
        is_new = not self.is_name_shared
        self._seen_s = time.monotonic()
        if is_new:
            log.error(
                'another device is also called "%s"; give each its own "device"', self._device
            )
        return is_new
