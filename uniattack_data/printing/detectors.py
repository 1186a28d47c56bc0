"""Summaries of training and scoring."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from uniattack_data.printing.text import remark, say, table

if TYPE_CHECKING:
    from uniattack_data.stages.train import Trained

RATES = ("acer", "apcer", "bpcer", "acc", "auc", "eer")


def trained(results: Sequence[Trained]) -> None:
    rows = []
    remarks: dict[str, str] = {}
    for metrics in (result.metrics for result in results):
        parts = {metrics["protocol"]: metrics} | {
            f"  {name}": rates for name, rates in metrics["per_method"].items()
        }
        rows += [[name, *(f"{100 * rates[rate]:.1f}" for rate in RATES)] for name, rates in parts.items()]
        if metrics["controls_flagged"] is not None:
            rows.append(["  controls flagged", "", "", f"{100 * metrics['controls_flagged']:.1f}"])
        remarks |= {name: remark(r["simulated"], r["victim"]) for name, r in metrics["per_method"].items()}
    table(["test, in %", *map(str.upper, RATES)], rows)
    say(" ".join(f"{name}: {words}." for name, words in remarks.items() if words))
    say("Controls are live faces blended back untouched. Their rate should be near BPCER.")
