"""The CSV files that a build writes and reads back."""

import csv
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache, lru_cache
from pathlib import Path
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from uniattack_data.core.errors import BuildError, invalid
from uniattack_data.core.files import atomic, relative, resolved

# A spreadsheet runs text that starts with one of these, unless an apostrophe comes first.
ESCAPED_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
# A writer returns what its stream returns. Ending lines with both characters has it quote either.
_as_line: Callable[[Iterable[Any]], str] = csv.writer(
    SimpleNamespace(write=str), lineterminator="\r\n"
).writerow


def line_of(values: Iterable[Any], folder: Path) -> str:
    """One row of a table in `folder`, to which its paths are made relative."""
    return _as_line([_cell(value, folder) for value in values])[:-2] + "\n"


def write_lines(path: Path, columns: Sequence[str], lines: Iterable[str]) -> None:
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8") as stream:
        stream.write(line_of(columns, path.parent))
        stream.writelines(lines)


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    folder = path.parent.resolve()
    write_lines(path, columns, (line_of(map(row.get, columns), folder) for row in rows))


def read_rows(path: Path) -> list[dict[str, str]]:
    return list(_rows(path))


def _rows(path: Path) -> Iterator[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as stream:
        try:
            # A spreadsheet may have saved it again with its own separator. No heading of ours holds one.
            separator = max(",;\t", key=stream.readline().count)
            stream.seek(0)
            lines = (
                [cell.removeprefix("'") for cell in line] if "'" in text else line
                for line in csv.reader(stream, delimiter=separator)
                if (text := "".join(line))
            )
            heading = next(lines, [])
            yield from (dict(zip(heading, line, strict=True)) for line in lines)
        except (ValueError, csv.Error) as error:
            raise BuildError(f"{path} is not the UTF-8 table that was written.") from error


def write_records(path: Path, kind: type[Any], records: Iterable[Any]) -> None:
    write_rows(path, [field.name for field in fields(kind)], map(vars, records))


def read_records[Row](path: Path, kind: type[Row]) -> list[Row]:
    folder = path.parent.resolve()
    return [from_cells(kind, row, folder, path) for row in _rows(path)]


def to_cells(record: Any, folder: Path) -> dict[str, Any]:
    return {
        name: _relative(value, folder) if isinstance(value, Path) else value
        for name, value in vars(record).items()
    }


def from_cells[Row](kind: type[Row], cells: Mapping[str, Any], folder: Path, origin: Path) -> Row:
    adapter, optional, paths, tuples = _layout(kind)  # type: ignore[arg-type]
    values = dict(cells)
    for name in optional:
        if values.get(name) == "":
            values[name] = None
    for name in paths:
        if text := values.get(name):
            values[name] = _resolved(text, folder)
    for name in tuples:
        if isinstance(text := values.get(name), str):
            values[name] = text.split()
    try:
        return adapter.validate_python(values)
    except ValidationError as error:
        raise invalid(f"A row of {origin}", error) from error


@cache
def _layout(kind: type[Any]) -> tuple[TypeAdapter[Any], set[str], set[str], set[str]]:
    def typed(wanted: type) -> set[str]:
        """The fields of that type, or of a union with it."""
        hints = get_type_hints(kind).items()
        return {name for name, hint in hints if wanted in {get_origin(t) or t for t in _members(hint)}}

    return TypeAdapter(kind), typed(NoneType), typed(Path), typed(tuple)


def _members(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if isinstance(hint, UnionType) else (hint,)


# Paths are most of the cost of a large table, and the rows share few folders.
_resolved_folder = lru_cache(256)(resolved)


@lru_cache(256)
def _relative_folder(parent: str, folder: Path) -> str:
    return f"{relative(Path(parent), folder)}/".removeprefix("./")


def _resolved(text: str, folder: Path) -> Path:
    parent, _, name = text.rpartition("/")
    return _resolved_folder(parent, folder) / name if parent and name != ".." else resolved(text, folder)


def _relative(path: Path, folder: Path) -> str:
    parent, _, name = str(path).rpartition(os.sep)
    return (
        _relative_folder(parent, folder) + name if parent and path.is_absolute() else relative(path, folder)
    )


def _cell(value: Any, folder: Path) -> Any:
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, Path):
        value = _relative(value, folder)
    elif isinstance(value, tuple):
        value = " ".join(map(str, value))
    return f"'{value}" if isinstance(value, str) and value.startswith(ESCAPED_STARTS) else value
