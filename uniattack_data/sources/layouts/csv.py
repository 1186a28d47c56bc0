"""Any corpus, described by a table: a line a video, with its path, subject and method."""

import re
from collections import defaultdict
from pathlib import Path

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import key_of, relative, resolved, slug
from uniattack_data.core.records import COPIED, DIGITAL, FAMILIES, LIVE, Family, MediaKind
from uniattack_data.sources.kinds import ATTACK_KIND, LIVE_KIND, kind_of, not_live_word
from uniattack_data.sources.labels import LABEL_HEADINGS
from uniattack_data.sources.list_names import parse_listed, without_personal_digits
from uniattack_data.sources.listing import NOBODY, Layout, Listing, listed_in
from uniattack_data.sources.lists import PATH_HEADINGS
from uniattack_data.sources.spreadsheet import Line, read_lines
from uniattack_data.sources.subject_sheet import SUBJECT_HEADINGS, SheetRow, loosely, sheet_row
from uniattack_data.sources.tree import MOST_ENTRIES, Source, SourceClip, is_picture, is_video, picture_kind

TABLE_NAME = "videos.csv"
HEADINGS = SUBJECT_HEADINGS | {
    **dict.fromkeys(PATH_HEADINGS, "path"),
    **dict.fromkeys(("attack", "attack_type"), "method"),
    "donor_subject": "donor",
}
KIND_COLUMNS = ("method", "family", "label")
OWN_COLUMNS = ("path", "donor", *KIND_COLUMNS)
UNKNOWN_PERSON = ("?", "unknown")
SUGGESTS_LABEL = re.compile(
    r"spoof|fake|attack|print|replay|mask|screen|swap|class|type|target|live|real|label"
)
NUMBER = re.compile(r"[-+]?[\d.,_]+|true|false")


def read(source: Source, listing: Listing) -> None:
    table = _table_of(source)
    if table is None:
        raise BuildError(f"{source.path} is neither a CSV file nor a folder with {TABLE_NAME}.")
    listing.source = table
    try:
        lines = read_lines(table, ("path",), HEADINGS, MOST_ENTRIES)
    except BuildError as error:
        hint = "" if table == source.path else " (or give another --layout, to pass over the file)"
        raise BuildError(f"{str(error).removesuffix('.')}{hint}.") from error
    labelled = any(column in line.cells for line in lines for column in KIND_COLUMNS)
    labelled = labelled or _name_label_column(lines)
    if not labelled:
        _refuse_hidden_labels(lines)
    varying = _people(lines, listing)
    seen: dict[Path, dict[str, str]] = {}
    for line in lines:
        path = resolved(line.cells["path"].replace("\\", "/"), table.parent)
        if seen.setdefault(path, line.cells) is line.cells:
            _add(line, path, varying, labelled, listing)
        elif seen[path] != line.cells:
            raise BuildError(f"{line.where} contradicts an earlier line about the same file.")


def _add(line: Line, path: Path, varying: set[str], labelled: bool, listing: Listing) -> None:
    method, family = _kind(line) if labelled else (LIVE, FAMILIES[0])
    subject, donor = _person(line, "subject"), _person(line, "donor")
    if "subject" not in line.cells and family not in DIGITAL:
        raise BuildError(
            f"{line.where} names no subject: give one in a 'subject' column, or ? if it is unknown."
        )
    split = sheet_row(line).split if subject == NOBODY else None
    if donor and family not in DIGITAL:
        raise BuildError(f"{line.where} gives a donor, which only a deepfake or adversarial video has.")
    full_name = relative(path, listing.source.parent)
    name = without_personal_digits(full_name) if parse_listed(full_name) else full_name
    kind: MediaKind = "frames" if path.is_dir() else picture_kind(path) if is_picture(path.name) else "video"
    problem = ""
    if not path.exists():
        problem = f"There is no such file (line {line.number} of {listing.source.name})."
    elif kind == "video" and not (is_video(path.name) or is_picture(path.name)):
        problem = f"It is not a video or picture (line {line.number} of {listing.source.name})."
    columns = sorted(varying & line.cells.keys())
    tags = tuple(f"{column}={'_'.join(line.cells[column].casefold().split())}" for column in columns)
    tags += (listed_in(split),) if split else ()
    # A relabelled video is a new one, so that nothing made under its old label stays.
    known_as = f"csv/{key_of(full_name, subject, donor, family, method)}/{Path(name).name}"
    clip = SourceClip(str(path), name, kind)
    listing.add(clip, subject, method, family, donor=donor, tags=tags, known_as=known_as, problem=problem)


def _person(line: Line, column: str) -> str:
    name = line.cells.get(column, NOBODY)
    return NOBODY if name.casefold() in UNKNOWN_PERSON else name


def _kind(line: Line) -> tuple[str, Family]:
    label, typed_family = (line.cells.get(name, "").casefold() for name in ("label", "family"))
    # A number could be either way round, so it is never read.
    label = "" if NUMBER.fullmatch(label) else label
    typed = line.cells.get("method") or label or typed_family
    if not typed:
        raise BuildError(
            f"{line.where} does not say what the video is: give a 'method', such as live or print."
        )
    known = kind_of(slug(typed))
    method = LIVE if known == LIVE_KIND else slug(typed).lower()
    if typed_family and typed_family not in FAMILIES:
        raise BuildError(f"{line.where}: family '{typed_family}' is not one of {', '.join(FAMILIES)}.")
    # Names in other scripts would all become one, and the rest are taken by controls and simulated attacks.
    usable = typed.isascii() and method != "control" and not method.startswith("sim-")
    said = known.family if known and known != ATTACK_KIND else typed_family if usable else ""
    if (family := next((family for family in FAMILIES if family == said), None)) is None:
        raise BuildError(
            f"{line.where}: method '{typed}' is not one of {', '.join(COPIED)}; for another attack, "
            "name it in Latin letters and give its 'family' as physical, deepfake or adversarial."
        )
    live = {method == LIVE, family == LIVE, *([kind_of(label) == LIVE_KIND] if label else [])}
    if typed_family not in ("", family) or len(live) > 1:
        raise BuildError(f"{line.where}: its method, family and label contradict each other.")
    return method, family


def _people(lines: list[Line], listing: Listing) -> set[str]:
    """Describe each person. Returns the columns that differ between one person's videos."""
    said: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    spellings: dict[str, str] = {}
    for line in lines:
        subject = _person(line, "subject")
        for name in filter(None, (subject, _person(line, "donor"))):
            if (other := spellings.setdefault(loosely(name), name)) != name:
                raise BuildError(
                    f"{line.where}: '{name}' and '{other}' look like one person: spell them alike."
                )
        row, earlier = sheet_row(line, OWN_COLUMNS), listing.sheet.get(subject, SheetRow())
        if subject == NOBODY:
            if row.consent is False:
                raise BuildError(f"{line.where} refuses consent for nobody by name: delete the line.")
            continue
        if len({row.split, earlier.split} - {None}) > 1 or len({row.consent, earlier.consent} - {None}) > 1:
            raise BuildError(f"{line.where} contradicts an earlier line about '{subject}'.")
        listing.sheet[subject] = row.over(earlier)
        for name, value in row.attributes.items():
            said[subject][name].add(value)
    varying = {name for columns in said.values() for name, values in columns.items() if len(values) > 1}
    for row in listing.sheet.values():
        for name in varying:
            row.attributes.pop(name, None)
    return varying


def _name_label_column(lines: list[Line]) -> bool:
    """Take any column that tells live rows from others in words for the label, and say if there is one."""
    live = {
        column
        for line in lines
        for column, cell in line.cells.items()
        if column not in ("subject", "path", "donor") and kind_of(cell) == LIVE_KIND
    }
    for line in lines if len(live) == 1 else ():
        line.cells["label"] = line.cells.pop(next(iter(live)), "")
    return len(live) == 1


def _refuse_hidden_labels(lines: list[Line]) -> None:
    """A table without methods lists live videos, unless something in it says otherwise."""
    for line in lines:
        for name, cell in line.cells.items():
            named = name in LABEL_HEADINGS or SUGGESTS_LABEL.search(name)
            telling = not_live_word(cell, line.cells.get("subject", "")) or kind_of(cell)
            if name != "subject" and (named or telling):
                raise BuildError(f"{line.where} may not be live, by its '{name}': add a 'method' column.")


def _table_of(source: Source) -> Path | None:
    if not source.path.is_dir():
        return source.path if source.path.is_file() else None
    return next((path for path in sorted(source.path.iterdir()) if path.name.lower() == TABLE_NAME), None)


LAYOUT = Layout(read, lambda source: source.path.is_dir() and _table_of(source) is not None, is_list=True)
