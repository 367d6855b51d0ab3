from hypothesis import given
from hypothesis import strategies as st

from appliance.geometry import Box
from appliance.inference.group_roi import find_group
from appliance.observation import Track


def track(key, left, width=0.1, moved_s=10.0, velocity=(0, 0)):
    box = Box(left, 0.4, width, 0.3)
    return Track(key, box, velocity, 0, moved_s, 0, box)


def ids(roi):
    return [member.id for member in roi.members]


def test_group_holds_the_largest_mover_and_those_near_but_not_the_far_or_still():
    tracks = [track(1, 0.1), track(2, 0.25, 0.15), track(3, 0.85), track(4, 0.4, moved_s=2)]
    assert ids(find_group(tracks, 10, 1.0, None)) == [2, 1]
    assert find_group(tracks[3:], 10, 1.0, None) is None


def test_group_stays_with_its_people_when_someone_a_little_larger_passes():
    first = find_group([track(1, 0.1)], 10, 1.0, None)
    second = find_group([track(1, 0.11), track(2, 0.8, 0.15)], 10, 1.0, first)
    assert (ids(second), second.is_new) == ([1], False)
    assert find_group([track(2, 0.8)], 10, 1.0, second).is_new


def test_opposite_velocities_cancel():
    pair = track(1, 0.3, velocity=(-0.5, 0)), track(2, 0.45, velocity=(0.5, 0))
    assert find_group(pair, 10, 1.0, None).as_track().velocity == (0, 0)


@given(st.lists(st.floats(0, 0.9), min_size=1, max_size=30))
def test_group_box_is_around_its_members_and_never_a_whole_wide_picture(lefts):
    roi = find_group([track(*each) for each in enumerate(lefts)], 10, 2.0, None)
    assert all(m.box.shared_area(roi.box) > 0.999 * m.box.area for m in roi.members)
    assert len(set(ids(roi))) == len(roi.members)
    assert roi.box.width <= 0.6
