"""Summaries of audit, report and export."""

from __future__ import annotations

from typing import TYPE_CHECKING

from uniattack_data.errors import SHOWN_NAMES
from uniattack_data.printing.text import say, table
from uniattack_data.records import SPLITS
from uniattack_data.stages.audit.results import CHECKS

if TYPE_CHECKING:
    from uniattack_data.stages.audit import Audit

LEVELS = {"failed": "Failed", "expected": "Expected by the protocol", "review": "To review"}


def audited(result: Audit) -> None:
    rows = [
        [name, *(_count(n) for n in (*map(c.rows.get, SPLITS), c.shared_subjects, c.duplicate_rows, c.holes))]
        for name, c in result.protocols.items()
    ]
    table(["protocol", *SPLITS, "shared people", "repeats", "holes"], rows)
    say("")
    table(["check", "outcome", ""], ([CHECKS[c], result.outcome(c), result.detail(c)] for c in result.checks))
    say("")
    for finding in result.findings:
        say(
            f"{LEVELS[finding.level]}{f', {finding.protocol}' if finding.protocol else ''}: {finding.summary}"
        )
        shown = finding.examples[: 0 if finding.level == "expected" else SHOWN_NAMES]
        for example in shown:
            say(f"  {example}")
        if shown and finding.count > len(shown):
            say(f"  and {finding.count - len(shown):,} more")
    for reason, checks in result.gaps().items():
        say(f"Not checked ({checks}): {reason}")
    for note in result.notes:
        say(note)
    say(result.verdict)


def _count(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"
