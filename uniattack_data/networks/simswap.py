"""SimSwap's generator and its ArcFace. Parts carry the names that they have in the published files."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.inference.optimise import finite, instance_norm, per_image
from uniattack_data.weights import WeightsError
from uniattack_data.weights.checkpoints import load_strictly, read_checkpoint, tensors_of
from uniattack_data.weights.timm_models import IMAGENET_MEAN, IMAGENET_STD

IDENTITY_SIZE = 512
BLOCKS = 9
EPSILON = 1e-8
ARCFACE_SIZE = 112
ARCFACE_LAST_SIZE = 7
ARCFACE_STAGES = (1, 2, 3, 4)
SQUEEZE = 16


def _reflecting(inputs: int, outputs: int, kernel: int, *after: nn.Module) -> nn.Sequential:
    """The files count a padding layer first. Here the convolution pads, which saves a copy."""
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, padding_mode="reflect")
    return nn.Sequential(nn.Identity(), conv, *after)


def _norm_relu(width: int) -> tuple[nn.Module, nn.Module]:
    return nn.BatchNorm2d(width), nn.ReLU(inplace=True)


class _AdaptiveInstanceNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(IDENTITY_SIZE, 2 * width)

    def forward(self, x: Tensor, identity: Tensor) -> Tensor:
        gain, shift = self.linear(identity).float()[..., None, None].chunk(2, dim=1)
        return instance_norm(x, 1 + gain, shift, EPSILON)


class _IdentityBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = _reflecting(width, width, 3)
        self.style1 = _AdaptiveInstanceNorm(width)
        self.conv2 = _reflecting(width, width, 3)
        self.style2 = _AdaptiveInstanceNorm(width)

    def forward(self, x: Tensor, identity: Tensor) -> Tensor:
        inner = self.style1(self.conv1(x), identity).relu_()
        return self.style2(self.conv2(inner), identity).add_(x)


class SimSwapGenerator(nn.Module):
    """Faces in 0..1 and one unit identity vector, to faces in 0..1."""

    def __init__(self, size: int = 224, width: int = 64) -> None:
        super().__init__()
        self.size = size
        self.levels = range(0 if size == 512 else 1, 4)
        outermost = (width << self.levels[0]) // 2
        self.first_layer = _reflecting(3, outermost, 7, *_norm_relu(outermost))
        for level in self.levels:
            inner = width << level
            down = nn.Conv2d(inner // 2, inner, 3, 2, 1)
            up = nn.Conv2d(inner, inner // 2, 3, 1, 1)
            enlarge = nn.Upsample(scale_factor=2, mode="bilinear")
            self.add_module(f"down{level}", nn.Sequential(down, *_norm_relu(inner)))
            self.add_module(f"up{level}", nn.Sequential(enlarge, up, *_norm_relu(inner // 2)))
        self.BottleNeck = nn.ModuleList(_IdentityBlock(8 * width) for _ in range(BLOCKS))
        self.last_layer = _reflecting(outermost, 3, 7)

    def forward(self, faces: Tensor, identity: Tensor) -> Tensor:
        down = [self.get_submodule(f"down{level}") for level in self.levels]
        up = [self.get_submodule(f"up{level}") for level in reversed(self.levels)]
        x = per_image(nn.Sequential(self.first_layer, *down), faces)
        for block in self.BottleNeck:
            x = block(x, identity)
        return (finite(per_image(nn.Sequential(*up, self.last_layer), x)).tanh() + 1) / 2


def read_generator(path: Path) -> SimSwapGenerator:
    state = tensors_of(read_checkpoint(path), path)
    if "down1.0.bias" not in state:
        raise WeightsError(path, "is the wrong file: it holds no SimSwap generator.")
    size = 512 if "down0.0.bias" in state else 224
    with torch.device("meta"):
        generator = SimSwapGenerator(size, state["down1.0.bias"].numel() // 2)
    load_strictly(generator, state, path)
    return generator


class _Excitation(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        few = width // SQUEEZE
        self.fc = nn.Sequential(nn.Linear(width, few), nn.PReLU(), nn.Linear(few, width), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc(x.mean((2, 3)))[..., None, None]


class _SqueezeExciteBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.bn0 = nn.BatchNorm2d(inputs)
        self.prelu = nn.PReLU()
        self.se = _Excitation(outputs)
        self.conv1 = nn.Conv2d(inputs, inputs, 3, 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv2 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend(
                [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
            )

    def forward(self, x: Tensor) -> Tensor:
        inner = self.prelu(self.bn1(self.conv1(self.bn0(x))))
        return self.prelu(self.se(self.bn2(self.conv2(inner))) + self.downsample(x))


class SimSwapArcFace(nn.Module):
    """The squeeze-and-excitation ResNet that SimSwap was trained on: its crops in 0..1, to unit vectors."""

    def __init__(self, blocks: Sequence[int] = (3, 4, 23, 3), width: int = 64) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.prelu = nn.PReLU()
        for stage, count in zip(ARCFACE_STAGES, blocks, strict=True):
            inputs = width
            width = inputs if stage == 1 else 2 * inputs
            rest = (_SqueezeExciteBlock(width, width) for _ in range(count - 1))
            self.add_module(f"layer{stage}", nn.Sequential(_SqueezeExciteBlock(inputs, width), *rest))
        self.bn2 = nn.BatchNorm2d(width)
        self.bn3 = nn.BatchNorm1d(IDENTITY_SIZE)
        self.fc = nn.Linear(width * ARCFACE_LAST_SIZE**2, IDENTITY_SIZE)

    def forward(self, faces: Tensor) -> Tensor:
        mean, std = faces.new_tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
        x = (functional.interpolate(faces, ARCFACE_SIZE, mode="nearest") - mean) / std
        x = functional.max_pool2d(self.prelu(self.bn1(self.conv1(x))), 2)
        for stage in ARCFACE_STAGES:
            x = self.get_submodule(f"layer{stage}")(x)
        return functional.normalize(self.bn3(self.fc(self.bn2(x).flatten(1))))


def read_arcface(path: Path) -> SimSwapArcFace:
    checkpoint = read_checkpoint(path)
    # Copies from before April 2023 hold the whole training state.
    state = tensors_of(checkpoint, path, "model" if "model" in checkpoint else None)
    if "layer1.0.se.fc.2.bias" not in state:
        raise WeightsError(path, "is the wrong file: it is not SimSwap's ArcFace.")
    blocks = [
        len({key.split(".")[1] for key in state if key.startswith(f"layer{stage}.")})
        for stage in ARCFACE_STAGES
    ]
    with torch.device("meta"):
        network = SimSwapArcFace(blocks, state["layer1.0.se.fc.2.bias"].numel())
    load_strictly(network, state, path)
    return network
