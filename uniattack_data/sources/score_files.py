"""Score files: tables with a label and a score, and challenges' `path score` and `path label` lists."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.records import SPLIT_WORDS, Split
from uniattack_data.sources.kinds import KIND_OF_CODE, UNKNOWN_ATTACK
from uniattack_data.sources.labels import (
    ASK,
    LABEL_HEADINGS,
    Labelled,
    LabelledRow,
    label_column,
    label_lines,
    refuse_doubtful,
)
from uniattack_data.sources.lists import read_list
from uniattack_data.sources.spreadsheet import Line


class ScoreFiles(NamedTuple):
    """Rows with a `label` of 0 for live or 1 for an attack, and a finite `score`."""

    dev: list[dict[str, Any]]
    test: list[dict[str, Any]]
    labels: Labelled


def read_scores(
    dev: Path,
    test: Path,
    lists: Sequence[Path] = (),
    protocol: str | None = None,
    live_label: int | None = None,
) -> ScoreFiles:
    """Read dev's and test's scores. With `lists` of labels, the two files are `path score` lists."""
    known = _labels_by_path(lists)

    def lines_of(path: Path, split: Split) -> list[Line]:
        return _labelled(path, split, known, protocol) if lists else _with_labels(path)

    dev_lines = lines_of(dev, "dev")
    labels = label_lines([*dev_lines, *lines_of(test, "test")], live_label)
    if labels.assumed and labels.live_label == 1:
        raise BuildError(f"The labels are negative and positive, and either could be live: {ASK}.")
    refuse_doubtful(labels.rows)
    count = len(dev_lines)
    return ScoreFiles(_rows(dev, labels.rows[:count]), _rows(test, labels.rows[count:]), labels)


def _rows(path: Path, labelled: list[LabelledRow]) -> list[dict[str, Any]]:
    rows = []
    for row in labelled:
        assert row.kind is not None
        method = row.label if row.label in KIND_OF_CODE else (row.by_label or row.kind).method
        column = label_column(row.line.cells)
        cells = {name: cell.casefold() for name, cell in row.line.cells.items() if name != column}
        rows.append(
            {"method": "" if method == UNKNOWN_ATTACK else method}
            | cells
            | {"label": int(row.kind.is_attack), "score": _score(row.line)}
        )
    if len(found := {row["label"] for row in rows}) < 2:
        held = f"only {'attack' if 1 in found else 'live'} rows" if found else "no scores"
        raise BuildError(f"{path} holds {held}: error rates need both live and attack rows.")
    return rows


def _labels_by_path(paths: Sequence[Path]) -> dict[str, Line]:
    labels: dict[str, Line] = {}
    for line in (line for path in paths for line in read_list(path)):
        if labels.setdefault(line.cells["path"], line).cells != line.cells:
            raise BuildError(f"{line.where} gives {line.cells['path']} another label than before.")
    return labels


def _with_labels(path: Path) -> list[Line]:
    lines = read_list(path, ("score",))
    if lines and not lines[0].cells.keys() & {*LABEL_HEADINGS, "method", "family"}:
        raise BuildError(f"{lines[0].where} has no label: give --labels if its lines are `path score`.")
    return lines


def _labelled(path: Path, split: Split, labels: Mapping[str, Line], protocol: str | None) -> list[Line]:
    """A challenge's submission holds several protocols and splits, as in p1/dev/000001.jpg."""
    parts: dict[tuple[str, str], list[Line]] = {}
    for line in read_list(path, ("path", "score")):
        *_, above, folder, _ = ["", "", *line.cells["path"].lower().split("/")]
        parts.setdefault((above, SPLIT_WORDS[folder]) if folder in SPLIT_WORDS else ("", ""), []).append(line)
    protocols = {name for name, _ in parts} - {""}
    if protocol is None and len(protocols) > 1:
        raise BuildError(f"{path} holds several protocols ({some_of(protocols)}): choose with --protocol.")
    if protocol is not None and protocol.lower() not in protocols:
        raise BuildError(f"{path} holds no paths of protocol {protocol}.")
    parts = {key: lines for key, lines in parts.items() if protocol is None or key[0] == protocol.lower()}
    chosen: dict[str, Line] = {}
    in_split = (lines for (_, of), lines in parts.items() if of == split or len(parts) == 1)
    for line in chain.from_iterable(in_split):
        name = line.cells["path"]
        if name not in labels:
            raise BuildError(f"{line.where}: no --labels file names {name}.")
        if name in chosen:
            raise BuildError(f"{line.where} scores {name} a second time.")
        chosen[name] = replace(labels[name], cells=labels[name].cells | {"score": str(_score(line))})
    folders = {name.rpartition("/")[0] for name in chosen} - {""}
    if unscored := [name for name in labels if name not in chosen and name.rpartition("/")[0] in folders]:
        raise BuildError(f"{path} has no score for {some_of(unscored)}: it may be cut off.")
    return list(chosen.values())


def _score(line: Line) -> float:
    text = line.cells["score"].removeprefix("'").replace("−", "-")
    try:
        score = float(text.replace(",", "."))
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise BuildError(f"{line.where}: the score '{text}' is not a finite number.")
    return score
