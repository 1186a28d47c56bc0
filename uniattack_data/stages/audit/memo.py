"""What an audit remembers, so that the next one reads only the files that changed."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from uniattack_data.core.files import write_bytes

NAME = ".audit-2.json"  # the number rises whenever a check would answer differently


class Memo:
    """Answers by hashed keys, so it names nobody. Those not asked for again are forgotten."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder / NAME if folder else None
        self._before: dict[str, Any] = {}
        self._now: dict[str, Any] = {}
        if self._path:
            with suppress(OSError, ValueError, TypeError):
                self._before = dict(from_json(self._path.read_bytes()))

    def get(self, key: str) -> Any:
        if key in self._before:
            self._now[key] = self._before[key]
        return self._now.get(key)

    def put(self, key: str, answer: Any) -> None:
        self._now[key] = answer

    def remembered(self, key: str, work_out: Callable[[], Any]) -> Any:
        """The answer of an earlier audit, or else a new one, which must be plain data for JSON."""
        if self.get(key) is None:
            self.put(key, work_out())
        return self.get(key)

    def save(self) -> None:
        if self._path and self._now.keys() != self._before.keys():
            with suppress(OSError):  # a read-only build can be audited too
                write_bytes(self._path, to_json(self._now))
