"""Error rates. Label 1 is an attack, and a score at or above the threshold flags one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uniattack_data.errors import BuildError
from uniattack_data.records import Array


def equal_error(labels: Array, scores: Array) -> tuple[float, float]:
    """Return the equal error rate and its threshold, which lies midway between two scores."""
    live, attacks = np.sort(scores[labels == 0]), np.sort(scores[labels == 1])
    if not (live.size and attacks.size):
        raise BuildError("Error rates need both live and attack scores.")
    if not np.isfinite(scores).all():
        raise BuildError("Some scores are not finite numbers.")
    distinct = np.unique(scores)
    thresholds: Array = np.r_[
        distinct[0], (distinct[:-1] + distinct[1:]) / 2, np.nextafter(distinct[-1], np.inf)
    ]
    missed = np.searchsorted(attacks, thresholds)
    flagged = live.size - np.searchsorted(live, thresholds)
    # Whole numbers, so that ties are exact. The lowest tied threshold wins: it misses fewest attacks.
    best = np.abs(missed * live.size - flagged * attacks.size).argmin()
    return float((missed[best] / attacks.size + flagged[best] / live.size) / 2), float(thresholds[best])


def evaluate(labels: Array, scores: Array, methods: Sequence[str], threshold: float) -> dict[str, Any]:
    """Give the rates overall, and for each attack method against all live scores."""
    names = np.asarray(methods)
    per_method = {
        str(method): _rates(labels[rows], scores[rows], threshold)
        for method in np.unique(names[labels == 1])
        for rows in [(labels == 0) | (names == method)]
    }
    return _rates(labels, scores, threshold) | {
        "apcer_worst": max(rates["apcer"] for rates in per_method.values()),
        "threshold": threshold,
        "per_method": per_method,
    }


def _rates(labels: Array, scores: Array, threshold: float) -> dict[str, Any]:
    from sklearn.metrics import roc_auc_score

    eer, _ = equal_error(labels, scores)
    flagged = scores >= threshold
    apcer, bpcer = float(np.mean(~flagged[labels == 1])), float(np.mean(flagged[labels == 0]))
    return {
        "acer": (apcer + bpcer) / 2,
        "apcer": apcer,
        "bpcer": bpcer,
        "acc": float(np.mean(flagged == labels)),
        "auc": float(roc_auc_score(labels, scores)),
        "eer": eer,
        "n_live": int(np.sum(labels == 0)),
        "n_attack": int(np.sum(labels == 1)),
    }
