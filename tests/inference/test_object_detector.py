"""The detector's window, input and decoding, on maps made by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.geometry import Box
from appliance.inference.crops import Picture, Window
from appliance.inference.object_detector import (
    CLASSES,
    CROP_PX,
    STRIDE_PX,
    decode,
    model_input,
    window_around,
)

CELLS = CROP_PX // STRIDE_PX
WHOLE = Window(0.5, 0.5, 1.0)


def maps(*peaks):
    """Each peak is a row, a column, a class, a logit and four distances in cells."""
    logits = np.full((CELLS, CELLS, len(CLASSES)), -7, np.float32)
    log_distances = np.zeros((CELLS, CELLS, 4), np.float32)
    for row, column, label, logit, distances in peaks:
        logits[row, column, CLASSES.index(label)] = logit
        log_distances[row, column] = np.log(distances)
    return logits, log_distances


def test_a_peak_becomes_a_box_in_fractions_of_the_picture():
    peak = 7, 3, "animal", np.log(4), (1.5, 3.5, 4.5, 0.5)
    (found,) = decode(*maps(peak), Window(1.5, 0.25, 0.5), aspect=2.0)
    assert (found.label, found.score) == ("animal", pytest.approx(0.8))
    assert found.box.as_list() == pytest.approx([21 / 32, 1 / 8, 3 / 32, 1 / 8], abs=1e-4)


def test_background_gives_nothing():
    assert decode(*maps(), WHOLE, 1.0) == []


def test_overlapping_boxes_of_one_class_are_one_and_the_surest_comes_first():
    found = decode(
        *maps(
            (8, 3, "person", 1, (3, 5, 3, 5)),
            (10, 3, "person", 2, (3, 7, 3, 3)),
            (8, 12, "person", 0, (2, 5, 2, 5)),
            (9, 3, "animal", 0.5, (3, 6, 3, 4)),
        ),
        WHOLE,
        1.0,
    )
    assert [(one.label, round(one.score, 2)) for one in found] == [
        ("person", 0.88),
        ("animal", 0.62),
        ("person", 0.5),
    ]


def test_boxes_end_at_the_picture_and_those_beyond_it_are_dropped():
    peaks = (1, 8, "person", 2, (1, 1, 1, 1)), (5, 8, "vehicle", 2, (2, 4, 2, 2.5))
    (found,) = decode(*maps(*peaks), Window(1.0, 0.5, 2.0), aspect=2.0)
    assert (found.label, found.box.top, found.box.bottom) == ("vehicle", 0, pytest.approx(0.5))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=4, max_size=4), st.floats(0.4, 3.6))
def test_a_window_holds_its_region_and_leaves_the_picture_only_if_it_must(edges, aspect):
    (left, right), (top, bottom) = sorted(edges[:2]), sorted(edges[2:])
    x, y, side = window_around(Box(left, top, right - left, bottom - top), aspect)
    for centre, low, high, length in ((x, left, right, aspect), (y, top, bottom, 1)):
        assert centre - side / 2 - 1e-9 <= low * length <= high * length <= centre + side / 2 + 1e-9
        assert side >= length or side / 2 - 1e-9 <= centre <= length - side / 2 + 1e-9


def test_the_input_is_the_same_in_a_wider_picture_and_alike_in_a_darker_one():
    luma = np.kron(np.random.default_rng(0).integers(0, 256, (12, 16)), np.ones((20, 20)))

    def crop(pixels):
        aspect = pixels.shape[1] / len(pixels)
        window = window_around(Box(0.5 - 0.1 / aspect, 0.3, 0.2 / aspect, 0.4), aspect)
        return model_input(Picture(pixels.astype(np.uint8), 0.0, aspect), window).astype(int)

    plain = crop(luma)
    assert plain.shape == (CROP_PX, CROP_PX, 1)
    assert np.abs(crop(np.pad(luma, ((0, 0), (266, 266)))) - plain).mean() < 1
    assert np.abs(crop(luma / 4) - plain).mean() < 8
