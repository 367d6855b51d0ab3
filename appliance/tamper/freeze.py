"""Tells a picture that is stuck from a room in which nothing happens."""

import zlib

from appliance.frame import Image

# Burnt-in clocks are in these rows at the top and bottom, and may tick on over a stuck picture.
_MARGIN = 0.15
_MOST_REMEMBERED = 200


class Freshness:
    """A live sensor's noise makes every key frame new. A stuck one repeats a few pictures."""

    def __init__(self, time_s: float) -> None:
        self.fresh_s = time_s
        """When the last new picture came."""
        self._known: dict[int, None] = {}
        self._stranger: int | None = None

    def update(self, picture: Image, has_motion: bool, time_s: float) -> None:
        margin = round(len(picture) * _MARGIN)
        checksum = zlib.crc32(picture[margin : len(picture) - margin].tobytes())
        is_known = checksum in self._known
        # An encoder refines a stuck picture for a moment after each key frame.
        if has_motion or not (is_known or self._stranger is None):
            self.fresh_s = time_s
        if self._stranger is not None:
            self._known[self._stranger] = None
            if len(self._known) > _MOST_REMEMBERED:
                del self._known[next(iter(self._known))]
        self._stranger = None if is_known or checksum == self._stranger else checksum
