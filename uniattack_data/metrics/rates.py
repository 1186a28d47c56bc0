"""The rates at one threshold: overall and for each attack method, with their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uniattack_data.core.records import Array
from uniattack_data.metrics.curve import Curve, Ranking

FIXED_APCERS = (0.1, 0.05, 0.01)
FIXED_FPR = 0.01
RESAMPLES = 1000
PERCENTILES = (2.5, 97.5)
CELLS_AT_ONCE = 500_000


def evaluate(
    labels: Array, scores: Array, methods: Sequence[str] | Array, threshold: float
) -> dict[str, Any]:
    """Give the rates overall, and for each attack method against all live scores.

    Args:
        labels: 1 for an attack and 0 for live.
        scores: Higher for attacks.
        methods: Each row's attack method. That of a live row is not read.
        threshold: The lowest score that is flagged.

    Returns:
        What `rates` gives, with `apcer_worst`, `bpcer_at_apcer`, `threshold` and `per_method`.
    """
    curve = Curve.of(labels, scores) if np.unique(labels).size > 1 else None
    per_method = {
        method: rates(labels[rows], scores[rows], threshold)
        for method, rows in method_rows(labels, np.asarray(methods)).items()
    }
    return rates(labels, scores, threshold) | {
        "apcer_worst": max((found["apcer"] for found in per_method.values()), default=None),
        "bpcer_at_apcer": {str(apcer): curve.bpcer_at(apcer) for apcer in FIXED_APCERS if curve},
        "threshold": threshold,
        "per_method": per_method,
    }


def method_rows(labels: Array, methods: Array) -> dict[str, Array]:
    """For each attack method, which rows are its own or live."""
    return {str(method): (labels == 0) | (methods == method) for method in np.unique(methods[labels == 1])}


def rates(labels: Array, scores: Array, threshold: float) -> dict[str, Any]:
    """The rates at a threshold and those that need none, as docs/evaluate.md defines them.

    Returns:
        Each rate as a share, or None if it needs a class that these rows lack, and `n_live` and `n_attack`.
    """
    wrong = (scores >= threshold) != labels
    bpcer, apcer = (float(wrong[rows].mean()) if rows.any() else None for rows in (labels == 0, labels == 1))
    # The mean is of all attacks together, which the two literatures name differently.
    mean = None if apcer is None or bpcer is None else (apcer + bpcer) / 2
    curve = None if mean is None else Curve.of(labels, scores)
    return {
        "acer": mean,
        "apcer": apcer,
        "bpcer": bpcer,
        "acc": float(np.mean(~wrong)),
        "auc": curve and curve.auc(),
        "eer": curve and curve.eer(),
        "hter": mean,
        "tpr_at_1_fpr": curve and curve.tpr_at(FIXED_FPR),
        "n_live": int(np.sum(labels == 0)),
        "n_attack": int(np.sum(labels == 1)),
    }


def intervals(
    labels: Array, scores: Array, subjects: Array, threshold: float, methods: Array | None = None
) -> dict[str, list[float]]:
    """95% intervals at a fixed threshold. People are resampled, since one person's frames err together.

    Returns:
        By rate, its low and high end. With `methods`, also those of the worst APCER, AUC and EER. It is
        empty for fewer than two `subjects`.
    """
    names, people = np.unique(subjects, return_inverse=True)
    if len(names) < 2:
        return {}
    wrong = (scores >= threshold) != labels
    species = [] if methods is None else [(labels == 1) & (methods == m) for m in set(methods[labels == 1])]
    groups = np.array([labels == 1, labels == 0, np.ones(len(labels), bool), *species])
    errors, totals = (
        np.stack([np.bincount(people, rows, len(names)) for rows in counted], axis=1)
        for counted in (groups & wrong, groups)
    )
    rng = np.random.default_rng(0)
    at_once = max(1, CELLS_AT_ONCE // len(names))
    ranking = Ranking(labels, scores, people) if species else None
    parts = []
    for start in range(0, RESAMPLES, at_once):
        count = min(at_once, RESAMPLES - start)
        drawn = rng.multinomial(len(names), np.full(len(names), 1 / len(names)), count)
        with np.errstate(invalid="ignore"):  # a resample that lacks a class gives NaN, and is left out
            apcer, bpcer, error, *by_method = (drawn @ errors / (drawn @ totals)).T
            part = {"acer": (apcer + bpcer) / 2, "apcer": apcer, "bpcer": bpcer, "acc": 1 - error}
            if ranking:
                auc, eer = np.array([ranking.auc_and_eer(repeats) for repeats in drawn]).T
                part |= {"apcer_worst": np.fmax.reduce(by_method), "auc": auc, "eer": eer}
        parts.append(part)
    values = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return {
        name: np.nanpercentile(found, PERCENTILES).tolist()
        for name, found in values.items()
        if not np.isnan(found).all()
    }
