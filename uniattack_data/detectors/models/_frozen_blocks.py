"""A CLIP's blocks for a fit in bfloat16 on a CPU, with their weights laid out for oneDNN once."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.detectors.models._backbones import HAS_AVX512, ClipEncoder

# oneDNN's name for each activation f, and the gain g with which f(x) is its f(g x) / g.
ACTIVATIONS = {"quick_gelu": ("swish", 1.702), "gelu": ("gelu", 1.0)}
USUAL_ROWS = 1024  # only a hint for the layout


@contextmanager
def frozen_blocks(encoder: nn.Module) -> Iterator[None]:
    """Speed an encoder up for the block, if it suits. Meanwhile its weights must not change."""
    suits = (
        isinstance(encoder, ClipEncoder)
        and encoder.positions.is_cpu
        and encoder.model.config.hidden_act in ACTIVATIONS
        and HAS_AVX512
        and torch.backends.mkldnn.is_available()
        and torch.is_autocast_enabled("cpu")
    )
    if not suits:
        yield
        return
    stack = encoder.get_submodule("model.encoder")
    plain: Any = stack.layers
    stack.layers = nn.ModuleList(map(_FrozenBlock, plain))
    try:
        yield
    finally:
        stack.layers = plain


class _FrozenBlock(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        attention, mlp = block.self_attn, block.mlp
        activation, self._gain = ACTIVATIONS[mlp.config.hidden_act]
        self._heads, self._scale = attention.num_heads, attention.scale
        self._first_norm, self._second_norm = block.layer_norm1, block.layer_norm2
        self._project = _Linear(attention.q_proj, attention.k_proj, attention.v_proj)
        self._merge = _Linear(attention.out_proj)
        # The gain goes into the norm and the biases. In the weights it would round them a second time.
        self._widen = _Linear(mlp.fc1, bias_gain=self._gain, activation=activation)
        self._narrow = _Linear(mlp.fc2, bias_gain=self._gain)

    def forward(self, states: Tensor, _mask: None) -> Tensor:
        projected = self._project(self._first_norm(states)).unflatten(2, (3, self._heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4).contiguous()
        attended = (queries @ keys.mT).mul_(self._scale).softmax(-1) @ values
        states = states + self._merge(attended.transpose(1, 2).flatten(2))
        norm = self._second_norm
        gained = self._gain * norm.weight, self._gain * norm.bias
        wide = self._widen(functional.layer_norm(states, norm.normalized_shape, *gained, norm.eps))
        return states.add_(self._narrow(wide), alpha=1 / self._gain)


class _Linear:
    """Layers that read one input, and their activation, as one kernel."""

    def __init__(self, *layers: Any, bias_gain: float = 1, activation: str = "none") -> None:
        weight = torch.cat([layer.weight.bfloat16() for layer in layers])
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_ROWS)
        self._bias = bias_gain * torch.cat([layer.bias for layer in layers])
        self._activation = activation

    def __call__(self, rows: Tensor) -> Tensor:
        kernel = torch.ops.mkldnn._linear_pointwise.default
        return kernel(rows.bfloat16(), self._weight, self._bias, self._activation, [], "none")
