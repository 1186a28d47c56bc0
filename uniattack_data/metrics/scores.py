"""Everything that dev and test scores say: by method, by attribute and by video."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from uniattack_data.core.records import Array
from uniattack_data.core.taxonomy import category_of
from uniattack_data.metrics.curve import Curve
from uniattack_data.metrics.rates import evaluate, intervals, method_rows, rates

# Every other column of a score file is an attribute.
COLUMNS = ("path", "label", "score", "method", "frame", "family", "subject", "sample_id")
CATEGORY_COLUMN = "attack_category"  # nor is this one; without it, methods are known by their names
MOST_ATTRIBUTE_VALUES = 20


@dataclass(frozen=True)
class Scores:
    """Labels (1 for an attack) and scores (higher for attacks), with what else each row says."""

    labels: Array
    values: Array
    columns: dict[str, Array]  # text, empty where unknown

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Any]]) -> Scores:
        rows = list(rows)
        names = dict.fromkeys([*(name for row in rows for name in row), "method", "subject", "sample_id"])
        return cls(
            np.array([int(row["label"]) for row in rows]),
            np.array([float(row["score"]) for row in rows]),
            {
                name: np.array([str(row.get(name, "")) for row in rows])
                for name in names
                if name not in ("path", "label", "score", "frame")
            },
        )

    def __getitem__(self, rows: Array) -> Scores:
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        return Scores(self.labels[rows], self.values[rows], columns)

    @property
    def methods(self) -> Array:
        return np.where(self.columns["method"] == "", "attack", self.columns["method"])

    @property
    def categories(self) -> Array:
        names, places = np.unique(self.methods, return_inverse=True)
        known = np.array([category_of(name) for name in names])[places]
        stated = self.columns.get(CATEGORY_COLUMN, known)
        return np.where(stated == "", known, stated)

    def has(self, column: str) -> bool:
        """Whether every row has a value in this column."""
        return bool((self.columns[column] != "").all())

    def curve(self) -> Curve:
        return Curve.of(self.labels, self.values)

    def by_video(self) -> Scores:
        """The mean score of each video. A name may recur under another method or person."""
        keys = np.c_[self.columns["sample_id"], self.columns["subject"], self.methods, self.labels]
        _, first, video = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        means = np.bincount(video, self.values) / np.bincount(video)
        return Scores(self.labels[first], means, self[first].columns)

    def rates(self, threshold: float) -> dict[str, Any]:
        return rates(self.labels, self.values, threshold) | {"intervals": self.intervals(threshold)}

    def intervals(self, threshold: float, methods: Array | None = None) -> dict[str, list[float]]:
        if not self.has("subject"):
            return {}
        return intervals(self.labels, self.values, self.columns["subject"], threshold, methods)


@dataclass(frozen=True)
class Thresholds:
    frame: float
    video: float | None  # for the mean score of a video's frames; None where there are no videos

    @classmethod
    def from_dev(cls, dev: Scores, max_bpcer: float) -> Thresholds:
        """Where dev's two error rates meet, or higher if that flags over `max_bpcer` of its live rows."""
        videos = dev.by_video() if dev.has("sample_id") else None
        return cls(dev.curve().threshold(max_bpcer), videos.curve().threshold(max_bpcer) if videos else None)


def assess(dev: Scores, test: Scores, max_bpcer: float = 1) -> dict[str, Any]:
    """As `rates_at`, at dev's thresholds, and with `dev_auc`."""
    test.curve()  # refuses scores of only one class
    return rates_at(test, Thresholds.from_dev(dev, max_bpcer)) | {"dev_auc": dev.curve().auc()}


def rates_at(test: Scores, thresholds: Thresholds) -> dict[str, Any]:
    """Every figure of some scores.

    Returns:
        The rates with their `intervals`, the same `per_method`, `per_category`, `per_attribute` and
        `per_video`, and `notes` for the user. A rate that needs a class which the scores lack is None.
    """
    metrics = _with_intervals(test, thresholds.frame)
    per_attribute, notes, per_video = {}, [], None
    for name, cells in test.columns.items():
        if name in (*COLUMNS, CATEGORY_COLUMN):
            continue
        if len(values := np.unique(cells[cells != ""])) > MOST_ATTRIBUTE_VALUES:
            notes.append(f"No rates by '{name}': it has over {MOST_ATTRIBUTE_VALUES} values.")
        elif len(values):
            per_attribute[name] = {str(v): test[cells == v].rates(thresholds.frame) for v in values}
    if not metrics["intervals"]:
        notes.append("No intervals: they need a subject for every test row, and at least two people.")
    if thresholds.video is not None and test.has("sample_id"):
        per_video = _with_intervals(test.by_video(), thresholds.video)
    metrics["per_category"] = {
        category: test[rows].rates(thresholds.frame)
        for category, rows in method_rows(test.labels, test.categories).items()
        if category
    }
    return metrics | {"per_attribute": per_attribute, "per_video": per_video, "notes": notes}


def _with_intervals(test: Scores, threshold: float) -> dict[str, Any]:
    metrics = evaluate(test.labels, test.values, test.methods, threshold)
    for method, rows in method_rows(test.labels, test.methods).items():
        metrics["per_method"][method]["intervals"] = test[rows].intervals(threshold)
    metrics["intervals"] = test.intervals(threshold, None if metrics["auc"] is None else test.methods)
    return metrics
