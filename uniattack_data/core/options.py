"""A command's options, declared once for the command line, the Python function, recipes and content keys."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator
from pydantic.fields import FieldInfo

from uniattack_data.core.errors import BuildError, validated


@dataclass(frozen=True)
class Flag:
    """How a field is typed on the command line, where that is not simply --field-name."""

    name: str = ""
    metavar: str | None = None
    argument: bool = False  # given by position
    hidden: bool = False  # left out of --help
    required: bool = False  # though Python has a default
    parse: Callable[[list[str]], Any] | None = None  # turns the repeated flag's texts into the value


class Unkeyed:
    """Marks a setting that `Section.keyed` leaves out: it changes nothing, or is keyed another way."""


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | range) else [value]


Item = TypeVar("Item")
OneOrMany = Annotated[list[Item], BeforeValidator(_as_list)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
NameOrPath = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)

DatasetFolder = Annotated[UserPath, Field(description="The dataset's folder.")]
ItsDataset = Annotated[
    UserPath | None, Field(description="The dataset's folder. [default: the one that the manifests name]")
]
ItsManifests = Annotated[
    UserPath | None,
    Field(description="The folder that protocols wrote. [default: the dataset's, or manifests]"),
]
Workers = Annotated[int | None, Field(ge=1, description="Worker processes. [default: one a core, up to 16]")]
Device = Annotated[str, Field(description="auto, cpu, cuda or cuda:N.")]
FacesName = Annotated[
    NameOrPath | None,
    Field(
        description="An insightface pack by name or folder, mtcnn, or an ONNX recogniser for mtcnn. "
        "[default: buffalo_l, else mtcnn]"
    ),
]
RayAddress = Annotated[
    str | None,
    Field(description="Run on this Ray cluster, or on a new one with local."),
    Flag(metavar="ADDRESS"),
]
LiveLabel = Annotated[
    int | None,
    Field(ge=0, le=1, description="The label that means live. [default: as the names show, else 0]"),
    Flag(metavar="0|1"),
]
MaxBpcer = Annotated[
    float,
    Field(ge=0, le=1, description="Raise the threshold until at most this share of dev's live is flagged."),
]
WeightPaths = Annotated[OneOrMany[UserPath], Field(description="A weights file, or a folder of them.")]


class Section(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True):
    """Settings whose names may be typed in any case: a part of a YAML file, or of a command's options."""

    @model_validator(mode="before")
    @classmethod
    def _in_lower_case(cls, value: Any) -> Any:
        return {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else value

    @classmethod
    def checked(cls, **values: Any) -> Self:
        return validated(cls, values, "An option")

    def keyed(self, section: type[Section]) -> dict[str, Any]:
        """The values of `section`'s fields, defaults included, that go into a content key."""
        names = {name for name, field in section.model_fields.items() if Unkeyed not in field.metadata}
        return self.model_dump(mode="json", include=names)


class Options(Section, frozen=True):
    """All that a command takes. A field's description is its help and its documentation."""

    positional: ClassVar[tuple[str, ...]] = ()  # what the Python function takes by position, in order

    replace: Annotated[bool, Flag(hidden=True)] = Field(False, description="Allow replacing finished work.")

    @classmethod
    def fields(cls) -> dict[str, FieldInfo]:
        """By the names that callers use, with those that go by position first."""
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        return {name: fields[name] for name in cls.positional} | fields


def flag_of(field: FieldInfo) -> Flag:
    return next((item for item in reversed(field.metadata) if isinstance(item, Flag)), Flag())


def takes[Result](kind: type[Options]) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Give a function of one `kind` the fields as its arguments. Its own keywords follow them."""

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        own = list(inspect.signature(function).parameters.values())[1:]
        fields = kind.fields()
        signature = inspect.Signature([*(_parameter(kind, name) for name in fields), *own])

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Result:
            passed_on = {p.name: keywords.pop(p.name) for p in own if p.name in keywords}
            by_position = signature.bind_partial(*arguments).arguments
            return function(kind.checked(**by_position, **keywords), **passed_on)

        described = (f"    {name}: {field.description}" for name, field in fields.items())
        call.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Args:", *described])
        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate


def _parameter(kind: type[Options], name: str) -> inspect.Parameter:
    field, parameter = kind.fields()[name], inspect.Parameter
    return parameter(
        name,
        parameter.POSITIONAL_OR_KEYWORD if name in kind.positional else parameter.KEYWORD_ONLY,
        default=parameter.empty if field.is_required() else field.default,
        annotation=field.annotation,
    )


def assignment(typed: str, form: str) -> tuple[str, str]:
    """The name and value of one `--set`, which must have the `form` that the error shows."""
    name, equals, value = map(str.strip, typed.partition("="))
    owner, _, key = name.rpartition(".")
    if not (equals and key and (owner or form.startswith("["))):
        raise BuildError(f"--set {typed} is not of the form {form}.")
    return name, value
