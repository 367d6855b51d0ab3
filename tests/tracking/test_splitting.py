import pytest

from appliance import xyxy
from appliance.observation import Blob
from appliance.tracking.matching import Region
from appliance.tracking.splitting import split_bodies
from appliance.tracking.tracklet import Tracklet

SHAPE = 120, 160
STANDING, LYING = (70, 20, 86, 80), (50, 78, 110, 94)


def person(box, key):
    tracklet = Tracklet(box, 1.0, 0.0)
    tracklet.id, tracklet.detected_s = key, 1.0
    for _ in range(5):
        tracklet.classes.add((0.9, 0, 0), 0.3)
    assert tracklet.classes.label == "person"
    return tracklet


def split(tracklets, first, second):
    both = xyxy.union(first, second)
    region = Region([Blob(0, both, 1000, 0.0)], both, 0.0, list(tracklets))
    return split_bodies([region], tracklets, xyxy.mask_of([first, second], SHAPE))


def test_a_body_at_someones_feet_goes_to_the_track_that_no_longer_stands():
    helper, faller = person(STANDING, 1), person((90, 30, 106, 92), 2)
    rest, body = split([helper, faller], STANDING, LYING)
    assert (rest.tracklets, body.tracklets) == ([helper], [faller])
    assert xyxy.iou(body.box, LYING) > 0.9
    assert xyxy.iou(rest.box, STANDING) > 0.9


def test_with_no_such_track_it_is_free_to_start_one():
    _, body = split([helper := person(STANDING, 1)], STANDING, LYING)
    assert (body.tracklets, body.parent) == ([], helper)


@pytest.mark.parametrize(
    "attached",
    [(86, 66, 102, 78), (86, 24, 102, 84), (40, 6, 110, 22)],
    ids=["a bag", "a companion", "something overhead"],
)
def test_nothing_else_is_split_off(attached):
    assert len(split([person(STANDING, 1)], STANDING, attached)) == 1


def test_someone_who_falls_alone_is_not_split_from_their_own_legs():
    assert len(split([person(STANDING, 1)], (70, 60, 86, 80), LYING)) == 1
