"""Loading published weights, with a clear error where they cannot be had."""

import hashlib
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from uniattack_data.core.errors import BuildError
from uniattack_data.core.process import seeded
from uniattack_data.weights.hub import using_the_hub

if TYPE_CHECKING:
    from torch import nn

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def timm_model(name: str, pretrained: bool = True, **options: Any) -> nn.Module:
    """Create a timm model. Missing weights are an error, never a random start."""
    import timm

    name = name.removeprefix("timm/")
    if not timm.is_model(name):
        raise BuildError(f"timm has no model named '{name}'.")
    try:
        # Layers start at random. Where the weights replace them all, the caller's generator need not move.
        with using_the_hub(), seeded(0) if pretrained and not options else nullcontext():
            return timm.create_model(name, pretrained=pretrained, **options)
    except (OSError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise BuildError(f"The weights of timm/{name} could not be loaded ({cause}).") from error


def timm_config(model: nn.Module) -> dict[str, Any]:
    """The preprocessing that the model was trained with."""
    return vars(model)["pretrained_cfg"]


def weights_hash(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()
