import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from appliance.frame import Frame
from appliance.inference.crops import Picture, Window, compose, cut_all, lagged
from tests.support import figures

WINDOW = Window(0.6, 0.5, 0.6)


def crop(lumas, pixel_aspect=1.0, window=WINDOW):
    frames = [Frame(luma, 0, luma.copy, pixel_aspect=pixel_aspect) for luma in lumas]
    return compose(cut_all([Picture.of(frame) for frame in frames], window, 64)).astype(int)


def test_size_pixel_shape_and_light_hardly_change_a_crop():
    pictures = figures.film(figures.enter())
    lumas = [pictures[-age] for age in (1, 2, 3, 5)]
    plain = crop(lumas)
    assert plain[..., 2].max() > 200
    for changed in (
        crop([cv2.resize(luma, (1440, 1080)) for luma in lumas]),
        crop([cv2.resize(luma, (512, 192)) for luma in lumas], pixel_aspect=0.5),
        crop([luma // 2 for luma in lumas]),
    ):
        assert np.abs(changed - plain).mean() < 5


@given(st.integers(1, 50), st.integers(1, 50), st.floats(-1, 3), st.floats(0.15, 1.3))
def test_a_blank_picture_of_any_shape_gives_a_blank_crop_anywhere(height, width, x, side):
    made = crop([np.full((height, width), 90, np.uint8)] * 4, window=Window(x, 0.5, side))
    assert (made == (128, 128, 0)).all()


def test_pictures_are_chosen_by_age_and_never_from_the_future():
    assert lagged([n / 30 for n in range(40)], 30) == [30, 27, 24, 18]
    assert lagged([n / 5 for n in range(40)], 30) == [30, 29, 29, 28]
    assert lagged([0.0, 0.1], 0) == [0, 0, 0, 0]
