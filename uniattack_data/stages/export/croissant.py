"""What an imagefolder says of itself, and the same as Croissant 1.1 metadata."""

import hashlib
import json
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Literal, NamedTuple, get_origin, get_type_hints
from urllib.parse import quote

from uniattack_data.core.records import Split
from uniattack_data.stages.export.folder import Files
from uniattack_data.store.manifests import ManifestRow

FOLDER_OF: dict[Split, str] = {"train": "train", "dev": "validation", "test": "test"}
RECORDS = "records.json"
# Without it, mlcroissant joins path objects to text, and none match.
AS_TEXT = {"transform": {"regex": "^(.*)$"}}
TYPES = {str: "sc:Text", int: "sc:Integer", bool: "sc:Boolean"}
TERMS = (
    *(
        "arrayShape",
        "citeAs",
        "column",
        "containedIn",
        "equivalentProperty",
        "extract",
        "field",
        "fileObject",
    ),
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


class Column(NamedTuple):
    kind: type
    meaning: str


COLUMNS = {
    name: Column(str if get_origin(hint.__origin__) is Literal else hint.__origin__, *hint.__metadata__)
    for name, hint in get_type_hints(ManifestRow, include_extras=True).items()
    if get_origin(hint) is Annotated
}
RESERVED = (*COLUMNS, "image", "file_name", "path", "split")


@dataclass(frozen=True)
class Description:
    name: str
    licence: str
    creator: str
    url: str
    crop: dict[str, Any]

    @property
    def summary(self) -> str:
        return (
            f"Face crops of {self.crop['size']}x{self.crop['size']} pixels, of live people and of "
            "attacks on them, for training and judging attack detectors. Label 0 is live and 1 is an attack."
        )


def describe(about: Description, homes: dict[str, str], columns: dict[str, Column], files: Files) -> Node:
    """The record set that is named after a protocol joins its pictures to their rows."""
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
        "recordSet": [node for name in homes for node in _record_sets(name, columns)],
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


def _record_sets(protocol: str, columns: dict[str, Column]) -> list[Node]:
    """The pictures refer to the rows: mlcroissant cannot follow a reference the other way."""
    rows = f"{protocol}-rows"
    path = Column(str, "The picture's file.")
    columns = {"path": path, "split": Column(str, "train, validation or test.")} | columns

    def picture(part: str) -> Node:
        return {"fileSet": {"@id": f"{protocol}-pictures"}, "extract": {"fileProperty": part}}

    def cell(name: str) -> Node:
        return {
            "fileObject": {"@id": f"{protocol}-records"},
            "extract": {"jsonPath": f"$[*].{json.dumps(name)}"},
        }

    def row(name: str) -> Node:
        return {"field": {"@id": f"{rows}/{quote(name)}"}}

    joined = [
        _field(protocol, "path", path.meaning, "sc:Text", picture("fullpath") | AS_TEXT)
        | {"references": row("path")},
        _field(protocol, "image", "The face crop.", "sc:ImageObject", picture("content")),
        *(_field(protocol, n, c.meaning, TYPES[c.kind], row(n)) for n, c in columns.items() if n != "path"),
    ]
    listed = [_field(rows, n, c.meaning, TYPES[c.kind], cell(n)) for n, c in columns.items()]
    return [_record_set(protocol, joined), _record_set(rows, listed)]


def _record_set(name: str, fields: list[Node]) -> Node:
    return _node("RecordSet", name) | {"key": {"@id": f"{name}/path"}, "field": fields}


def _field(record_set: str, name: str, meaning: str, kind: str, source: Node) -> Node:
    node = _node("Field", f"{record_set}/{quote(name)}")
    return node | {"description": meaning, "dataType": kind, "source": source}


def _node(kind: str, name: str) -> Node:
    return {"@type": f"cr:{kind}", "@id": name, "name": name}
