"""`uad-build predict`."""

import typer

import uniattack_data as uad
from uniattack_data.cli.app import command
from uniattack_data.cli.text import say
from uniattack_data.stages.detect.predict_options import PredictOptions


@command(PredictOptions)
def predict(options: PredictOptions) -> None:
    """Score pictures and videos with a trained detector."""
    out = options.out
    result = uad.predict(**dict(options))
    for file in result.files:
        if file.status == "failed":
            say(f"Failed: {file.path}: {file.reason}")
        else:
            verdict = "attack" if file.attack else "live  "
            say(f"{verdict}  {file.score:.4f}  (threshold {file.threshold:.4f})  {file.path}")
    say(*result.notes)
    say(f"Scored with {result.checkpoint}. A higher score means attack.")
    say(f"Next: read {out}." if out else "Next: add --out FILE.csv to keep the results.")
    raise typer.Exit(result.failed)
