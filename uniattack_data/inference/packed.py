"""Frozen convolutions whose weights are laid out for oneDNN once. torch does that again on every call."""

from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional


def pack_convolutions(network: nn.Module) -> None:
    """Speed up the layers that suit on an x86 CPU, in place. Their weights must no longer change."""
    for layer in network.modules():
        if (
            type(layer) is nn.Conv2d
            and (layer.dilation, layer.groups) == ((1, 1), 1)
            and layer.stride[0] == layer.stride[1]
            and not isinstance(layer.padding, str)
            and _packs(torch.float32)
        ):
            layer.__class__ = PackedConv


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear` with no gradient. In float32 that uses MKL, which is slow on AMD processors."""
    if rows.is_cpu and _packs(torch.float32) and not torch.is_autocast_enabled("cpu"):
        return torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")
    return functional.linear(rows, weight, bias)


class PackedConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
        needs_gradient = input.requires_grad and torch.is_grad_enabled()
        if not self.is_quick_in(dtype) or (needs_gradient and self.padding_mode != "zeros"):
            return super().forward(input)
        maps = input.to(dtype, memory_format=torch.channels_last)
        return _Packed.apply(maps, self) if needs_gradient else self.convolve(maps)

    def is_quick_in(self, dtype: torch.dtype) -> bool:
        return _packs(dtype)

    def convolve(self, maps: Tensor) -> Tensor:
        top, left = map(int, self.padding)
        if self.padding_mode == "zeros":
            return self._packed(maps, False, [top, left], self.stride[0])
        padded = functional.pad(maps, (left, left, top, top), self.padding_mode)
        return self._packed(padded, False, [0, 0], self.stride[0])

    def gradient(self, slopes: Tensor, size: torch.Size) -> Tensor:
        """It is a convolution too. With a stride, each pixel of a cell gets its own channels."""
        stride = self.stride[0]
        (top, left) = map(int, self.padding)
        rows, columns = (-(-side // stride) - 1 for side in self.kernel_size)
        if stride == 1 and top <= rows and left <= columns:
            return self._packed(slopes, True, [rows - top, columns - left], 1)
        maps = functional.pixel_shuffle(self._packed(slopes, True, [rows, columns], 1), stride)
        margins = -left, left + size[1] - maps.shape[3], -top, top + size[0] - maps.shape[2]
        return functional.pad(maps, margins)

    def _packed(self, maps: Tensor, back: bool, padding: list[int], stride: int) -> Tensor:
        geometry = padding, [stride] * 2, [1, 1], 1
        if (key := (back, maps.dtype)) not in self.layouts:
            weight = self.flipped() if back else self.weight
            weight = weight.to(maps.dtype, memory_format=torch.channels_last)
            if _packs(maps.dtype):
                weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, maps.shape)
            self.layouts[key] = weight, None if back or self.bias is None else self.bias.to(maps.dtype)
        weight, bias = self.layouts[key]
        if not _packs(maps.dtype):
            return functional.conv2d(maps, weight, bias, stride, padding)
        return torch.ops.mkldnn._convolution_pointwise.default(maps, weight, bias, *geometry, "none", [], "")

    def flipped(self) -> Tensor:
        stride = self.stride[0]
        (height, width) = self.kernel_size
        whole_cells = functional.pad(self.weight, (0, -width % stride, 0, -height % stride))
        return functional.pixel_unshuffle(whole_cells, stride).flip(2, 3).transpose(0, 1)

    @cached_property
    def layouts(self) -> dict[object, Any]:
        """The weights, in each form that has been needed."""
        return {}


@cache
def _packs(dtype: torch.dtype) -> bool:
    if not (torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()):
        return False
    return torch.ops.mkldnn._is_mkldnn_bf16_supported() if dtype == torch.bfloat16 else dtype == torch.float32


class _Packed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, layer: PackedConv) -> Tensor:
        context.layer = layer
        context.size = maps.shape[2:]
        return layer.convolve(maps)

    @staticmethod
    @once_differentiable
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, None]:
        slopes = slopes.contiguous(memory_format=torch.channels_last)
        return context.layer.gradient(slopes, context.size), None
