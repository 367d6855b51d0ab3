"""Skips and names the optional messages that exceed the broker's Maximum Packet Size."""

import logging

from appliance.publish.link import Link

log = logging.getLogger(__name__)


class SizeLimit:
    def __init__(self, link: Link) -> None:
        self.skipped: set[str] = set()
        """The topics whose latest message was too large."""
        self._link = link

    def admits(self, topic: str, payload: bytes, listed_as: str | None = None) -> bool:
        name = listed_as or topic
        if self._link.fits(topic, payload):
            self.skipped.discard(name)
            return True
        if name not in self.skipped:
            self.skipped.add(name)
            log.warning(
                "skipped %s: its %d bytes exceed the broker's maximum packet size of %d; raise it",
                name,
                len(payload),
                self._link.max_packet_bytes,
            )
        return False
