"""What `evaluate` finds on one table, and the files that keep it beside the checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from uniattack_data.core.files import key_of, slug
from uniattack_data.core.outputs import check_output, json_with, table_with
from uniattack_data.metrics.scores import COLUMNS

FOLDER_NAME = "evaluations"


class Evaluation(BaseModel, frozen=True):
    """One checkpoint on one table."""

    table: Path
    dev: Path | None  # the table that set the threshold, if the checkpoint's was not used
    checkpoint_sha256: str
    metrics: dict[str, Any]
    sweep: list[dict[str, Any]] | None  # for each distortion and level: its name, level and rates
    failed: list[dict[str, Any]]  # the path, label and reason of each file that has no score
    notes: list[str]
    scores: Path | None = None
    plot: Path | None = None

    @property
    def name(self) -> str:
        return f"{self.table.parent.name}/{self.table.name}"


@dataclass(frozen=True)
class EvaluationFiles:
    """Named by what was evaluated, so that one evaluation never replaces another."""

    record: Path
    scores: Path
    plot: Path

    @classmethod
    def of(cls, folder: Path, table: Path, sweep: bool, *inputs: Any) -> EvaluationFiles:
        digest = key_of(str(table.resolve()), *inputs)[:8]
        stem = f"{slug(f'{table.parent.name}-{table.stem}'[-40:])}{'-sweep' * sweep}-{digest}"
        return cls(*(folder / f"{stem}{suffix}" for suffix in (".json", ".csv", ".png")))

    def check(self) -> None:
        check_output(self.record, "--out", json_with("table", "checkpoint_sha256"))
        check_output(self.scores, "--out", table_with(COLUMNS))
        check_output(self.plot, "--out", lambda content: b"Software\0uniattack_data" in content)
