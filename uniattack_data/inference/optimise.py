"""Running a loaded network as fast as its device allows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from uniattack_data.core.errors import BuildError
from uniattack_data.core.process import reuse_freed_memory
from uniattack_data.core.records import Array, Image
from uniattack_data.inference.packed import pack_convolutions
from uniattack_data.inference.winograd import optimise_frozen

FEW_OUTPUTS = 4


def optimise(module: nn.Module, device: str, precision: str) -> nn.Module:
    """Rewrite a loaded module's layers in place, to be called under `inference` with the same arguments.

    A batch norm is folded where it follows a convolution in a `Sequential`, or where their parent lists
    the two names in its `folds`. A part that has a `simplify` is asked to do that.
    """
    module.eval().requires_grad_(False)
    for parent in list(module.modules()):
        if simplify := getattr(parent, "simplify", None):
            simplify()
        _fold_norms(parent)
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Conv2d:
                setattr(parent, name, _fast_conv(child, device, precision))
    if device == "cpu":
        optimise_frozen(module)
        pack_convolutions(module)
    return module.to(device)


def _fold_norms(parent: nn.Module) -> None:
    pairs = (
        pairwise(list(parent._modules)) if isinstance(parent, nn.Sequential) else getattr(parent, "folds", ())
    )
    for first, second in pairs:
        conv = getattr(parent, first)
        norm = getattr(parent, second)
        if isinstance(conv, nn.Conv2d | nn.Conv3d) and isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
            setattr(parent, first, fuse_conv_bn_eval(conv, norm))
            setattr(parent, second, nn.Identity())


def _fast_conv(conv: nn.Conv2d, device: str, precision: str) -> nn.Module:
    plain = (conv.stride, conv.dilation, conv.groups) == ((1, 1), (1, 1), 1)
    few = conv.out_channels <= FEW_OUTPUTS < conv.in_channels and conv.kernel_size[0] > 1
    if device == "cpu" and plain and few and not isinstance(conv.padding, str):
        return FewOutputsConv(conv)
    conv.weight.data = conv.weight.data.to(getattr(torch, precision), memory_format=torch.channels_last)
    return conv


@contextmanager
def inference(device: str, precision: str) -> Iterator[None]:
    """No gradients, the device's precision, and kernels that give the same pixels every time."""
    dtype = getattr(torch, precision)
    reduced = dtype != torch.float32
    if device == "cpu":
        reuse_freed_memory()
    with (
        torch.inference_mode(),
        torch.autocast(torch.device(device).type, dtype if reduced else None, enabled=reduced),
        torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=reduced),
    ):
        yield


def per_image(network: Callable[..., Tensor], *batches: Tensor) -> Tensor:
    """On a CPU, take one image at a time through layers whose maps would not fit the cache."""
    if not batches[0].is_cpu or len(batches[0]) == 1:
        return network(*batches)
    return torch.cat([network(*parts) for parts in zip(*(batch.split(1) for batch in batches), strict=True)])


def to_tensor(images: Sequence[Image] | Array, device: str) -> Tensor:
    """RGB images as N x 3 x H x W in 0..1, channels last."""
    return torch.from_numpy(np.stack(list(images))).to(device).permute(0, 3, 1, 2) / 255


def finite(output: Tensor) -> Tensor:
    """A network's output in float32. Raises BuildError if it holds NaN or infinity.

    Call it before a last sigmoid or tanh too, which would turn an overflow into black or white.
    """
    output = output.float()
    if not output.sum().isfinite():
        raise BuildError(
            "The network's output is not a number: its weights are wrong, or it needs --precision fp32."
        )
    return output


def to_images(batch: Tensor) -> list[Image]:
    """The reverse of `to_tensor`, clipped and rounded."""
    levels = (finite(batch) * 255).round_().clamp_(0, 255).to(torch.uint8)
    return list(levels.permute(0, 2, 3, 1).contiguous().cpu().numpy())


def instance_norm(x: Tensor, gain: Tensor, shift: Tensor, epsilon: float) -> Tensor:
    """Normalise each channel of each image, then scale and shift it. Its sums are in float32."""
    if x.is_cpu and len(x) == 1:  # batch norm's kernel does it in fewer passes
        gain, shift = (part.flatten().expand(x.shape[1]).contiguous() for part in (gain, shift))
        return torch.batch_norm(x, gain, shift, None, None, True, 0, epsilon, False)
    centred = x - x.mean((2, 3), keepdim=True, dtype=torch.float32)
    scale = gain * ((centred * centred).mean((2, 3), keepdim=True) + epsilon).rsqrt()
    return torch.addcmul(shift, centred, scale, out=centred)


class FewOutputsConv(nn.Module):
    """Gives what `conv` gives. Three outputs leave vector lanes idle, so each kernel row gets its own."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.rows = conv.kernel_size[0]
        self.bias = conv.bias
        self.margins = (int(conv.padding[1]),) * 2 + (int(conv.padding[0]),) * 2
        self.mode = "constant" if conv.padding_mode == "zeros" else conv.padding_mode
        by_row = conv.weight.detach().permute(2, 0, 1, 3).flatten(0, 1)[:, :, None]
        self.by_row = by_row.contiguous(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        parts = functional.conv2d(functional.pad(x, self.margins, self.mode), self.by_row).contiguous()
        height = parts.shape[2] - self.rows + 1
        shifted = [part[:, :, row : row + height] for row, part in enumerate(parts.chunk(self.rows, 1))]
        out = torch.stack(shifted).sum(0, dtype=torch.float32)
        return out if self.bias is None else out + self.bias[:, None, None]
