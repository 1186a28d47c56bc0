"""The methods that can be forged, and what each lacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uniattack_data import methods as registry
from uniattack_data.core.errors import BuildError
from uniattack_data.core.options import takes
from uniattack_data.core.taxonomy import category_of
from uniattack_data.methods.base import Method
from uniattack_data.stages.forge.generators import files_of
from uniattack_data.stages.forge.options import MethodsOptions
from uniattack_data.stages.forge.targets import NEEDS_VICTIM
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.settings import FacePack


@dataclass(frozen=True)
class MethodInfo:
    name: str
    family: str
    summary: str
    lacks: str  # empty if it can run
    category: str = ""  # in core.taxonomy
    typed: str = ""  # what finds it, where that is a card's path

    @property
    def settings(self) -> dict[str, tuple[Any, str]]:
        """The default and the meaning of each."""
        fields = registry.method_class(self.typed or self.name.lower()).model_fields
        return {key: (field.default, field.description or "") for key, field in fields.items()}


@takes(MethodsOptions)
def list_methods(options: MethodsOptions) -> list[MethodInfo]:
    """Describe every method, or the one named. With a dataset, say what each lacks to run on it."""
    store = Dataset(options.dataset)
    names = [registry.normal_name(options.name)] if options.name else registry.method_names()
    return describe_methods(names, store.settings().faces if store.exists else None, has_victim=False)


def describe_methods(
    names: Sequence[str], pack: FacePack | None, has_victim: bool, weights: Sequence[Path] = ()
) -> list[MethodInfo]:
    infos = []
    for typed in names:
        name, family, summary = registry.outline(typed)
        category = category_of(name)
        if family == "adversarial":
            lacks = NEEDS_VICTIM if pack and not (has_victim or pack.recogniser) else ""
        else:
            method = registry.method_class(typed)()
            lacks = _missing_weights(method, weights)
            category = method.category or category
        infos.append(MethodInfo(name, family, summary, lacks, category, typed))
    return sorted(infos, key=lambda info: registry.FAMILIES.index(info.family))


def _missing_weights(method: Method, given: Sequence[Path]) -> str:
    try:
        files_of(method, given, download=False)
    except BuildError:
        return "its weights: see `uad-build weights`"
    return ""
