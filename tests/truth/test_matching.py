from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from appliance.truth.matching import EARLY_S, LATE_S, Detection, Truth, match


def times(count):
    return st.lists(st.integers(0, 40), min_size=count, max_size=count).map(sorted)


def fits(truth, detection):
    return (
        detection.reported_s >= truth.start_s - EARLY_S
        and detection.start_s <= truth.end_s + LATE_S
    )


@given(
    st.lists(times(2).map(lambda each: Truth(*each)), max_size=4),
    st.lists(times(3).map(lambda each: Detection(*each)), max_size=4),
)
def test_as_many_are_paired_as_can_be_and_only_what_fits_nothing_is_false(truths, detections):
    result = match(truths, detections)
    most = max(
        sum(d is not None and fits(t, d) for t, d in zip(truths, order, strict=True))
        for order in permutations([*detections, *[None] * len(truths)], len(truths))
    )
    assert len(result.pairs) == most
    assert all(fits(truths[t], detections[d]) for t, d in result.pairs.items())
    assert sorted([*result.pairs, *result.missed]) == [*range(len(truths))]
    used = [*result.pairs.values(), *result.repeats, *result.false]
    assert sorted(used) == [*range(len(detections))]
    assert result.false == [
        index for index, each in enumerate(detections) if not any(fits(t, each) for t in truths)
    ]


def test_only_a_detection_that_was_true_and_still_goes_on_is_shared():
    first, second = Truth(10, 20, may_share=True), Truth(30, 40, may_share=True)
    assert match([first, second], [Detection(10, 11, 45)]).missed == []
    assert match([first, second], [Detection(10, 11, 25)]).missed == [1]
    assert match([first, first], [Detection(10, 11, 45)]).missed == [1]
    assert match([first, Truth(30, 40)], [Detection(10, 11, 45)]).missed == [1]
    assert match([second], [Detection(10, 11, 45)]).missed == [0]
