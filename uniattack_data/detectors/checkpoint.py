"""A trained detector as one safetensors file: weights, preprocessing, crop and threshold."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from uniattack_data.dataset import FacePack
from uniattack_data.detectors import configure
from uniattack_data.detectors.base import Network
from uniattack_data.errors import BuildError
from uniattack_data.files import atomic

FORMAT_VERSION = 1
METADATA_KEY = "uniattack_data"


class CropUsed(BaseModel, frozen=True):
    size: int = Field(ge=32, le=1024)
    margin: float = Field(ge=0, le=2)
    faces: str


class About(BaseModel, frozen=True, allow_inf_nan=False):
    format_version: int = FORMAT_VERSION
    model: str
    threshold: float
    crop: CropUsed
    video_threshold: float | None = None
    key_frames: int = Field(default=5, ge=1)
    pack: FacePack | None = None
    settings: dict[str, Any] = {}
    blueprint: dict[str, Any] = {}


def save_checkpoint(path: Path, network: Network, about: About) -> None:
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    with atomic(path) as partial:
        partial.write_bytes(save(weights, {METADATA_KEY: about.model_dump_json()}))


def load_checkpoint(path: Path) -> tuple[Network, About]:
    try:
        with safe_open(path, "pt") as stream:
            about = About.model_validate_json((stream.metadata() or {}).get(METADATA_KEY, ""))
            weights = {name: stream.get_tensor(name) for name in stream.keys()}  # noqa: SIM118
    except (SafetensorError, ValidationError) as error:
        raise BuildError(
            f"{path} is damaged, or is not a checkpoint of `uad-build train-detector`."
        ) from error
    if about.format_version > FORMAT_VERSION:
        raise BuildError(f"{path} was made by a later release: upgrade uniattack-data.")
    try:
        network = configure(about.model, about.settings).rebuild(about.blueprint)
        network.load_state_dict(weights)
    except (RuntimeError, LookupError) as error:
        raise BuildError(f"The weights in {path} do not fit the model {about.model}.") from error
    return network, about
