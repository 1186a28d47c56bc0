"""Error rates. Label 1 is an attack, and a score at or above the threshold flags one."""

from uniattack_data.metrics.curve import equal_error
from uniattack_data.metrics.rates import evaluate
from uniattack_data.metrics.scores import Scores, assess

__all__ = ["Scores", "assess", "equal_error", "evaluate"]
