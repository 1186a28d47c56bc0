"""The fast layers give what torch's own give."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from seeded import noise, picture, seeded_state, shapes_of
from torch import nn

from uniattack_data.errors import BuildError
from uniattack_data.networks import winograd
from uniattack_data.networks.inference import accelerate, as_batch, as_images
from uniattack_data.networks.layers import FewOutputsConv, instance_norm

MODES = st.sampled_from(["zeros", "reflect", "replicate"])
SIDES = st.integers(7, 41)


def seeded(module):
    module.load_state_dict(seeded_state(shapes_of(module)))
    return module.eval().requires_grad_(False)


@given(st.integers(1, 4), SIDES, SIDES, st.integers(0, 1), MODES, st.booleans(), st.booleans())
def test_winograd_is_the_convolution(count, height, width, margin, mode, bias, channels_last):
    conv = seeded(nn.Conv2d(5, 6, 3, padding=margin, padding_mode=mode, bias=bias))
    x = torch.from_numpy(noise("x", (count, 5, height, width)))
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    torch.testing.assert_close(winograd.WinogradConv(copy.deepcopy(conv))(x), conv(x), atol=1e-4, rtol=0)


@given(st.sampled_from([3, 7]), SIDES, SIDES, st.booleans(), MODES)
def test_a_convolution_by_rows_is_the_convolution(side, height, width, padded, mode):
    conv = seeded(nn.Conv2d(6, 3, side, padding=padded * (side // 2), padding_mode=mode))
    x = torch.from_numpy(noise("x", (2, 6, height, width)))
    torch.testing.assert_close(FewOutputsConv(conv)(x), conv(x), atol=1e-5, rtol=0)


def test_instance_norm_survives_values_whose_squares_overflow_float16():
    x = torch.from_numpy(3000 * noise("x", (2, 4, 9, 9))).half()
    ours = instance_norm(x, torch.tensor(2.0), torch.tensor(1.0), 1e-8)
    torch.testing.assert_close(ours, 2 * nn.functional.instance_norm(x.float()) + 1)


def test_accelerate_folds_only_a_norm_that_follows_its_convolution():
    plain = seeded(
        nn.Sequential(
            *(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.Conv2d(32, 32, 3), nn.ReLU(), nn.BatchNorm2d(32)),
            nn.Conv2d(32, 3, 3),
        )
    )
    quick, x = accelerate(copy.deepcopy(plain), "cpu", "float32"), as_batch([picture(20)], "cpu")
    kinds = [nn.Conv2d, nn.Identity, winograd.WinogradConv, nn.ReLU, nn.BatchNorm2d, FewOutputsConv]
    assert [type(layer) for layer in quick] == kinds
    torch.testing.assert_close(quick(x), plain(x), atol=1e-4, rtol=0)


def test_images_survive_the_round_trip_and_nan_is_an_error():
    assert np.array_equal(as_images(as_batch([picture(16)], "cpu"))[0], picture(16))
    with pytest.raises(BuildError, match="not a number"):
        as_images(torch.full((1, 3, 2, 2), torch.nan))
