"""Training a detector on one protocol, and reporting how it does on test."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uniattack_data.core.devices import resolve_device
from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import key_of, read_json, sha256_of, slug
from uniattack_data.core.options import takes
from uniattack_data.core.records import SPLITS
from uniattack_data.detectors import configure
from uniattack_data.stages.detect.run_folder import (
    CHECKPOINT_NAME,
    METRICS_NAME,
    Claim,
    folder_for,
    is_finished,
    training_in,
)
from uniattack_data.stages.detect.train_options import TrainDetectorOptions
from uniattack_data.store.consent import permitted
from uniattack_data.store.manifests import TABLES, ManifestRow, Manifests, Table
from uniattack_data.store.publication import is_stale
from uniattack_data.training.options import DEFAULT_RECIPE, TrainOptions

TRAINER_VERSION = 5
STALE_NOTE = "The manifests were stale: the dataset had changed since they were written."


@dataclass(frozen=True)
class Trained:
    out: Path
    metrics: dict[str, Any]


@takes(TrainDetectorOptions)
def train_detector(asked: TrainDetectorOptions) -> Trained:
    """Train, choose the epoch and threshold on dev, and evaluate on test.

    An interrupted run goes on where it stopped, and a finished one is not repeated or replaced.

    Returns:
        The run's folder, and what its metrics.json holds.
    """
    options = TrainOptions(**asked.keyed(TrainOptions))
    store, model, settings = Manifests(asked.manifests), asked.model, asked.settings or {}
    protocol = protocol_name(store, asked.protocol)
    tables = read_tables(store, protocol)
    if (stale := is_stale(store)) and not asked.allow_stale:
        raise BuildError(
            f"The dataset has changed since {store.root} was written: run `uad-build protocols` again, "
            "or give --allow-stale."
        )
    device, detector = resolve_device(asked.device), configure(model, settings)
    files = [*(store.table_path(protocol, table) for table in TABLES), store.subjects_path]
    dataset_id = store.index().get("dataset_id")
    key = key_of(
        TRAINER_VERSION,
        [model, detector.version, detector.model_dump(mode="json")],
        asked.keyed(TrainOptions),
        [dataset_id, protocol, *(sha256_of(path) for path in files if path.exists())],
        [len(rows) for rows in tables.values()],  # a withdrawal takes rows out before the files change
    )
    name = run_name(protocol, model, options.recipe, settings, options.seed)
    candidates = [asked.out] if asked.out else [asked.runs / name, asked.runs / f"{name}-{key[:8]}"]
    out = folder_for(Claim(key, dataset_id), candidates, asked.replace)
    if is_finished(out, key):
        return Trained(out, read_json(out / METRICS_NAME))

    from uniattack_data.stages.detect.training_run import TrainingRun
    from uniattack_data.training.camera import through_more_cameras

    if options.uses("camera"):
        tables["dev"] = through_more_cameras(tables["dev"])
    run = TrainingRun(store, protocol, tables, model, detector, options, out, key)
    with training_in(out):
        return Trained(out, run.carry_out(device, out / CHECKPOINT_NAME, [STALE_NOTE] if stale else []))


def run_name(
    protocol: str,
    model: str,
    recipe: str = DEFAULT_RECIPE,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> str:
    parts = [protocol, slug(model), *([recipe] if recipe != DEFAULT_RECIPE else [])]
    for name, value in sorted((settings or {}).items()):
        text = f"{name}-{value}".replace("_", "-")
        parts.append(text if slug(text) == text else f"{slug(text)}-{key_of(text)[:4]}")
    return "-".join(parts) + (f"-seed{seed}" if seed else "")


def protocol_name(store: Manifests, typed: str) -> str:
    """The written protocol that a name means, in any letter case."""
    known = store.index()["protocols"]
    name = typed if typed in known else next((name for name in known if name.lower() == typed.lower()), None)
    if name is None:
        raise BuildError(f"Unknown protocol '{typed}': {store.root} has {', '.join(known)}.")
    if "missing" in known[name]:
        raise BuildError(f"Protocol {name} was not written: {known[name]['missing']}.")
    return name


def read_tables(store: Manifests, protocol: str) -> dict[Table, list[ManifestRow]]:
    tables = {table: permitted(store, store.read(protocol, table)) for table in TABLES}
    for split in SPLITS:
        if {row.label for row in tables[split]} != {0, 1}:
            raise BuildError(f"{store.table_path(protocol, split)} needs both live and attack rows.")
    for rows in tables.values():
        if absent := next((row.path for row in rows if not row.path.exists()), None):
            raise BuildError(f"{absent} is missing: run `uad-build protocols` again.")
    return tables
