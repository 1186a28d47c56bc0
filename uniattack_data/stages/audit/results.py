"""What an audit concludes."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal

EXAMPLES = 20

Level = Literal["failed", "expected", "review"]
Conclusion = Literal["shortcut", "chance", "inconclusive"]

LEVELS = {"failed": "Failed", "expected": "Expected by the protocol", "review": "To review"}
CHECKS = {
    "shared_subjects": "People shared between splits",
    "duplicate_rows": "Duplicate rows",
    "duplicate_pictures": "Duplicate pictures",
    "same_person": "One person under two ids",
    "files": "Missing or unreadable files",
    "holes": "Holes in subjects against methods",
    "labels": "Labels",
    "stale": "Stale manifests",
    "format_shortcut": "Shortcut by format",
    "background_shortcut": "Shortcut by background",
    "sharpness_cue": "Given away by sharpness",
    "noise_cue": "Given away by noise",
    "motion_cue": "Given away by motion",
}


@dataclass(frozen=True)
class Finding:
    """One kind of fault, with how often it occurs."""

    check: str
    summary: str
    count: int
    examples: list[str]  # the first few of `count`
    protocol: str = ""  # empty if it concerns them all
    level: Level = "failed"


def finding_of(
    check: str, what: str, cases: Collection[str], protocol: str = "", level: Level = "failed"
) -> list[Finding]:
    """One finding for all the cases, or none if there are none."""
    summary = f"{what}: {len(cases):,}."
    return [Finding(check, summary, len(cases), [*islice(cases, EXAMPLES)], protocol, level)] if cases else []


@dataclass(frozen=True)
class Interval:
    auc: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"AUC {self.auc:.2f} ({self.low:.2f} to {self.high:.2f})"


@dataclass(frozen=True)
class Probe:
    """How well one cue alone tells live from digital, for people that the probe was not fitted on."""

    conclusion: Conclusion
    overall: Interval
    methods: dict[str, Interval]
    groups: int
    pictures: int


@dataclass(frozen=True)
class Cue:
    """How well sharpness, noise or motion alone tells each method from live."""

    conclusion: Conclusion
    methods: dict[str, Interval]
    given_away: dict[str, str]  # by method: how it differs, such as "a softer face"


@dataclass
class Counts:
    """One protocol. A count is None where it could not be made."""

    rows: dict[str, int]  # by split
    families: dict[str, dict[str, int]]  # rows by split and family
    shared_subjects: int | None = None  # in both train and test
    shared_between: dict[str, int] = field(default_factory=dict)
    duplicate_rows: int = 0
    duplicate_pictures: int | None = None
    holes: int | None = None


@dataclass
class Audit:
    """The result of `audit`, which each check adds to. docs/audit.md describes its fields."""

    path: Path
    protocols: dict[str, Counts]
    checks: list[str] = field(  # a cue joins them once it is known that the rows have it
        default_factory=lambda: [check for check in CHECKS if not check.endswith("_cue")]
    )
    findings: list[Finding] = field(default_factory=list)
    unchecked: dict[str, list[str]] = field(default_factory=dict)  # by check: what was left out, and why
    unmade: list[str] = field(default_factory=list)  # the checks of which nothing was done
    probes: dict[str, Probe] = field(default_factory=dict)
    cues: dict[str, Cue] = field(default_factory=dict)
    median_bytes: dict[str, int] = field(default_factory=dict)  # by method
    same_person_threshold: float | None = None
    notes: list[str] = field(default_factory=list)
    dataset: Path | None = None

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "failed"]

    @property
    def verdict(self) -> str:
        if failed := len(self.failures):
            return f"The audit failed, with {failed} finding{'s' * (failed > 1)}."
        if self.unchecked:
            return (
                "Nothing failed in what could be checked, but "
                f"{len(self.unchecked)} of {len(self.checks)} checks could not be made in full."
            )
        return "The audit passed."

    def skip(self, reason: str, *checks: str) -> None:
        """Record that part of these checks was left out."""
        for check in checks:
            self.unchecked.setdefault(check, []).append(reason)

    def omit(self, reason: str, *checks: str) -> None:
        """Record that these checks were not made at all."""
        self.skip(reason, *checks)
        self.unmade += checks

    def gaps(self) -> dict[str, str]:
        """Each reason for leaving something out, with the checks that it held back."""
        reasons = dict.fromkeys(reason for own in self.unchecked.values() for reason in own)
        return {
            reason: ", ".join(CHECKS[check].lower() for check, own in self.unchecked.items() if reason in own)
            for reason in reasons
        }

    def outcome(self, check: str) -> str:
        """The check's result in a word or two. The most serious one that holds is given."""
        levels = {finding.level for finding in self.findings if finding.check == check}
        probe = self.probes.get(check) or self.cues.get(check)
        words = {
            "FAILED": "failed" in levels,
            "expected": "expected" in levels,
            "not checked": check in self.unmade,
            "partly checked": check in self.unchecked,
            "inconclusive": probe and probe.conclusion == "inconclusive",
            "to review": "review" in levels,
        }
        return next((word for word, holds in words.items() if holds), "at chance" if probe else "clean")

    def detail(self, check: str) -> str:
        """The check's main figure, if it has one."""
        if probe := self.probes.get(check):
            return str(probe.overall)
        if cue := self.cues.get(check):
            method = max(cue.methods, key=lambda method: cue.methods[method].auc)
            return f"up to AUC {cue.methods[method].auc:.2f}, for {method}"
        threshold = self.same_person_threshold if check == "same_person" else None
        return f"fails from cosine {threshold:.3f}" if threshold else ""

    def as_json(self) -> dict[str, Any]:
        outcomes = {check: self.outcome(check).lower() for check in self.checks}
        head = {"passed": self.passed, "complete": not self.unchecked}
        places = {"path": str(self.path), "dataset": self.dataset and str(self.dataset)}
        return head | asdict(self) | places | {"checks": outcomes}
