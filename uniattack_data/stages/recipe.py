"""A whole build, described in YAML and checked before any work starts."""

from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, Field, ValidationError, field_validator

from uniattack_data import methods as registry
from uniattack_data.errors import BuildError, invalid
from uniattack_data.faces.packs import MTCNN
from uniattack_data.methods.base import Perturbation
from uniattack_data.stages.forge.options import ForgeOptions
from uniattack_data.stages.forge.targets import NEEDS_VICTIM, check_victim_name
from uniattack_data.stages.protocols import DEFAULT_CROP, PROTOCOLS
from uniattack_data.stages.train import DEFAULT_BATCH_SIZE, DEFAULT_EPOCHS, DEFAULT_MODEL
from uniattack_data.weights.timm_models import timm_model


class Section(BaseModel, frozen=True, extra="forbid"):
    @field_validator("methods", "victims", "protocols", mode="before", check_fields=False)
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) and cls is not Recipe else value


class IngestSection(Section, frozen=True):
    layout: Literal["plain"] = "plain"
    faces: str | None = None
    seed: int | None = None
    key_frames: int | None = Field(default=None, ge=1)


class ForgeSection(ForgeOptions, Section, frozen=True):
    methods: list[str] | None = None  # None is every method that can run


class ProtocolsSection(Section, frozen=True):
    style: Literal["strict"] = "strict"
    methods: list[str] = []
    simulated: bool = False
    crop_size: int = DEFAULT_CROP.size
    crop_margin: float = DEFAULT_CROP.margin


class TrainSection(Section, frozen=True):
    protocols: list[str] | None = None  # None is every protocol that was written
    model: str = DEFAULT_MODEL
    epochs: int = Field(default=DEFAULT_EPOCHS, ge=1)
    batch_size: int = Field(default=DEFAULT_BATCH_SIZE, ge=2)
    pretrained: bool = True
    seed: int = Field(default=0, ge=0)


class Recipe(Section, frozen=True):
    source: Path
    dataset: Path = Path("dataset")
    manifests: Path = Path("manifests")
    runs: Path = Path("runs")
    ingest: IngestSection = IngestSection()
    forge: ForgeSection = ForgeSection()
    protocols: ProtocolsSection = ProtocolsSection()
    train: TrainSection = TrainSection()

    def check(self) -> None:
        """Fail now on what would otherwise fail hours in."""
        methods = registry.configure(self.forge.methods or registry.method_names(), self.forge.settings)
        for method in methods if self.forge.methods else ():
            if isinstance(method, Perturbation) and self.ingest.faces == MTCNN and not self.forge.victims:
                raise BuildError(f"{method.name} needs {NEEDS_VICTIM}.")
            method.weights()
        for victim in self.forge.victims:
            check_victim_name(victim)
        DEFAULT_CROP.checked(self.protocols.crop_size, self.protocols.crop_margin)
        for name in self.train.protocols or ():
            if name.lower() not in PROTOCOLS:
                raise BuildError(f"Unknown protocol '{name}': use {', '.join(PROTOCOLS)}.")
        if self.train.protocols != []:
            timm_model(self.train.model, self.train.pretrained)


class _Loader(yaml.SafeLoader):
    """YAML's own rules would drop a repeated key in silence, and read the folder 007 as the number 7."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        names = [key.value for key, _ in node.value]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise yaml.MarkedYAMLError(problem=f"'{repeated}' is given twice", problem_mark=node.start_mark)
        return {name: value for name, value in mapping.items() if value is not None}


for _tag in ("int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", yaml.SafeLoader.construct_yaml_str)  # type: ignore[type-var]


def read_recipe(path: Path) -> Recipe:
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        raise BuildError(f"{path} is not valid YAML ({' '.join(str(error).split())}).") from error
    if not isinstance(content, dict):
        raise BuildError(f"{path} is not a recipe: it needs at least `source: FOLDER`.")
    try:
        return Recipe.model_validate(content)
    except ValidationError as error:
        raise invalid(f"The recipe {path}", error) from error
