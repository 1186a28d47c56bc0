"""One page that shows a whole build, and needs no other file."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import atomic
from uniattack_data.core.options import takes
from uniattack_data.core.outputs import check_output
from uniattack_data.core.records import FAMILIES, SPLITS
from uniattack_data.stages.audit.command import audit
from uniattack_data.stages.audit.results import CHECKS, LEVELS, Audit
from uniattack_data.stages.report import figures
from uniattack_data.stages.report.contact_sheet import GAINS, lay_out, origin_label, tiles_of
from uniattack_data.stages.report.detectors import Detectors, read_runs
from uniattack_data.stages.report.options import ReportOptions
from uniattack_data.store.corpus import Corpus
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.manifests import Manifests
from uniattack_data.store.ownership import manifests_of, manifests_written_from
from uniattack_data.store.publication import corpus_of, people_gone
from uniattack_data.store.splits import people_by_split
from uniattack_data.templates import render

SIGNATURE = b'<meta name="generator" content="uniattack_data'


@dataclass(frozen=True)
class Report:
    path: Path
    audit: Audit | None  # None while there are no protocols
    runs: int
    notes: list[str]


@takes(ReportOptions)
def report(options: ReportOptions, *, audited: Audit | None = None) -> Report:
    """Write one page about a dataset. Its manifests are audited, unless `audited` is their audit.

    Returns:
        The page's path, and the audit that it shows.
    """
    dataset, runs = options.dataset, options.runs
    if runs and not runs.is_dir():
        raise BuildError(f"--runs {runs} is not a folder.")
    store = Dataset(dataset)
    store.settings()
    path = options.out or dataset / store.report.name
    check_output(path, "--out", lambda content: SIGNATURE in content)
    source = Manifests(options.manifests) if options.manifests else None
    if source is None and manifests_written_from(store):
        source = manifests_of(store)
    with store.locked():  # nobody withdraws between reading the faces and writing the page
        corpus = (source and corpus_of(source, dataset)) or Corpus(store)
        protocols = source.index()["protocols"] if source else {}
        notes: list[str] = []
        detectors = Detectors()
        if source and any("missing" not in about for about in protocols.values()):
            audited = audited or audit(source.root, dataset, workers=options.workers)
            detectors = read_runs(runs or source.root.parent / "runs", source, notes)
        samples = corpus.samples()
        columns, rows = lay_out(samples, options.people)
        failed = figures.list_failures(corpus, samples, people_gone(corpus))
        page = render(
            "report.html",
            name=store.root.name,
            caption=options.caption,
            release=version("uniattack-data"),
            settings=corpus.settings,
            people=people_by_split(corpus.subjects),
            videos=len(corpus.videos),
            columns=[(column.method, origin_label(column)) for column in columns],
            sheet=list(zip(rows, tiles_of(rows), strict=True)),
            methods=figures.method_figures(corpus, samples),
            holes=figures.lacking(samples),
            failures=failed,
            groups=figures.failures_by_attribute(corpus, samples),
            reasons=figures.commonest_reasons(failed),
            protocols=protocols,
            audit=audited,
            detectors=detectors,
            notes=notes,
            **{"CHECKS": CHECKS, "LEVELS": LEVELS, "FAMILIES": FAMILIES, "SPLITS": SPLITS, "GAINS": GAINS},
            MOST_ROWS=figures.MOST_ROWS,
        )
        with atomic(path) as partial:
            partial.write_text(page, encoding="utf-8")
    return Report(path, audited, len(detectors.runs), notes)
