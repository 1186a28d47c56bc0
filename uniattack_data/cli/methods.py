"""`uad-build methods`."""

from typing import TYPE_CHECKING

import uniattack_data as uad
from uniattack_data.cli.app import command
from uniattack_data.cli.text import next_step, say, table
from uniattack_data.core.grouping import lists_by_key
from uniattack_data.stages.forge.options import MethodsOptions

if TYPE_CHECKING:
    from uniattack_data.stages.forge.available import MethodInfo


@command(MethodsOptions)
def methods(options: MethodsOptions) -> None:
    """List the methods, and what each lacks."""
    infos = uad.list_methods(**dict(options))
    if options.name is None:
        _show(infos)
        say("print, replay and mask are captured, so they are only ingested.")
    else:
        (info,) = infos
        say(info.summary + (f" Needs {info.lacks}." if info.lacks else ""))
        table(["setting", "default", "meaning"], [[key, *about] for key, about in info.settings.items()])
    next_step(f"forge --method {options.name or 'NAME'}", dataset=options.dataset)


def _show(infos: list[MethodInfo]) -> None:
    """Plain lines, since a table would cut the names short."""
    lacks = dict.fromkeys(info.lacks for info in infos if info.lacks)
    marks = {"": ""} | {text: " " + "*" * count for count, text in enumerate(lacks, 1)}
    width = max(len(info.name + marks[info.lacks]) for info in infos)
    groups = lists_by_key((f"{info.family}: {info.category or 'other'}", info) for info in infos)
    for heading, members in groups.items():
        say(heading)
        for info in members:
            say(f"  {info.name + marks[info.lacks]:{width}}  {info.summary}")
    for text in lacks:
        say(f"{marks[text].strip()} Needs {text}.")
