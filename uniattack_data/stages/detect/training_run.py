"""One run of `train_detector`, from the first step to the files in its folder."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uniattack_data.core.files import write_json
from uniattack_data.core.process import seeded
from uniattack_data.core.progress import progress
from uniattack_data.core.records import Array
from uniattack_data.core.tables import write_rows
from uniattack_data.detectors.base import Detector, Network
from uniattack_data.detectors.checkpoint import save_checkpoint
from uniattack_data.detectors.metadata import CheckpointMetadata
from uniattack_data.detectors.placing import placed, working_on
from uniattack_data.metrics import Scores, assess
from uniattack_data.metrics.plots import plot_det, plot_roc, plot_tsne, tsne_rows
from uniattack_data.metrics.rates import method_rows
from uniattack_data.metrics.scores import COLUMNS
from uniattack_data.stages.detect.run_metrics import RunMetrics
from uniattack_data.stages.detect.score_rows import score_rows
from uniattack_data.store.manifests import TABLES, ManifestRow, Manifests, Table
from uniattack_data.store.ownership import dataset_of
from uniattack_data.training.crops import Crops, has_mask
from uniattack_data.training.distributed import DistributedContext
from uniattack_data.training.options import TrainOptions
from uniattack_data.training.samplers import CLUES, clue_families, is_imitated
from uniattack_data.training.scorer import CROPS_AT_ONCE
from uniattack_data.training.scoring import clued_scores, score_batches, stored
from uniattack_data.training.trainer import RESUME_NAME, Trainer, best_of

CONTROLS_GAP = 0.05  # flagging this much more of the controls than of the live crops gets a note
CLUED = {"label": 1, "method": "clue", "family": ""}


@dataclass(frozen=True)
class TrainingRun:
    store: Manifests
    protocol: str
    tables: dict[Table, list[ManifestRow]]
    model: str
    detector: Detector
    options: TrainOptions
    out: Path
    key: str

    def carry_out(self, device: str, checkpoint: Path, notes: list[str]) -> dict[str, Any]:
        context = DistributedContext(device)
        self.out.mkdir(parents=True, exist_ok=True)  # a folder that cannot be made fails before the work
        remedy = f"give a --batch-size under {self.options.batch_size}"
        with seeded(self.options.seed, str(context.device)), working_on(context.device, remedy):
            network = placed(self.detector.build(self.options.pretrained), context.device)
            network.scores_in_bfloat16 = self.detector.scores_in_bfloat16 and self.options.precision == "bf16"
            dev = self._crops("dev", context.device)
            trainer = Trainer(network, self.detector, self.options, context, self.out, self.key)
            history = trainer.fit(self._crops("train", context.device), dev, f"Training {self.out.name}")
            if not context.is_main:
                return context.broadcast(None)
            scored = self._score(network, dev, trainer.dev_scores)
            rows = {table: self._score_rows(table, scores) for table, (scores, _) in scored.items()}
            if self._clues:  # easy dev attacks alone would set the threshold too high
                live = [row for row in rows["dev"] if not row["label"]]
                clued = clued_scores(network, dev, self.options.batch_size, self._clues).tolist()
                rows["dev"] += [row | CLUED | {"score": s} for row, s in zip(live, clued, strict=True)]
        test = Scores.from_rows(rows["test"])
        metrics = assess(Scores.from_rows(rows["dev"]), test, self.options.bpcer_limit)
        metrics["notes"] += notes + self._supervision_notes() + self._describe_attacks(metrics, test)
        controls = scored["controls"][0]
        metrics["notes"] += self._describe_controls(metrics, controls >= metrics["threshold"])
        metrics |= self.options.model_dump() | {
            "max_bpcer": self.options.bpcer_limit,
            "model": self.model,
            "settings": self.detector.model_dump(mode="json"),
            "n_controls": len(controls),
            "protocol": self.protocol,
            "clues": self._clues,
            "best_epoch": best_of(history).epoch,
            "history": [asdict(epoch) for epoch in history],
            "device": device,
            "processes": context.size,
            "precision": trainer.precision,
            "key": self.key,
        }
        metrics = RunMetrics(**metrics).model_dump(mode="json", exclude_unset=True)
        (self.out / "metrics.json").unlink(missing_ok=True)
        save_checkpoint(checkpoint, network, self._metadata(network, metrics))
        for table, lines in rows.items():
            columns = dict.fromkeys([*COLUMNS, *(name for line in lines for name in line)])
            write_rows(self.out / f"scores_{table}.csv", list(columns), lines)
        self._plot(test, scored["test"][1])
        write_json(self.out / "metrics.json", metrics)
        (self.out / RESUME_NAME).unlink(missing_ok=True)
        return context.broadcast(metrics)

    @cached_property
    def _clues(self) -> list[str]:
        return clue_families(self.options.recipe, self.tables["train"])

    @cached_property
    def _swaps(self) -> bool:
        return self.options.uses("swaps") and any(row.family == "deepfake" for row in self.tables["train"])

    def _crops(self, table: Table, device: torch.device) -> Crops:
        crop, maps = self.store.index()["crop"], self.detector.maps if table == "train" else None
        if table == "train" and self.options.recipe == "paired":
            device = torch.device("cpu")  # where its pairs are made
        camera = table == "dev" and self.options.uses("camera")
        return Crops(self.tables[table], crop["size"], crop["margin"], device, maps, camera)

    def _score(
        self, network: Network, dev: Crops, dev_scores: Array | None
    ) -> dict[Table, tuple[Array, Array]]:
        known: dict[Table, tuple[Array, Array]] = (
            {} if dev_scores is None else {"dev": (dev_scores, np.empty(0))}
        )
        left = [table for table in TABLES[1:] if table not in known]
        with progress("Scoring", sum(len(self.tables[table]) for table in left)) as advance:

            def batches(table: Table) -> Iterator[Tensor]:
                crops = dev if table == "dev" else self._crops(table, dev.device)
                for batch in stored(crops, CROPS_AT_ONCE):  # as `evaluate` does, to the last digit
                    yield batch
                    advance(len(batch))

            shown = {"test": set(tsne_rows(len(self.tables["test"])).tolist())}
            return known | {
                table: score_batches(network, batches(table), shown.get(table, ())) for table in left
            }

    def _score_rows(self, table: Table, scores: Array) -> list[dict[str, Any]]:
        rows = score_rows(self.store, self.tables[table])
        return [row | {"score": score} for row, score in zip(rows, scores.tolist(), strict=True)]

    def _supervision_notes(self) -> list[str]:
        train, notes = self.tables["train"], []
        if self.detector.uses_masks and (count := sum(not has_mask(row) for row in train)):
            notes.append(f"{count} training crops have no mask, so they taught the label and not the map.")
        uses_landmarks = self.detector.uses_landmarks or self.options.recipe != "plain"
        if uses_landmarks and (count := sum(not row.landmarks for row in train if not row.label)):
            notes.append(f"{count} live training crops have no landmarks, so a frontal face was assumed.")
        return notes

    def _describe_attacks(self, metrics: dict[str, Any], test: Scores) -> list[str]:
        """Add what each test method is, and the rates on those that no clue imitates. Returns the caveats."""
        seen = {row.method for row in self.tables["train"]}
        attacks = {row.method: row for row in self.tables["test"] if row.label}
        notes = []
        for method, row in sorted(attacks.items()):
            clue = ""
            if row.family in self._clues:
                clue = f"the {CLUES[row.family]} clue {'imitates' if is_imitated(row) else 'resembles'} it"
                notes += [] if method in seen else [f"{method} is held out, but {clue}."]
            if row.family == "deepfake" and method not in seen and self._swaps:
                notes.append(f"{method} is held out, but the swaps made in training may resemble it.")
            metrics["per_method"][method] |= {
                "family": row.family,
                "victim": row.victim,
                "simulated": row.simulated,
                "seen": method in seen,
                "clue": clue,
            }
        fair = sorted(method for method, row in attacks.items() if not is_imitated(row))
        rows = (test.labels == 0) | np.isin(test.methods, fair)
        metrics["not_imitated"] = test[rows].rates(metrics["threshold"]) | {"methods": fair} if fair else None
        if self.options.recipe == "robust" and not fair:
            notes.append(
                f"A clue imitates every test attack of {self.protocol}, so it cannot judge the recipe."
            )
        return notes

    def _describe_controls(self, metrics: dict[str, Any], flagged: Array) -> list[str]:
        """Add the share of controls that is flagged, overall and by method. Returns what that means."""
        metrics["controls_flagged"] = float(flagged.mean()) if len(flagged) else None
        method_of = {row.control: row.method for row in self.tables["test"] if row.control}
        methods = np.array([method_of.get(row.path, "") for row in self.tables["controls"]])
        shares = {"": metrics["controls_flagged"] or 0}
        for method in sorted(set(methods.tolist()) - {""}):
            shares[method] = metrics["per_method"][method]["controls_flagged"] = float(
                flagged[methods == method].mean()
            )
        worst = max(shares, key=lambda method: shares[method])
        of = f" of {worst}" if worst else ""
        if shares[worst] - metrics["bpcer"] <= CONTROLS_GAP:
            return []
        return [
            f"This detector has learned our resampling, and not only the attacks: it flags "
            f"{shares[worst]:.0%} of the controls{of}, but {metrics['bpcer']:.0%} of the live crops."
        ]

    def _metadata(self, network: Network, metrics: dict[str, Any]) -> CheckpointMetadata:
        index, dataset = self.store.index(), dataset_of(self.store)
        return CheckpointMetadata(
            model=self.model,
            threshold=metrics["threshold"],
            video_threshold=metrics["per_video"] and metrics["per_video"]["threshold"],
            crop=index["crop"],
            key_frames=index["key_frames"],
            pack=dataset.settings().faces if dataset else None,
            settings=metrics["settings"],
            config=network.config,
            scores_in_bfloat16=network.scores_in_bfloat16,
        )

    def _plot(self, test: Scores, features: Array) -> None:
        folder, title = self.out / "plots", f"{self.model} on {self.protocol}"
        by_method = {
            name: test[rows].curve() for name, rows in method_rows(test.labels, test.methods).items()
        }
        curves = {"all attacks": test.curve()} | by_method
        plot_roc(folder / "roc.png", curves, title)
        plot_det(folder / "det.png", curves, title)
        plot_tsne(folder / "tsne.png", features, test.methods[tsne_rows(len(test.labels))], title)
