"""A loopback MJPEG camera that plays a clip in real time, with stalls and dropped connections."""

import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2

from appliance.capture.file import VideoFile

RATE_HZ = 12.5
_PART = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"


def pictures_of(video, first_s=0.0, last_s=float("inf")):
    with VideoFile(video) as frames:
        slots = {
            int((frame.time_s - first_s) * RATE_HZ + 0.01): frame.luma.copy()
            for frame in frames
            if first_s <= frame.time_s < last_s
        }
    return list(slots.values())


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server
        camera.began_s = camera.began_s or time.monotonic()
        number = int(camera.time_s * RATE_HZ)
        if _span_at(camera.drops, number / RATE_HZ):
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(OSError):
            while not camera.is_closed and not _span_at(camera.drops, number / RATE_HZ):
                stall = _span_at(camera.stalls, number / RATE_HZ)
                time.sleep(max((stall[1] if stall else number / RATE_HZ) - camera.time_s, 0))
                jpeg = camera.jpegs[min(number, len(camera.jpegs) - 1)]
                self.wfile.write(_PART % (len(jpeg), jpeg))
                number += 1

    def log_message(self, *_):
        pass


def _span_at(spans, time_s):
    return next((span for span in spans if span[0] <= time_s < span[1]), None)


class _Camera(ThreadingHTTPServer):
    began_s, is_closed = None, False

    @property
    def time_s(self):
        """In the clip, which begins at the first request. Its last picture then stays."""
        return time.monotonic() - self.began_s if self.began_s else 0.0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}/video"


@contextmanager
def mjpeg_camera(pictures, stalls=(), drops=()):
    """A stall holds frames back and then sends them all. Those of a drop are lost."""
    with _Camera(("127.0.0.1", 0), _Handler) as camera:
        camera.jpegs = [cv2.imencode(".jpg", picture)[1].tobytes() for picture in pictures]
        camera.stalls, camera.drops = stalls, drops
        threading.Thread(target=camera.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield camera
        finally:
            camera.is_closed = True
            camera.shutdown()
