"""Makes frames of what a camera's connections give, with the decoder that suits each stream."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from appliance.capture.decoding import MOST_LATE_S, Decoder, Decoding, SoftwareDecoder
from appliance.capture.doze import Doze
from appliance.capture.hardware_decoder import HardwareDecoder, board_elements
from appliance.capture.orientation import Orientation
from appliance.capture.packets import Coding, Packet, Shot
from appliance.capture.pictures import FrameMaker
from appliance.config.source import SourceSettings
from appliance.frame import Frame


class Receiver:
    def __init__(
        self, settings: SourceSettings, is_busy: Callable[[], bool], on_drop: Callable[[], None]
    ) -> None:
        self._settings = settings
        self._is_busy = is_busy
        self._on_drop = on_drop
        self._mounting = Orientation.from_settings(settings.rotate, settings.flip)
        self._shots = FrameMaker(mounting=self._mounting)
        self._hardware: HardwareDecoder | None = None
        self._decoding: Decoding | None = None
        self._stream: Decoding | Doze | None = None
        self._is_new_stream = False

    def frames(self, item: Packet | Shot) -> Iterator[Frame]:
        if isinstance(item, Shot):
            if time.monotonic() - item.time_s > MOST_LATE_S:
                self._on_drop()
            else:
                yield self._shots.make(item.picture, item.time_s)
            return
        if self._decoding is None or item.coding is not self._decoding.coding:
            yield from self.last_frames()
            self._begin(item.coding)
        assert self._stream
        yield from self._stream.frames(item)

    def take_break(self) -> bool:
        """Whether a new stream has begun since this was last asked."""
        is_new, self._is_new_stream = self._is_new_stream, False
        return is_new

    def last_frames(self) -> Iterator[Frame]:
        if self._stream:
            yield from self._stream.last_frames()

    def close(self) -> None:
        if self._decoding:
            self._decoding.close()
        self._decoding = self._stream = None

    def _begin(self, coding: Coding) -> None:
        self.close()
        self._decoding = Decoding(coding, self._decoder(coding), self._mounting, self._on_drop)
        doze = self._settings.doze
        self._stream = Doze(self._decoding, self._is_busy) if doze else self._decoding
        self._is_new_stream = True

    def _decoder(self, coding: Coding) -> Decoder:
        # Dozing would stop and start the hardware at every key frame.
        wanted = self._settings.decoder == "auto" and not self._settings.doze
        # It also knows nothing of a file's recorded rotation.
        wanted &= not isinstance(self._settings.source, Path)
        has_failed = self._hardware is not None and self._hardware.has_failed
        if wanted and not has_failed and (elements := board_elements(coding)):
            self._hardware = HardwareDecoder(coding, elements)
            return self._hardware
        return SoftwareDecoder(coding)
