"""`uad-build forge`."""

from typing import TYPE_CHECKING

import typer

import uniattack_data as uad
from uniattack_data.cli.app import command
from uniattack_data.cli.text import next_step, sample_table, say
from uniattack_data.stages.forge.options import ForgeOptions

if TYPE_CHECKING:
    from uniattack_data.stages.forge.command import Forged


@command(ForgeOptions)
def forge(options: ForgeOptions) -> None:
    """Write one checked sample for each live video and method."""
    result = uad.forge(**dict(options))
    if options.dry_run:
        say(f"{result.estimate}\nNext: the same command without --dry-run.")
        return
    forged(result)
    next_step("protocols --out manifests/", dataset=options.dataset)
    raise typer.Exit(bool(result.failed))


def forged(result: Forged) -> None:
    say(f"Samples: {result.n_made} made, {result.n_reused} already done, {len(result.failed)} failed.")
    sample_table(result.samples)
