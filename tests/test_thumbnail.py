import numpy as np
import pytest

from appliance.frame import Frame
from appliance.thumbnail import despeckle, thumbnail


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((480, 640), (120, 160)),
        ((2160, 3840), (104, 184)),
        ((288, 1024), (120, 428)),
        ((8, 2000), (32, 1800)),
    ],
)
def test_thumbnail_size_depends_on_the_aspect_ratio_alone(shape, expected):
    luma = np.zeros(shape, np.uint8)
    assert thumbnail(Frame(luma, 0.0, luma.copy)).shape == expected


def test_despeckle_removes_thin_lines_and_leaves_blocks_in_place():
    block = np.zeros((12, 12), np.uint8)
    block[2:5, 3:6] = 255
    noisy = block.copy()
    noisy[8, 2:10] = 255
    assert np.array_equal(despeckle(noisy), block)
