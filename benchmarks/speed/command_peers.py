"""What each command is held against: the usual script, or the least work that it must do. In seconds."""

import csv
import shutil
import subprocess
import sys
from argparse import Namespace
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas
import timm
import torch
from sklearn.metrics import roc_auc_score, roc_curve

from benchmarks.common import bgr_frames, seconds
from benchmarks.speed.pipeline import usual_loop
from benchmarks.speed.training import plain
from uniattack_data.core.records import SPLITS
from uniattack_data.faces.packs import load_models
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.manifests import Manifests
from uniattack_data.training.options import TrainOptions

SAMPLED_CLIPS, KEY_FRAMES, SIZE = 2, 5, 224
BASICS = "av, cv2, numpy, pydantic.main, rich.console, typer"
IMPORTS = dict.fromkeys(("ingest", "forge", "protocols"), "av, insightface.app") | {
    "audit": f"{BASICS}, onnxruntime, sklearn.ensemble",
    "train-detector": "timm",
    "evaluate": "pandas, sklearn.metrics, timm",
    "transferability": f"{BASICS}, onnxruntime",
    "score": "pandas, sklearn.metrics",
    "predict": "insightface.app, timm",
}


def _score_with_sklearn() -> object:
    """With no intervals, which ours also gives."""
    dev, test = (pandas.read_csv(f"runs/p1-resnet18-plain/scores_{name}.csv") for name in ("dev", "test"))
    alarms, hits, thresholds = roc_curve(dev.label, dev.score)
    flagged = test.score >= thresholds[np.abs(alarms + hits - 1).argmin()]
    return roc_auc_score(test.label, test.score), (flagged != test.label).groupby(test.method).mean()


@dataclass
class References:
    """A loop whose cost is the same for every frame runs on two clips, and is scaled by the frames."""

    app: Any
    clips: list[Path]
    scratch: Path

    @cached_property
    def _scale(self) -> float:
        sampled = sum(len(bgr_frames(clip)) for clip in self.clips[:SAMPLED_CLIPS])
        return sum(video.n_frames for video in Dataset("dataset").videos()) / sampled

    def tracking(self) -> float:
        frames = (frame for clip in self.clips[:SAMPLED_CLIPS] for frame in bgr_frames(clip))
        return self._scale * seconds(list, map(self.app.get, frames))

    def swapping(self) -> float:
        return self._scale * seconds(usual_loop, self.app, self.clips[:SAMPLED_CLIPS], self.scratch / "a.mov")

    def cropping(self) -> float:
        paths = [sample.path for sample in Dataset("dataset").samples() if sample.path]
        crops = (crop for path in paths[:SAMPLED_CLIPS] for crop in self._key_crops(path))
        writing = (cv2.imwrite(str(self.scratch / "a.png"), crop) for crop in crops)
        return len(paths) / SAMPLED_CLIPS * seconds(list, writing)

    def training(self) -> float:
        tables = {split: Manifests(Path("manifests")).read("p1", split) for split in SPLITS}
        return seconds(plain, tables, SIZE, TrainOptions(epochs=1), Namespace(device="cpu", model="resnet18"))

    def scoring(self) -> float:
        return seconds(_score_with_sklearn)

    def predicting(self) -> float:
        model = timm.create_model("resnet18", num_classes=1).eval()
        batches = (np.stack(self._key_crops(clip)) for clip in self.clips)
        with torch.no_grad():
            return seconds(list, (model(torch.from_numpy(b).permute(0, 3, 1, 2) / 255) for b in batches))

    def evaluating(self) -> float:
        model = timm.create_model("resnet18", num_classes=1).eval()
        rows = Manifests(Path("manifests")).read("p1", "test")
        faces = (cv2.resize(cv2.imread(str(row.path)), (SIZE, SIZE)) for row in rows)
        batches = (np.stack(batch) for batch in iter(lambda: list(islice(faces, 32)), []))
        with torch.no_grad():
            scoring = (model(torch.from_numpy(batch).permute(0, 3, 1, 2) / 255) for batch in batches)
            return seconds(list, scoring) + self.scoring()

    def reading_pictures(self) -> float:
        """Decode each crop, and one frame of each sample, on every core."""
        samples = [sample.path for sample in Dataset("dataset").samples() if sample.path]
        total = seconds(
            list, (cv2.imread(str(path)) is None for path in Path("manifests/crops").rglob("*.png"))
        )
        total += seconds(list, (cv2.VideoCapture(str(path)).read()[0] for path in samples))
        return total / cv2.getNumberOfCPUs()

    def copying_crops(self) -> float:
        return seconds(shutil.copytree, "manifests/crops", self.scratch / "crops")

    def auditing(self) -> float:
        """Also embed each person's portraits, on every core."""
        store = Dataset("dataset")
        recogniser = load_models(store.settings().faces).recogniser
        faces = (recogniser.enrol(store.track(video.track_key).portraits) for video in store.videos())
        return self.reading_pictures() + seconds(list, faces) / cv2.getNumberOfCPUs()

    def reading_tables(self) -> float:
        return seconds(
            list, (list(csv.reader(p.read_text().splitlines())) for p in Path("dataset").glob("*.csv"))
        )

    def start_up(self, name: str) -> float:
        return seconds(
            subprocess.run, [sys.executable, "-c", f"import {IMPORTS.get(name, BASICS)}"], check=True
        )

    def _key_crops(self, path: Path) -> list[np.ndarray]:
        frames, crops = bgr_frames(path), []
        for index in np.linspace(0, len(frames) - 1, KEY_FRAMES).astype(int):
            left, top, right, bottom = self.app.get(frames[index])[0].bbox.clip(0).astype(int)
            crops.append(cv2.resize(frames[index][top:bottom, left:right], (SIZE, SIZE)))
        return crops
