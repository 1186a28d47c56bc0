"""`uad-build prune`."""

from typing import TYPE_CHECKING

import typer

import uniattack_data as uad
from uniattack_data.cli.app import command
from uniattack_data.cli.text import next_step, say
from uniattack_data.stages.upkeep.options import PruneOptions

if TYPE_CHECKING:
    from uniattack_data.stages.upkeep.prune import Pruning


@command(PruneOptions)
def prune(options: PruneOptions) -> None:
    """List, then delete, what is missing or superseded."""

    def confirm(pruning: Pruning) -> bool:
        _to_be_pruned(pruning)
        return options.yes or typer.confirm("Delete these?", abort=True)

    pruning = uad.prune(**dict(options), confirm=confirm)
    say(f"Deleted {len(pruning.files):,} files." if pruning.deleted else "There is nothing to prune.")
    next_step("status", dataset=options.dataset)


def _to_be_pruned(pruning: Pruning) -> None:
    lists = {
        "Videos whose source is missing (if one was moved, ingest it first)": [
            v.name for v in pruning.videos
        ],
        "Samples made from those, as subject or donor": [sample.sample_id for sample in pruning.samples],
        "Samples that are superseded": [sample.sample_id for sample in pruning.superseded],
    }
    for title, names in lists.items():
        if names:
            say("\n  ".join([f"{title}:", *names]))
    say(f"To be deleted, with unused tracks: {len(pruning.files):,} files, {pruning.n_bytes / 1e6:,.1f} MB.")
