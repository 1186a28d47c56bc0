"""Detectors, found by name: one file each in `models`, another package's entry point, or any timm model."""

from __future__ import annotations

import difflib
import pkgutil
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from uniattack_data.errors import BuildError, invalid

if TYPE_CHECKING:
    from uniattack_data.detectors.base import Detector

ENTRY_POINT_GROUP = "uniattack_data.detectors"


@cache
def _entries() -> dict[str, EntryPoint]:
    entries = {entry.name.lower(): entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "models")]):
        if not module.name.startswith("_"):
            name = module.name.replace("_", "-")
            entries[name] = EntryPoint(name, f"{__name__}.models.{module.name}:DETECTOR", ENTRY_POINT_GROUP)
    return entries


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
    try:
        return detector_class(name).model_validate(settings or {})
    except ValidationError as error:
        raise invalid(f"A setting of {name}", error) from error
