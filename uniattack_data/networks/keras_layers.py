"""Keras 2's layers, and FaceDancer's own, in torch. Each is built from its saved configuration and weights.

Maps are N x C x H x W here and N x H x W x C in Keras.
"""

import operator
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.inference.optimise import instance_norm

LayerConfig = Mapping[str, Any]
LayerWeights = list[Tensor]
Layer = Callable[..., Tensor]

ACTIVATIONS: dict[str, Layer] = {
    "linear": lambda x: x,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "swish": functional.silu,
}


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise NotImplementedError(what)


def _activation(config: LayerConfig) -> Layer:
    _require(config["activation"] in ACTIVATIONS, f"the activation {config['activation']}")
    return ACTIVATIONS[config["activation"]]


def _padded(x: Tensor, window: list[int], strides: list[int], value: float) -> Tensor:
    """Keras's "same" padding, whose odd pixel goes below and to the right."""
    rows, columns = (
        max((-(-size // stride) - 1) * stride + side - size, 0)
        for size, side, stride in zip(x.shape[2:], window, strides, strict=True)
    )
    return functional.pad(x, (columns // 2, -(-columns // 2), rows // 2, -(-rows // 2)), value=value)


def _filled(layer: nn.Conv2d | nn.Linear, kernel: Tensor, bias: Tensor | None = None) -> nn.Module:
    layer.weight = nn.Parameter(kernel)
    layer.bias = None if bias is None else nn.Parameter(bias)
    return layer


def _linear(kernel: Tensor, bias: Tensor | None = None) -> nn.Module:
    return _filled(nn.Linear(len(kernel), kernel.shape[1], device="meta"), kernel.T, bias)


class Conv(nn.Module):
    def __init__(self, config: LayerConfig, weights: LayerWeights) -> None:
        super().__init__()
        _require(
            config["dilation_rate"] == [1, 1] and config.get("groups", 1) == 1,
            "a dilated or grouped Conv2D",
        )
        height, width, inputs, outputs = weights[0].shape
        same = config["padding"] == "same"
        strides = config["strides"]
        centred = same and strides == [1, 1] and height % 2 == width % 2 == 1
        margins = (height // 2, width // 2) if centred else 0
        conv = nn.Conv2d(inputs, outputs, (height, width), tuple(strides), margins, device="meta")
        self.conv = _filled(conv, weights[0].permute(3, 2, 0, 1).contiguous(), *weights[1:])
        self.uneven = ([height, width], strides) if same and not centred else None
        self.activation = _activation(config)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.conv(_padded(x, *self.uneven, 0) if self.uneven else x))


class Dense(nn.Module):
    def __init__(self, config: LayerConfig, weights: LayerWeights) -> None:
        super().__init__()
        self.linear = _linear(*weights)
        self.activation = _activation(config)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.linear(x.movedim(1, -1)).movedim(-1, 1))


def _gain_and_shift(config: LayerConfig, weights: LayerWeights) -> tuple[Tensor, Tensor]:
    _require(config["axis"] in (-1, 3, [-1], [1], [3]), "normalising along another axis than the last")
    gain = weights[0] if config["scale"] else torch.ones(1)
    return gain, weights[int(config["scale"])] if config["center"] else torch.zeros(1)


class BatchNorm(nn.Module):
    def __init__(self, config: LayerConfig, weights: LayerWeights) -> None:
        super().__init__()
        gain, shift = _gain_and_shift(config, weights)
        mean, variance = weights[-2:]
        gain = gain * (variance + config["epsilon"]).rsqrt()
        self.gain = nn.Parameter(gain)
        self.shift = nn.Parameter(shift - mean * gain)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift, x.movedim(1, -1), self.gain).movedim(-1, 1)


class InstanceNorm(nn.Module):
    def __init__(self, config: LayerConfig, weights: LayerWeights) -> None:
        super().__init__()
        self.gain, self.shift = (
            nn.Parameter(part[:, None, None]) for part in _gain_and_shift(config, weights)
        )
        self.epsilon = config["epsilon"]

    def forward(self, x: Tensor) -> Tensor:
        return instance_norm(x, self.gain, self.shift, self.epsilon)


class PRelu(nn.Module):
    def __init__(self, _config: LayerConfig, weights: LayerWeights) -> None:
        super().__init__()
        self.slope = nn.Parameter(weights[0].movedim(-1, 0))

    def forward(self, x: Tensor) -> Tensor:
        return torch.where(x > 0, x, x * self.slope)


class AdaIn(nn.Module):
    """Adaptive instance norm's scale and shift, from the identity. The normalising is a layer of its own."""

    def __init__(self, _config: LayerConfig, weights: LayerWeights) -> None:
        super().__init__()
        self.gain = _linear(*weights[:2])
        self.shift = _linear(*weights[2:])

    def forward(self, x: Tensor, identity: Tensor) -> Tensor:
        return (x * self.gain(identity)[..., None, None]).add_(self.shift(identity)[..., None, None])

    def after_norm(self, norm: InstanceNorm, x: Tensor, identity: Tensor) -> Tensor:
        """This layer of `norm(x)`, in the same pass."""
        gain, shift = (layer(identity).float()[..., None, None] for layer in (self.gain, self.shift))
        return instance_norm(x, gain * norm.gain, gain * norm.shift + shift, norm.epsilon)


def _pool(pool: Layer, config: LayerConfig, _weights: LayerWeights) -> Layer:
    window = config["pool_size"]
    strides = config["strides"]
    if config["padding"] == "valid":
        return lambda x: pool(x, window, strides)
    _require(pool is functional.max_pool2d, "padded average pooling")
    return lambda x: pool(_padded(x, window, strides, -torch.inf), window, strides)


def _relu(config: LayerConfig, _weights: LayerWeights) -> Layer:
    _require(not (config["negative_slope"] or config["threshold"]), "a ReLU with a slope or a threshold")
    return partial(torch.clamp, min=0, max=config["max_value"])


def _concatenate(config: LayerConfig, _weights: LayerWeights) -> Layer:
    _require(config["axis"] in (-1, 3), "joining along another axis than the last")
    return lambda *parts: torch.cat(parts, dim=1)


def _zero_padding(config: LayerConfig, _weights: LayerWeights) -> Layer:
    rows, columns = config["padding"]
    return partial(functional.pad, pad=(*columns, *rows))


def _upsampling(config: LayerConfig, _weights: LayerWeights) -> Layer:
    _require(config["interpolation"] in ("nearest", "bilinear"), f"{config['interpolation']} upsampling")
    return partial(functional.interpolate, scale_factor=tuple(config["size"]), mode=config["interpolation"])


OPERATIONS: dict[str, Layer] = {
    "math.l2_normalize": lambda x, epsilon=1e-12, **_: functional.normalize(x, eps=epsilon**0.5),
    "math.multiply": lambda x, y, **_: x * y,
    "math.truediv": lambda x, y, **_: x / y,
    "math.subtract": lambda x, y, **_: x - y,
    "__operators__.add": lambda x, y, **_: x + y,
}


def _operation(config: LayerConfig, _weights: LayerWeights) -> Layer:
    _require(config["function"] in OPERATIONS, f"tf.{config['function']}")
    return OPERATIONS[config["function"]]


LAYERS: dict[str, Callable[[LayerConfig, LayerWeights], Layer]] = {
    "Conv2D": Conv,
    "Dense": Dense,
    "BatchNormalization": BatchNorm,
    "InstanceNormalization": InstanceNorm,
    "PReLU": PRelu,
    "AdaIN": AdaIn,
    "AdaptiveAttention": lambda *_: lambda share, target, source: target + share * (source - target),
    "Activation": lambda config, _: _activation(config),
    "ReLU": _relu,
    "LeakyReLU": lambda config, _: partial(functional.leaky_relu, negative_slope=config["alpha"]),
    "MaxPooling2D": partial(_pool, functional.max_pool2d),
    "AveragePooling2D": partial(_pool, functional.avg_pool2d),
    "GlobalAveragePooling2D": lambda config, _: lambda x: x.mean((2, 3), config.get("keepdims", False)),
    "UpSampling2D": _upsampling,
    "ZeroPadding2D": _zero_padding,
    "Add": lambda *_: lambda *parts: reduce(operator.add, parts),
    "Multiply": lambda *_: lambda *parts: reduce(operator.mul, parts),
    "Concatenate": _concatenate,
    "Flatten": lambda *_: lambda x: x.movedim(1, -1).flatten(1),
    "Dropout": lambda *_: ACTIVATIONS["linear"],
    "TFOpLambda": _operation,
}


def build_layer(kind: str, config: LayerConfig, weights: LayerWeights) -> Layer:
    """Raises NotImplementedError, naming what it lacks. A Lambda layer is code, so it is never built."""
    kind = kind.rpartition(">")[2]  # less the package that registered it
    _require(kind in LAYERS, f"a {kind} layer")
    _require(config.get("data_format", "channels_last") == "channels_last", "channels first")
    return LAYERS[kind](config, weights)
