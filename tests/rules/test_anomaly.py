import re
from dataclasses import replace

import numpy as np
import pytest

from appliance.anomaly.cues import DAY_S, KIND
from appliance.anomaly.features import Features, TrackKind, track_kinds
from appliance.anomaly.model import KindHistograms, SceneModel
from appliance.anomaly.optical_flow import NO_POINTS
from appliance.anomaly.scorer import AnomalyScorer
from appliance.anomaly.store import SceneStore
from appliance.geometry import Box
from appliance.inference.model import describe
from appliance.observation import Track
from appliance.rules.anomaly import GONE_S
from appliance.state.mark_store import list_marks, undo_mark
from tests.accuracy.walkway import DAYLIGHT, INFRARED, STEP_S, STRANGE, Walkway

NOON_S = 4.5 * DAY_S


@pytest.fixture(scope="module")
def known():
    walkway = Walkway()
    walkway.live(4 * 24)
    return walkway.model.known


@pytest.fixture
def walkway(known):
    return Walkway(SceneModel(known), time_s=NOON_S, seed=1)


def labels(events):
    return [event.label for event in events]


def test_is_silent_until_it_has_seen_a_day_and_a_night():
    walkway = Walkway()
    walkway.live(12, people_an_hour=20)
    assert walkway.rule.progress == pytest.approx(0.5, abs=0.01)
    assert walkway.cross(haste=4) == []
    assert walkway.rule.score is None
    walkway.live(12 + 12, people_an_hour=10)
    assert walkway.rule.progress == 1
    assert labels(walkway.cross(haste=4)) == ["speed"]


def test_camera_that_sees_nobody_is_ready_after_a_week_and_reports_the_first_visitor():
    walkway = Walkway()
    walkway.wait(6 * DAY_S)
    assert walkway.rule.progress < 1
    walkway.wait(1.01 * DAY_S)
    assert labels(walkway.cross()) == ["place"]


def test_ordinary_days_keep_to_the_false_alarm_rate(walkway):
    assert len(walkway.live(48)) <= 2


def test_speed_says_how_much_faster_and_where(walkway):
    began_s = walkway.time_s
    (event,) = walkway.cross(haste=3, y=0.7)
    times = re.fullmatch(r"moving (\d\.\d) times faster than is usual here", event.reason)
    assert float(times[1]) == pytest.approx(3, abs=0.5)
    assert event.box.centre[1] == pytest.approx(0.7, abs=0.03)
    assert began_s <= event.start_s < event.time_s <= began_s + 1


def test_one_speed_is_a_walk_nearby_and_a_run_far_off():
    walkway = Walkway(time_s=8 * 3600)
    for _ in range(40):
        walkway.cross(y=0.35, pause_s=10)
        walkway.cross(y=0.9, pause_s=10)
    walkway.wait(DAY_S)
    assert walkway.cross(y=0.9) == []
    assert labels(walkway.cross(y=0.35, haste=0.9 / 0.35)) == ["speed"]


@pytest.mark.parametrize(
    ("oddity", "label", "words"),
    [
        ({"leftwards": True}, "direction", "heading left"),
        ({"y": 0.2}, "place", "in a place"),
        ({"look": STRANGE}, "appearance", "looks unlike"),
        ({"kind": "vehicle"}, "kind", "a vehicle where only people usually go"),
    ],
)
def test_each_cue_explains_itself(walkway, oddity, label, words):
    (event,) = walkway.cross(**oddity)
    assert event.label == label
    assert words in event.reason


def test_walker_at_three_in_the_morning_is_unusual(known):
    (event,) = Walkway(SceneModel(known), time_s=4 * DAY_S + 3 * 3600).cross()
    assert event.label == "hour"
    assert "03:00" in event.reason


def test_day_and_infrared_are_both_normal(walkway):
    assert walkway.cross(look=DAYLIGHT) + walkway.cross(look=INFRARED) == []


def test_one_incident_that_trips_every_cue_is_one_event(walkway):
    assert len(walkway.cross(haste=2.5, leftwards=True, look=STRANGE)) == 1


def test_score_crosses_one_where_the_alarm_starts(walkway):
    walkway.cross(pause_s=0)
    ordinary = walkway.rule.score
    walkway.cross(haste=3, pause_s=0)
    assert 0 < ordinary < 1 < walkway.rule.score


def test_ongoing_incident_is_not_absorbed(walkway):
    events = []
    while walkway.time_s < NOON_S + 600:
        events += walkway.cross(haste=3, pause_s=0)
    assert len(events) == 1
    assert walkway.rule.score > 1
    walkway.wait(600)
    assert labels(walkway.cross(haste=3)) == ["speed"]


def test_slow_change_is_followed_without_a_storm_of_alarms(walkway):
    assert labels(Walkway(SceneModel(walkway.model.known), time_s=NOON_S).cross(haste=2)) == [
        "speed"
    ]
    events = []
    for day in range(1, 8):
        events += walkway.live(24, haste=2 ** (day / 7))
    assert len(events) <= 7
    assert walkway.cross(haste=2) == []


def test_allowing_more_false_alarms_lowers_the_threshold():
    ragged = Walkway(time_s=8 * 3600)
    for haste in [1.0] * 90 + [1.3, 1.5, 1.8, 2.0, 2.3] * 2:
        ragged.cross(haste=haste, pause_s=10)
    ragged.wait(DAY_S)

    def score(rate):
        walkway = Walkway(SceneModel(ragged.model.known), rate, time_s=NOON_S)
        walkway.cross(haste=2.5, pause_s=0)
        return walkway.rule.score

    assert score(0.1) < score(1) < score(100)


def test_moved_camera_learns_again(walkway):
    walkway.show(0, new_view=True)
    assert walkway.rule.progress == 0
    assert walkway.rule.overlay().activity.max() == 0
    assert walkway.cross(y=0.2) == []


def test_camera_that_was_moved_while_switched_off_settles_down(walkway):
    alarms = [len(walkway.cross(y=0.2, leftwards=True, pause_s=90)) for _ in range(40)]
    assert sum(alarms[:20]) > 0
    assert sum(alarms[20:]) == 0


def learnt_from(show):
    """A few minutes of footage, as `learn` takes it."""
    model = SceneModel()
    scorer = AnomalyScorer(model, 1, all_normal=True)
    for n in range(1200):
        scorer.step(Features(n * STEP_S, STEP_S, None, *show()))
    scorer.finish_window()
    return Walkway(model)


def test_crowd_that_scatters_alarms_at_a_speed_that_one_person_may_reach():
    random = np.random.default_rng(0)

    def crowd(hurrying=0):
        """Thirty people mill about, one to a cell."""
        places = np.mgrid[0.2:0.8:6j, 0.4:0.8:5j].reshape(2, -1).T
        speeds = 0.1 * random.lognormal(0, 0.15, 30)
        speeds[:hurrying] = 0.2
        turns = random.uniform(0, 2 * np.pi, 30)
        velocities = np.column_stack([np.cos(turns), np.sin(turns)]) * speeds[:, None]
        return places.astype(np.float32), velocities.astype(np.float32)

    square = learnt_from(crowd)
    assert not any(square.show(STEP_S, *crowd(hurrying=1)) for _ in range(8))
    assert not any(square.show(STEP_S, *crowd()) for _ in range(50))
    (event,) = [each for _ in range(8) for each in square.show(STEP_S, *crowd(hurrying=30))]
    assert event.reason.startswith("several things are moving")
    assert event.box.width > 0.5


def test_appearance_is_not_scored_against_a_handful_of_embeddings():
    walkway = Walkway(time_s=8 * 3600)
    for _ in range(10):
        walkway.cross()
    walkway.wait(7 * DAY_S)
    assert walkway.rule.progress == 1
    assert "appearance" not in labels(walkway.cross(look=STRANGE))


def test_each_kind_is_usual_on_its_own_way():
    street = Walkway(time_s=8 * 3600)
    for _ in range(30):
        street.cross(y=0.3, kind="vehicle", pause_s=10)
        street.cross(y=0.8, pause_s=10)
        street.cross(y=0.8, kind="animal", pause_s=10)
    street.wait(DAY_S)
    assert street.cross(y=0.3, kind="vehicle") + street.cross(y=0.8, kind="animal") == []
    assert [
        event.reason for event in street.cross(y=0.3) + street.cross(y=0.8, kind="vehicle")
    ] == [
        "a person where only vehicles usually go",
        "a vehicle where only people and animals usually go",
    ]


@pytest.mark.parametrize(
    ("left", "is_gone", "lasts_s"),
    [(0.95, True, GONE_S), (0.95, False, KIND.release_s), (0.5, True, KIND.release_s)],
)
def test_kind_incident_ends_early_if_its_track_leaves_by_an_edge(walkway, left, is_gone, lasts_s):
    box = Box(left, 0.6, 0.04, 0.16)
    tracks = [Track(1, box, (0, 0), 0, 0, 0, box, kind="vehicle")]

    def is_reported(step, tracks, *kinds):
        time_s = NOON_S + step * STEP_S
        sample = Features(time_s, STEP_S, None, NO_POINTS, NO_POINTS, kinds=kinds)
        return bool(walkway.rule.score_sample(sample, tracks).findings)

    assert [is_reported(step, tracks, TrackKind(1, box, 1)) for step in range(20)][-1]
    steps = sum(is_reported(step, [] if is_gone else tracks) for step in range(20, 60))
    assert steps * STEP_S == pytest.approx(lasts_s, abs=1.5 * STEP_S)


def test_scene_that_was_learnt_without_kinds_counts_them_for_a_day_first(known):
    model = SceneModel(replace(known, kinds=KindHistograms()))
    walker = TrackKind(1, Box(0.5, 0.6, 0.04, 0.16), 0)
    scorer = AnomalyScorer(model, 1, all_normal=True)
    for n in range(3000):
        scorer.step(Features(n * STEP_S, STEP_S, None, *[np.zeros((0, 2))] * 2, kinds=(walker,)))
    walkway = Walkway(model, time_s=NOON_S)
    walkway.live(6)
    assert walkway.rule.progress == 1
    assert walkway.cross(kind="vehicle") == []
    walkway.live(18)
    assert labels(walkway.cross(kind="animal")) == ["kind"]


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ({}, True),
        ({"detected_kind": "person"}, False),
        ({"kind": "other"}, False),
        ({"settled_s": 5}, False),
        ({"hidden": True}, False),
    ],
)
def test_a_kind_counts_while_its_track_travels_and_the_detector_agrees(change, counts):
    box = Box(0.5, 0.6, 0.1, 0.1)
    car = Track(1, box, (0, 0), 0, 10, 10, box, kind="vehicle", detected_kind="vehicle")
    assert bool(track_kinds([replace(car, **change)], 10)) == counts


def test_minutes_of_footage_allow_a_step_off_the_path_but_not_a_far_corner():
    places = np.mgrid[0.02:0.98:16j, 0.7:0.8:2j].reshape(2, -1).T.astype(np.float32)
    path = learnt_from(lambda: (places, np.full_like(places, (0.2, 0))))
    assert path.cross(y=0.55) == []
    assert labels(path.cross(y=0.15)) == ["place"]


@pytest.mark.parametrize(
    ("marked", "other"),
    [
        ({"haste": 2.5, "y": 0.7}, {"haste": 4, "y": 0.7}),
        ({"leftwards": True, "y": 0.6}, {"leftwards": True, "y": 0.85}),
        ({"y": 0.3}, {"y": 0.07, "haste": 3}),
        ({"look": STRANGE}, {"look": STRANGE[::-1]}),
        ({"kind": "animal", "y": 0.7}, {"kind": "vehicle", "y": 0.7}),
    ],
)
def test_feedback_suppresses_similar_events_and_nothing_else(walkway, tmp_path, marked, other):
    (event,) = walkway.cross(**marked)
    assert walkway.cross(**marked)
    store = SceneStore(tmp_path, "model")
    walkway.model.unsaved = walkway.model.known
    store.save(walkway.model)

    restarted = Walkway(store.load(), time_s=NOON_S, seed=2)
    assert restarted.rule.mark_normal(event.id)
    assert restarted.cross(**marked) == []
    assert len(restarted.cross(**other)) == 1


def test_mark_is_listed_with_its_place_and_undone_under_a_running_rule(walkway, tmp_path):
    store = SceneStore(tmp_path, describe().hash)
    walkway.model.unsaved = walkway.model.known
    (event,) = walkway.cross(haste=3, y=0.7, pause_s=0)
    walkway.rule.mark_normal(event.id)
    store.save(walkway.model)
    (mark,) = list_marks(tmp_path)
    assert (mark.id, mark.title, mark.is_active) == (event.id, "unusual speed", True)
    assert mark.box[1] < 0.7 <= mark.box[1] + mark.box[3]
    assert undo_mark(tmp_path, event.id)
    store.maintain(walkway.model)
    walkway.wait(30)
    store.save(walkway.model)
    assert (list_marks(tmp_path), undo_mark(tmp_path, event.id)) == ([], False)
    assert labels(walkway.cross(haste=3, y=0.7)) == ["speed"]


def test_feedback_on_one_hour_leaves_the_others_watched(known):
    walkway = Walkway(SceneModel(known), time_s=4 * DAY_S + 2 * 3600)
    (event,) = walkway.cross(y=0.7)
    walkway.rule.mark_normal(event.id)
    walkway.wait(300)
    assert walkway.cross(y=0.7) == []
    walkway.wait(2 * 3600)
    assert labels(walkway.cross(y=0.7)) == ["hour"]


def test_feedback_during_an_event_ends_it(walkway):
    (event,) = walkway.cross(haste=3, y=0.7, pause_s=0)
    assert walkway.rule.mark_normal(event.id)
    assert walkway.cross(haste=3, y=0.7) + walkway.cross(haste=3, y=0.7) == []


def press_normal_at_once(walkway):
    """From now on, as soon as an event starts. Returns a function that stops that."""
    note = walkway.rule.record_event_ids

    def note_and_press(events):
        note(events)
        assert all(walkway.rule.mark_normal(event.id) for event in events)

    walkway.rule.record_event_ids = note_and_press
    return lambda: delattr(walkway.rule, "record_event_ids")


@pytest.mark.parametrize(
    "marked",
    [
        {"haste": 2.5, "y": 0.7},
        {"leftwards": True, "y": 0.6},
        {"haste": 2.5, "leftwards": True, "y": 0.6},
        {"y": 0.3},
        {"look": STRANGE},
    ],
)
def test_feedback_at_the_start_covers_the_whole_event(walkway, marked):
    stop_pressing = press_normal_at_once(walkway)
    assert len(walkway.cross(**marked)) == 1
    stop_pressing()
    assert walkway.cross(**marked) == []
    assert len(walkway.cross(haste=6, y=0.85)) == 1


def test_event_that_was_marked_normal_and_never_ends_hides_others_for_a_minute_only(walkway):
    (event,) = walkway.cross(haste=2.5, y=0.7, pause_s=0)
    walkway.rule.mark_normal(event.id)
    while walkway.time_s < NOON_S + 70:
        assert walkway.cross(haste=2.5, y=0.7, pause_s=0) == []
    assert labels(walkway.cross(haste=5, y=0.7)) == ["speed"]


def test_feedback_on_an_unknown_event_is_refused(walkway):
    assert not walkway.rule.mark_normal("no such id")


def test_overlay_shows_the_path_and_its_way(walkway):
    overlay = walkway.rule.overlay()
    assert overlay.activity[:4].max() == 0
    assert overlay.activity[8].min() > 0.5
    assert overlay.heading[8, :, 0].min() > 0.9
