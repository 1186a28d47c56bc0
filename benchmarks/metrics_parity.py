"""Thresholds and rates against bob.measure, on scores full of ties. Needs `pip install bob.measure`."""

from collections import Counter

import numpy as np
from bob.measure import eer_threshold, farfrr

from uniattack_data.metrics import equal_error, evaluate

CASES = 5000


def main() -> None:
    rng, outcomes = np.random.default_rng(0), Counter()
    for _ in range(CASES):
        live, attacks = (rng.integers(low, low + 8, rng.integers(2, 40)).astype(float) for low in (0, 2))
        labels, scores = np.repeat([0, 1], [len(live), len(attacks)]), np.r_[live, attacks]
        _, threshold = equal_error(labels, scores)
        ours = evaluate(labels, scores, labels, threshold)
        theirs = eer_threshold(-attacks, -live)  # for bob, a higher score means live
        apcer, bpcer = farfrr(-attacks, -live, theirs)
        if threshold == -theirs and np.allclose((apcer, bpcer), (ours["apcer"], ours["bpcer"])):
            outcomes["the same threshold and rates"] += 1
        elif np.isclose(abs(apcer - bpcer), abs(ours["apcer"] - ours["bpcer"])):
            outcomes["another threshold with exactly the same gap, where rounding decides for bob"] += 1
        else:
            outcomes["different"] += 1
    for outcome, count in outcomes.most_common():
        print(f"{count} of {CASES}: {outcome}")


if __name__ == "__main__":
    main()
