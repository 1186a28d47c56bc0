"""The CSV files that a build writes and reads back."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from uniattack_data.errors import BuildError, invalid
from uniattack_data.files import atomic, relative, resolved

Row = TypeVar("Row")

# A spreadsheet runs text that starts with one of these, unless an apostrophe comes first.
ESCAPED_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a table whose paths are relative to its own folder."""
    folder = path.parent.resolve()
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(_cell(column, folder) for column in columns)
        writer.writerows([_cell(row.get(column), folder) for column in columns] for row in rows)


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as stream:
        try:
            lines = [[cell.removeprefix("'") for cell in line] for line in csv.reader(stream) if any(line)]
            return [dict(zip(lines[0], line, strict=True)) for line in lines[1:]]
        except (ValueError, csv.Error) as error:
            raise BuildError(f"{path} is not the comma-separated UTF-8 table that was written.") from error


def write_records(path: Path, kind: type[Any], records: Iterable[Any]) -> None:
    write_rows(path, [field.name for field in fields(kind)], map(vars, records))


def read_records(path: Path, kind: type[Row]) -> list[Row]:
    folder = path.parent.resolve()
    return [from_cells(kind, row, folder, path) for row in read_rows(path)]


def to_cells(record: Any, folder: Path) -> dict[str, Any]:
    return {
        name: relative(value, folder) if isinstance(value, Path) else value
        for name, value in vars(record).items()
    }


def from_cells(kind: type[Row], cells: Mapping[str, Any], folder: Path, origin: Path) -> Row:
    adapter, optional, paths, tuples = _layout(kind)  # type: ignore[arg-type]
    values = {name: None if name in optional and cell == "" else cell for name, cell in cells.items()}
    values |= {name: resolved(cells[name], folder) for name in paths if values.get(name)}
    values |= {name: cells[name].split() for name in tuples if isinstance(values.get(name), str)}
    try:
        return adapter.validate_python(values)
    except ValidationError as error:
        raise invalid(f"A row of {origin}", error) from error


@cache
def _layout(kind: type[Any]) -> tuple[TypeAdapter[Any], set[str], set[str], set[str]]:
    def typed(word: str) -> set[str]:
        return {field.name for field in fields(kind) if word in str(field.type)}

    return TypeAdapter(kind), typed("None"), typed("Path"), typed("tuple")


def _cell(value: Any, folder: Path) -> Any:
    if isinstance(value, Path):
        value = relative(value, folder)
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    return f"'{value}" if isinstance(value, str) and value.startswith(ESCAPED_STARTS) else value
