"""`uad-build evaluate`."""

from typing import TYPE_CHECKING

import uniattack_data as uad
from uniattack_data.cli.app import command
from uniattack_data.cli.rates import percent, rate_row
from uniattack_data.cli.text import failures, say, table
from uniattack_data.core.grouping import lists_by_key
from uniattack_data.stages.detect.evaluate_options import EvaluateOptions

if TYPE_CHECKING:
    from uniattack_data.stages.detect.evaluation import Evaluation

HEADINGS = {"hter": "HTER", "apcer": "APCER", "bpcer": "BPCER", "acc": "ACC", "auc": "AUC", "eer": "EER"}
HEADINGS |= {"tpr_at_1_fpr": "TPR at\n1% FPR"}


@command(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> None:
    """Give a trained detector's error rates. It reads manifests, or any labelled pictures and videos."""
    result = uad.evaluate(**options.model_dump(by_alias=True))
    for evaluation in result.tables:
        _summary(evaluation)
    threshold = result.tables[0].metrics["threshold"]
    say(f"The threshold, {threshold:.6g}, is from {options.dev or 'the checkpoint'}.")
    say("APCER is the attacks missed, BPCER the live faces flagged, and HTER their mean.")
    say(*result.notes)
    json = options.json_file
    say(f"Next: read {json}." if json else "Next: run uad-build report, or add --json FILE for every figure.")


def _summary(evaluation: Evaluation) -> None:
    metrics = evaluation.metrics
    rows = []
    say(f"{evaluation.name}: {metrics['n_live']:,} live and {metrics['n_attack']:,} attack frames.")
    for title, rates in (("per frame", metrics), ("per video", metrics["per_video"])):
        if rates:
            rows.append(rate_row(title, rates, HEADINGS))
            if len(rates["per_method"]) > 1:
                rows += [rate_row(f"  {name}", own, HEADINGS) for name, own in rates["per_method"].items()]
    table(["in %", *HEADINGS.values()], rows)
    if evaluation.sweep:
        rate = next(name for name in ("auc", "apcer", "bpcer") if metrics[name] is not None)
        series = lists_by_key((point["distortion"], point) for point in evaluation.sweep)
        rows = [
            [name, " ".join(f"{p['level']:g}" for p in own), " ".join(percent(p[rate]) for p in own)]
            for name, own in series.items()
        ]
        table(["distortion", "levels", f"{rate.upper()} at each, in %"], rows)
    failures([(file["path"], file["reason"]) for file in evaluation.failed], "the file that --json writes")
    say(*evaluation.notes)
    for what, path in (("Scores", evaluation.scores), ("Plot", evaluation.plot)):
        if path:
            say(f"{what}: {path}")
    say("")
