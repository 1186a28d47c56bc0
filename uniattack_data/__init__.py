"""Build leak-free, checked datasets of physical and digital face attacks."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from uniattack_data.errors import BuildError as BuildError

if TYPE_CHECKING:
    from uniattack_data.stages.audit import audit as audit
    from uniattack_data.stages.compare import compare_detectors as compare_detectors
    from uniattack_data.stages.contact_sheet import contact_sheet as contact_sheet
    from uniattack_data.stages.demo import demo as demo
    from uniattack_data.stages.demo import draw_people as draw_people
    from uniattack_data.stages.export import export as export
    from uniattack_data.stages.face_crops import FaceCrops as FaceCrops
    from uniattack_data.stages.forge import forge as forge
    from uniattack_data.stages.ingest import ingest as ingest
    from uniattack_data.stages.overview import list_methods as list_methods
    from uniattack_data.stages.overview import status as status
    from uniattack_data.stages.predict import predict as predict
    from uniattack_data.stages.protocols import protocols as protocols
    from uniattack_data.stages.remove_subject import remove_subject as remove_subject
    from uniattack_data.stages.report import report as report
    from uniattack_data.stages.run import run as run
    from uniattack_data.stages.score import score as score
    from uniattack_data.stages.train import train_detector as train_detector
    from uniattack_data.stages.weights import download_weights as download_weights
    from uniattack_data.stages.weights import import_weights as import_weights
    from uniattack_data.stages.weights import list_weights as list_weights
    from uniattack_data.stages.weights import verify_weights as verify_weights
    from uniattack_data.stages.weights_check import check_weights as check_weights

# Read when torch loads. Its threads would spin for so long that one busy core made training 30 times slower.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

_STAGES = {
    "audit": "audit",
    "compare_detectors": "compare",
    "contact_sheet": "contact_sheet",
    "demo": "demo",
    "draw_people": "demo",
    "export": "export",
    "FaceCrops": "face_crops",
    "forge": "forge",
    "ingest": "ingest",
    "list_methods": "overview",
    "status": "overview",
    "predict": "predict",
    "protocols": "protocols",
    "remove_subject": "remove_subject",
    "report": "report",
    "run": "run",
    "score": "score",
    "train_detector": "train",
    "download_weights": "weights",
    "import_weights": "weights",
    "list_weights": "weights",
    "verify_weights": "weights",
    "check_weights": "weights_check",
}
if not TYPE_CHECKING:
    __all__ = ["BuildError", *_STAGES]

    def __getattr__(name: str) -> Any:
        # Stages load on first use, which keeps `uad-build --help` quick.
        if name not in _STAGES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.stages.{_STAGES[name]}"), name)
