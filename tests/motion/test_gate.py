import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.capture.file import VideoFile
from appliance.inference.detection import MIN_DYNAMIC
from appliance.motion.gate import next_analysis_s
from models.synthetic.nuisances import FROM_THE_START, NUISANCES
from models.synthetic.nuisances.clips import ONSET_S, RATE, Clip, empty_scene, write_video
from models.synthetic.nuisances.walker import Walker
from models.synthetic.nuisances.weather import gale
from tests.support import figures
from tests.support.scenery import Watch, block, room, standing, walking

TELEVISION = [(0.55, 0.45), (0.95, 0.45), (0.95, 0.95), (0.55, 0.95)]


def test_still_scene_is_shut_from_the_first_frame():
    watch = Watch()
    assert not any(watch.play(5))
    assert not watch.ids


def test_mover_in_the_first_second_is_seen():
    assert any(Watch().play(0.6, walking((0.3, 0.9), (0.4, 0.9))))


def test_gate_opens_for_a_walker_and_shuts_after():
    watch = Watch()
    watch.play(3)
    assert all(watch.play(4, walking((-0.05, 0.9), (1.1, 0.9)))[7:])
    assert not any(watch.play(3)[10:])
    assert watch.tracks == ()


def test_crowd_that_fills_the_first_frame_is_not_taken_for_noise_or_shake():
    watch, small = Watch(hold=True), Walker(height=0.16)
    places = [(0.03 + 0.11 * column, 0.3 + 0.22 * row) for column in range(7) for row in range(4)]
    watch.play(5, *(walking((x, y), (x + 0.27, y), small) for x, y in places))
    found = sum(any(track.box.iou(box) > 0.3 for track in watch.tracks) for box in watch.truth)
    assert found >= 0.7 * len(places)


def test_walker_who_creeps_in_is_not_learnt_as_background():
    watch = Watch(hold=True)
    watch.play(3)
    watch.play(20, walking((-0.05, 0.9), (0.3, 0.9)))
    watch.on(watch.truth[0])


@pytest.mark.parametrize("nuisance", NUISANCES)
def test_nuisance_keeps_the_gate_shut_and_hides_no_walker(nuisance):
    """Even if the model takes whatever is tracked for a person."""
    clip, watch = Clip(room(), nuisance, seed=1, walk_from_s=11), Watch(rate=RATE, hold=True)
    from_s = 5 if nuisance in FROM_THE_START else ONSET_S
    opened, followed = [], 0
    for picture in clip.pictures():
        watch.show(picture)
        if true := clip.truth[-1]:
            followed += any(track.box.iou(true) > 0.3 for track in watch.tracks)
        elif from_s <= watch.time_s <= clip.walk_from_s:
            opened.append(watch.motion.is_open)
    assert np.mean(opened) <= 0.1
    assert followed >= RATE


@pytest.mark.parametrize(("ignore", "opens"), [([], True), ([TELEVISION], False)])
def test_what_moves_on_an_ignored_television_starts_nothing(ignore, opens):
    watch = Watch(ignore)
    watch.play(2)
    assert any(watch.play(3, walking((0.65, 0.9), (0.85, 0.9)))) == opens
    assert bool(watch.ids) == opens


def test_walker_is_kept_inside_an_ignored_area():
    watch = Watch([TELEVISION], hold=True)
    watch.play(2)
    watch.play(3, walking((0, 0.9), (0.75, 0.9)))
    watch.play(10, standing((0.75, 0.9)))
    assert watch.ids == {watch.on(watch.truth[0]).id}


def test_new_view_after_a_break_is_not_motion():
    watch = Watch()
    watch.play(2, walking((0, 0.9), (0.5, 0.9)))
    for index in range(20):
        watch.show(room()[::-1], after_break=index == 0)
        assert not watch.motion.is_open
        assert watch.tracks == ()


def test_only_an_unchanged_picture_is_called_so():
    watch, unchanged = Watch(rate=5), []
    watch.play(3)
    for _ in range(10):
        watch.play(0.2)
        unchanged.append(watch.motion.is_unchanged)
    assert sum(unchanged) >= 7
    watch.play(0.2, block((0.4, 0.6), size=(0.03, 0.03)))
    assert not watch.motion.is_unchanged


@pytest.mark.parametrize("shape", [(1, 1), (2, 4000), (3000, 3), (64, 128), (1920, 1080)])
@pytest.mark.parametrize("level", [0, 255])
def test_blank_pictures_of_any_shape_are_still(shape, level):
    watch = Watch()
    for _ in range(4):
        watch.show(np.full(shape, level, np.uint8))
    assert not watch.motion.is_open


@given(st.sampled_from([10, 20, 30, 50, 60]), st.integers(0, 10**6))
def test_cameras_of_different_rates_are_looked_at_at_the_same_moments(rate, start_s):
    due_s, looks = 0.0, []
    for time_s in (start_s + index / rate for index in range(rate)):
        if time_s >= due_s:
            looks.append(time_s - start_s)
            due_s = next_analysis_s(time_s)
    assert looks == pytest.approx(np.arange(10) / 10, abs=1e-6)


def test_ripples_that_the_model_dismisses_are_learnt_as_wavering(footage, tmp_path):
    opened = []
    for seed, scene in ((0, "cdnet2014/highway"), (1, "cdnet2014/office")):
        clip = Clip(empty_scene(footage / f"scenes/{scene}.mp4"), "water", seed)
        write_video(video := tmp_path / "water.mp4", itertools.islice(clip.pictures(), 20 * RATE))
        pipeline = figures.pipeline()
        with VideoFile(video) as frames:
            for frame in frames:
                pipeline.step(frame)
                opened += [pipeline.observation.motion.is_open] * (frame.time_s >= 5)
    assert np.mean(opened) <= 0.1


def test_a_tree_in_a_gale_is_mostly_dynamic_background_and_a_waving_arm_is_not():
    leaves, waving = Watch(), Watch()
    effect = gale(np.random.default_rng(0), room())
    for index in range(100):
        leaves.show(effect(room(), index / leaves.rate))
    for _ in range(10):
        waving.play(0.5, block((0.42, 0.3), (0.46, 0.3), size=(0.02, 0.1)))
        waving.play(0.5, block((0.46, 0.3), (0.42, 0.3), size=(0.02, 0.1)))
    assert leaves.stage.gate.segmenter.dynamic_share((0, 0, 160, 120)) >= MIN_DYNAMIC
    assert 0 < waving.stage.gate.segmenter.dynamic_share((60, 30, 90, 70)) < MIN_DYNAMIC
