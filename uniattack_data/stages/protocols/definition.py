"""Protocols as data: the YAML that says which frames each split holds."""

import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from uniattack_data.core.errors import BuildError, validated
from uniattack_data.core.files import key_of, slug
from uniattack_data.core.options import OneOrMany, Section
from uniattack_data.core.records import SPLIT_WORDS, SPLITS, Split
from uniattack_data.core.yaml_files import read_yaml
from uniattack_data.store.manifests import ExpectedCheck, check_protocol_name

SHIPPED = Path(__file__).parent / "shipped"
STYLES = ("strict", "paper")
EACH = "$each"
ANY = "any"

Word = Annotated[str, AfterValidator(lambda text: text.strip().casefold())]
Conditions = dict[
    Annotated[str, AfterValidator(lambda name: re.sub(r"[\s_-]+", "_", name.casefold()))], OneOrMany[Word]
]


def _splits(value: Any) -> Any:
    words = [str(word).casefold() for word in (value if isinstance(value, list) else [value])]
    return list(SPLITS) if words == ["all"] else [SPLIT_WORDS.get(word, word) for word in words]


def _share(value: Any) -> float:
    if not re.fullmatch(r"\d*\.?\d+|\d+/0*[1-9]\d*", str(value)):
        raise ValueError("give a share such as 0.5 or 5/6")
    return float(Fraction(value))


Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]


class Draw(Section, frozen=True):
    """Some frames of some samples. A split is the union of its draws."""

    methods: OneOrMany[Word] = Field(min_length=1)
    except_: OneOrMany[Word] = Field(default=[], alias="except")
    people: Annotated[list[Split] | None, BeforeValidator(_splits)] = None  # None is the split's own
    where: Conditions = Field(default={})
    where_not: Conditions = Field(default={})
    imported: bool | None = None
    part: tuple[Share, Share] | None = None
    frames: int | None = Field(default=None, ge=1)  # None is every key frame

    @model_validator(mode="after")
    def _part_runs_forwards(self) -> Self:
        if self.part and self.part[0] >= self.part[1]:
            raise ValueError("part must start before it ends")
        return self

    def given(self, value: str) -> Draw:
        def filled(words: list[str]) -> list[str]:
            return [value if word == EACH else word for word in words]

        changes: dict[str, Any] = {"methods": filled(self.methods), "except_": filled(self.except_)}
        for name in ("where", "where_not"):
            changes[name] = {column: filled(words) for column, words in getattr(self, name).items()}
        return self.model_copy(update=changes)


class Protocol(Section, frozen=True):
    description: str = ""
    for_each: Word = ""
    every_method: bool = False
    expected: OneOrMany[ExpectedCheck] = Field(default=[])
    train: OneOrMany[Draw]
    dev: OneOrMany[Draw]
    test: OneOrMany[Draw]

    @property
    def draws(self) -> dict[Split, list[Draw]]:
        return {"train": self.train, "dev": self.dev, "test": self.test}

    def given(self, name: str, value: str) -> tuple[str, Protocol]:
        """The name and the protocol for one value of `for_each`."""
        changes: dict[str, Any] = {"description": self.description.replace(EACH, value), "for_each": ""}
        changes |= {str(split): [draw.given(value) for draw in draws] for split, draws in self.draws.items()}
        word = slug(value).lower() + ("" if value.isascii() else f"-{key_of(value)[:6]}")
        return name.replace(EACH, word), self.model_copy(update=changes)


def read_protocols(style: str | None, asked: Sequence[str | Path]) -> tuple[dict[str, Protocol], set[str]]:
    """The protocols of a style and of the shipped sets or files asked for, and which are the user's own."""
    if style is not None and style.lower() not in STYLES:
        raise BuildError(f"Unknown style '{style}': use {' or '.join(STYLES)}.")
    protocols: dict[str, Protocol] = {}
    own = set()
    for path in dict.fromkeys(map(_path, [style or STYLES[0], *asked] if style or not asked else asked)):
        for name, protocol in _read(path).items():
            if protocols.setdefault(name, protocol) is not protocol:
                raise BuildError(f"Two protocols are named '{name}': write them to different --out folders.")
            own |= set() if path.parent == SHIPPED else {name}
    return protocols, own


def _path(asked: str | Path) -> Path:
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = shipped.get(str(asked).lower(), Path(asked).expanduser())
    if not path.is_file():
        raise BuildError(f"Unknown protocol '{asked}': give a YAML file, or one of {', '.join(shipped)}.")
    return path


def _read(path: Path) -> dict[str, Protocol]:
    content = read_yaml(path)
    if not isinstance(content, dict) or not content or content.keys() & set(SPLITS):
        raise BuildError(f"{path} holds no protocol: start with its name, and put train, dev and test below.")
    protocols = {}
    for name, definition in zip(map(str.lower, content), content.values(), strict=True):
        check_protocol_name(name.replace(EACH, "x"))
        protocols[name] = validated(Protocol, definition, f"Protocol {name} of {path}")
        if bool(protocols[name].for_each) != (EACH in name):
            raise BuildError(
                f"Protocol {name} of {path} needs both for_each and {EACH} in its name, or neither."
            )
    return protocols
