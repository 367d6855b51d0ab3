import numpy as np
import pytest

from appliance.capture.pictures import Orientation

PICTURE = np.arange(12, dtype=np.uint8).reshape(3, 4)
FLIPS = {"none": lambda picture: picture, "horizontal": np.fliplr, "vertical": np.flipud}
ALL = [Orientation(bool(bits & 1), bool(bits & 2), bool(bits & 4)) for bits in range(8)]


@pytest.mark.parametrize("flip", FLIPS)
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_picture_is_turned_clockwise_and_then_flipped(degrees, flip):
    expected = FLIPS[flip](np.rot90(PICTURE, -degrees // 90))
    assert np.array_equal(Orientation.from_settings(degrees, flip).apply(PICTURE), expected)


def test_two_orientations_combine_into_one():
    for first in ALL:
        for second in ALL:
            in_turn = second.apply(first.apply(PICTURE))
            assert np.array_equal(first.then(second).apply(PICTURE), in_turn)
