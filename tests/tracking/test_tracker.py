"""The tracker alone, on scripted blobs and detections."""

from dataclasses import dataclass, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance import xyxy
from appliance.observation import (
    MAX_LOST_S,
    Blob,
    DetectedObject,
    Detections,
    Foreground,
    Hints,
    Prediction,
)
from appliance.tracking.tracker import Tracker

SHAPE = 120, 160
STEP_S = 0.1
PERSON, VEHICLE, ANIMAL, NOTHING = (0.8, 0, 0), (0, 0.8, 0), (0, 0, 0.8), (0, 0, 0)


@dataclass
class Thing:
    """Its middle goes from `start` to `end` during one call of `play`."""

    start: float
    end: float | None = None
    scores: tuple = PERSON
    size: tuple = (12, 36)
    has_blob: bool = True
    stirs: bool = False

    def box(self, share):
        x = self.start if self.end is None else self.start + (self.end - self.start) * share
        return max(x - self.size[0] / 2, 0), 80 - self.size[1], min(x + self.size[0] / 2, 160), 80


class Scene:
    """Boxes that touch are one blob, and the detector answers only where it is asked."""

    def __init__(self):
        self.tracker, self.time_s, self.passes = Tracker(), 0.0, 0
        self.tracks, self.ids, self.hints = (), set(), Hints()
        self.play(1)

    def play(self, seconds, *things):
        count = round(seconds / STEP_S)
        for index in range(count):
            self.time_s += STEP_S
            placed = sorted(((t.box((index + 1) / count), t) for t in things), key=lambda p: p[0])
            questions = self.tracker.predict(self.time_s, Foreground(_blobs(placed), SHAPE, 100))
            questions += [box for box, thing in placed if thing.stirs]
            self.passes += len(questions)
            found = [
                DetectedObject(box, t.scores, t.has_blob, float(t.end is None), t.stirs)
                for box, t in placed
                if any(t.scores) and any(xyxy.intersection(box, asked) for asked in questions)
            ]
            windows = [xyxy.padded(box, 12) for box in questions]
            self.tracks = self.tracker.update(Detections(found, windows), self.hints, {})
            self.ids |= {track.id for track in self.tracks}
        return self.tracks


def _blobs(placed):
    blobs = []
    for box, thing in placed:
        moves = thing.end is not None
        blob = Blob(len(blobs), box, int(0.7 * xyxy.area(box)), float(not moves))
        if not thing.has_blob:
            continue
        if blobs and xyxy.intersection(blobs[-1].box, box):
            last = blobs.pop()
            both, moves = xyxy.union(last.box, box), moves or last.is_mover
            blob = Blob(last.index, both, int(0.7 * xyxy.area(both)), float(not moves))
        blobs.append(replace(blob, is_mover=moves, is_salient=moves))
    return blobs


@pytest.mark.parametrize(
    ("scores", "kind"),
    [(PERSON, "person"), (VEHICLE, "vehicle"), (ANIMAL, "animal"), (NOTHING, "other")],
)
def test_a_mover_is_tracked_whatever_the_detector_says(scores, kind):
    (track,) = Scene().play(4, Thing(20, 120, scores))
    assert track.kind == kind
    assert track.may_be_person == (kind in ("person", "other"))


def test_a_sure_walker_is_rechecked_about_once_a_second():
    scene = Scene()
    scene.play(2, Thing(20, 40))
    before = scene.passes
    scene.play(10, Thing(40, 140))
    assert 5 <= scene.passes - before <= 11


@pytest.mark.parametrize("scores", [NOTHING, ANIMAL])
def test_a_person_who_crawls_and_then_lies_still_stays_a_person(scores):
    scene = Scene()
    scene.play(3, Thing(20, 70))
    scene.play(5, Thing(70, 90, scores, (30, 20)))
    (track,) = scene.play(120, Thing(90, None, scores, (30, 20)))
    assert (track.id, track.kind) == (1, "person")


def test_a_sure_vehicle_that_is_now_plainly_a_person_is_watched_for_falls():
    scene = Scene()
    assert not scene.play(4, Thing(20, 70, VEHICLE))[0].may_be_person
    assert scene.play(1.2, Thing(70, 85))[0].may_be_person
    assert scene.play(2, Thing(85, 110))[0].kind == "person"


def test_a_parked_vehicle_becomes_background():
    scene = Scene()
    scene.play(3, Thing(20, 70, VEHICLE))
    assert scene.play(55, Thing(70, None, VEHICLE))
    assert not scene.play(10, Thing(70, None, VEHICLE))


@pytest.mark.parametrize("speed", [10, 20, 40])
@pytest.mark.parametrize("scores", [PERSON, NOTHING])
def test_two_who_pass_each_other_keep_their_identities(speed, scores):
    scene, seconds = Scene(), 30 / speed
    left, right = scene.play(seconds, Thing(20, 50, scores), Thing(140, 110, scores))
    after = scene.play(2 * seconds, Thing(50, 110, scores), Thing(110, 50, scores))
    assert [track.id for track in sorted(after, key=lambda t: t.box.left)] == [right.id, left.id]


@pytest.mark.parametrize(("away_s", "ids"), [(3.5, {1}), (MAX_LOST_S + 1, {1, 2})])
def test_someone_who_reappears_soon_where_they_vanished_is_the_same_track(away_s, ids):
    scene = Scene()
    scene.play(3, Thing(20, 70))
    scene.play(1, Thing(70))
    assert not scene.play(away_s)
    scene.play(2, Thing(75, 110))
    assert scene.ids == ids


def test_a_pinned_track_stays_however_long_it_is_unseen():
    scene = Scene()
    scene.play(3, Thing(20, 70))
    scene.hints = Hints(pin=frozenset({1}))
    (track,) = scene.play(100)
    assert track.hidden
    assert track.box.centre[0] == pytest.approx(70 / 160, abs=0.02)


def test_someone_in_the_background_is_found_only_if_they_stir():
    scene, chair = Scene(), Thing(92, has_blob=False)
    scene.play(4, Thing(20, 80), chair)
    assert scene.ids == {1}
    (track,) = Scene().play(1, replace(chair, stirs=True))
    assert track.kind == "person"


def test_the_place_where_someone_sat_from_the_start_is_released_when_they_leave():
    scene = Scene()
    scene.play(1, Thing(50, has_blob=False, stirs=True))
    assert not scene.tracker.feedback.released
    (track,) = scene.play(1, Thing(50, 80))
    (released,) = scene.tracker.feedback.released
    assert track.id == 1
    assert xyxy.overlap(released, Thing(50).box(0)) == 1


def test_the_chair_that_someone_moved_on_their_way_out_is_no_person():
    scene, chair = Scene(), Thing(144, None, NOTHING, (12, 16))
    scene.play(4, Thing(60, 140, size=(20, 60)))
    scene.play(0.8, Thing(140, 166, size=(20, 60)), chair)
    assert "person" not in [track.kind for track in scene.play(2, chair)]


things = st.builds(
    Thing,
    st.floats(5, 155),
    st.none() | st.floats(5, 155),
    st.sampled_from([PERSON, VEHICLE, ANIMAL, NOTHING, (0.4, 0.3, 0.4)]),
    st.tuples(st.integers(3, 60), st.integers(3, 70)),
    st.booleans(),
    st.booleans(),
)


@given(st.lists(st.lists(things, max_size=4), max_size=5))
def test_ids_are_unique_boxes_have_an_area_and_every_track_ends(script):
    scene = Scene()
    for actors in script:
        for tracks in (scene.play(0.1, *actors), scene.play(0.7, *actors)):
            assert len({track.id for track in tracks}) == len(tracks)
            assert all(t.box.width > 0 and t.box.height > 0 for t in tracks)
            assert all(0 <= track.kind_score <= 1 for track in tracks)
    assert not scene.play(65)


def _flurry(index):
    """Specks at the picture's right, each of which lasts one frame."""
    places = [(100 + 20 * (index % 3), top) for top in (10, 50, 90)]
    faint = {"is_mover": False, "is_salient": False, "is_cluttered": True}
    return [Blob(1 + n, (x, y, x + 3, y + 3), 9, 0.0, **faint) for n, (x, y) in enumerate(places)]


def _follow(blobs, is_stormy=False):
    """One blob a frame, in which the detector finds nothing. Returns the passes and the tracks."""
    tracker, passes, tracks = Tracker(), 0, []
    for index, own in enumerate([[]] * 20 * is_stormy + [[blob] for blob in blobs]):
        time_s = 10 + index * STEP_S
        questions = tracker.predict(
            time_s, Foreground(own + _flurry(index) * is_stormy, SHAPE, 100)
        )
        windows = [xyxy.padded(box, 4) for box in questions]
        tracks += tracker.update(Detections([], windows), Hints(), {})
        passes += len(questions)
    return passes, tracks


def test_a_flake_that_slows_at_the_border_gets_no_pass_and_no_track():
    tops = [*range(60, 112, 4), *[112] * 15]
    flake = Blob(0, (), 20, 0.0, is_salient=False, is_cluttered=True)
    blobs = [replace(flake, box=(50, top, 54, top + 8)) for top in tops]
    assert _follow(blobs, is_stormy=True) == (0, [])
    # In calm weather it may be a far car that comes down the road.
    assert all(_follow(blobs))


def test_a_track_that_is_left_with_streaks_of_rain_ends():
    streak = Blob(0, (50, 30, 56, 70), 80, 0.0)
    rain = replace(streak, is_salient=False, is_cluttered=True)
    assert 0 < len(_follow([streak] * 5 + [rain] * 50, is_stormy=True)[1]) < 15


@pytest.mark.parametrize(
    ("score", "is_dynamic", "is_person"),
    [(0.55, False, True), (0.55, True, False), (0.8, True, True)],
)
def test_what_stirs_on_dynamic_background_needs_higher_scores(score, is_dynamic, is_person):
    tracker, box = Tracker(), (50, 30, 62, 66)
    found = DetectedObject(box, (score, 0, 0), is_foreground=False, is_dynamic=is_dynamic)
    for index in range(20):
        tracker.predict(10 + index * STEP_S, Foreground([], SHAPE, 100))
        tracks = tracker.update(Detections([found], [xyxy.padded(box, 4)]), Hints(), {})
    assert [track.kind for track in tracks] == ["person"] * is_person


@pytest.mark.parametrize(("is_stormy", "kind"), [(False, "person"), (True, "other")])
def test_the_action_model_does_not_name_what_waves_among_clutter_in_a_gale(is_stormy, kind):
    tracker, box = Tracker(), (40, 30, 60, 80)
    bough = Blob(0, box, 700, 0.0, is_cluttered=True)
    found = Detections([DetectedObject(box, (0.4, 0, 0), is_stirring=False)], [box])
    for index in range(40):
        time_s, is_in_view = 10 + index * STEP_S, index >= 20
        blobs = [bough] * is_in_view + _flurry(index) * is_stormy
        tracker.predict(time_s, Foreground(blobs, SHAPE, 100))
        votes = {1: Prediction(time_s, 0.9, {"walk": 1.0}, None)}
        tracks = tracker.update(found if is_in_view else Detections(), Hints(), votes)
    assert [track.kind for track in tracks] == [kind]
