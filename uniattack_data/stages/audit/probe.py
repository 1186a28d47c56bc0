"""Measuring how well some features tell live from forged, for people that were held out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from uniattack_data.core.records import LIVE, Array
from uniattack_data.stages.audit.results import Conclusion, Interval, Probe

FOLDS, TREES = 5, 40
FEWEST_GROUPS = 6  # with fewer, even a perfect score could be luck
ERROR_RATE = 0.05
SHORTCUT_ABOVE = 0.55
CHANCE = (0.4, 0.6)


def probe(features: Array, methods: Sequence[str], groups: Sequence[str]) -> Probe:
    """Fit on some groups and score the others. One model serves all methods, and each is judged too.

    Args:
        features: One row for each picture.
        methods: Each picture's method, or live.
        groups: Each picture's person.

    Returns:
        The AUC over all methods and for each, and what follows from them.
    """
    names = np.array(methods)
    attack = names != LIVE
    people = np.unique(groups, return_inverse=True)[1]
    count = int(people.max()) + 1
    forgers = sorted(set(methods) - {LIVE})
    if not np.ptp(features, axis=0).any():  # nothing could tell them apart, however many more there were
        even = Interval(0.5, 0.5, 0.5)
        return Probe("chance", even, dict.fromkeys(forgers, even), count, len(names))
    scores = _held_out_scores(features, attack, people)
    overall = auc_interval(scores, attack, people, ERROR_RATE)
    by_method = {
        method: auc_interval(scores[rows], attack[rows], people[rows], ERROR_RATE / len(forgers))
        for method in forgers
        for rows in [~attack | (names == method)]
    }
    return Probe(conclusion_of(overall, [*by_method.values()]), overall, by_method, count, len(names))


def conclusion_of(overall: Interval, methods: list[Interval]) -> Conclusion:
    """A shortcut if any AUC is surely above chance, chance if all are near it, and else inconclusive."""
    if any(interval.low > SHORTCUT_ABOVE for interval in (overall, *methods)):
        return "shortcut"
    highest = max(overall.high, *(interval.auc for interval in methods))
    return "chance" if CHANCE[0] <= overall.low and highest <= CHANCE[1] else "inconclusive"


def _held_out_scores(features: Array, attack: Array, people: Array) -> Array:
    from sklearn.ensemble import ExtraTreesClassifier

    scores = np.full(len(attack), 0.5)
    for fold in range(FOLDS):
        held = people % FOLDS == fold
        if held.any() and len(set(attack[~held])) == 2:
            model = ExtraTreesClassifier(
                TREES, max_features=0.5, max_depth=10, min_samples_leaf=2, random_state=0
            )
            model.fit(features[~held], attack[~held], _weights(attack[~held], people[~held]))
            scores[held] = model.predict_proba(features[held])[:, 1]
    return scores.round(6)  # so that rounding error breaks no tie


def _weights(attack: Array, people: Array) -> Array:
    """Each class sums to one, shared evenly among its people."""
    cells = list(zip(attack.tolist(), people.tolist(), strict=True))
    rows = Counter(cells)
    members = Counter(label for label, _ in rows)
    return np.array([1 / (rows[cell] * members[cell[0]]) for cell in cells])


def auc_interval(scores: Array, attack: Array, people: Array, error_rate: float) -> Interval:
    """The AUC, with DeLong's interval for clustered rows, after Obuchowski (1997).

    Args:
        scores: One for each row, higher for attacks.
        attack: Whether each row is an attack.
        people: Each row's cluster, as a number.
        error_rate: The chance that the interval misses the true AUC.
    """
    from scipy.special import stdtrit

    weights = _weights(attack, people)
    placement = np.empty(len(scores))
    placement[attack] = _share_below(scores[attack], scores[~attack], weights[~attack])
    placement[~attack] = 1 - _share_below(scores[~attack], scores[attack], weights[attack])
    auc = float(placement[attack] @ weights[attack])
    count = min(len(np.unique(people[rows])) for rows in (attack, ~attack))
    if count < FEWEST_GROUPS:
        return Interval(round(auc, 4), 0.0, 1.0)
    influence = np.bincount(people, weights * (placement - auc))
    error = np.sqrt(influence @ influence * count / (count - 1))
    # The least nudge, if every person's forgery has it, adds 1/(2n) to the AUC and no variance.
    reach = float(stdtrit(count - 1, 1 - error_rate / 2) * error + 1 / (2 * count))
    return Interval(*(round(min(max(value, 0.0), 1.0), 4) for value in (auc, auc - reach, auc + reach)))


def _share_below(values: Array, others: Array, weights: Array) -> Array:
    order = np.argsort(others)
    total, ranked = np.r_[0, np.cumsum(weights[order])], others[order]
    return (
        total[np.searchsorted(ranked, values, "left")] + total[np.searchsorted(ranked, values, "right")]
    ) / 2
