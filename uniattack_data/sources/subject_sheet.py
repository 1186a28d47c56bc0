"""SOURCE/subjects.csv, as people save it: attributes, splits and consent."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from uniattack_data.dataset import SUBJECT_COLUMNS
from uniattack_data.errors import BuildError
from uniattack_data.records import Split

Value = TypeVar("Value")

SHEET_NAME = "subjects.csv"
SEPARATORS = ",;\t|"
SUBJECT_HEADINGS = ("subject", "subject_id", "subjects")
SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation", "eval"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
CONSENT_WORDS = {
    **dict.fromkeys(("yes", "y", "true", "1"), True),
    **dict.fromkeys(("no", "n", "false", "0", "withdrawn"), False),
}


@dataclass(frozen=True)
class SheetRow:
    split: Split | None = None
    consent: bool | None = None
    attributes: dict[str, str] = field(default_factory=dict)


def read_sheet(path: Path, subjects: Collection[str]) -> dict[str, SheetRow]:
    """Read the sheet, keyed by the folder that each row names."""
    try:
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
        heading, lines = _table(text, path)
    except (UnicodeDecodeError, csv.Error) as error:
        raise BuildError(f"{path} is not UTF-8 text: save it as CSV UTF-8.") from error
    lookalikes = defaultdict(list)
    for subject in subjects:
        lookalikes[_loosely(subject)].append(subject)
    sheet: dict[str, SheetRow] = {}
    for number, line in lines:
        where = f"{path}, line {number}"
        if any(line[len(heading) :]):
            raise BuildError(f"{where} has more cells than the heading.")
        cells = {name: cell for name, cell in zip(heading, line, strict=False) if name and cell}
        if "subject" not in cells:
            raise BuildError(f"{where} names no subject.")
        typed = cells["subject"]
        matches = [typed] if typed in subjects else lookalikes.get(_loosely(typed), [typed])
        if len(matches) > 1:
            raise BuildError(f"{where}: '{typed}' could mean {' or '.join(sorted(matches))}.")
        row = SheetRow(
            _word(cells, "split", SPLIT_WORDS, where),
            _word(cells, "consent", CONSENT_WORDS, where),
            {
                name: cell.casefold()
                for name, cell in cells.items()
                if name not in (*SUBJECT_COLUMNS, "consent")
            },
        )
        if sheet.setdefault(matches[0], row) != row:
            raise BuildError(f"{where} contradicts an earlier line about '{typed}'.")
    return sheet


def _table(text: str, path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Find the separator and the line that give a heading with a subject column."""
    tables = []
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        lines = [(reader.line_num, [cell.strip() for cell in line]) for line in reader]
        for position, (_, line) in enumerate(lines):
            heading = [re.sub(r"[\s_-]+", "_", cell.casefold()) for cell in line]
            heading = ["subject" if name in SUBJECT_HEADINGS else name for name in heading]
            if "subject" in heading:
                tables.append(
                    (heading, [row for row in lines[position + 1 :] if any(row[1]) and row[1] != line])
                )
    if not tables:
        raise BuildError(f"{path} has no heading with a 'subject' column.")
    heading, rows = max(tables, key=lambda table: sum(map(bool, table[0])))
    for name in filter(None, heading):
        if heading.count(name) > 1:
            raise BuildError(f"{path} has two columns named '{name}'.")
        if "consent" in name and "consent" not in heading:
            raise BuildError(f"{path} has a column '{name}': name it 'consent' if it holds yes and no.")
    return heading, rows


def _loosely(subject: str) -> str:
    """Spreadsheets drop leading zeros and add decimals, and people change case."""
    return subject.strip().casefold().removesuffix(".0").lstrip("0")


def _word(cells: Mapping[str, str], column: str, words: Mapping[str, Value], where: str) -> Value | None:
    if column not in cells:
        return None
    if cells[column].casefold() not in words:
        raise BuildError(f"{where}: {column} '{cells[column]}' is not one of {', '.join(words)}.")
    return words[cells[column].casefold()]
