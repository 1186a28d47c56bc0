"""YAML as people write it."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from uniattack_data.core.errors import BuildError, validated

MOST_BYTES = 1_000_000
MOST_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    """YAML's own rules would drop a repeated key in silence, and read the folder 007 as the number 7."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be a word", problem_mark=key.start_mark)
            if key.value.lower() in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value.lower())
        mapping = super().construct_mapping(node, deep)
        return {str(name): value for name, value in mapping.items() if value is not None}


for _tag in ("int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", yaml.SafeLoader.construct_yaml_str)  # type: ignore[type-var]


def read_model[Model: BaseModel](path: Path, kind: type[Model], name: str, least: str) -> Model:
    """A file that holds one `kind`. Errors call it by `name`, and say the `least` that it needs."""
    if not isinstance(content := read_yaml(path), dict):
        raise BuildError(f"{path} is not a {name}: it needs at least {least}.")
    return validated(kind, content, f"The {name} {path}")


def read_yaml(path: Path) -> Any:
    """Every value is text, for the model that it is checked against to convert."""
    if path.stat().st_size > MOST_BYTES:
        raise BuildError(f"{path} is past the limit of {MOST_BYTES:,} bytes.")
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise BuildError(f"{path} is not valid YAML ({' '.join(str(error).split())}).") from error
    # Aliases can make a small file endless.
    values = [content]
    for value in values:
        values += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if len(values) > MOST_VALUES:
            raise BuildError(f"{path} is past the limit of {MOST_VALUES:,} values.")
    return content
