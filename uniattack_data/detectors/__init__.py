"""Detectors, found by name: one file each in `models`, another package's entry point, or any timm model."""

import difflib
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint
from typing import TYPE_CHECKING, Any

from uniattack_data.core.errors import BuildError, validated
from uniattack_data.core.plugins import discover

if TYPE_CHECKING:
    from uniattack_data.detectors.base import Detector

ENTRY_POINT_GROUP = "uniattack_data.detectors"


@cache
def _entries() -> dict[str, EntryPoint]:
    return discover(ENTRY_POINT_GROUP, "DETECTOR", f"{__name__}.models")


def detector_names() -> list[str]:
    return sorted(_entries())


def detector_class(name: str) -> type[Detector]:
    if name.lower() in _entries():
        return _entries()[name.lower()].load()
    import timm

    from uniattack_data.detectors.models._timm import timm_detector

    if not timm.is_model(name.removeprefix("timm/")):
        close = difflib.get_close_matches(name.lower(), [*_entries(), *timm.list_models()], n=1)
        hint = f"did you mean '{close[0]}'?" if close else f"use a timm name, {', '.join(detector_names())}."
        raise BuildError(f"There is no model named '{name}': {hint}")
    return timm_detector(name)


def configure(name: str, settings: Mapping[str, Any] | None = None) -> Detector:
    return validated(detector_class(name), settings or {}, f"A setting of {name}")
