"""Reading torch checkpoints without running their code, and loading them with nothing left over."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import torch
from torch import Tensor, nn

from uniattack_data.core.errors import some_of
from uniattack_data.core.process import without_warnings
from uniattack_data.weights import WeightsError

ZIP_START = b"PK\x03\x04"
PICKLE_START = b"\x80"
PARALLEL_PREFIX = "module."
STEP_COUNTER = "num_batches_tracked"  # unused in inference, and absent from old files


class InertObject:
    """Takes the place of any class or function that a pickle names. It only keeps what it is given."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any, **_options: Any) -> None:
        self.arguments = arguments

    def __call__(self, *_arguments: Any) -> InertObject:
        return InertObject()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, _key: Any, _value: Any) -> None: ...

    def extend(self, _items: Any) -> None: ...


def _tensor_only(tensor: Tensor, *_rest: Any) -> Tensor:
    return tensor


_ALLOWED = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch._utils", "_rebuild_tensor"): torch._utils._rebuild_tensor,
    ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
    ("torch._utils", "_rebuild_parameter"): _tensor_only,
    ("torch._utils", "_rebuild_parameter_with_state"): _tensor_only,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _ALLOWED.get((module, name)) or type("Inert", (InertObject,), {})


def unpickle_inertly(stream: IO[bytes], **options: Any) -> Any:
    """Read a pickle without running its code: all but tensors and plain data become `InertObject`s."""
    return _Unpickler(stream, **options).load()


_INERT_PICKLE = SimpleNamespace(__name__=__name__, Unpickler=_Unpickler, load=unpickle_inertly)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A zip or legacy torch file, on the CPU. Each pickled module comes back as its state dict."""
    try:
        content = _plain(_load(path))
    except Exception as error:  # a damaged pickle raises nearly anything
        raise WeightsError(path, "is damaged or cut off, or is not a PyTorch checkpoint.") from error
    if not isinstance(content, dict):
        raise WeightsError(path, "holds no network weights.")
    return content


def _load(path: Path) -> Any:
    with path.open("rb") as stream:
        start = stream.read(len(ZIP_START))
    zipped = start == ZIP_START
    if zipped:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise ValueError("TorchScript, which torch.load would compile")
    elif not start.startswith(PICKLE_START):
        raise ValueError("neither a zip nor a pickle")
    with without_warnings():  # torch looks for the inert classes' source code
        return torch.load(path, "cpu", _INERT_PICKLE, weights_only=False, mmap=zipped)


def _plain(value: Any) -> Any:
    if isinstance(value, InertObject) and isinstance(value.state, dict) and "_modules" in value.state:
        return dict(_tensors_in(value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in dict.items(value)}
    return value


def _tensors_in(module: InertObject, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    parts = module.state
    for name, tensor in {**parts["_parameters"], **parts["_buffers"]}.items():
        if tensor is not None:
            yield prefix + name, tensor
    for name, child in parts["_modules"].items():
        if child is not None:
            yield from _tensors_in(child, f"{prefix}{name}.")


def tensors_of(checkpoint: Mapping[str, Any], path: Path, entry: str | None = None) -> dict[str, Tensor]:
    """The tensors of a checkpoint or of one of its entries, less the prefix that DataParallel adds."""
    state = checkpoint if entry is None else checkpoint.get(entry)
    if not isinstance(state, Mapping):
        raise WeightsError(path, f"is the wrong file: it has no '{entry}' network.")
    return {
        str(key).removeprefix(PARALLEL_PREFIX): value
        for key, value in state.items()
        if isinstance(value, Tensor)
    }


def load_strictly(module: nn.Module, state: Mapping[str, Any], path: Path) -> None:
    """Fill a module, best built under `torch.device("meta")`, and freeze it. Any mismatch is refused."""
    wanted = module.state_dict()
    counters = {key: torch.tensor(0) for key in wanted if key.endswith(STEP_COUNTER)}
    given = {k: v for k, v in tensors_of(state, path).items() if not k.endswith(STEP_COUNTER)} | counters
    shared = wanted.keys() & given.keys()
    for problem, keys in (
        ("lacks", wanted.keys() - shared),
        ("also holds", given.keys() - shared),
        ("has other shapes for", {key for key in shared if given[key].shape != wanted[key].shape}),
    ):
        if keys:
            raise WeightsError(path, f"is the wrong file for this network: it {problem} {some_of(keys)}.")
    given = {key: tensor.detach().to(wanted[key].dtype, copy=True) for key, tensor in given.items()}
    if broken := [key for key, tensor in given.items() if not tensor.sum().isfinite()]:
        raise WeightsError(path, f"is damaged: {some_of(broken)} holds values that are not numbers.")
    module.load_state_dict(given, assign=True)
    module.eval().requires_grad_(False)
