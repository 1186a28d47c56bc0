"""One pass of a network, and of its gradient, for the pictures of all the samples in lockstep.

A kernel may round differently at another batch size, and a sample must not depend on how many others there
are. So a batch is padded to a size that has been seen to give the very same bits as a full one.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from uniattack_data.core.lockstep import together
from uniattack_data.inference.precision import probes

SIZES = (1, 2, 3, 4, 6, 8)  # few, since each needs kernels of its own
FULL = SIZES[-1]
LINEAR_LAYERS = ("Linear", "OnnxMatMul")
MOST_ERROR = 0.1  # of a batch against one picture, past which the graph must be mixing its pictures

Network = Callable[[Tensor], Tensor]


class SharedNetwork:
    """Is called as `network` is, on square pictures of one size, and gives gradients for the pictures."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._trial = cache(self._run_probes)
        self._is_exact = cache(self._equals_full_batch)

    def __call__(self, pictures: Tensor) -> Tensor:
        if torch.is_grad_enabled() and pictures.requires_grad:
            return _Shared.apply(pictures, self)
        return together(self._outputs, pictures)

    def passes(self, requests: list[Tensor]) -> list[tuple[Tensor, _Pass, slice]]:
        shared = _Pass(self._padded, torch.cat(requests))
        replies = []
        start = 0
        for pictures in requests:
            rows = slice(start, start := start + len(pictures))
            replies.append((_own(shared.outputs.detach()[rows]), shared, rows))
        return replies

    @torch.no_grad()
    def _outputs(self, requests: list[Tensor]) -> list[Tensor]:
        return list(map(_own, self._padded(torch.cat(requests)).split(list(map(len, requests)))))

    def _padded(self, pictures: Tensor) -> Tensor:
        kind = pictures.shape[-1], pictures.device, pictures.requires_grad
        if not self._is_exact(FULL, *kind):
            return torch.cat([self._run(picture) for picture in pictures.split(1)])
        outputs = []
        for part in pictures.split(FULL):
            size = next(size for size in SIZES if size >= len(part) and self._is_exact(size, *kind))
            padding = part.new_zeros(size - len(part), *part.shape[1:])
            outputs.append(self._run(torch.cat([part, padding]))[: len(part)])
        return torch.cat(outputs)

    def _run(self, pictures: Tensor) -> Tensor:
        return self._network(pictures.clone(memory_format=torch.channels_last))

    def _equals_full_batch(self, size: int, *kind: Any) -> bool:
        """The probes take other places than in the full batch, which must not matter either."""
        single = self._trial(1, 1, *kind)
        try:
            full, moved = self._trial(FULL, 0, *kind), self._trial(size, 1, *kind)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError:  # many graphs are exported for one picture
            return False
        expected = [values.roll(1, 0)[:size] for values in full]
        return (
            full[0].shape == (FULL, *single[0].shape[1:])
            and bool((expected[0][:1] - single[0]).norm() <= MOST_ERROR * single[0].norm())
            and all(map(torch.equal, expected, moved, strict=True))
        )

    def _run_probes(self, size: int, shift: int, side: int, device: torch.device, grad: bool) -> list[Tensor]:
        pictures = probes(FULL, side, device).roll(shift, 0)[:size].clone().requires_grad_(grad)
        outputs = self._run(pictures)
        gradients = torch.autograd.grad(outputs, pictures, outputs.detach()) if grad else ()
        return [outputs.detach(), *gradients]


def fill_linear_layers(network: nn.Module) -> None:
    """Give them a full batch's rows, in place. That costs little, and lets small batches be exact."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if type(layer).__name__ in LINEAR_LAYERS:
                parent.add_module(name, _Filled(layer))


class _Filled(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, rows: Tensor, *weights: Tensor) -> Tensor:
        if any(matrix.ndim != 2 for matrix in (rows, *weights)):
            return self.layer(rows, *weights)
        return self.layer(functional.pad(rows, (0, 0, 0, -len(rows) % FULL)), *weights)[: len(rows)]


class _Pass:
    @torch.enable_grad()
    def __init__(self, network: Network, pictures: Tensor) -> None:
        self._pictures = pictures.requires_grad_()
        self.outputs = network(self._pictures)

    def gradients(self, requests: list[tuple[slice, Tensor]]) -> list[Tensor]:
        slopes = torch.zeros_like(self.outputs)
        for rows, slope in requests:
            slopes[rows] = slope
        # The graph is kept for a sample that asks later, or twice.
        (gradient,) = torch.autograd.grad(self.outputs, self._pictures, slopes, retain_graph=True)
        return [_own(gradient[rows]) for rows, _ in requests]


class _Shared(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pictures: Tensor, network: SharedNetwork) -> Tensor:
        outputs, context.shared, context.rows = together(network.passes, pictures.detach())
        return outputs

    @staticmethod
    @once_differentiable
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, None]:
        # Urgent, or those who do not need it would go on without this sample.
        return together(context.shared.gradients, (context.rows, slope), urgent=True), None


def _own(rows: Tensor) -> Tensor:
    """Sums depend on a tensor's layout, so a sample's rows must keep nothing of the batch's."""
    return rows.clone(memory_format=torch.contiguous_format)
