"""The manifest.json in which insightface's newer packs name their files and say what each is fed."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from uniattack_data.core.errors import BuildError, validated
from uniattack_data.core.files import read_json

VERSION = 2  # insightface ignores any other
ROLES = {"detection": "detector", "recognition": "recogniser"}
DEFAULT_SCALING = {"detector": (127.5, 128.0), "recogniser": (127.5, 127.5)}


class _Scaling(BaseModel):
    mean: float
    std: float = Field(gt=0)


class _Task(BaseModel):
    file: str
    preprocessing: Literal["embedded"] | _Scaling | None = None


class _Manifest(BaseModel):
    tasks: dict[str, _Task]


def stated_files(folder: Path) -> dict[str, Path]:
    """By role. Empty if the folder has no manifest."""
    return {role: folder / task.file for role, task in _tasks(folder).items()}


def stated_scaling(path: Path) -> tuple[float, float] | None:
    """The mean and spread to take out of a model's grey levels, if its pack has a manifest."""
    for folder in path.parents[:2]:
        for role, task in _tasks(folder).items():
            if folder / task.file == path:
                if isinstance(task.preprocessing, _Scaling):
                    return task.preprocessing.mean, task.preprocessing.std
                return (0.0, 1.0) if task.preprocessing else DEFAULT_SCALING[role]
    return None


def _tasks(folder: Path) -> dict[str, _Task]:
    path = folder / "manifest.json"
    document = None
    with suppress(BuildError, OSError):  # many programs use this name
        document = read_json(path)
    if not isinstance(document, dict) or document.get("manifest_version") != VERSION:
        return {}
    tasks = document.get("tasks")
    known = {name: task for name, task in tasks.items() if name in ROLES} if isinstance(tasks, dict) else {}
    return {
        ROLES[name]: task for name, task in validated(_Manifest, {"tasks": known}, str(path)).tasks.items()
    }
