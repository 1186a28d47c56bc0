"""A trained detector as one safetensors file: weights, preprocessing, crop and threshold."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import write_bytes
from uniattack_data.core.process import seeded
from uniattack_data.detectors import configure
from uniattack_data.detectors.base import Network
from uniattack_data.detectors.metadata import METADATA_KEY, CheckpointMetadata, read_metadata


def save_checkpoint(path: Path, network: Network, metadata: CheckpointMetadata) -> None:
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    write_bytes(path, save(weights, {METADATA_KEY: metadata.model_dump_json(by_alias=True)}))


def load_checkpoint(path: Path) -> Network:
    metadata = read_metadata(path)
    try:
        with seeded(0):  # its first weights are drawn, only to be replaced
            network = configure(metadata.model, metadata.settings).rebuild(metadata.config)
        network.load_state_dict(load_file(path))
    except (RuntimeError, LookupError, SafetensorError) as error:
        raise BuildError(f"The weights in {path} do not fit the model {metadata.model}.") from error
    network.scores_in_bfloat16 = metadata.scores_in_bfloat16
    return network
