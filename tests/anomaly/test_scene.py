import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.anomaly import store
from appliance.anomaly.cues import DAY_S, HALF_LIFE_S, PEAK_BINS, SPEED, Experience, Scale
from appliance.anomaly.features import Features
from appliance.anomaly.model import MAX_LOOKS, Gallery, Habits, SceneModel
from appliance.anomaly.scorer import AnomalyScorer

points = st.tuples(st.floats(0, 1.05), st.floats(0, 1.05), st.floats(-50, 50), st.floats(-50, 50))
steps = st.tuples(
    st.sampled_from([0, 0.1, 0.1, 1, 10]),
    st.none() | st.integers(0, 23),
    st.lists(points, max_size=4),
    st.integers(1, 12),
)


def samples(script):
    time_s = 0.0
    for step_s, hour, rows, repeats in script:
        table = np.array(rows, np.float32).reshape(-1, 4)
        for _ in range(repeats):
            time_s += step_s or 0.1
            yield Features(time_s, step_s, hour, table[:, :2], table[:, 2:])


@settings(max_examples=30)
@given(st.lists(steps, max_size=8), st.lists(steps, max_size=8))
def test_any_movement_gives_sound_alarms_and_state(taught, shown):
    memory = SceneModel()
    teacher = AnomalyScorer(memory, 1, all_normal=True)
    assert not any(teacher.step(sample) for sample in samples(taught))
    teacher.finish_lesson()
    assert memory.known.habits.experience.progress == 1

    scene = AnomalyScorer(memory, 1)
    for sample in samples(shown):
        for alarm in scene.step(sample):
            assert alarm.since_s <= sample.time_s
            assert alarm.box.area > 0
            assert "nan" not in alarm.reason
        assert scene.margin < math.inf
    store.read_scene(store.scene_bytes(memory.known))


def threshold(peaks, days, alarms_a_day):
    counts = np.bincount([SPEED.bin_of(peak) for peak in peaks], minlength=PEAK_BINS).astype(float)
    return Scale.of(SPEED, counts, Experience(exposure_s=days * DAY_S), alarms_a_day).threshold


@given(st.lists(st.floats(0, 5), max_size=200), st.floats(0, 40), st.floats(0.01, 100))
def test_threshold_never_rises_with_the_alarms_allowed(peaks, days, rate):
    assert SPEED.least <= threshold(peaks, days, 2 * rate) <= threshold(peaks, days, rate)


@given(st.sampled_from([1, 3, 30]), st.sampled_from([1, 5, 50]))
def test_threshold_gives_the_rate_that_was_asked_for(days, rate):
    lessons_a_day, start, tail = 2000, 0.3, 0.15
    ranks = (np.arange(days * lessons_a_day) + 0.5) / (days * lessons_a_day)
    found = threshold((start - tail * np.log(ranks)).tolist(), days, rate)
    true_rate = lessons_a_day * math.exp((start - found) / tail)
    assert 0.5 < true_rate / (rate * SPEED.share) < 2.5


def test_two_real_incidents_in_the_past_hardly_move_the_threshold():
    peaks = np.random.default_rng(0).normal(0.6, 0.1, 2000).tolist()
    assert threshold([*peaks, 3, 3], 1, 1) < threshold(peaks, 1, 1) + 0.15


def test_old_habits_fade():
    old = Habits(speeds=np.ones_like(Habits().speeds))
    later = Habits(experience=Experience(Habits().experience.peaks, watched_s=HALF_LIFE_S))
    np.testing.assert_allclose(old.then(later).speeds, 0.5)


def test_rare_look_outlives_thousands_of_common_ones():
    random = np.random.default_rng(0)

    def sightings(centre, count):
        looks = centre + 0.1 * random.random((count, 32), np.float32)
        return Gallery(looks / np.linalg.norm(looks, axis=1, keepdims=True), np.ones(count))

    day, night = np.eye(2, 32, dtype=np.float32)
    gallery = sightings(night, 1)
    for _ in range(100):
        gallery = gallery.then(sightings(day, 40))
        assert len(gallery.looks) <= MAX_LOOKS
    assert (gallery.looks @ night).max() > 0.9
    assert gallery.weights.sum() == 4001
