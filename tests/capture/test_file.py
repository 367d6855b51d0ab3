import re
from datetime import datetime, timezone
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from appliance.capture.file import Gap, VideoFile
from appliance.capture.pictures import Orientation
from appliance.errors import CaptureError
from tests.support.videos import scene, step_in, write_dav, write_video, write_walk


def read(path, *mounting):
    with VideoFile(path, *mounting) as video:
        return list(video), video


def times(frames):
    return [frame.time_s for frame in frames]


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "size"),
    [
        ("a.mp4", "libx264", "yuv420p", (160, 120)),
        ("a.ts", "libx264", "yuv420p", (160, 120)),
        ("a.flv", "libx264", "yuv420p", (160, 120)),
        ("a.avi", "libx264", "yuv420p", (160, 120)),
        ("bare.h264", "libx264", "yuv420p", (160, 120)),
        ("a.mp4", "libx265", "yuv420p", (160, 120)),
        ("bare.hevc", "libx265", "yuv420p", (160, 120)),
        ("a.avi", "mjpeg", "yuvj422p", (160, 120)),
        ("a.asf", "libx264", "yuv420p", (160, 120)),
        ("a.avi", "mpeg4", "yuv420p", (160, 120)),
        ("a.webm", "libvpx", "yuv420p", (160, 120)),
        ("a.y4m", "rawvideo", "yuv420p", (160, 120)),
        ("a.avi", "rawvideo", "bgr24", (160, 120)),
        ("a.avi", "rawvideo", "yuyv422", (160, 120)),
        ("odd.mkv", "libx264", "yuv444p", (161, 119)),
        ("odd.y4m", "rawvideo", "yuv420p", (161, 119)),
        ("ten-bit.mkv", "libx264", "yuv420p10le", (160, 120)),
        ("grey.mkv", "ffv1", "gray", (160, 120)),
        ("thermal.mkv", "ffv1", "gray16le", (160, 120)),
        ("portrait.mp4", "libx264", "yuv420p", (120, 200)),
        ("a.gif", "gif", "gray", (160, 120)),
        ("a: b%d?#\u00e9.mp4", "libx264", "yuv420p", (160, 120)),
    ],
)
def test_every_frame_comes_in_order_at_its_time(tmp_path, name, codec, pixels, size):
    path = write_walk(
        tmp_path / f"a{name[name.rindex('.') :]}", 12, size, codec=codec, pixels=pixels, rate=10
    )
    frames, video = read(path.rename(tmp_path / name))
    assert [step_in(frame.luma) for frame in frames] == list(range(12))
    assert times(frames) == pytest.approx(np.arange(12) / 10, abs=0.002)
    assert frames[0].luma.shape == frames[0].colour().shape[:2] == size[::-1]
    assert not any(frame.after_break for frame in frames)
    assert video.damage is None


def test_pictures_joined_end_to_end_are_a_video(tmp_path):
    path = tmp_path / "a.mjpg"
    path.write_bytes(b"".join(cv2.imencode(".jpg", scene(step))[1].tobytes() for step in range(5)))
    assert [step_in(frame.luma) for frame in read(path)[0]] == list(range(5))


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    def entitle(stream):
        stream.container.metadata["title"] = "CAFE!"

    path = write_walk(tmp_path / "a.mp4", 3, prepare=entitle)
    path.write_bytes(path.read_bytes().replace(b"CAFE!", b"CAF\xc9!"))
    assert len(read(path)[0]) == 3


def test_colour_is_blue_green_red(tmp_path):
    red = np.full((64, 64, 3), (0, 0, 250), np.uint8)
    frames, _ = read(write_video(tmp_path / "a.mp4", [red] * 2))
    assert frames[0].colour()[32, 32] == pytest.approx((0, 0, 250), abs=6)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", [0, 1, 2, 3])
def test_a_recorded_rotation_is_applied(tmp_path, quarters, mirrored):
    def turn(stream):
        stream.set_display_rotation(90 * quarters, hflip=mirrored)

    frames, _ = read(write_walk(tmp_path / "a.mp4", 3, prepare=turn))
    expected = np.rot90(scene(0), quarters)[:, :: -1 if mirrored else 1] > 140
    assert np.array_equal(frames[0].luma > 140, expected)
    assert np.array_equal(frames[0].colour()[..., 1] > 140, expected)


def test_the_mounting_is_applied_after_the_recorded_rotation(tmp_path):
    path = write_walk(tmp_path / "a.mp4", 3, prepare=lambda stream: stream.set_display_rotation(90))
    frames, _ = read(path, Orientation.from_settings(90, "horizontal"))
    assert np.array_equal(frames[0].luma > 140, scene(0)[:, ::-1] > 140)


def test_non_square_pixels_give_the_display_aspect(tmp_path):
    def stretch(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    frames, _ = read(write_walk(tmp_path / "a.mp4", 3, prepare=stretch))
    assert frames[0].aspect == pytest.approx(16 / 9)


def test_a_variable_rate_is_kept_and_a_long_pause_is_a_break(tmp_path):
    times_s = [0, 0.03, 0.07, 0.5, 0.6, 2.0, 2.04, 100.0, 100.1]
    frames, video = read(write_walk(tmp_path / "a.mkv", 9, times_s=times_s))
    assert times(frames) == pytest.approx(times_s, abs=0.002)
    assert [frame.after_break for frame in frames] == [time_s == 100 for time_s in times_s]
    assert video.damage is None


@pytest.mark.parametrize(("name", "rate"), [("a.avi", 1000), ("a.mp4", 90_000), ("a.y4m", 90_000)])
def test_an_implausible_rate_gives_way_to_an_ordinary_one(tmp_path, name, rate):
    codec = "rawvideo" if name == "a.y4m" else "libx264"
    frames, _ = read(write_walk(tmp_path / name, 10, rate=rate, codec=codec))
    assert times(frames) == pytest.approx(np.arange(10) / 25)


@pytest.mark.parametrize(("name", "gap_s"), [("a.ts", 7200), ("a.mp4", 7200), ("a.mkv", 200_000)])
def test_a_gap_of_hours_is_kept_and_noted(tmp_path, name, gap_s):
    times_s = [step / 10 + (gap_s if step > 4 else 0) for step in range(10)]
    how = {"rate": 10, "times_s": times_s, "options": {"bf": "0"}}
    frames, video = read(write_walk(tmp_path / name, 10, **how))
    assert times(frames) == pytest.approx(times_s, abs=0.002)
    assert [index for index, frame in enumerate(frames) if frame.after_break] == [5]
    assert video.gaps == [Gap(pytest.approx(0.4), pytest.approx(gap_s + 0.1))]


def test_one_stamp_far_ahead_is_no_gap(tmp_path):
    path = write_walk(tmp_path / "a.ts", 20, rate=10, options={"bf": "0"})
    content = bytearray(path.read_bytes())
    header = [found.start() for found in re.finditer(b"\0\0\1\xe0", content)][10]
    content[header + 10] ^= 0x10  # Bit 26 of the stamp: 746 s.
    path.write_bytes(content)
    frames, video = read(path)
    assert times(frames) == pytest.approx(np.arange(20) / 10, abs=0.002)
    assert not video.gaps


def test_a_transport_stream_whose_clock_wraps_is_whole(tmp_path):
    times_s = [2**33 // 90_000 - 3 + step / 10 for step in range(60)]
    frames, video = read(write_walk(tmp_path / "a.ts", 60, rate=10, times_s=times_s))
    assert times(frames) == pytest.approx(np.arange(60) / 10, abs=0.002)
    assert video.damage is None


def test_a_dav_file_has_the_recorders_local_time_and_an_exact_length(tmp_path):
    began = datetime.fromisoformat("2027-03-01T08:00:59")
    path = write_dav(tmp_path / "a.dav", map(scene, range(25)), began)
    frames, video = read(path)
    assert times(frames) == pytest.approx(np.arange(25) / 10, abs=0.002)
    assert (video.created, video.damage) == (began, None)
    with VideoFile(path) as video:
        assert video.measure_s() == pytest.approx(2.5)


def test_true_stamps_outweigh_an_implausible_declared_rate(tmp_path):
    times_s = [step / 10 for step in range(10)]
    frames, _ = read(write_walk(tmp_path / "a.mkv", 10, rate=1000, times_s=times_s))
    assert times(frames) == pytest.approx(times_s, abs=0.002)


def test_stamps_in_the_order_of_decoding_do_not_stretch_time(tmp_path):
    def in_coded_order(packet):
        packet.pts = packet.dts

    frames, _ = read(remuxed(write_walk(tmp_path / "a.mp4", 60), in_coded_order))
    assert np.diff(times(frames))[10:] == pytest.approx(1 / 15, abs=0.002)


def joined(tmp_path, second_size):
    first = write_walk(tmp_path / "1.ts", 30, rate=10)
    second = write_walk(tmp_path / "2.ts", 30, second_size, rate=10)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    return read(first)


def test_stamps_that_jump_back_carry_on_at_the_nominal_rate(tmp_path):
    frames, _ = joined(tmp_path, (160, 120))
    assert times(frames) == pytest.approx(np.arange(60) / 10, abs=0.002)


def test_a_change_of_size_is_a_break(tmp_path):
    frames, video = joined(tmp_path, (320, 180))
    assert [frame.luma.shape for frame in frames] == [(120, 160)] * 30 + [(180, 320)] * 30
    assert [index for index, frame in enumerate(frames) if frame.after_break] == [30]
    assert video.damage is None


def noisy_walk(path, **how):
    noise = np.random.default_rng(0).integers(0, 20, (60, 120, 160), np.uint8)
    return write_video(path, (scene(step) + noise[step] for step in range(60)), **how)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mkv", {}),
        ("a.ts", {}),
        ("a.flv", {}),
        ("a.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}),
        ("a.y4m", {"codec": "rawvideo"}),
        ("a.mp4", {}),
    ],
)
def test_a_truncated_file_gives_its_start_and_says_so(tmp_path, name, how):
    path = noisy_walk(tmp_path / name, **how)
    if name == "a.mp4":
        path = remuxed(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10 + 1])
    frames, video = read(path)
    assert 15 < len(frames) < 45
    assert [step_in(frame.luma) for frame in frames[:15]] == list(range(15))
    assert video.damage.startswith("truncated")


def remuxed(path, change=lambda packet: None):
    """With its index first."""
    moved = path.with_stem("moved")
    options = {"movflags": "faststart"}
    with av.open(str(path)) as old, av.open(str(moved), "w", options=options) as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in old.demux():
            if packet.size:
                change(packet)
                packet.stream = stream
                new.mux(packet)
    return moved


def test_damage_in_the_middle_is_passed_and_reported(tmp_path):
    path = noisy_walk(tmp_path / "a.ts", options={"g": "10"})
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 3000] = bytes(3000)
    path.write_bytes(content)
    frames, video = read(path)
    assert step_in(frames[-1].luma) == 59
    assert video.damage.startswith("damaged")


def write_sound(path):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("pcm_s16le", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
        silence.rate = 8000
        file.mux(stream.encode(silence))


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("a.mp4", lambda path: None, "cannot be read: No such file"),
        ("a.mp4", lambda path: path.mkdir(), "cannot be read: Is a directory"),
        ("a.mp4", lambda path: path.touch(), "the file is empty"),
        ("a.mp4", lambda path: path.write_text("hello\n" * 500), "not a video"),
        ("a.txt", lambda path: path.write_text("hello\n" * 500), "not a video"),
        ("a.h264", lambda path: path.write_text("hello\n" * 500), "not a video"),
        ("a.bin", lambda path: path.write_bytes(bytes(range(256)) * 40), "not a video"),
        ("a.wav", write_sound, "no moving pictures"),
        ("a.jpg", lambda path: cv2.imwrite(str(path), scene(0)), "a still picture"),
        ("a.png", lambda path: cv2.imwrite(str(path), scene(0)), "a still picture"),
        ("a.bmp", lambda path: cv2.imwrite(str(path), scene(0)), "a still picture"),
        ("a.mp4", lambda path: path.write_bytes(noisy_walk(path).read_bytes()[:9000]), "no index"),
    ],
)
def test_a_file_that_is_not_video_is_refused_in_one_line(tmp_path, name, make, words):
    path = tmp_path / name
    make(path)
    with pytest.raises(CaptureError, match=words) as refusal:
        read(path)
    assert str(refusal.value).startswith(f"{path}: ")
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("written", "created"),
    [
        ("2026-03-04T05:06:07.000000Z", datetime(2026, 3, 4, 5, 6, 7, tzinfo=timezone.utc)),
        ("1970-01-01T00:00:09.000000Z", None),
    ],
)
def test_the_creation_time_counts_only_if_the_clock_was_set(tmp_path, written, created):
    def stamp(stream):
        stream.container.metadata["creation_time"] = written

    assert read(write_walk(tmp_path / "a.mp4", 3, prepare=stamp))[1].created == created
