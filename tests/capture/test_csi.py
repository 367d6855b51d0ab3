from contextlib import suppress

import numpy as np
import psutil
import pytest

from appliance.capture import csi
from tests.support.cameras import camera_of, reading
from tests.support.gstreamer import require_gstreamer, share_with_children
from tests.support.mosquitto import eventually


def readers():
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            found += [child] * (csi.__name__ in child.cmdline())
    return found


@pytest.fixture
def fake_argus(tmp_path, monkeypatch):
    """Replaces NVIDIA's two elements and their memory, and leaves the rest as it is."""
    require_gstreamer("videotestsrc", "videoconvert", "appsink")
    share_with_children(tmp_path, monkeypatch)
    real = csi.ELEMENTS

    def fake_argus(properties):
        elements = real.replace("nvarguscamerasrc sensor-id={index}", f"videotestsrc {properties}")
        elements = elements.replace("(memory:NVMM)", "").replace("nvvidconv", "videoconvert")
        monkeypatch.setattr(csi, "ELEMENTS", elements)

    yield fake_argus
    eventually(lambda: not readers(), "the readers to end")


def test_padded_rows_colour_and_rate_come_through(fake_argus):
    fake_argus("is-live=true pattern=smpte100")
    with reading(camera_of("csi", size="322x182", fps=30)) as stream:
        frames = stream.frames(5)
    luma, colour = frames[-1].luma, frames[-1].colour()
    assert luma.shape == (182, 322)
    assert np.array_equal(luma[0], luma[-1])
    assert colour[90, 5 * 46 + 23] == pytest.approx((0, 0, 255), abs=30)
    assert min(np.diff([frame.time_s for frame in frames])) > 0


def test_a_stream_that_ends_is_an_outage_and_is_started_again(fake_argus):
    fake_argus("is-live=true num-buffers=2")
    with reading(camera_of("csi", size="320x180", rotate=90)) as stream:
        assert "restart nvargus-daemon" in stream.outage().reason
        [frame] = stream.frames(1)
    assert (frame.luma.shape, frame.after_break) == ((320, 180), True)


def test_each_attempt_has_a_new_process_and_a_crash_of_it_is_named(fake_argus):
    fake_argus("is-live=true")
    with reading(camera_of("csi", size="320x180")) as stream:
        stream.frames(1)
        [first] = readers()
        first.kill()
        assert "Argus crashed (Killed)" in stream.outage().reason
        assert stream.frames(1)[0].after_break
        [second] = readers()
    assert second.pid != first.pid


def test_a_failure_inside_the_pipeline_is_named(fake_argus):
    fake_argus("! identity error-after=2")
    with reading(camera_of("csi")) as stream:
        assert "GStreamer failed" in stream.outage().reason


def test_a_missing_element_is_named(fake_argus):
    fake_argus("! absent")
    with reading(camera_of("csi:1")) as stream:
        assert stream.outage().reason.startswith(
            'csi:1: GStreamer lacks a part (no element "absent'
        )
