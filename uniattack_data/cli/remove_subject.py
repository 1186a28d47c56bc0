"""`uad-build remove-subject`."""

from typing import TYPE_CHECKING

import typer

import uniattack_data as uad
from uniattack_data.cli.app import Yes, command
from uniattack_data.cli.text import next_step, say
from uniattack_data.stages.upkeep.options import RemoveSubjectOptions

if TYPE_CHECKING:
    from uniattack_data.stages.upkeep.remove_subject import Removal


@command(RemoveSubjectOptions)
def remove_subject(options: RemoveSubjectOptions, yes: Yes = False) -> None:
    """Delete all that was made from a person. They stay out for good."""

    def confirm(removal: Removal) -> bool:
        _to_be_removed(removal)
        return yes or typer.confirm("Delete these?", abort=True)

    removal = uad.remove_subject(**dict(options), confirm=confirm)
    say(f"Removed {removal.subject}. No later ingest brings them back.")
    say("\n  ".join(["Out of this command's reach:", *removal.out_of_reach]))
    if removal.forge_again:
        say(f"Other people's samples to forge again, with the same options: {len(removal.forge_again):,}.")
    methods = "".join(
        f" --method {name}" for name in sorted({s.variant_of or s.method for s in removal.forge_again})
    )
    next_step(f"forge{methods}" if methods else "protocols", dataset=options.dataset)


def _to_be_removed(removal: Removal) -> None:
    name = removal.subject
    say(f"To be deleted: the face tracks of {name} ({len(removal.videos):,}) and all samples made from them:")
    for sample in removal.samples:
        say(f"  {sample.sample_id} (as {'donor' if sample.donor_subject == name else 'subject'})")
    say(f"That is {removal.n_files:,} files in the dataset.")
    for path in removal.summaries:
        say(f"To be deleted: {path}")
    for folder in removal.manifests:
        say(f"To be deleted: their rows, crops and masks in {folder}")
