"""The fast layers give what torch's own give."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from benchmarks.stand_ins.seeded import noise, picture, seeded_state, shapes_of
from uniattack_data.core.errors import BuildError
from uniattack_data.inference import winograd
from uniattack_data.inference.optimise import FewOutputsConv, instance_norm, optimise, to_images, to_tensor
from uniattack_data.inference.packed import PackedConv, pack_convolutions
from uniattack_data.weights.timm_models import weights_hash

MODES = st.sampled_from(["zeros", "reflect", "replicate"])
SIDES = st.integers(7, 41)


def seeded(module):
    module.load_state_dict(seeded_state(shapes_of(module)))
    return module.eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("shape", "tile"),
    [((16, 32, 7, 7), 4), ((3, 40, 41, 22), 4), ((16, 32, 28, 27), 7), ((1, 33, 70, 83), 7)],
)
def test_the_learning_convolution_and_its_gradients_are_torchs(shape, tile):
    torch.manual_seed(0)
    inputs = [torch.randn(size, requires_grad=True) for size in (shape, (36, shape[1], 3, 3))]
    ours, theirs = winograd.convolve(*inputs), nn.functional.conv2d(*inputs, padding=1)
    assert ours.grad_fn.layout[0].tile == tile
    gradient = torch.randn_like(theirs)
    found = [(y, *torch.autograd.grad(y.relu_(), inputs, gradient * (theirs > 0.01))) for y in (ours, theirs)]
    for value, expected in zip(*found, strict=True):
        torch.testing.assert_close(value, expected, atol=1e-4 * expected.abs().max().item(), rtol=0)


def test_the_compiled_transforms_run_on_torchs_threads_and_leave_the_counts_alone():
    script = """
import torch
from uniattack_data.inference import tiles, winograd
torch.set_num_threads(1)
winograd.convolve(torch.ones(1, 32, 28, 28), torch.ones(32, 32, 3, 3))
import numba
with tiles._on_torchs_threads():
    print(numba.get_num_threads())
print(torch.get_num_threads(), numba.get_num_threads() == numba.config.NUMBA_NUM_THREADS)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1", "1", "True"]


@given(st.tuples(*[st.integers(1, 7)] * 2), st.integers(1, 4), st.integers(0, 3), SIDES, SIDES, st.booleans())
def test_a_packed_convolution_and_its_gradient_are_torchs(kernel, stride, margin, height, width, bias):
    conv = seeded(nn.Conv2d(3, 5, kernel, stride, margin, bias=bias))
    pack_convolutions(quick := copy.deepcopy(conv))
    assert isinstance(quick, PackedConv) == torch.cpu._is_avx2_supported()
    x = torch.from_numpy(noise("x", (2, 3, height, width))).requires_grad_()
    quick(torch.ones(1, 3, 9, 9))  # the weights are laid out for the first size that comes
    outputs = quick(x), conv(x)
    slope = torch.from_numpy(noise("slope", outputs[1].shape))
    torch.testing.assert_close(*((y, *torch.autograd.grad(y, x, slope)) for y in outputs), atol=1e-4, rtol=0)
    assert weights_hash(quick) == weights_hash(conv)


@given(st.sampled_from([3, 7]), SIDES, SIDES, st.booleans(), MODES)
def test_a_convolution_by_rows_is_the_convolution(side, height, width, padded, mode):
    conv = seeded(nn.Conv2d(6, 3, side, padding=padded * (side // 2), padding_mode=mode))
    x = torch.from_numpy(noise("x", (2, 6, height, width)))
    torch.testing.assert_close(FewOutputsConv(conv)(x), conv(x), atol=1e-5, rtol=0)


@pytest.mark.parametrize("count", [1, 2])
def test_instance_norm_survives_values_whose_squares_overflow_float16(count):
    x = torch.from_numpy(3000 * noise("x", (count, 4, 9, 9))).half()
    ours = instance_norm(x, torch.tensor(2.0), torch.tensor(1.0), 1e-8)
    torch.testing.assert_close(ours, (2 * nn.functional.instance_norm(x.float()) + 1).to(ours.dtype))


def test_optimise_folds_only_a_norm_that_follows_its_convolution():
    plain = seeded(
        nn.Sequential(
            *(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.Conv2d(32, 32, 3), nn.ReLU(), nn.BatchNorm2d(32)),
            nn.Conv2d(32, 3, 3),
        )
    )
    quick, x = optimise(copy.deepcopy(plain), "cpu", "float32"), to_tensor([picture(20)], "cpu")
    first = PackedConv if torch.cpu._is_avx2_supported() else nn.Conv2d
    kinds = [first, nn.Identity, winograd.WinogradConv, nn.ReLU, nn.BatchNorm2d, FewOutputsConv]
    assert [type(layer) for layer in quick] == kinds
    torch.testing.assert_close(quick(x), plain(x), atol=1e-4, rtol=0)


def test_images_survive_the_round_trip_and_nan_is_an_error():
    assert np.array_equal(to_images(to_tensor([picture(16)], "cpu"))[0], picture(16))
    with pytest.raises(BuildError, match="not a number"):
        to_images(torch.full((1, 3, 2, 2), torch.nan))
