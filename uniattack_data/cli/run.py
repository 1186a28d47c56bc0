"""`uad-build run` and `uad-build demo`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import typer

import uniattack_data as uad
from uniattack_data.cli.app import command
from uniattack_data.cli.audit import audited
from uniattack_data.cli.forge import forged
from uniattack_data.cli.ingest import ingested
from uniattack_data.cli.protocols import written
from uniattack_data.cli.rates import trained
from uniattack_data.cli.text import next_step, say
from uniattack_data.core.grouping import lists_by_key
from uniattack_data.stages.pipeline.options import DEMO_NOTICE, DemoOptions, RunOptions

if TYPE_CHECKING:
    from uniattack_data.stages.pipeline.run import Run, StageResult


@command(RunOptions)
def run(options: RunOptions) -> None:
    """Ingest, forge, write protocols, audit, train and report. Run it again to resume."""
    result = uad.run(**dict(options), report=_stage)
    _ran(result)
    say("Next: open the report, then train your own detector on the manifests.")
    raise typer.Exit(result.failed)


@command(DemoOptions)
def demo(options: DemoOptions) -> None:
    """Draw synthetic people, and run a whole build on them."""
    say(DEMO_NOTICE)
    result = uad.demo(**dict(options), report=_stage)
    _ran(result)
    next_step("run YOUR_FOLDER")
    raise typer.Exit(result.failed)


def _stage(result: StageResult) -> None:
    summaries: dict[str, Callable[..., None]] = {
        "Ingested": ingested,
        "Forged": forged,
        "Protocols": written,
        "Audit": audited,
    }
    summaries[type(result).__name__](result)


def _ran(result: Run) -> None:
    for lack, names in lists_by_key((lack, name) for name, lack in result.skipped.items()).items():
        say(f"Not run: {', '.join(names)} ({lack}).")
    if result.trained:
        trained(result.trained)
        say(f"Scores and checkpoints: {result.trained[0].out.parent}")
    say(f"Contact sheet: {result.contact_sheet}")
    say(f"Report: {result.report}")
