"""`uad-build audit`."""

import typer

import uniattack_data as uad
from uniattack_data.cli.app import command
from uniattack_data.cli.text import count, next_step, say, table
from uniattack_data.core.errors import SHOWN_NAMES
from uniattack_data.core.records import SPLITS
from uniattack_data.stages.audit.options import AuditOptions
from uniattack_data.stages.audit.results import CHECKS, LEVELS, Audit


@command(AuditOptions)
def audit(options: AuditOptions) -> None:
    """Check for leaks, shortcuts and holes. It reads our manifests, or anyone's lists."""
    result = uad.audit(**dict(options))
    audited(result)
    if not result.passed:
        say("Next: mend what failed, and audit again.")
    elif result.dataset:
        next_step("report", dataset=result.dataset)
    else:
        say(f"Next: {'give what the checks lack' if result.unchecked else 'train on these splits'}.")
    raise typer.Exit(not result.passed)


def audited(result: Audit) -> None:
    rows = [
        [name, *(count(n) for n in (*map(c.rows.get, SPLITS), c.shared_subjects, c.duplicate_rows, c.holes))]
        for name, c in result.protocols.items()
    ]
    table(["protocol", *SPLITS, "shared people", "repeats", "holes"], rows)
    say("")
    table(["check", "outcome", ""], ([CHECKS[c], result.outcome(c), result.detail(c)] for c in result.checks))
    say("")
    for finding in result.findings:
        where = f", {finding.protocol}" if finding.protocol else ""
        say(f"{LEVELS[finding.level]}{where}: {finding.summary}")
        shown = finding.examples[: 0 if finding.level == "expected" else SHOWN_NAMES]
        for example in shown:
            say(f"  {example}")
        if shown and finding.count > len(shown):
            say(f"  and {finding.count - len(shown):,} more")
    for reason, checks in result.gaps().items():
        say(f"Not checked ({checks}): {reason}")
    if sizes := ", ".join(f"{method} {size:,}" for method, size in result.median_bytes.items()):
        say(f"Median bytes, which are not judged: {sizes}.")
    say(*result.notes, result.verdict)
