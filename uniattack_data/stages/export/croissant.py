"""Croissant 1.1 metadata for an imagefolder."""

import hashlib
import json
from datetime import date
from typing import Any

from uniattack_data.files import slug
from uniattack_data.stages.export.description import FOLDER_OF, Column, Description
from uniattack_data.stages.export.folder import Files

RECORDS = "records.json"
TYPES = {str: "sc:Text", int: "sc:Integer", bool: "sc:Boolean"}
TERMS = (
    *("arrayShape", "citeAs", "column", "containedIn", "equivalentProperty", "extract", "field", "fileObject"),
    *("fileProperty", "fileSet", "format", "includes", "isArray", "isLiveDataset", "jsonPath", "key", "md5"),
    *("parentField", "path", "recordSet", "references", "regex", "repeated", "replace", "samplingRate"),
    *("separator", "source", "subField", "transform"),
)
CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "name": {"@container": "@language"},
    "description": {"@container": "@language"},
} | {term: f"cr:{term}" for term in TERMS}

Node = dict[str, Any]


def describe(about: Description, homes: dict[str, str], columns: dict[str, Column], files: Files) -> Node:
    """One record set for each protocol, named after it, which joins its records to its pictures."""
    given = {
        "license": about.licence,
        "url": about.url,
        "creator": about.creator and {"@type": "sc:Organization", "name": about.creator},
    }
    return {
        "@context": CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": about.name,
        "description": about.summary,
        "datePublished": date.today().isoformat(),
        **{name: value for name, value in given.items() if value},
        "rai:personalSensitiveInformation": "The pictures show people's faces, which are biometric data.",
        "distribution": [node for name, home in homes.items() for node in _files(name, home, files)],
        "recordSet": [_records(name, columns) for name in homes],
    }


def _files(protocol: str, home: str, files: Files) -> list[Node]:
    records = files[home + RECORDS]
    assert isinstance(records, bytes)
    table = {"contentUrl": home + RECORDS, "sha256": hashlib.sha256(records).hexdigest()}
    pictures = {"includes": [f"{home}{split}/*.png" for split in FOLDER_OF.values()]}
    return [
        _node("FileObject", f"{protocol}-records") | table | {"encodingFormat": "application/json"},
        _node("FileSet", f"{protocol}-pictures") | pictures | {"encodingFormat": "image/png"},
    ]


def _records(protocol: str, columns: dict[str, Column]) -> Node:
    def field(name: str, meaning: str, kind: str, source: Node) -> Node:
        node = _node("Field", f"{protocol}/{name if name.isidentifier() else slug(name)}")
        return node | {"description": meaning, "dataType": kind, "source": source}

    def listed(name: str) -> Node:
        return {"fileObject": {"@id": f"{protocol}-records"}, "extract": {"jsonPath": f"$[*].{json.dumps(name)}"}}

    def picture(part: str) -> Node:
        return {"fileSet": {"@id": f"{protocol}-pictures"}, "extract": {"fileProperty": part}}

    fields = [
        field("path", "The picture's file.", "sc:Text", listed("path")) | {"references": picture("fullpath")},
        field("image", "The face crop.", "sc:ImageObject", picture("content")),
        field("split", "train, validation or test.", "sc:Text", listed("split")),
        *(field(name, column.meaning, TYPES[column.kind], listed(name)) for name, column in columns.items()),
    ]
    return _node("RecordSet", protocol) | {"key": {"@id": f"{protocol}/path"}, "field": fields}


def _node(kind: str, name: str) -> Node:
    return {"@type": f"cr:{kind}", "@id": name, "name": name}
