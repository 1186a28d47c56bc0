"""DaGAN's depth network, which has the layout of Godard et al.'s Monodepth2."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet18

from uniattack_data.networks.reenactment.blocks import enlarged

MEAN, SPREAD = 0.45, 0.225
# From the coarsest stage: the channels that come in, that join from the encoder, and that go out.
STAGES = ((512, 256, 256), (256, 128, 128), (128, 64, 64), (64, 64, 32), (32, 0, 16))


class DepthEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = resnet18()
        for part in self.encoder.modules():
            part.folds = [(f"conv{n}", f"bn{n}") for n in (1, 2) if hasattr(part, f"bn{n}")]

    def forward(self, images: Tensor) -> list[Tensor]:
        net = self.encoder
        maps = [net.bn1(net.conv1((images - MEAN) / SPREAD)).relu_()]
        maps.append(net.layer1(net.maxpool(maps[0])))
        for layer in (net.layer2, net.layer3, net.layer4):
            maps.append(layer(maps[-1]))
        return maps


class _Nested(nn.Module):
    """The checkpoint holds each convolution one or two levels down."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.conv = inner

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x)


def _mirrored(inputs: int, outputs: int) -> _Nested:
    return _Nested(nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect"))


class DepthDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.decoder = nn.ModuleList()
        for inputs, joining, outputs in STAGES:
            self.decoder += [_Nested(_mirrored(width, outputs)) for width in (inputs, outputs + joining)]
        self.decoder += [_mirrored(outputs, 1) for *_, outputs in STAGES[:0:-1]]  # only the first is used

    def forward(self, maps: list[Tensor]) -> Tensor:
        """Disparity at the image's size."""
        *skips, x = maps
        for stage in range(len(STAGES)):
            x = enlarged(functional.elu_(self.decoder[2 * stage](x)), 2)
            x = functional.elu_(
                self.decoder[2 * stage + 1](torch.cat([x, skips.pop()], dim=1) if skips else x)
            )
        return self.decoder[2 * len(STAGES)](x).sigmoid()
