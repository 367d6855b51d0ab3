import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.evidence.images import masked_picture
from appliance.frame import Frame

FRACTIONS = st.floats(0, 1)
POLYGONS = st.lists(st.tuples(FRACTIONS, FRACTIONS), min_size=3, max_size=6)


def frame_of(picture, **more):
    return Frame(picture[..., 0], 0.0, picture.copy, **more)


@given(
    st.lists(POLYGONS, min_size=1, max_size=3),
    st.sampled_from([(320, 180), (161, 121), (90, 160), (1280, 720)]),
    st.sampled_from([100, 160, 640]),
)
def test_nothing_under_a_mask_shows_at_any_scale(polygons, size, max_side_px):
    secret = np.zeros((*size[::-1], 3), np.uint8)
    for polygon in polygons:
        corners = (np.array(polygon) * size - 0.5) * 256
        cv2.fillPoly(secret, [corners.round().astype(np.int32)], (255, 255, 255), shift=8)
    assert not masked_picture(frame_of(secret), polygons, max_side_px).any()


def test_the_rest_of_the_picture_stays():
    left = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]
    picture = masked_picture(frame_of(np.full((90, 160, 3), 200, np.uint8)), [left], 1280)
    assert (picture[:, 84:] == 200).all()


@pytest.mark.parametrize(
    ("size", "pixel_aspect", "expected"),
    [((3840, 2160), 1, (1280, 720)), ((720, 576), 64 / 45, (1024, 576)), ((33, 65), 1, (32, 64))],
)
def test_pictures_have_square_pixels_and_even_sides(size, pixel_aspect, expected):
    frame = frame_of(np.zeros((*size[::-1], 3), np.uint8), pixel_aspect=pixel_aspect)
    assert masked_picture(frame, [], 1280).shape[1::-1] == expected
