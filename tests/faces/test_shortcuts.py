"""The quicker ways of tracking give what the plain ones give."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uniattack_data.faces.median import median, median_within
from uniattack_data.faces.mediapipe import sampled
from uniattack_data.faces.mesh_track import SHORTEST_STRETCH, STRETCH, _stretches


@given(st.integers(1, 40), st.integers(0, 99))
def test_the_median_is_numpys(count, seed):
    rng = np.random.default_rng(seed)
    image, zone = rng.integers(9, size=(count, 5, 3)).astype(np.float32), rng.random((count, 5)) < 0.5
    zone[0, 0] = True
    assert np.array_equal(median(image), np.median(image, axis=0))
    assert np.array_equal(median_within(image, zone), np.median(image[zone], axis=0))


@given(st.integers(0, 4 * STRETCH))
def test_stretches_hold_every_frame_once_and_none_is_too_short_to_learn_from(count):
    stretches = list(_stretches(range(count)))
    assert [frame for stretch in stretches for frame in stretch] == list(range(count))
    assert all(min(count, SHORTEST_STRETCH) <= len(stretch) <= STRETCH for stretch in stretches)


@pytest.mark.parametrize("shrinking", [0.5, 1.0, 1.6, 2.0, 3.0, 4.5, 9.0])
@pytest.mark.parametrize("side", [400, 401, 403])
def test_a_view_keeps_its_place_however_much_it_shrinks(shrinking, side):
    spot, size = (231.0, 187.0), 32
    y, x = np.mgrid[:side, :side]
    image = 255 * np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / (2 * (2 * shrinking + 1) ** 2))
    matrix = cv2.getRotationMatrix2D(spot, 20, 1 / shrinking)
    matrix[:, 2] += np.subtract((15, 17), spot)
    moments = cv2.moments(sampled(image.round().astype(np.uint8), matrix, size))
    assert np.divide((moments["m10"], moments["m01"]), moments["m00"]) == pytest.approx((15, 17), abs=0.05)
