import pytest

from appliance.geometry import Box
from models.synthetic.nuisances.walker import Walker
from tests.support.scenery import Watch, block, leaning, light, standing, walking

HERE = (0.4, 0.9)
# A stride doubles a walker's width, so a box that is one look old fits less well.
STRIDING = 0.35
CLOSE = Walker(height=0.9)
PALE = Walker(height=0.4, coat=215, trousers=60)


def arrived(**how):
    watch = Watch(hold=True, **how)
    watch.play(2)
    watch.play(2, walking((-0.05, 0.9), HERE))
    return watch


def fallen():
    watch = arrived()
    watch.play(0.6, leaning(HERE, 0, 1))
    watch.pin = frozenset(watch.ids)
    watch.play(3, standing(HERE, lean=1))
    return watch


@pytest.mark.parametrize("rate", [5, 7, 10, 15, 25, 30])
def test_walker_keeps_one_track_with_the_right_speed(rate):
    watch = Watch(rate=rate)
    watch.play(2)
    watch.play(4, walking((-0.05, 0.9), (0.75, 0.9)))
    track = watch.on(watch.truth[0], STRIDING)
    assert watch.ids == {track.id}
    assert track.velocity == pytest.approx((0.2, 0), abs=0.08)


@pytest.mark.parametrize("rate", [10, 15, 30])
def test_runner_keeps_one_track(rate):
    watch = Watch(rate=rate)
    watch.play(3)
    watch.play(1, walking((-0.05, 0.9), (0.85, 0.9)))
    assert watch.ids == {watch.on(watch.truth[0], STRIDING).id}


def test_track_survives_a_walk_behind_a_pillar():
    watch, pillar = Watch(), block((0.42, 0), size=(0.16, 1), level=170)
    watch.play(2, pillar)
    watch.play(4.5, walking((-0.05, 0.9), (0.85, 0.9)), pillar)
    assert watch.ids == {watch.on(watch.truth[0]).id}


def test_two_who_cross_keep_their_ids():
    watch = Watch(hold=True)
    watch.play(2)
    watch.play(1.5, walking((-0.05, 0.9), (0.25, 0.9)), walking((1.05, 0.85), (0.75, 0.85), PALE))
    before = [watch.on(box).id for box in watch.truth]
    watch.play(2.5, walking((0.25, 0.9), (0.75, 0.9)), walking((0.75, 0.85), (0.25, 0.85), PALE))
    assert [watch.on(box).id for box in watch.truth] == before


def test_person_who_stands_for_an_hour_as_the_light_fades_is_still_there():
    watch = arrived(rate=5)
    stopped_s = watch.time_s
    watch.play(3, standing(HERE))
    watch.rate = 0.2
    for minute in range(60):
        assert not any(watch.play(60, standing(HERE), light(1 - minute / 120)))
    track = watch.on(watch.truth[0])
    assert watch.ids == {track.id}
    assert not track.hidden
    assert track.moved_s == pytest.approx(stopped_s, abs=1)

    watch.rate = 10
    watch.play(3, walking(HERE, (1.1, 0.9)), light(0.51))
    watch.play(4, light(0.51))
    assert watch.tracks == ()


def test_parked_car_becomes_background_and_leaves_no_ghost():
    watch, space = Watch(rate=5), (0.4, 0.6)
    watch.play(2)
    watch.play(3, block((-0.25, 0.6), space))
    watch.play(150, block(space))
    assert watch.tracks == ()
    assert any(watch.play(3, block(space, (1.05, 0.6))))
    assert not any(watch.play(4)[6:])
    assert watch.tracks == ()
    assert not watch.motion.foreground.any()


def test_car_that_was_there_from_the_start_leaves_no_ghost():
    watch = Watch(hold=True)
    watch.play(5, block((0.1, 0.2)))
    watch.play(4, block((0.1, 0.2), (1.05, 0.2)))
    watch.play(4)
    assert watch.tracks == ()


def test_bag_gets_a_track_and_its_carrier_keeps_theirs():
    watch, bag = arrived(), block((0.4, 0.8), size=(0.07, 0.09))
    (carrier,) = watch.ids
    watch.play(1, standing(HERE), bag)
    watch.play(3, walking(HERE, (0.9, 0.9)), bag)
    person, thing = map(watch.on, watch.truth)
    assert person.id == carrier != thing.id


def test_companion_who_stays_behind_gets_a_track():
    watch = Watch(hold=True)
    watch.play(2)
    watch.play(2, walking((-0.05, 0.9), HERE), walking((-0.1, 0.9), (0.35, 0.9)))
    watch.play(3, walking(HERE, (0.9, 0.9)), standing((0.35, 0.9)))
    assert len({watch.on(box).id for box in watch.truth}) == 2


@pytest.mark.parametrize("rate", [10, 15, 30])
@pytest.mark.parametrize("there_from_the_start", [False, True])
def test_person_close_to_the_camera_keeps_one_whole_box_through_a_fall(there_from_the_start, rate):
    watch, feet = Watch(hold=True, rate=rate), (0.2, 0.92)
    if there_from_the_start:
        watch.play(2, standing(feet, CLOSE))
    else:
        watch.play(2)
        watch.play(1, walking((-0.15, 0.92), feet, CLOSE))
    watch.play(0.6, leaning(feet, 0, 1, CLOSE))
    watch.play(1.5, standing(feet, CLOSE, lean=1))
    track = watch.on(watch.truth[0])
    watch.play(20, standing(feet, CLOSE, lean=1))
    assert watch.tracks == (watch.on(watch.truth[0]),)
    assert watch.tracks[0].id == track.id


@pytest.mark.parametrize("gain", [0.02, 0.4, 1.5])
def test_pinned_person_outlasts_a_change_of_light_and_is_followed_again(gain):
    watch = fallen()
    track = watch.on(watch.truth[0])
    watch.rate = 5
    watch.play(90, standing(HERE, lean=1), light(gain))
    assert watch.tracks == (watch.on(watch.truth[0]),)
    watch.rate = 10
    watch.play(5, standing(HERE, lean=1))
    assert watch.tracks == (watch.on(watch.truth[0]),)
    assert watch.tracks[0].moved_s == track.moved_s

    watch.play(1.5, leaning(HERE, 1, 0))
    watch.play(2, walking(HERE, (0.8, 0.9)))
    assert watch.tracks == (watch.on(watch.truth[0]),)
    assert watch.tracks[0].id == track.id


@pytest.mark.parametrize("gain", [0.4, 1.5])
def test_walker_keeps_the_track_when_a_lamp_is_switched(gain):
    watch = arrived()
    watch.play(2, walking(HERE, (0.85, 0.9)), light(gain))
    assert watch.ids == {watch.on(watch.truth[0], STRIDING).id}


def test_passer_by_neither_moves_nor_takes_a_lying_person():
    watch = fallen()
    before = watch.on(watch.truth[0])
    watch.play(5, standing(HERE, lean=1), walking((1.05, 0.92), (-0.1, 0.92), PALE))
    watch.play(3, standing(HERE, lean=1))
    after = watch.on(watch.truth[0])
    assert watch.tracks == (after,)
    assert (after.id, after.moved_s) == (before.id, before.moved_s)


def test_person_who_falls_onto_a_bag_gets_a_lying_box():
    watch, bag = arrived(), block((0.4, 0.8), size=(0.07, 0.09))
    watch.play(1, standing(HERE), bag)
    watch.play(2, walking(HERE, (0.7, 0.9)), bag)
    watch.play(2, walking((0.7, 0.9), (0.38, 0.9)), bag)
    watch.play(0.6, leaning((0.38, 0.9), 0, 1), bag)
    watch.play(1, standing((0.38, 0.9), lean=1), bag)
    assert watch.on(Box.around(watch.truth), 0.7).id == 1


def test_two_who_came_in_as_one_get_a_track_each_when_they_draw_apart():
    watch = Watch(hold=True)
    watch.play(2)
    watch.play(2, walking((-0.05, 0.9), (0.3, 0.9)), walking((-0.02, 0.9), (0.33, 0.9), PALE))
    watch.play(4, walking((0.3, 0.9), (0.5, 0.9)), walking((0.33, 0.9), (0.68, 0.9), PALE))
    assert len({watch.on(box, STRIDING).id for box in watch.truth}) == 2
