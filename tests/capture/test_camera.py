import threading
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from appliance.capture import camera as camera_module
from appliance.capture import decoder, packets
from appliance.capture.camera import Outage
from appliance.capture.file import VideoFile
from appliance.capture.packets import Codec, Packet
from appliance.errors import CaptureError
from appliance.motion.gate import IDLE_HZ, next_analysis_s
from tests.support.cameras import Reading, camera_of, settings_of
from tests.support.mosquitto import eventually
from tests.support.paced import FakeClock
from tests.support.videos import scene, step_in, write_mp4, write_walk


@pytest.fixture
def clock():
    return FakeClock()


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.y4m", "rawvideo")]
)
def test_a_file_plays_once_in_real_time_and_then_is_over(tmp_path, clock, name, codec):
    camera = camera_of(write_walk(tmp_path / name, 30, codec=codec), clock)
    *frames, end = camera.read(clock.stop)
    assert [step_in(frame.luma) for frame in frames] == list(range(30))
    assert np.diff([frame.time_s for frame in frames]) == pytest.approx(1 / 15, abs=0.002)
    assert clock.time_s == pytest.approx(1002, abs=0.01)
    assert end.is_final
    assert end.time_s >= frames[-1].time_s


def test_a_looped_file_breaks_at_each_loop_and_loses_no_frame(tmp_path, clock):
    camera = camera_of(write_walk(tmp_path / "a.mp4", 10), clock, loop=True)
    frames = list(islice(camera.read(clock.stop), 30))
    assert [step_in(frame.luma) for frame in frames] == list(range(10)) * 3
    assert [index for index, frame in enumerate(frames) if frame.after_break] == [10, 20]
    assert np.diff([frame.time_s for frame in frames]) == pytest.approx(1 / 15, abs=0.002)


@pytest.mark.parametrize("rate", [7, 15, 30])
@pytest.mark.parametrize("how", [{}, {"codec": "mjpeg", "pixels": "yuvj420p"}])
def test_frames_come_in_batches_and_those_that_are_due_come_on_time(tmp_path, clock, how, rate):
    camera = camera_of(write_walk(tmp_path / "a.mp4", 3 * rate, rate=rate, **how), clock)
    wakes_s, due = set(), 0
    for step, frame in enumerate(islice(camera.read(clock.stop), 2 * rate)):
        wakes_s.add(round(clock.time_s, 3))
        if frame.time_s >= camera.due_s:
            assert (step_in(frame.luma), frame.time_s) == (
                step,
                pytest.approx(clock.time_s, abs=0.002),
            )
            camera.due_s, due = next_analysis_s(frame.time_s, IDLE_HZ), due + 1
    assert 10 <= due <= len(wakes_s) <= due + 2
    assert camera.dropped_frames == 0


def test_jpegs_that_are_not_due_are_not_decoded(tmp_path, clock):
    camera = camera_of(write_walk(tmp_path / "a.mp4", codec="mjpeg", pixels="yuvj420p"), clock)
    camera.due_s = 1000.3
    steps = [step_in(frame.luma) for frame in islice(camera.read(clock.stop), 7)]
    assert steps == [0, 0, 0, 0, 0, 5, 6]


def test_a_long_pause_in_a_file_is_cut_short(tmp_path, clock):
    list(
        camera_of(write_walk(tmp_path / "a.mkv", 3, times_s=[0, 0.1, 600]), clock).read(clock.stop)
    )
    assert clock.time_s < 1015


def test_rotate_makes_frames_upright(tmp_path, clock):
    frame = next(camera_of(write_walk(tmp_path / "a.mp4"), clock, rotate=270).read(clock.stop))
    assert np.array_equal(frame.luma > 140, np.rot90(scene(0)) > 140)


def test_an_unreadable_file_is_retried_with_exponential_back_off(tmp_path, clock):
    path = tmp_path / "a.mp4"
    path.touch()
    items = camera_of(path, clock).read(clock.stop)
    outages = list(islice(items, 12))
    assert {outage.reason for outage in outages} == {f"{path}: not a video: the file is empty"}
    waits_s = np.diff([outage.time_s for outage in outages])
    assert sum(waits_s[:4]) < 0.31
    assert all(np.diff(waits_s[:8]) > 0)
    assert 1.7 < min(waits_s[-3:]) <= max(waits_s) <= 3
    write_walk(path)
    assert step_in(next(items).luma) == 0


def test_video_that_never_decodes_is_an_outage(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(decoder.SoftwareDecoder, "decode", lambda *_: [])
    camera = camera_of(write_walk(tmp_path / "a.mp4"), clock, loop=True)
    outages = list(islice(camera.read(clock.stop), 8))
    assert all("no picture in it can be decoded" in outage.reason for outage in outages)
    assert max(np.diff([1000] + [outage.time_s for outage in outages])) < 15
    assert clock.time_s > 1000 + camera_module.MAX_WAIT_FOR_PICTURE_S


def test_a_stop_ends_the_reading_with_no_outage(tmp_path):
    stop, items = threading.Event(), []
    for item in camera_of(write_walk(tmp_path / "a.mp4"), loop=True).read(stop):
        items.append(item)
        stop.set()
    assert len(items) == 1


@pytest.mark.parametrize("how", [{}, {"codec": "mjpeg", "pixels": "yuvj420p"}])
def test_a_slow_reader_loses_frames_but_not_time(tmp_path, clock, how):
    camera = camera_of(write_walk(tmp_path / "a.mp4", 300, **how), clock)
    times_s = []
    for item in camera.read(clock.stop):
        if not isinstance(item, Outage):
            assert clock.time_s - item.time_s < decoder.MAX_LATE_S + 0.5
            times_s.append(item.time_s)
            clock.advance(0.2)
    assert camera.dropped_frames == 300 - len(times_s) > 150
    assert max(np.diff(times_s)) < 0.3


def test_after_a_long_stall_decoding_skips_to_a_recent_key_frame(tmp_path, clock):
    camera = camera_of(
        write_walk(tmp_path / "a.mp4", 300, options={"g": "15"}), clock, evidence="clips"
    )
    items = camera.read(clock.stop)
    next(items)
    clock.advance(12)
    later = [frame for frame in islice(items, 5) if clock.time_s - frame.time_s < 2.1]
    assert len(later) >= 3
    assert np.diff([step_in(frame.luma) for frame in later]).tolist() == [1] * (len(later) - 1)
    assert len(camera.packets.since(0)) > 150


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.mkv"])
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_clip_has_the_frames_and_pace_of_the_stream(tmp_path, clock, name, codec):
    video = write_walk(tmp_path / name, 45, codec=codec, options={"g": "15"})
    camera = camera_of(video, clock, evidence="clips")
    *live, _ = camera.read(clock.stop)
    with (tmp_path / "clip.mp4").open("wb") as file:
        write_mp4(camera.packets.since(live[25].time_s), file)
    with VideoFile(tmp_path / "clip.mp4") as clip:
        frames = list(clip)
    assert [step_in(frame.luma) for frame in frames] == list(range(15, 45))
    assert np.diff([frame.time_s for frame in frames]) == pytest.approx(1 / 15, abs=0.002)


@pytest.mark.parametrize("settings", [{}, {"evidence": "clips", "rotate": 180}])
def test_no_packets_are_kept_that_no_clip_could_use(tmp_path, clock, settings):
    camera = camera_of(write_walk(tmp_path / "a.mp4"), clock, **settings)
    list(camera.read(clock.stop))
    assert camera.packets.since(0) == []


def test_a_reload_starts_and_stops_the_keeping_of_packets(tmp_path, clock):
    video = write_walk(tmp_path / "a.mp4", 90, options={"g": "15"})
    camera = camera_of(video, clock)
    items = camera.read(clock.stop)
    for evidence in ("clips", "none", "clips"):
        camera.configure(settings_of(video, evidence=evidence))
        assert camera.packets.since(0) == []
        list(islice(items, 20))
        assert bool(camera.packets.since(0)) == (evidence == "clips")


def test_a_reload_ends_the_wait_for_the_next_attempt(tmp_path, clock):
    (tmp_path / "a.mp4").touch()
    camera = camera_of(tmp_path / "a.mp4", clock)
    items = camera.read(clock.stop)
    *_, last = islice(items, 12)
    camera.configure(settings_of(tmp_path / "a.mp4"))
    assert next(items).time_s == last.time_s
    assert next(items).time_s > last.time_s + 1


def test_the_retry_after_a_stable_connection_is_prompt(tmp_path, clock):
    path = tmp_path / "a.mp4"
    path.touch()
    stream = Reading(camera_of(path, clock, loop=True).read(clock.stop))
    for _ in range(12):
        stream.outage()
    write_walk(path, 30)
    stream.frames(1)
    path.unlink()
    assert stream.outage().time_s > stream.outage().time_s - 0.05


@pytest.mark.parametrize("doze", [False, True])
@pytest.mark.parametrize("how", [{}, {"codec": "mjpeg", "pixels": "yuvj420p"}])
def test_a_reader_that_keeps_up_loses_nothing_of_a_backlog(tmp_path, clock, how, doze):
    def stalling(*_):
        with packets.open_file(write_walk(tmp_path / "a.mp4", 200, **how)) as container:
            codec = Codec(stream := packets.video_stream(container))
            for index, data in enumerate(packets.video_packets(stream)):
                time_s = 1000 + index / 15
                arrival_s = 1008 if 1001 < time_s < 1008 else time_s
                clock.advance(max(arrival_s - clock.time_s, 0))
                yield Packet(data, codec, time_s, arrival_s)

    camera = camera_of("rtsp://127.0.0.1/a", clock, stalling, doze=doze)
    camera.busy, count = True, 0
    for item in camera.read(clock.stop):
        count += not isinstance(item, Outage)
        clock.advance(0.9 / 15)
    assert (count, camera.dropped_frames) == (200, 0)


def test_a_call_that_hangs_is_an_outage_and_its_thread_ends_when_it_returns(monkeypatch):
    monkeypatch.setattr(camera_module, "NO_VIDEO_TIMEOUT_S", 0.0)
    release, closed = threading.Event(), threading.Event()

    def connection(_):
        try:
            release.wait()
            while True:
                yield SimpleNamespace(size=1, is_droppable=False)
        finally:
            closed.set()

    with pytest.raises(CaptureError, match="no video has come"):
        next(camera_module.ReaderThread(connection, print).items(threading.Event()))
    release.set()
    assert closed.wait(60)


@pytest.mark.parametrize(("is_droppable", "delivered"), [(True, 6), (False, 20)])
def test_a_backlog_drops_whole_pictures_but_never_packets(is_droppable, delivered):
    made, drops, proceed = [], [], threading.Event()

    def connection(_):
        for index in range(20):
            made.append(index)
            yield SimpleNamespace(
                size=camera_module.MAX_QUEUED_BYTES // 4, is_droppable=is_droppable
            )
            proceed.wait()
        made.append("all")

    items = camera_module.ReaderThread(connection, lambda: drops.append(1)).items(threading.Event())
    received = [next(items)]
    proceed.set()
    eventually(lambda: len(made) == (21 if is_droppable else 7))
    with pytest.raises(CaptureError, match="has ended"):
        received.extend(items)
    assert (len(received), len(drops)) == (delivered, 20 - delivered)
