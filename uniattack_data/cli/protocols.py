"""`uad-build protocols`."""

from typing import TYPE_CHECKING

import uniattack_data as uad
from uniattack_data.cli.app import command
from uniattack_data.cli.text import next_step, say, table
from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import FAMILIES
from uniattack_data.stages.protocols.options import ProtocolsOptions

if TYPE_CHECKING:
    from uniattack_data.stages.protocols.command import Protocols


@command(ProtocolsOptions)
def protocols(options: ProtocolsOptions) -> None:
    """Write manifests and face crops. By default they are of P1, P2.1 and P2.2."""
    result = uad.protocols(**dict(options))
    written(result)
    if not result.counts:
        raise BuildError("No protocol could be filled.")
    next_step(f"train-detector --protocol {next(iter(result.counts))}", manifests=options.out)


def written(result: Protocols) -> None:
    rows = [
        [name, split, *(counts.get(family, 0) for family in FAMILIES), sum(counts.values())]
        for name, by_split in result.counts.items()
        for split, counts in by_split.items()
    ]
    if rows:
        say(f"Wrote {', '.join(result.counts)} to {result.out}.")
        table(["protocol", "split", *FAMILIES, "total"], rows)
    for name, lack in result.missing.items():
        say(f"{name} was not written: {lack}.")
    say(*result.notes)
