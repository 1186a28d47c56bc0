"""The one exception that users are meant to see."""

import errno
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ValidationError

SHOWN_NAMES = 5


class BuildError(Exception):
    """A problem that the user can fix. The message is one sentence that names the cause."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def reason_for(error: Exception) -> str:
    """Word an error as a failed row's reason. A full disk is raised again: it would fail every row."""
    if is_disk_full(error):
        raise error
    text = " ".join(str(error).split())
    return text if isinstance(error, BuildError) else f"{type(error).__name__}: {text}"


def invalid(what: str, error: ValidationError) -> BuildError:
    problems = (
        f"{'.'.join(map(str, problem['loc']))}: "
        + ("no such setting" if problem["type"] == "extra_forbidden" else problem["msg"].lower())
        for problem in error.errors()
    )
    return BuildError(f"{what} is not valid ({'; '.join(problems)}).")


def validated[Model: BaseModel](kind: type[Model], values: Any, what: str) -> Model:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise invalid(what, error) from error


def some_of(names: Iterable[str]) -> str:
    ordered = sorted(names)
    rest = len(ordered) - SHOWN_NAMES
    return ", ".join(ordered[:SHOWN_NAMES]) + (f" and {rest} more" if rest > 0 else "")
