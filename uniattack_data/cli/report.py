"""`uad-build report`."""

import uniattack_data as uad
from uniattack_data.cli.app import command
from uniattack_data.cli.text import say
from uniattack_data.stages.report.options import ReportOptions


@command(ReportOptions)
def report(options: ReportOptions) -> None:
    """Show the build, its audit and its detectors on one page."""
    result = uad.report(**dict(options))
    say(f"Wrote {result.path}. Detector runs in it: {result.runs}.")
    say(*result.notes)
    say(result.audit.verdict if result.audit else "Nothing was audited, as no protocol has been written.")
    say("Next: open it in a browser; `uad-build export` packs the build for others.")
