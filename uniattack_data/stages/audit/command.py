"""Checking manifests, ours or anyone's lists, for leaks, shortcuts and holes."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import relative, write_json
from uniattack_data.core.options import takes
from uniattack_data.core.outputs import check_output, json_with
from uniattack_data.sources.list_names import without_personal_digits
from uniattack_data.stages.audit.build import read_build
from uniattack_data.stages.audit.inventory import Inventory
from uniattack_data.stages.audit.lists import read_lists
from uniattack_data.stages.audit.memo import Memo
from uniattack_data.stages.audit.options import AuditOptions
from uniattack_data.stages.audit.results import CHECKS, LEVELS, Audit, Counts, Finding
from uniattack_data.stages.audit.rows import check_rows
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.manifests import Manifests
from uniattack_data.store.ownership import manifests_of
from uniattack_data.store.publication import corpus_of

NEEDS_PICTURES = ("duplicate_pictures", "same_person", "files", "format_shortcut", "background_shortcut")


@takes(AuditOptions)
def audit(options: AuditOptions) -> Audit:
    """Audit a folder of manifests, one of its protocols, a dataset's manifests, or `path label` lists.

    Returns:
        Every finding, and the checks that could not be made.
    """
    check_output(options.json_file, "--json", json_with("passed", "complete", "findings"))
    dataset = options.dataset
    path = options.path or (manifests_of(Dataset(dataset)).root if dataset else Path("manifests"))
    if not path.exists():
        raise BuildError(f"{path} does not exist: give a folder of manifests or lists.")
    if Dataset(path).exists:
        dataset, path = path, manifests_of(Dataset(path)).root
    result = Audit(path, {})
    folder = path.resolve()
    ours = next((m for m in map(Manifests, (folder, folder.parent)) if _holds(m, folder)), None)
    if ours:
        corpus = corpus_of(ours, dataset)
        only = "" if ours.root == folder else folder.name
        inventory = read_build(ours, only, corpus, result.findings, result.notes)
        if corpus is None:
            result.omit("The dataset was not found: give --dataset.", "stale")
        else:
            result.dataset = Path(relative(corpus.dataset.root, Path.cwd()))
    else:
        inventory = read_lists(path, options.root, options.identity, result.notes, options.live_label)
    for name, tables in inventory.protocols.items():
        families = {split: dict(Counter(e.family for e in table)) for split, table in tables.items()}
        result.protocols[name] = Counts({split: len(table) for split, table in tables.items()}, families)
    check_rows(inventory, result)
    if inventory.root is None:
        result.omit("None of the listed files was found: --root says where the paths start.", *NEEDS_PICTURES)
    else:
        _check_files(inventory, Memo(ours.root if ours else None), options.faces, options.workers, result)
    if not ours:
        result.checks.remove("stale")
        result.findings = [
            replace(f, examples=[*map(without_personal_digits, f.examples)]) for f in result.findings
        ]
    result.findings = sorted((_excused(finding, inventory) for finding in result.findings), key=_urgency)
    if options.json_file:
        write_json(options.json_file, result.as_json())
    return result


def _holds(manifests: Manifests, folder: Path) -> bool:
    return manifests.exists and (manifests.root == folder or folder.name in manifests.index()["protocols"])


def _check_files(
    inventory: Inventory, memo: Memo, faces: str | None, workers: int | None, result: Audit
) -> None:
    # Imported here, since lists without pictures need no decoder and no model.
    from uniattack_data.faces.packs import find_pack
    from uniattack_data.stages.audit.cues import check_cues
    from uniattack_data.stages.audit.identities import check_identities
    from uniattack_data.stages.audit.pictures import check_pictures
    from uniattack_data.stages.audit.shortcuts import check_shortcuts

    pack = find_pack(faces) if faces else inventory.corpus.settings.faces if inventory.corpus else None
    pictures = check_pictures(inventory, memo, workers, result)
    check_shortcuts(inventory, pictures, memo, result)
    check_cues(inventory, pictures, memo, result)
    memo.save()
    if pack is None or pack.recogniser is None:
        result.omit("No face recogniser is at hand: --faces names a pack that has one.", "same_person")
    elif not Path(pack.recogniser.path).exists():
        result.omit(f"The recogniser of {pack.name} has moved: --faces says where it is.", "same_person")
    else:
        check_identities(inventory, pack, workers, result)


def _excused(finding: Finding, inventory: Inventory) -> Finding:
    concerned = [finding.protocol] if finding.protocol else inventory.protocols
    declared = all(finding.check in inventory.expected.get(name, ()) for name in concerned)
    return replace(finding, level="expected") if declared and finding.level == "failed" else finding


def _urgency(finding: Finding) -> tuple[int, int]:
    return [*LEVELS].index(finding.level), [*CHECKS].index(finding.check)
