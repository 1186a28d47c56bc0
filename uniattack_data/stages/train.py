"""Training a detector on one protocol, and reporting how it does on test."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from uniattack_data.devices import resolve_device
from uniattack_data.errors import BuildError
from uniattack_data.files import atomic, key_of, read_json, sha256_of, slug, write_json
from uniattack_data.manifests import TABLES, ManifestRow, Manifests, Table
from uniattack_data.metrics import equal_error, evaluate
from uniattack_data.records import SPLITS
from uniattack_data.tables import write_rows

CHECKPOINT_FORMAT = 1
TRAINER_VERSION = 1
DEFAULT_MODEL = "resnet18"
DEFAULT_EPOCHS = 5
DEFAULT_BATCH_SIZE = 16
SCORE_COLUMNS = ("path", "label", "score", "method", "frame")


@dataclass(frozen=True)
class Trained:
    out: Path
    metrics: dict[str, Any]


def train_detector(
    protocol: str,
    manifests: Path | str = "manifests",
    out: Path | str | None = None,
    *,
    model: str = DEFAULT_MODEL,
    epochs: int = DEFAULT_EPOCHS,
    batch_size: int = DEFAULT_BATCH_SIZE,
    pretrained: bool = True,
    seed: int = 0,
    device: str = "auto",
) -> Trained:
    """Train, choose the epoch and threshold on dev, and evaluate on test. A finished run is not repeated."""
    if epochs < 1 or batch_size < 2 or seed < 0:
        raise BuildError("Training needs at least 1 epoch, a batch size of at least 2 and a seed from 0 up.")
    protocol, store = protocol.lower(), Manifests(Path(manifests))
    tables = _tables(store, protocol)
    out = Path(out) if out else Path("runs") / run_name(protocol, model)
    device = resolve_device(device)
    settings = {
        "model": model,
        "pretrained": pretrained,
        "epochs": epochs,
        "batch_size": batch_size,
        "seed": seed,
    }
    key = key_of(
        TRAINER_VERSION, settings, [sha256_of(store.table_path(protocol, table)) for table in TABLES]
    )
    metrics_path, checkpoint = out / "metrics.json", out / "detector.safetensors"
    if metrics_path.exists() and checkpoint.exists() and read_json(metrics_path).get("key") == key:
        return Trained(out, read_json(metrics_path))

    import torch
    from safetensors.torch import save

    from uniattack_data.detectors.timm_detector import TimmDetector
    from uniattack_data.detectors.trainer import fit, labels_of, score

    torch.manual_seed(seed)
    detector = TimmDetector(model, pretrained).to(device)
    best, history = fit(
        detector,
        tables["train"],
        tables["dev"],
        epochs=epochs,
        batch_size=batch_size,
        seed=seed,
        device=device,
    )
    scores = {table: score(detector, tables[table], device) for table in TABLES[1:]}
    _, threshold = equal_error(labels_of(tables["dev"]), scores["dev"])
    test = tables["test"]
    metrics = evaluate(labels_of(test), scores["test"], [row.method for row in test], threshold)
    for row in test:
        if row.label:
            metrics["per_method"][row.method] |= {"victim": row.victim, "simulated": row.simulated}
    metrics |= settings | {
        "controls_flagged": float((scores["controls"] >= threshold).mean()) if tables["controls"] else None,
        "n_controls": len(tables["controls"]),
        "protocol": protocol,
        "best_epoch": best.epoch,
        "history": [asdict(epoch) for epoch in history],
        "device": device,
        "key": key,
    }
    metrics_path.unlink(missing_ok=True)
    for table, values in scores.items():
        rows = (vars(row) | {"score": float(value)} for row, value in zip(tables[table], values, strict=True))
        write_rows(out / f"scores_{table}.csv", SCORE_COLUMNS, rows)
    about = {
        "format_version": CHECKPOINT_FORMAT,
        "model": model,
        "threshold": threshold,
        "crop": store.index()["crop"],
    }
    with atomic(checkpoint) as partial:
        weights = {name: tensor.cpu().contiguous() for name, tensor in detector.state_dict().items()}
        partial.write_bytes(save(weights, {"uniattack_data": json.dumps(about)}))
    write_json(metrics_path, metrics)
    return Trained(out, metrics)


def run_name(protocol: str, model: str) -> str:
    return f"{protocol}-{slug(model)}"


def _tables(store: Manifests, protocol: str) -> dict[Table, list[ManifestRow]]:
    known = store.index()["protocols"]
    if protocol not in known:
        raise BuildError(f"Unknown protocol '{protocol}': {store.root} has {', '.join(known)}.")
    if "missing" in known[protocol]:
        raise BuildError(f"Protocol {protocol} was not written: {known[protocol]['missing']}.")
    tables = {table: store.read(protocol, table) for table in TABLES}
    for split in SPLITS:
        if {row.label for row in tables[split]} != {0, 1}:
            raise BuildError(f"{store.table_path(protocol, split)} needs both live and attack rows.")
    for rows in tables.values():
        if absent := next((row.path for row in rows if not row.path.exists()), None):
            raise BuildError(f"{absent} is missing: run `uad-build protocols` again.")
    return tables
