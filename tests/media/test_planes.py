import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from uniattack_data.media.planes import from_planes, to_planes


@given(st.integers(1, 70), st.integers(1, 70))
def test_planes_hold_the_colours_that_ffmpeg_reads_from_them(height, width):
    image = np.random.default_rng(width).integers(256, size=(height, width, 3), dtype=np.uint8)
    frame = to_planes(image)
    assert np.array_equal(frame.to_ndarray(format="rgb24"), image)
    assert np.array_equal(from_planes(frame), image)
