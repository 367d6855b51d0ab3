"""One connection to whichever kind of source a camera has."""

from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path
from threading import Event

from appliance.capture import playback
from appliance.capture.packets import Packet, Shot
from appliance.capture.relay import Relay
from appliance.config.source import Attached, Device, SourceSettings


def connect(
    settings: SourceSettings, stop: Event, on_drop: Callable[[], None]
) -> Generator[Packet | Shot, None, None]:
    """Ends when stopped or at the end of a file; any other end is a `CaptureError`."""
    # Each kind is imported only when it is used, which saves memory and time at the start.
    match settings.source:
        case Path() as path:
            return playback.play_file(path, settings.loop, stop)
        case Attached("picamera" | "csi" as kind, index):
            from appliance.capture import csi, picamera

            read = picamera.read if kind == "picamera" else csi.read
            return Relay(partial(read, index, settings.size, settings.fps), on_drop).items(stop)
        case Attached() | Device() as device:
            from appliance.capture import webcam

            connection = partial(webcam.read, device, settings.size, settings.fps)
            return Relay(connection, on_drop).items(stop)
        case _:
            from appliance.capture import network

            assert settings.address
            connection = partial(network.read, settings.address, settings.certificate, settings.fps)
            return Relay(connection, on_drop, network.MAX_WAITING_BYTES).items(stop)
