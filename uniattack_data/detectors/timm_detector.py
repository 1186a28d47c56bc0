"""Any timm model, with one output: the logit of an attack."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.weights.timm_models import timm_config, timm_model


class TimmDetector(nn.Module):
    """Takes crops as they are stored, 8-bit RGB and channels last, so that preprocessing travels with it."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, pretrained: bool = True) -> None:
        super().__init__()
        self.backbone = timm_model(name, pretrained, num_classes=1)
        config = timm_config(self.backbone)
        self.size = tuple(config["input_size"][1:]) if config.get("fixed_input_size") else None
        self.register_buffer("mean", 255 * torch.tensor(config["mean"])[:, None, None])
        self.register_buffer("std", 255 * torch.tensor(config["std"])[:, None, None])

    def forward(self, crops: Tensor) -> Tensor:
        images = (crops.permute(0, 3, 1, 2) - self.mean) / self.std
        if self.size and images.shape[2:] != self.size:
            images = functional.interpolate(images, self.size, mode="bilinear", antialias=True)
        return self.backbone(images)[:, 0]
