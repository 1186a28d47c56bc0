"""Our own manifests, and whether they still agree with their dataset."""

import posixpath
from sys import intern

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import DIGITAL, FAMILIES
from uniattack_data.core.tables import read_rows
from uniattack_data.stages.audit.inventory import AuditEntry, Inventory, Tables
from uniattack_data.stages.audit.results import Finding, finding_of
from uniattack_data.store.consent import withdrawn_from
from uniattack_data.store.corpus import Corpus
from uniattack_data.store.manifests import TABLES, Manifests
from uniattack_data.store.publication import is_current

REWRITE = "run `uad-build protocols` again"


def read_build(
    manifests: Manifests, only: str, corpus: Corpus | None, findings: list[Finding], notes: list[str]
) -> Inventory:
    """Read the manifests' tables, without the rows of people who have withdrawn.

    Args:
        manifests: The folder of protocols.
        only: The one protocol to read, or an empty string for all.
        corpus: Their dataset, if it is at hand.
        findings: Gains the tables that are unreadable or stale.
        notes: Gains the protocols that were not written.
    """
    index = manifests.index()
    written = {name: about for name, about in index["protocols"].items() if only in ("", name)}
    for name in [name for name, about in written.items() if "missing" in about]:
        notes.append(f"{name} was not written: {written.pop(name)['missing']}.")
    if not written:
        raise BuildError(f"{manifests.root} holds no finished protocol: {REWRITE}.")
    expected = {name: list(about.get("expected", ())) for name, about in written.items()}
    inventory = Inventory(
        {}, manifests.root, expected, index["crop"]["size"], index["crop"]["margin"], corpus=corpus
    )
    withdrawn = 0
    refused = corpus.withdrawn if corpus else withdrawn_from(manifests)
    for name, about in written.items():
        tables = _read_protocol(manifests, name, findings)
        edited = [
            f"{name}/{split}.csv has {len(tables[split]):,} rows, not {sum(counts.values()):,}"
            for split, counts in about.get("rows", {}).items()
            if split in tables and len(tables[split]) != sum(counts.values())
        ]
        findings += finding_of("stale", "Tables changed since they were written", edited, name, "review")
        # Dropped before any other check, so that no finding can name them.
        for split, table in tables.items():
            tables[split] = [
                entry for entry in table if not refused.shown_by(entry.subject, entry.donor, entry.sample)
            ]
            withdrawn += len(table) - len(tables[split])
        inventory.controls += tables.pop("controls", [])
        inventory.protocols[name] = tables
    if withdrawn:
        summary = f"Rows of people who have withdrawn or left: {withdrawn:,}. To take them out, {REWRITE}."
        findings.append(Finding("stale", summary, withdrawn, []))
    if corpus:
        samples = corpus.samples()
        inventory.samples = {sample.sample_id: sample for sample in samples}
        if not is_current(manifests, samples):
            summary = f"The dataset has changed since the manifests were written: {REWRITE}."
            findings.append(Finding("stale", summary, 1, []))
        findings += finding_of(
            "stale", "Samples that the dataset records otherwise", _contradicted(inventory)
        )
    return inventory


def _read_protocol(manifests: Manifests, protocol: str, findings: list[Finding]) -> Tables:
    tables: Tables = {}
    unreadable = []
    for table in TABLES:
        path = manifests.table_path(protocol, table)
        try:
            tables[table] = [_entry(row, protocol) for row in read_rows(path)]
        except (OSError, BuildError, KeyError) as error:
            why = f"has no column {error}" if isinstance(error, KeyError) else "is damaged"
            unreadable.append(f"{protocol}/{table}.csv {why if path.exists() else 'is missing'}")
    findings += finding_of("files", "Tables that cannot be read", unreadable, protocol)
    return tables


def _entry(row: dict[str, str], protocol: str) -> AuditEntry:
    path, mask = (
        cell and posixpath.normpath(posixpath.join(protocol, cell))
        for cell in (row["path"], row.get("mask", ""))
    )
    family, method, sample = row["family"], row["method"], row["sample_id"]
    if family not in FAMILIES:
        raise BuildError(f"'{family}' is not a family.")
    twin = f"{row['video_id']}/{row['frame']}" if row.get("video_id") else ""
    owed = row.get("simulated") == "1" or (family in DIGITAL and row.get("imported") != "1")
    cells = (path, row["label"], family, method, row["subject"], row["donor_subject"], sample)
    # Protocols repeat each other's rows, and rows each other's names.
    return AuditEntry._make((*map(intern, (*cells, twin, mask)), owed, False))


def _contradicted(inventory: Inventory) -> list[str]:
    cases = {}
    for entry in inventory.entries():
        sample = inventory.samples.get(entry.sample)
        listed = (entry.method, entry.subject, entry.donor)
        if sample and sample.status == "ok":
            recorded = (sample.method, sample.subject, sample.donor_subject)
            if listed != recorded:
                cases[entry.sample] = (
                    f"{entry.sample} is {_origin(*recorded)}, and is listed as {_origin(*listed)}"
                )
    return list(cases.values())


def _origin(method: str, subject: str, donor: str) -> str:
    return f"{method} of {subject}" + (f" with donor {donor}" if donor else "")
