from hypothesis import given
from hypothesis import strategies as st

from appliance.geometry import Box
from appliance.inference.stream import ClassSmoother

PERSON, VEHICLE = [0.9, 0.05, 0.05], [0.1, 0.85, 0.05]


def seen_as(smoother, kinds, width, height, samples=15, x=0.8):
    for _ in range(samples):
        smoother.add(
            kinds,
            Box((x - width / 2) / 1.6, 0.5 - height / 2, width / 1.6, height),
            1.6,
            1.0,
            moving=True,
        )
    return smoother.kind


def test_a_few_near_samples_outweigh_many_far_ones():
    smoother = ClassSmoother()
    assert seen_as(smoother, PERSON, 0.05, 0.08, samples=40) == "person"
    assert seen_as(smoother, VEHICLE, 0.3, 0.25, samples=4) == "vehicle"


def test_a_small_box_is_a_person_only_if_upright_and_wholly_in_view():
    assert seen_as(ClassSmoother(), PERSON, 0.04, 0.1) == "person"
    assert seen_as(ClassSmoother(), PERSON, 0.1, 0.06) == "other"
    assert seen_as(ClassSmoother(), PERSON, 0.04, 0.1, x=0.02) == "other"


def test_someone_near_is_a_person_lying_or_half_out_of_the_picture():
    assert seen_as(ClassSmoother(), PERSON, 0.5, 0.2, x=0.25) == "person"


@given(st.lists(st.tuples(st.floats(0.001, 1), st.floats(0.001, 1), st.booleans()), min_size=1))
def test_the_score_stays_a_probability(samples):
    smoother = ClassSmoother()
    for width, height, is_person in samples:
        seen_as(smoother, PERSON if is_person else VEHICLE, width, height, samples=1)
        assert 0 <= smoother.score <= 1
