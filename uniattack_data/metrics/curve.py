"""The errors at every threshold, and the figures that need no chosen threshold."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import Array


@dataclass(frozen=True)
class Curve:
    """Counts are whole numbers, so that ties are exact."""

    thresholds: Array  # the lowest score, the midpoints between distinct scores, and one past the highest
    missed: Array  # attacks under each threshold
    flagged: Array  # live rows at or above it

    @classmethod
    def of(cls, labels: Array, scores: Array) -> Curve:
        if np.unique(labels).size < 2:
            raise BuildError("Error rates need both live and attack scores.")
        if not np.isfinite(scores).all():
            raise BuildError("Some scores are not finite numbers.")
        order = np.argsort(scores, kind="stable")
        distinct, starts = np.unique(scores[order].astype(float), return_index=True)
        middles = distinct[:-1] / 2 + distinct[1:] / 2
        # Neighbouring floats have no midpoint, and the lower one would fall on the wrong side.
        middles = np.where(middles > distinct[:-1], middles, distinct[1:])

        def under(label: int) -> Array:
            return np.r_[0, np.cumsum(labels[order] == label)][np.r_[starts, len(scores)]]

        passed = under(0)
        thresholds = np.r_[distinct[0], middles, np.nextafter(distinct[-1], np.inf)]
        return cls(thresholds, under(1), passed[-1] - passed)

    @property
    def apcer(self) -> Array:
        return self.missed / self.missed[-1]

    @property
    def bpcer(self) -> Array:
        return self.flagged / self.flagged[0]

    def equal_point(self) -> int:
        """Where the two rates are closest. At most two neighbouring thresholds can tie for that."""
        gaps = np.abs(self.missed * self.flagged[0] - self.flagged * self.missed[-1])
        lower = int(gaps.argmin())
        return lower + self._upper_wins(lower) if np.sum(gaps == gaps.min()) > 1 else lower

    def _upper_wins(self, lower: int) -> bool:
        """Break a tie as bob.measure does, so that published figures repeat.

        It sums its rates row by row in floating point, and a last point must be better, not just as good.
        """
        n_attack, n_live, pair = self.missed[-1], self.flagged[0], slice(lower, lower + 2)
        apcer = np.cumsum(np.r_[1, np.full(n_attack, -1 / n_attack)])[n_attack - self.missed[pair]]
        bpcer = np.cumsum(np.r_[0, np.full(n_live, 1 / n_live)])[self.flagged[pair]]
        below, above = np.abs(apcer - bpcer)
        is_last = self.missed[lower] == 0 or self.flagged[lower] == n_live
        return bool(above <= below if is_last else above < below)

    def threshold(self, max_bpcer: float = 1) -> float:
        """That of the equal error point, or the first above it that flags at most this share of live rows."""
        return float(self.thresholds[max(self.equal_point(), int(np.argmax(self.bpcer <= max_bpcer)))])

    def eer(self) -> float:
        return float((self.apcer + self.bpcer)[self.equal_point()] / 2)

    def auc(self) -> float:
        doubled = np.diff(self.missed) @ (self.flagged[1:] + self.flagged[:-1])
        return float(1 - doubled / (2 * self.missed[-1] * self.flagged[0]))

    def bpcer_at(self, apcer: float) -> float:
        """The fewest live rows that can be flagged while at most this share of attacks is missed."""
        return float(self.bpcer[self.apcer <= apcer].min())

    def tpr_at(self, fpr: float) -> float:
        """The most attacks that can be caught while at most this share of live rows is flagged."""
        return float(1 - self.apcer[self.bpcer <= fpr].min())


class Ranking:
    """Rows sorted once, for the AUC and EER of many resamples of their people."""

    def __init__(self, labels: Array, scores: Array, people: Array) -> None:
        curve, order = Curve.of(labels, scores), np.argsort(scores, kind="stable")
        self._live, self._attacks = (people[order][labels[order] == label] for label in (0, 1))
        self._passed, self._missed = curve.flagged[0] - curve.flagged, curve.missed
        # For each live row, the attacks under its score, and those at or under it.
        places = np.repeat(np.arange(len(self._passed) - 1), np.diff(self._passed))
        self._under, self._up_to = self._missed[places], self._missed[places + 1]

    def auc_and_eer(self, repeats: Array) -> tuple[float, float]:
        """With each person counted this often. Both are NaN if that leaves only one class."""
        live = repeats[self._live]
        passed, missed = np.r_[0, live.cumsum()], np.r_[0, repeats[self._attacks].cumsum()]
        n_live, n_attack = int(passed[-1]), int(missed[-1])
        if not n_live or not n_attack:
            return np.nan, np.nan

        def errors(place: int) -> tuple[int, int]:
            return int(missed[self._missed[place]]), n_live - int(passed[self._passed[place]])

        def gap(place: int) -> int:
            attacks, lives = errors(place)
            return attacks * n_live - lives * n_attack

        upper = bisect_left(range(len(self._passed)), 0, key=gap)
        attacks, lives = errors(upper if gap(upper) < -gap(upper - 1) else upper - 1)
        doubled = live @ (missed[self._under] + missed[self._up_to])
        return 1 - doubled / (2 * n_attack * n_live), (attacks / n_attack + lives / n_live) / 2


def equal_error(labels: Array, scores: Array) -> tuple[float, float]:
    """Return the equal error rate and its threshold, which lies midway between two scores."""
    curve = Curve.of(labels, scores)
    return curve.eer(), curve.threshold()
