"""The compiled convolution gives what torch's gives."""

import copy
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from benchmarks.stand_ins.seeded import noise, seeded_state, shapes_of
from uniattack_data.inference import fused
from uniattack_data.inference.fused import FusedWinograd
from uniattack_data.inference.kernels import processor
from uniattack_data.inference.winograd import WinogradConv, optimise_frozen

SIDES = st.integers(3, 30)
MOST_ERROR = {torch.float32: 1e-5, torch.bfloat16: 4e-3}
DTYPES = [torch.float32, *[torch.bfloat16] * processor().multiplies_pairs]
in_integers = pytest.mark.skipif(len(DTYPES) == 1, reason="needs AVX-512 VNNI")


def seeded_conv(inputs=33, outputs=34, **options):
    conv = nn.Conv2d(inputs, outputs, 3, **options)
    conv.load_state_dict(seeded_state(shapes_of(conv)))
    return conv.requires_grad_(False)


def maps(*shape):
    return torch.from_numpy(noise("x", shape))


def error(found, expected):
    assert found.shape == expected.shape
    return (found - expected).norm() / expected.norm()


@pytest.mark.parametrize("dtype", DTYPES)
@given(
    st.integers(1, 4),
    SIDES,
    SIDES,
    st.integers(0, 2),
    st.sampled_from(["zeros", "reflect", "replicate", "circular"]),
    st.booleans(),
)
def test_it_is_the_convolution(dtype, count, height, width, margin, mode, bias):
    conv = seeded_conv(padding=margin, padding_mode=mode, bias=bias)
    x = maps(count, 33, height, width)
    found = FusedWinograd(conv.weight, conv.bias, dtype)(x.to(dtype), margin, mode)
    assert found.dtype == dtype and error(found, conv(x)) < MOST_ERROR[dtype]


@pytest.mark.parametrize("dtype", DTYPES)
def test_wide_filters_and_a_batch_change_no_bit(dtype, monkeypatch):
    conv, x = seeded_conv(96, 128, padding=1), maps(5, 96, 17, 17)
    alone = FusedWinograd(conv.weight, conv.bias, dtype)(x[3:4], 1)
    monkeypatch.setattr(fused, "KEPT_BYTES", 0)
    together = FusedWinograd(conv.weight, conv.bias, dtype)(x, 1)
    assert torch.equal(together[3:4], alone) and error(together, conv(x)) < MOST_ERROR[dtype]


@in_integers
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_integers_bear_any_scale_a_loud_channel_and_the_largest_sum(scale):
    conv, x = seeded_conv(64, 32, bias=False), scale * maps(1, 64, 12, 12)
    x[:, 0] *= 1e4
    conv.weight[:, 0] /= 1e4
    conv.weight[:, 1] = 0
    assert error(FusedWinograd(conv.weight, None, torch.bfloat16)(x, 0), conv(x)) < 4e-3
    conv.weight.fill_(1)
    x.fill_(scale)
    assert error(FusedWinograd(conv.weight, None, torch.bfloat16)(x, 0), conv(x)) < 4e-3


@pytest.mark.parametrize("dtype", DTYPES)
def test_zero_stays_zero_and_an_overflow_is_not_hidden(dtype):
    convolve, x = FusedWinograd(seeded_conv().weight, None, dtype), torch.zeros(1, 33, 8, 8)
    assert not convolve(x, 1).any()
    for broken in (torch.inf, torch.nan):
        x[0, 5, 3, 3] = broken
        assert not convolve(x, 1)[..., 3, 3].isfinite().any()


@pytest.mark.parametrize("shape", [(1, 32, 8, 8), (0, 33, 8, 8), (1, 33, 2, 8)])
def test_maps_that_do_not_fit_never_reach_the_kernel(shape):
    with pytest.raises(RuntimeError, match="33 channels is given"):
        FusedWinograd(seeded_conv().weight, None, torch.float32)(torch.zeros(shape), 0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("margin", "mode", "side"), [(0, "zeros", 11), (1, "zeros", 11), (1, "zeros", 4), (1, "reflect", 11)]
)
def test_a_frozen_layer_gives_torchs_gradient(dtype, margin, mode, side):
    conv = seeded_conv(padding=margin, padding_mode=mode)
    optimise_frozen(quick := copy.deepcopy(conv))
    assert isinstance(quick, WinogradConv)
    x = maps(2, 33, side, side + 2).requires_grad_()
    with torch.autocast("cpu", enabled=dtype != torch.float32):
        found = quick(x)
    expected = conv(x)
    gradients = (torch.autograd.grad(y, x, expected.detach())[0] for y in (found, expected))
    assert max(error(found, expected), error(*gradients)) < 2 * MOST_ERROR[dtype]


@pytest.mark.skipif(not torch.cpu._is_avx512_supported(), reason="the other tests run on narrow vectors here")
def test_it_is_the_convolution_on_a_processor_with_narrow_vectors():
    script = """
import torch
from uniattack_data.inference import kernels
kernels.processor = lambda: kernels.Processor("haswell", "+avx2,+fma")
from uniattack_data.inference.fused import FusedWinograd
torch.manual_seed(0)
conv, x = torch.nn.Conv2d(40, 70, 3, padding=1).requires_grad_(False), torch.randn(3, 40, 21, 18)
found = FusedWinograd(conv.weight, conv.bias, torch.float32)(x, 1)
torch.testing.assert_close(found, conv(x), atol=1e-4, rtol=0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
