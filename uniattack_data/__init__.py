"""Build leak-free, checked datasets of physical and digital face attacks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from uniattack_data.errors import BuildError

if TYPE_CHECKING:
    from uniattack_data.stages.contact_sheet import contact_sheet
    from uniattack_data.stages.demo import demo, draw_people
    from uniattack_data.stages.forge import forge
    from uniattack_data.stages.ingest import ingest
    from uniattack_data.stages.overview import list_methods, status
    from uniattack_data.stages.protocols import protocols
    from uniattack_data.stages.run import run
    from uniattack_data.stages.train import train_detector

__all__ = [
    "BuildError",
    "contact_sheet",
    "demo",
    "draw_people",
    "forge",
    "ingest",
    "list_methods",
    "protocols",
    "run",
    "status",
    "train_detector",
]
__all__ += ["FaceCrops", "audit", "check_weights", "compare_detectors", "download_weights", "export"]
__all__ += [
    "import_weights",
    "list_weights",
    "predict",
    "remove_subject",
    "report",
    "score",
    "verify_weights",
]
_STAGES = {
    "draw_people": "demo",
    "list_methods": "overview",
    "status": "overview",
    "train_detector": "train",
    "compare_detectors": "compare",
    "FaceCrops": "face_crops",
    "check_weights": "weights_check",
} | dict.fromkeys(("list_weights", "download_weights", "import_weights", "verify_weights"), "weights")


def __getattr__(name: str) -> Any:
    # Stages load on first use, which keeps `uad-build --help` quick.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.stages.{_STAGES.get(name, name)}"), name)
