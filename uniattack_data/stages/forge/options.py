"""The options of a forge, shared by the command, the function and recipes."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_validator

from uniattack_data.methods.victim_specs import Goal
from uniattack_data.records import Codec


class ForgeOptions(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    frames: int | None = Field(default=None, ge=1)
    copied_frames: int | None = Field(default=None, ge=1)  # of live and captured samples, where more
    codec: Codec = "lossless"
    weights: list[Path] = []
    victims: list[str] = []
    threshold: float | None = Field(default=None, gt=-1, lt=1)
    goal: Goal = "dodge"
    warm_start: bool = True
    settings: dict[str, dict[str, Any]] = {}
    unchecked: bool = False

    @field_validator("weights", mode="before")
    @classmethod
    def _one_or_many_paths(cls, value: Any) -> Any:
        return [Path(path).expanduser() for path in ([value] if isinstance(value, str | Path) else value)]
