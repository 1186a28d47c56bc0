"""A method with its settings, under a name. A name stands for one such recipe."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from uniattack_data import methods as registry
from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import read_json
from uniattack_data.core.records import COPIED, FAMILIES, Sample
from uniattack_data.core.taxonomy import CATEGORIES
from uniattack_data.methods.base import Generator, Method, Perturbation
from uniattack_data.methods.victim_specs import Target
from uniattack_data.stages.forge.generators import files_of
from uniattack_data.stages.forge.options import ForgeOptions, ForgeSettings
from uniattack_data.stages.forge.targets import resolve_target
from uniattack_data.store.corpus import Corpus, OwedAttack
from uniattack_data.store.sample_files import RECIPE_PARTS
from uniattack_data.weights.files import Located

PIPELINE_VERSION = 1  # of aligning, blending, encoding and checking
NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,59}")
RESERVED = (*FAMILIES, *COPIED, *CATEGORIES, "paper", "control", "clue")


@dataclass(frozen=True)
class Weights:
    files: dict[str, Located] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, method: Method, given: list[Path]) -> Weights:
        files = files_of(method, given)
        return cls(files, method.weights() | {role: file.sha256 for role, file in files.items()})


@dataclass(frozen=True)
class Variant:
    attack: OwedAttack
    method: Method | None = None  # None copies the source through the same decoder and encoder
    target: Target | None = None
    weights: Weights = field(default_factory=Weights)
    options: dict[str, Any] = field(default_factory=dict)  # those of forge that go into the key
    replacing: bool = False  # whether samples of an earlier release are made again
    rechecking: bool = False  # whether swaps that were made without a recogniser are made again
    unresolved: tuple[str, ...] = ()  # the parts that a dry run cannot know without downloading

    @property
    def needs_donor(self) -> bool:
        impersonates = self.target is not None and self.target.goal == "impersonate"
        return impersonates or (self.method is not None and self.method.needs_donor)

    @property
    def versions(self) -> tuple[int, int]:
        return PIPELINE_VERSION, self.method.version if self.method else 0

    @cached_property
    def recipe(self) -> dict[str, Any]:
        method = self.method
        recipe = {
            "pipeline_version": PIPELINE_VERSION,
            "variant_of": self.attack.variant_of,
            "method_version": method.version if method else None,
            "most_attempts": method.attempts if method else 1,
            "settings": method.model_dump(mode="json") if method else {},
            "target": self.target.key if self.target else None,
            "weights": self.weights.hashes,
            "options": self.options,
        }
        return json.loads(json.dumps(recipe))  # as a record gives it back

    def accepts(self, sample: Sample) -> bool:
        """Whether a stored sample of this name can stand for one made now."""
        outdated = sample.versions < self.versions or (self.rechecking and sample.lacks_identity_check)
        return not self.difference(sample) and not (self.replacing and outdated)

    def difference(self, sample: Sample) -> str:
        """In what a stored sample of this name was made otherwise. Empty if in nothing."""
        if self.method is None or sample.record is None:
            return ""
        key = sample.recipe_key, sample.versions
        if key not in self._differences:
            self._differences[key] = self._compared(read_json(sample.record), sample.versions < self.versions)
        return self._differences[key]

    @cached_property
    def _differences(self) -> dict[object, str]:
        return {}

    def _compared(self, record: dict[str, Any], older: bool) -> str:
        assert self.method is not None
        for part, word in RECIPE_PARTS.items():
            stored = record.get(part) or None
            asked = self.recipe[part] or None
            if part in ("settings", "options", "weights"):
                # What one release had and another lacks, or gave another default, is nobody's choice.
                stored = stored or {}
                asked = asked or {}
                typed = self.method.model_fields_set if part == "settings" else set()
                names = typed | (set() if older and part == "settings" else stored.keys() & asked.keys())
                names |= {
                    name
                    for name in asked.keys() - stored.keys()
                    if part == "options" and _is_chosen(name, asked[name])
                }
                stored, asked = ([values.get(name) for name in sorted(names)] for values in (stored, asked))
            if stored != asked and part not in self.unresolved:
                return word
        return ""


def _is_chosen(option: str, value: Any) -> bool:
    return bool(value != ForgeSettings.model_fields[option].default)


def configured(options: ForgeOptions) -> list[Method]:
    """The methods asked for, checked before the dataset is touched."""
    methods = registry.configure((m for m in options.methods if isinstance(m, str)), options.method_settings)
    methods += [method for method in options.methods if isinstance(method, Method)]
    names = [method.name for method in methods]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise BuildError(f"{twice} is asked for twice: forge each in a call of its own, with a --name.")
    if options.name is not None:
        if len(methods) != 1:
            raise BuildError("--name goes with exactly one --method.")
        taken = options.name in (*RESERVED, *registry.method_names()) and options.name != names[0]
        if taken or not NAME.fullmatch(options.name):
            raise BuildError(
                f"--name {options.name} must be up to 60 Latin letters, digits and dashes, "
                "and not the name of another method or of a family."
            )
    return methods


def variants_of(methods: list[Method], options: ForgeOptions, corpus: Corpus) -> list[Variant]:
    """Find the methods' weights and victims. A dry run does not, since that may download them."""
    adversarial = any(isinstance(method, Perturbation) for method in methods)
    target = resolve_target(corpus, options) if adversarial else None
    variants = []
    for method in methods:
        name = options.name or method.name
        has_networks = isinstance(method, Generator | Perturbation)
        precision = {"precision": options.precision} if has_networks and options.precision != "auto" else {}
        variants.append(
            Variant(
                OwedAttack(name, method.family, method.name if name != method.name else "", method.category),
                method,
                target if isinstance(method, Perturbation) else None,
                Weights() if options.dry_run else Weights.of(method, options.weights),
                options.keyed(ForgeSettings) | precision,
                options.replace,
                corpus.settings.faces.recogniser is not None,
                ("target", "weights") if options.dry_run else (),
            )
        )
    used = {file.path for variant in variants for file in variant.weights.files.values()}
    for path in [] if options.dry_run else options.weights:
        if path.is_file() and path.absolute() not in used:
            raise BuildError(f"--weights {path} is not a file of these methods: see `uad-build weights`.")
    return variants


def refuse_taken_names(variants: list[Variant], samples: Iterable[Sample]) -> None:
    by_name = {variant.attack.name: variant for variant in variants}
    for sample in samples:
        variant = by_name.get(sample.method)
        if variant and sample.status == "ok" and not sample.copied and (word := variant.difference(sample)):
            raise BuildError(
                f"{sample.method} is already forged with other {word}: give --name to keep both, "
                "or --replace to replace it."
            )
