"""The finished runs of train-detector on a build's manifests."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import resolved, sha256_of
from uniattack_data.core.tables import read_rows
from uniattack_data.stages.detect.evaluation import FOLDER_NAME, Evaluation
from uniattack_data.stages.detect.run_folder import CHECKPOINT_NAME, METRICS_NAME, files_of_runs
from uniattack_data.stages.detect.run_metrics import RunMetrics
from uniattack_data.stages.report.contact_sheet import embedded
from uniattack_data.store.manifests import Manifests


class ComparisonTable(BaseModel):
    columns: list[str]
    rows: list[list[str]]
    note: str = ""


@dataclass(frozen=True)
class ReportedRun:
    name: str
    metrics: RunMetrics
    plots: dict[str, str]
    outdated: bool
    evaluations: list[tuple[Evaluation, str]]  # each with its sweep's plot, if it has one


@dataclass
class Detectors:
    runs: list[ReportedRun] = field(default_factory=list)
    comparison: ComparisonTable | None = None
    plots: dict[str, str] = field(default_factory=dict)


def read_runs(folder: Path, manifests: Manifests, notes: list[str]) -> Detectors:
    found = files_of_runs(folder, METRICS_NAME)
    results = Detectors()
    for path in found:
        try:
            results.runs.append(_run(path.parent, manifests, notes))
        except BuildError as error:
            notes.append(f"The run {path.parent.name} is left out: {error}")
    if len(results.runs) == len(found) > 1 and (folder / "comparison.json").exists():
        try:
            results.comparison = _read(ComparisonTable, folder / "comparison.json")
            results.plots = _plots(folder)
        except BuildError as error:
            notes.append(f"The comparison is left out: {error}")
    return results


def _run(folder: Path, manifests: Manifests, notes: list[str]) -> ReportedRun:
    metrics: RunMetrics = _read(RunMetrics, folder / METRICS_NAME)
    scored = _paths(folder / "scores_test.csv")
    if not any(path.is_relative_to(manifests.root) for path in scored):
        raise BuildError("it has no test scores on these manifests.")
    outdated = scored != _paths(manifests.table_path(metrics.protocol, "test"))
    return ReportedRun(folder.name, metrics, _plots(folder), outdated, _evaluations(folder, notes))


def _evaluations(run: Path, notes: list[str]) -> list[tuple[Evaluation, str]]:
    """Of the run's present checkpoint: the latest on each table, and the latest sweep of it."""
    records = sorted((run / FOLDER_NAME).glob("[!.]*.json"), key=lambda path: path.stat().st_mtime_ns)
    checkpoint = run / CHECKPOINT_NAME
    digest = sha256_of(checkpoint) if records and checkpoint.is_file() else None
    latest, plots = {}, {}
    for path in records:
        try:
            found: Evaluation = _read(Evaluation, path)
        except BuildError as error:
            notes.append(f"An evaluation of {run.name} is left out: {error}")
            continue
        if found.checkpoint_sha256 == digest:
            key = str(found.table), str(found.dev or "")
            plot = path.with_suffix(".png")
            latest[key] = found
            if found.sweep and plot.is_file():
                plots[key] = embedded(plot.read_bytes(), "png")
    return [(latest[key], plots.get(key, "")) for key in sorted(latest)]


def _paths(table: Path) -> set[Path]:
    folder = table.parent.resolve()
    return {resolved(row.get("path", ""), folder) for row in (read_rows(table) if table.exists() else [])}


def _read(kind: type[BaseModel], path: Path) -> Any:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise BuildError(f"its {path.name} is damaged.") from error


def _plots(folder: Path) -> dict[str, str]:
    return {path.stem: embedded(path.read_bytes(), "png") for path in sorted(folder.glob("plots/*.png"))}
