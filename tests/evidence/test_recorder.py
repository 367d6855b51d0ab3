"""A block crosses a video, two pixels a frame, so each picture tells when it was taken."""

import os
import threading
from contextlib import closing
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from appliance.capture.camera import Camera
from appliance.capture.file import VideoFile
from appliance.capture.packets import PacketRing
from appliance.config.camera import CameraSettings
from appliance.config.settings import RetentionSettings
from appliance.evidence import clips
from appliance.evidence import recorder as recorder_module
from appliance.evidence.clip_file import StillEncoder, creation_time_s
from appliance.evidence.recorder import EvidenceRecorder
from appliance.evidence.store import EvidenceStore
from appliance.frame import Frame
from tests.support.browser import chromium
from tests.support.device import disk_refusing, event
from tests.support.mosquitto import TIMEOUT_S
from tests.support.paced import FakeClock
from tests.support.videos import step_in, write_walk

RATE, SIZE, VIDEO_S = 10, (640, 64), 30
RIGHT = [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]
CODECS = {
    "h264": {"options": {"g": "20"}},
    "hevc": {"codec": "libx265", "options": {"preset": "ultrafast", "g": "20"}},
    "mjpeg": {"codec": "mjpeg", "pixels": "yuvj420p"},
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    files = {"h264": "a.mp4", "hevc": "b.mp4", "mjpeg": "c.avi", "transport": "d.ts"}
    return {
        name: write_walk(
            folder / file, RATE * VIDEO_S, SIZE, rate=RATE, **CODECS.get(name, CODECS["h264"])
        )
        for name, file in files.items()
    }


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Plays a video with events at some seconds, and returns the paths that each event names.

    A dict in place of an event is a reload to those settings, a number ends the event of that
    second, and a function is called with the recorder's folder.
    """

    def play(video, events, until_s=VIDEO_S, **more):
        started = {}
        settings = CameraSettings.model_validate({"source": str(video), **more})
        clock = FakeClock()
        camera, store = Camera(settings, clock), EvidenceStore(tmp_path, RetentionSettings())
        # Frames come far faster here than the small pictures can be made.
        monkeypatch.setattr(clips, "MAX_QUEUED_STILLS", 1000)
        recorder, named = EvidenceRecorder("front", settings, camera.packets, store), []
        with closing(camera.read(clock.stop)) as items:
            frames = (item for item in items if isinstance(item, Frame))
            for step, frame in zip(range(round(RATE * until_s)), frames, strict=False):
                if recorder.clips:
                    recorder.clips.add(frame)
                if isinstance(trigger := events.get(step / RATE), dict):
                    recorder.configure(CameraSettings(source=str(video), **(more | trigger)))
                elif isinstance(trigger, float):
                    end = replace(started[trigger], phase="end", time_s=frame.time_s)
                    recorder.record([end], frame)
                elif callable(trigger):
                    for queue in (recorder.clips._worker, store.background):
                        queue.force((is_done := threading.Event()).set)
                        assert is_done.wait(TIMEOUT_S)
                    trigger(tmp_path)
                elif trigger:
                    trigger = replace(trigger, start_s=frame.time_s - 1, time_s=frame.time_s)
                    started[step / RATE] = trigger
                    named.append(recorder.record([trigger], frame)[trigger.id])
        recorder.close()
        store.background.finish(TIMEOUT_S)
        lost = [each.pending_snapshot.result(0) if each.pending_snapshot else () for each in named]
        return [
            {field: tmp_path / name for field, name in each.fields.items() if field not in gone}
            for each, gone in zip(named, lost, strict=True)
        ]

    return play


def pictures_in(clip):
    with av.open(str(clip)) as file:
        assert [stream.codec_context.name for stream in file.streams] == ["h264"]
        return [frame.to_ndarray(format="gray") for frame in file.decode(video=0)]


def seconds_in(clip):
    return [step / RATE for step in map(step_in, pictures_in(clip)) if step is not None]


def test_snapshot_is_of_the_deciding_frame(videos, record):
    [named] = record(videos["h264"], {2.0: event()}, until_s=3)
    assert list(named) == ["snapshot"]
    picture = cv2.imread(str(named["snapshot"]), cv2.IMREAD_GRAYSCALE)
    assert (picture.shape[::-1], step_in(picture)) == (SIZE, 2 * RATE)


@pytest.mark.parametrize(
    ("evidence", "trigger"),
    [
        ("none", event()),
        ("clips", event("person", "presence")),
        ("clips", event("slow", "health")),
        ("clips", event(phase="end")),
    ],
)
def test_no_picture_is_kept(videos, record, tmp_path, evidence, trigger):
    assert record(videos["h264"], {1.0: trigger}, until_s=2, evidence=evidence) == [{}]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("codec", ["h264", "transport", "hevc", "mjpeg"])
def test_clip_begins_before_its_event_and_plays_in_chromium(videos, record, browser, codec):
    [named] = record(videos[codec], {12.0: event(phase="once")}, until_s=23, evidence="clips")
    times_s = seconds_in(named["clip"])
    assert 3.5 <= times_s[0] <= 6.2
    assert times_s[-1] == pytest.approx(22, abs=0.4)
    assert times_s == sorted(times_s)
    is_copied = codec in ("h264", "transport")
    assert len(times_s) / (times_s[-1] - times_s[0]) == pytest.approx(
        RATE if is_copied else clips.STILLS_FPS, abs=0.3
    )
    with browser.new_page() as page:
        page.goto(named["clip"].as_uri())
        played = page.evaluate("""async () => {
            const video = document.querySelector("video");
            const over = new Promise((end, fail) => { video.onended = end; video.onerror = fail; });
            video.muted = true;
            video.playbackRate = 16;
            await video.play();
            await over;
            return [video.videoWidth, video.videoHeight, video.currentTime];
        }""")
    assert played == [*SIZE, pytest.approx(times_s[-1] - times_s[0], abs=0.6)]


@pytest.mark.parametrize("codec", ["h264", "transport", "mjpeg"])
def test_clip_covers_its_whole_event_and_its_beginning_plays_early(videos, record, codec):
    early = []
    events = {
        2.0: event(),
        12.5: lambda folder: early.extend(seconds_in(next(folder.rglob("*.mp4")))),
        25.0: 2.0,
    }
    [named] = record(videos[codec], events, evidence="clips")
    times_s = seconds_in(named["clip"])
    assert early == times_s[: len(early)]
    assert early[0] <= 0.2
    assert early[-1] >= 10
    assert times_s[-1] == pytest.approx(25 + clips.POST_END_S, abs=0.4)
    assert 0 < min(np.diff(times_s)) <= max(np.diff(times_s)) < 0.35
    assert b"moof" not in named["clip"].read_bytes()
    with VideoFile(named["clip"]) as video:
        assert video.duration_s == pytest.approx(times_s[-1] - times_s[0], abs=0.5)


@pytest.mark.parametrize("codec", ["h264", "mjpeg"])
@pytest.mark.parametrize("phase", ["once", "start"])
def test_clip_carries_the_time_of_its_first_frame(videos, record, monkeypatch, codec, phase):
    monkeypatch.setattr(clips.clock, "unix_s", lambda _: 1_800_000_000.0)
    [named] = record(videos[codec], {12.0: event(phase=phase)}, 25, evidence="clips")
    first_s = 1_800_000_000 - 12 + seconds_in(named["clip"])[0]
    assert creation_time_s(named["clip"]) == pytest.approx(first_s, abs=1.1)
    with av.open(str(named["clip"])) as file:
        assert file.metadata["title"] == "front: fall"


@pytest.mark.parametrize("codec", ["h264", "mjpeg"])
def test_clip_of_an_endless_event_stops_at_its_limit(videos, record, monkeypatch, codec):
    monkeypatch.setattr(clips, "MAX_CLIP_S", 20)
    [named] = record(videos[codec], {8.0: event()}, evidence="clips")
    assert seconds_in(named["clip"])[-1] == pytest.approx(22, abs=0.4)


@pytest.mark.parametrize("codec", ["h264", "mjpeg"])
@pytest.mark.parametrize("change", [{"privacy": [RIGHT]}, {"evidence": "none"}])
def test_nothing_is_added_to_a_stored_clip_that_the_settings_now_hide(
    videos, record, codec, change
):
    events = {2.0: event(), 13.0: lambda _: None, 18.0: change}
    [named] = record(videos[codec], events, evidence="clips")
    assert 10 <= seconds_in(named["clip"])[-1] <= 12.1


def test_clip_that_retention_has_removed_does_not_come_back(videos, record, tmp_path):
    events = {2.0: event(), 13.0: lambda folder: next(folder.rglob("*.mp4")).unlink()}
    record(videos["h264"], events, evidence="clips")
    assert not list(tmp_path.rglob("*.mp4*"))


def test_privacy_mask_covers_the_snapshot_and_every_frame_of_the_clip(videos, record):
    [named] = record(videos["h264"], {15.0: event()}, evidence="clips", privacy=[RIGHT])
    snapshot = cv2.imread(str(named["snapshot"]), cv2.IMREAD_GRAYSCALE)
    pictures = [snapshot, *pictures_in(named["clip"])]
    assert len(pictures) > 70
    assert max(picture[:, 384:].max() for picture in pictures) < 30
    assert min(picture[:, :370].min() for picture in pictures) > 30


@pytest.mark.parametrize("codec", ["h264", "mjpeg"])
def test_events_in_quick_succession_share_a_clip_that_shows_both(videos, record, codec):
    first, second = record(videos[codec], {8.0: event(), 16.0: event()}, evidence="clips")
    assert first["clip"] == second["clip"]
    assert first["snapshot"] != second["snapshot"]
    times_s = seconds_in(first["clip"])
    assert times_s[0] <= 2.2
    assert times_s[-1] >= 25.6


@pytest.mark.parametrize("codec", ["h264", "mjpeg"])
def test_clip_that_is_cut_short_still_shows_its_event(videos, record, codec):
    [named] = record(videos[codec], {7.0: event()}, until_s=7.5, evidence="clips")
    assert seconds_in(named["clip"])[-1] >= 7


def test_event_just_after_a_break_in_the_stream_gets_a_clip_of_its_own(videos, record):
    events = {29.7: event(), 30.2: event()}
    before, after = record(videos["h264"], events, until_s=33, evidence="clips", loop=True)
    assert 29.7 in seconds_in(before["clip"])
    assert 0.2 in seconds_in(after["clip"])


def test_event_names_nothing_when_the_disk_refuses(videos, record):
    with disk_refusing():
        assert record(videos["h264"], {1.0: event()}, until_s=2, evidence="clips") == [{}]


def test_nothing_is_encoded_on_the_cameras_thread(videos, record, monkeypatch):
    camera_thread, writers = threading.current_thread(), set()

    def note_writer(real):
        return lambda *given: writers.add(threading.current_thread()) or real(*given)

    for owner, name in ((StillEncoder, "add"), (clips, "jpeg")):
        monkeypatch.setattr(owner, name, note_writer(getattr(owner, name)))
    record(videos["mjpeg"], {1.0: event()}, until_s=12, evidence="clips")
    assert writers
    assert camera_thread not in writers


@pytest.mark.parametrize("codec", ["h264", "mjpeg"])
@pytest.mark.parametrize("reload_s", [6.0, 10.0], ids=["before the event", "during the clip"])
def test_new_mask_covers_the_frames_from_before_it(videos, record, codec, reload_s):
    events = {8.0: event(), reload_s: {"privacy": [RIGHT]}}
    [named] = record(videos[codec], events, until_s=19, evidence="clips")
    pictures = pictures_in(named["clip"])
    assert len(pictures) > 35
    assert max(picture[:, 384:].max() for picture in pictures) < 30


def test_clip_goes_on_when_its_mask_is_removed(videos, record):
    events = {8.0: event(), 10.0: {"privacy": []}}
    [named] = record(videos["h264"], events, until_s=19, evidence="clips", privacy=[RIGHT])
    assert seconds_in(named["clip"])[-1] >= 17.6


@pytest.mark.parametrize("evidence", ["none", "snapshots"])
def test_unfinished_clip_is_not_stored_once_clips_are_off(videos, record, tmp_path, evidence):
    record(videos["h264"], {1.0: event(), 2.0: {"evidence": evidence}}, 12, evidence="clips")
    assert not list(tmp_path.rglob("*.mp4*"))


def test_clips_can_be_turned_on(videos, record):
    [named] = record(videos["h264"], {1.0: {"evidence": "clips"}, 3.0: event()}, until_s=5)
    assert seconds_in(named["clip"])[-1] >= 4.5


@pytest.mark.parametrize("change", [{"evidence": "none"}, {"privacy": [RIGHT]}, None])
def test_files_that_are_being_encoded_at_a_reload_are_not_stored(tmp_path, monkeypatch, change):
    begun, go_on = threading.Semaphore(0), threading.Event()

    def held(real):
        return lambda *given: begun.release() or (go_on.wait() and real(*given))

    monkeypatch.setattr(recorder_module, "jpeg", held(recorder_module.jpeg))
    monkeypatch.setattr(StillEncoder, "add", held(StillEncoder.add))
    settings = {"source": "webcam", "evidence": "clips"}
    store, fall = EvidenceStore(tmp_path, RetentionSettings()), event()
    recorder = EvidenceRecorder("front", CameraSettings(**settings), PacketRing(), store)
    white = np.full((48, 64, 3), 255, np.uint8)
    recorder.clips.add(frame := Frame(white[..., 0], fall.time_s, lambda: white))
    evidence = recorder.record([fall], frame)[fall.id]
    recorder.cut_clips()
    assert all(begun.acquire(timeout=TIMEOUT_S) for _ in range(2))
    if change:
        recorder.configure(CameraSettings(**(settings | change)))
    else:
        store.set_cameras({})
    go_on.set()
    assert evidence.pending_snapshot.result(TIMEOUT_S) == ("snapshot",)
    store.background.finish(TIMEOUT_S)
    assert not list(tmp_path.rglob("*.*"))


def test_clip_of_a_fall_just_after_a_crossing_outlasts_later_crossings(videos, record, tmp_path):
    events = {
        2.0: event("gate", "crossing", "once"),
        4.0: event(),
        5.0: 4.0,
        6.0: event("gate", "crossing", "once"),
        20.0: event("gate", "crossing", "once"),
    }
    _, fall, next_crossing, later = record(videos["h264"], events, 21, evidence="clips")
    assert next_crossing["clip"] == fall["clip"]
    for named in (fall, later):
        os.truncate(named["clip"], 600_000)
    EvidenceStore(tmp_path, RetentionSettings(megabytes=1)).sweep()
    assert (fall["clip"].exists(), later["clip"].exists()) == (True, False)
