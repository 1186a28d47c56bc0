"""Tables of error rates, which training and scoring share."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from uniattack_data.cli.text import remark, say, table

if TYPE_CHECKING:
    from uniattack_data.stages.detect.train import Trained

RATES = ("acer", "apcer", "bpcer", "acc", "auc", "eer")
HEADINGS = ["test, in %", *map(str.upper, RATES)]


def trained(results: Sequence[Trained]) -> None:
    rows = []
    remarks: dict[str, str] = {}
    for metrics in (result.metrics for result in results):
        rows += rows_by_method(metrics["protocol"], metrics)
        if metrics["controls_flagged"] is not None:
            rows.append(["  controls flagged", "", "", percent(metrics["controls_flagged"])])
        remarks |= {name: remark(r["simulated"], r["victim"]) for name, r in metrics["per_method"].items()}
    table(HEADINGS, rows)
    say(" ".join(f"{name}: {words}." for name, words in remarks.items() if words))
    say("Controls are live faces blended back untouched. Their rate should be near BPCER.")
    notes(result.metrics for result in results)


def headline(metrics: dict[str, Any]) -> None:
    if interval := metrics["intervals"].get("acer"):
        say(f"ACER is {interval[0]:.1%} to {interval[1]:.1%} (95% interval, resampling people).")
    fixed = ", ".join(f"{bpcer:.1%} at {float(at):.0%}" for at, bpcer in metrics["bpcer_at_apcer"].items())
    say(f"Threshold from dev: {metrics['threshold']:.6g}.")
    say(f"APCER of the worst attack: {metrics['apcer_worst']:.1%}. BPCER at a fixed APCER: {fixed}.")


def notes(results: Iterable[dict[str, Any]]) -> None:
    say(*dict.fromkeys(note for metrics in results for note in metrics["notes"]))


def rows_by_method(title: str, metrics: dict[str, Any]) -> list[list[str]]:
    methods = [rate_row(f"  {name}", rates) for name, rates in metrics["per_method"].items()]
    return [rate_row(title, metrics), *methods]


def rate_row(title: str, rates: dict[str, Any], names: Iterable[str] = RATES) -> list[str]:
    return [title, *(percent(rates[name]) for name in names)]


def percent(rate: float | None) -> str:
    return "" if rate is None else f"{100 * rate:.1f}"
