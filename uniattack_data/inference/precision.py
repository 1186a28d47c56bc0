"""Choosing a network's precision. 16 bits are tried against plain float32 before any sample gets them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uniattack_data.core.devices import asked_dtype
from uniattack_data.core.errors import BuildError
from uniattack_data.core.process import hold_torch
from uniattack_data.core.progress import console

# The first CUDA capabilities whose tensor cores take these types.
VOLTA_FLOAT16 = (7, 0)
AMPERE_BFLOAT16 = (8, 0)
MOST_PIXEL_ERROR = 8 / 255  # as a root mean square: a PSNR of 30 dB
PROBE_CELLS = 14


def precision_for(device: str, training: bool = False) -> str:
    """The name of the torch dtype to autocast to: 16 bits wherever the device has them.

    On a GPU, training prefers bfloat16 for its range, and inference float16 for its finer steps.
    """
    if device == "cpu":
        has_bfloat16 = torch.cpu._is_amx_tile_supported() or torch.cpu._is_avx512_bf16_supported()
        return "bfloat16" if has_bfloat16 else "float32"
    capability = torch.cuda.get_device_capability(device)
    if training:
        return "bfloat16" if capability >= AMPERE_BFLOAT16 else "float16"
    return "float16" if capability >= VOLTA_FLOAT16 else "float32"


def full_float32(device: str) -> AbstractContextManager[None]:
    """On a GPU, cuDNN's default rounds a float32 convolution's inputs to 10 bits."""
    if device == "cpu":
        return nullcontext()
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)


def probes(count: int, size: int, device: str | torch.device) -> Tensor:
    """Smooth pictures in 0..1 that never change, so that no trial depends on which video comes first."""
    cells = np.random.default_rng(0).uniform(0.1, 0.9, (count, 3, PROBE_CELLS, PROBE_CELLS))
    pictures = functional.interpolate(torch.from_numpy(cells).float(), size, mode="bilinear")
    return pictures.to(device, memory_format=torch.channels_last)


def at_safe_precision[Network](
    name: str,
    fastest: str,
    read: Callable[[], Network],
    ready: Callable[[Network, str], Network],
    run: Callable[[Network], Tensor],
) -> Network:
    """A generator at the precision that was asked for, or else at `fastest` if its pictures allow that.

    Args:
        name: The method's, for the message.
        fastest: The name of a dtype.
        read: Gives the plain network on its device.
        ready: Optimises that for a precision, and may change it in place.
        run: Gives the pictures that either makes of the probes.
    """
    hold_torch()
    network = read()
    if asked_dtype() or fastest == "float32":
        return ready(network, asked_dtype() or fastest)
    expected = run(network)
    try:
        network = ready(network, fastest)
        if (run(network) - expected).square().mean().sqrt() <= MOST_PIXEL_ERROR:
            return network
    except torch.OutOfMemoryError:
        raise
    except BuildError, RuntimeError:  # it overflows, or a kernel lacks this type
        pass
    del network
    say_plain(name, f"in {fastest}")
    return ready(read(), "float32")


def say_plain(what: str, how: str) -> None:
    console.print(f"{what} {how} does not agree with plain float32 on this device, so it goes on plainly.")
