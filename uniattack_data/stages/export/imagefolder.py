"""A Hugging Face imagefolder, with its dataset card and Croissant metadata."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from uniattack_data.core.records import FAMILIES
from uniattack_data.stages.export.croissant import COLUMNS, FOLDER_OF, RECORDS, Column, Description, describe
from uniattack_data.stages.export.folder import Files
from uniattack_data.stages.export.selection import Selected
from uniattack_data.templates import render

DTYPES = {str: "string", int: "int64", bool: "bool"}
LABELS = {"class_label": {"names": {"0": "live", "1": "attack"}}}


def imagefolder_files(
    protocols: list[Selected], about: Description, attributes: dict[str, dict[str, str]]
) -> Files:
    """`attributes` holds each chosen attribute's value by subject. One protocol lies at the top."""
    columns = COLUMNS | {name: Column(str, "An attribute of the subject.") for name in attributes}
    homes = {p.name: f"{p.name}/" if len(protocols) > 1 else "" for p in protocols}
    files: dict[str, Path | bytes] = {}
    for protocol in protocols:
        everything = []
        for split, rows in protocol.splits.items():
            folder = homes[protocol.name] + FOLDER_OF[split]
            records = {
                name: {column: getattr(row, column) for column in COLUMNS}
                | {attribute: values.get(row.subject, "") for attribute, values in attributes.items()}
                for name, row in rows.items()
            }
            files |= {f"{folder}/{name}": row.path for name, row in rows.items()}
            # JSON and not CSV, whose readers would take a subject named 007 for the number 7.
            lines = (json.dumps({"file_name": name} | record) + "\n" for name, record in records.items())
            files[f"{folder}/metadata.jsonl"] = "".join(lines).encode()
            place = {"split": FOLDER_OF[split]}
            everything += [{"path": f"{folder}/{name}"} | place | record for name, record in records.items()]
        files[homes[protocol.name] + RECORDS] = json.dumps(everything).encode()
    files["croissant.json"] = json.dumps(describe(about, homes, columns, files), indent=2).encode()
    files["README.md"] = _card(protocols, about, homes, columns).encode()
    return files


def _card(
    protocols: list[Selected], about: Description, homes: dict[str, str], columns: dict[str, Column]
) -> str:
    def features() -> list[dict[str, Any]]:
        types = {name: LABELS if name == "label" else DTYPES[column.kind] for name, column in columns.items()}
        return [{"name": name, "dtype": dtype} for name, dtype in ({"image": "image"} | types).items()]

    header = {
        "pretty_name": about.name,
        "license": about.licence or "unknown",
        "task_categories": ["image-classification"],
        "tags": ["face-anti-spoofing", "deepfake-detection", "adversarial-examples"],
        "configs": [
            {
                "config_name": name,
                "default": name == protocols[0].name,
                "data_files": [{"split": split, "path": f"{home}{split}/*"} for split in FOLDER_OF.values()],
                "features": features(),
            }
            for name, home in homes.items()
        ],
    }
    rows = [row for protocol in protocols for row in protocol.rows()]
    kinds = {(FAMILIES.index(r.family), r.method, r.family, r.simulated, r.imported, r.victim) for r in rows}
    return render(
        "card.md",
        header=yaml.safe_dump(header, sort_keys=False, allow_unicode=True),
        about=about,
        columns=columns,
        families=FAMILIES,
        methods=[kind[1:] for kind in sorted(kinds)],
        protocols=[_summary(protocol) for protocol in protocols],
    )


def _summary(protocol: Selected) -> dict[str, Any]:
    people = {
        split: {name for row in rows.values() for name in (row.subject, row.donor_subject)} - {""}
        for split, rows in protocol.splits.items()
    }
    everyone = Counter(name for names in people.values() for name in names)
    return {
        "name": protocol.name,
        "description": protocol.about.get("description", ""),
        "shared": sum(count > 1 for count in everyone.values()),
        "splits": [
            (FOLDER_OF[split], len(people[split]), Counter(row.family for row in rows.values()))
            for split, rows in protocol.splits.items()
        ],
    }
