"""SOURCE/subjects.csv, and any other sheet of a source: attributes, splits and consent."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from uniattack_data.core.errors import BuildError
from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.records import SPLIT_WORDS, SUBJECT_COLUMNS, Split
from uniattack_data.sources.list_names import without_personal_digits
from uniattack_data.sources.spellings import spelling
from uniattack_data.sources.spreadsheet import MEANS_CONSENT, TITLE_LINES, Line, read_lines

SHEET_NAME = "subjects.csv"
MOST_LINES = 1_000_000
SUBJECT_HEADINGS = dict.fromkeys(("subject_id", "subjectid", "subjects"), "subject")
CONSENT_WORDS = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0", "withdrawn"), False),
}
IDENTIFYING_COLUMN = re.compile(
    r"mail|address|passport|signature|birth|contact|surname|postcode"
    r"|^((full|first|last|given|family|middle|real|legal|nick|user|person|subject|participant)_?)?name$"
    r"|^(cell|mobile|tele|home|work)?_?phone(_?(number|no))?$|^(mobile|tel|dob|ssn|iban|zip(_?code)?|street)$"
    r"|^(national|student|employee|staff|tax|insurance|social_security)_?(id|number|no)$|^id_(number|card)$"
)
IDENTIFYING_VALUE = re.compile(r"\S@\S+\.\w|https?://|^\+\d[\d ()-]{7,}$|^\(?\d{3}\)?[ -]\d{3}[ -]\d{4}$")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class SheetRow:
    split: Split | None = None
    consent: bool | None = None
    attributes: dict[str, str] = field(default_factory=dict)

    def over(self, other: SheetRow) -> SheetRow:
        """This row, with its gaps filled from the other. A refusal in either stands."""
        consent = other.consent if self.consent is None or other.consent is False else self.consent
        return SheetRow(self.split or other.split, consent, other.attributes | self.attributes)


def read_sheet(path: Path, subjects: Collection[str]) -> dict[str, SheetRow]:
    """Read the sheet, keyed by the subject that each row names."""
    lookalikes = lists_by_key((loosely(subject), subject) for subject in subjects)
    sheet: dict[str, SheetRow] = {}
    for line in read_lines(path, ("subject",), SUBJECT_HEADINGS, MOST_LINES):
        typed, row = line.cells["subject"], sheet_row(line)
        matches = [typed] if typed in subjects else lookalikes.get(loosely(typed), [typed])
        if len(matches) > 1:
            raise BuildError(f"{line.where}: '{typed}' could mean {' or '.join(sorted(matches))}.")
        if sheet.setdefault(matches[0], row) != row:
            raise BuildError(f"{line.where} contradicts an earlier line about '{typed}'.")
    return sheet


def sheet_in(folder: Path, besides: Path) -> Path | None:
    stem = Path(SHEET_NAME).stem
    named = sorted(p for p in folder.iterdir() if p.name.lower().startswith(f"{stem}.") and p.is_file())
    sheets = [path for path in named if path.name.lower() == SHEET_NAME]
    # Passing over one could pass over a refusal of consent.
    if len(sheets) > 1:
        raise BuildError(f"{folder} has both {sheets[0].name} and {sheets[1].name}: keep one.")
    if named and not sheets and named != [besides]:
        raise BuildError(f"{named[0]} cannot be read: save it as {SHEET_NAME}, in UTF-8.")
    return sheets[0] if sheets and sheets != [besides] else None


def consent_in(line: Line) -> bool | None:
    return _word(line, "consent", CONSENT_WORDS)


def harmless(attributes: Mapping[str, str]) -> dict[str, str]:
    """The attributes less those about consent, and those that say who somebody is."""
    return {
        name: value
        for name, value in attributes.items()
        if not (
            IDENTIFYING_COLUMN.search(name) or MEANS_CONSENT.search(name) or IDENTIFYING_VALUE.search(value)
        )
    }


def sheet_row(line: Line, not_attributes: Collection[str] = ()) -> SheetRow:
    own = (*SUBJECT_COLUMNS, "consent", *not_attributes)
    attributes = {name: cell.casefold() for name, cell in line.cells.items() if name not in own}
    return SheetRow(_word(line, "split", SPLIT_WORDS), consent_in(line), harmless(attributes))


def loosely(subject: str) -> str:
    """Spreadsheets drop leading zeros and add decimals, and people change case."""
    return subject.strip().casefold().removesuffix(".0").lstrip("0")


def _word[Value](line: Line, column: str, words: Mapping[str, Value]) -> Value | None:
    if (cell := line.cells.get(column)) is None:
        return None
    if cell.casefold() not in words:
        raise BuildError(f"{line.where}: {column} '{cell}' is not one of {', '.join(words)}.")
    return words[cell.casefold()]


@lru_cache(1 << 16)
def loose_spelling(name: str) -> str:
    """What a refusal goes by. It also drops accents and leading zeros, since too wide is the safe side."""
    text = unicodedata.normalize("NFD", spelling(without_personal_digits(name.strip()).removesuffix(".0")))
    return re.sub(r"[\u0300-\u036f,'’]|(?<!\d)0+(?=\d)", "", text)


def is_table(source: Path) -> bool:
    return source.suffix.lower() in TABLE_SUFFIXES and not source.is_dir()


def sheets_of(source: Path) -> list[Path]:
    """The files of a source that can hold answers. One that is not mounted has none."""
    folder = source.parent if is_table(source) or source.is_file() else source
    try:
        sheet = sheet_in(folder, besides=source)
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return []
    return [path for path in (source if is_table(source) else None, sheet) if path]


def read_consent(sheet: Path) -> dict[str, bool]:
    """Each person's answer, by their name as typed. A sheet with no such column says nothing."""
    if not _mentions_consent(sheet):
        return {}
    answers: dict[str, bool] = {}
    by_spelling: dict[str, tuple[str, bool]] = {}
    for line in read_lines(sheet, ("subject",), SUBJECT_HEADINGS, MOST_LINES):
        name, agreed = line.cells["subject"], consent_in(line)
        if agreed is not None:
            first, earlier = by_spelling.setdefault(loose_spelling(name), (name, agreed))
            if earlier != agreed:
                raise BuildError(f"{line.where} contradicts an earlier line about '{first}'.")
            answers[first] = agreed
    return answers


def _mentions_consent(sheet: Path) -> bool:
    """A glance at the opening, which spares every command reading a long table that has no answers."""
    if not sheet.is_file():
        return False
    with sheet.open("rb") as stream:
        opening = b"".join(stream.readline() for _ in range(TITLE_LINES))
    return bool(MEANS_CONSENT.search(opening.replace(b"\0", b"").decode("ascii", "replace")))
