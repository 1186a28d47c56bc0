from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uniattack_data import BuildError
from uniattack_data.detectors.trainer import balanced_batches
from uniattack_data.metrics import equal_error, evaluate

scores = st.lists(st.integers(0, 10), min_size=1, max_size=20)


def test_rates_on_a_worked_example():
    labels = np.array([0, 0, 0, 0, 1, 1, 1, 1, 1])
    values = np.array([0.1, 0.2, 0.3, 0.5, 0.9, 0.8, 0.7, 0.4, 0.15])
    rates = evaluate(labels, values, ["live"] * 4 + ["a"] * 3 + ["b"] * 2, threshold=0.5)
    expected = {
        "apcer": 0.4,
        "bpcer": 0.25,
        "acer": 0.325,
        "apcer_worst": 1,
        "acc": 6 / 9,
        "auc": 0.8,
        "eer": 0.225,
    }
    assert {name: rates[name] for name in expected} == pytest.approx(expected)
    assert (rates["per_method"]["a"]["apcer"], rates["per_method"]["a"]["auc"]) == (0, 1)


@given(scores, scores)
def test_no_threshold_balances_the_errors_better(live, attacks):
    def gap(threshold):
        return abs(np.mean(np.array(live) >= threshold) - np.mean(np.array(attacks) < threshold))

    _, threshold = equal_error(np.repeat([0, 1], [len(live), len(attacks)]), np.array(live + attacks, float))
    assert gap(threshold) == pytest.approx(min(map(gap, range(12))))


@pytest.mark.parametrize(("labels", "values"), [([1, 1], [0.1, 0.2]), ([0, 1], [0.1, np.nan])])
def test_unusable_scores_are_refused(labels, values):
    with pytest.raises(BuildError):
        equal_error(np.array(labels), np.array(values))


def test_batches_are_half_live():
    rows = [SimpleNamespace(label=int(number >= 3)) for number in range(40)]
    batches = balanced_batches(rows, 5, 8, np.random.default_rng(0))
    assert [sum(row.label for row in batch) for batch in batches] == [4] * 5
