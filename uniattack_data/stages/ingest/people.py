"""Giving each person of an ingest their attributes, split and donor."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from types import MappingProxyType

from uniattack_data.core.errors import some_of
from uniattack_data.core.files import key_of
from uniattack_data.core.records import SPLITS, Split, Subject, Video
from uniattack_data.sources.subject_sheet import SheetRow
from uniattack_data.stages.ingest.intake import Intake
from uniattack_data.stages.ingest.unnamed import split_listed
from uniattack_data.store.splits import FEWEST_A_SPLIT, assign_splits, dev_size, paired, with_live_face

FEWEST_SUBJECTS = FEWEST_A_SPLIT * len(SPLITS)
NOTHING_SAID = SheetRow()


def shortage(videos: list[Video], intake: Intake, recognising: bool = True) -> str:
    """Why a new dataset cannot be split, if it cannot. Only `recognising` tells unknown people apart."""
    live = [video for video in videos if video.family == "live" and video.status == "ok"]
    preset = {
        v.subject or v.video_id
        for v in live
        if (v.unnamed and split_listed([v]))
        or intake.sheet.get(v.subject, NOTHING_SAID).split
        or intake.official.get(v.subject, NOTHING_SAID).split
    }
    everyone = {video.subject or video.video_id for video in live}
    usable = everyone if recognising else preset | {video.subject for video in live if not video.unnamed}
    if len(usable) >= FEWEST_SUBJECTS or (usable and usable == preset):
        return ""
    if usable != everyone:
        return "Unknown people can only be split by their faces: give --faces a recogniser, or a split."
    failed = [video for video in videos if video.status == "failed"]
    cause = f" ({len(failed)} failed, such as {failed[0].name}: {failed[0].reason[:-1]})" if failed else ""
    return (
        f"Too few subjects: {len(usable)} have a usable live video{cause}, and three splits of two need "
        f"{FEWEST_SUBJECTS}."
    )


def splits_of(
    videos: list[Video],
    known: dict[str, Subject],
    intake: Intake,
    seed: int,
    by_face: Mapping[str, Split] = MappingProxyType({}),
) -> dict[str, Split]:
    """The split of everyone who has a name or is `known`. A newcomer's is `by_face`, unless one is given."""
    videos = [video for video in videos if not video.unnamed]
    present, usable = {video.subject for video in videos}, with_live_face(videos)
    attributes = {name: _attributes(name, known, intake) for name in present}
    given = _given_splits(present, intake)
    splits = {name: subject.split for name, subject in known.items()} | dict(by_face) | given
    splits |= _carved_dev(given, usable, known, intake, seed)
    followers = _followers(videos, splits)
    # Those who can be forged are placed first, so that the minimum of two counts only them.
    for group in (usable, present):
        splits |= assign_splits({n: attributes[n] for n in group if n not in followers}, splits, seed)
    return splits | {name: splits[leader] for name, leader in followers.items()}


def described(
    videos: list[Video], splits: Mapping[str, Split], known: dict[str, Subject], intake: Intake, seed: int
) -> dict[str, Subject]:
    """Every subject, with their attributes and their donor."""
    present = {video.subject for video in videos}
    subjects = {
        name: replace(
            known.get(name) or Subject(name, split),
            split=split,
            present=name in present,
            attributes=_attributes(name, known, intake) if name in present else {},
        )
        for name, split in splits.items()
    }
    return paired(subjects, with_live_face(videos), seed)


def _attributes(name: str, known: dict[str, Subject], intake: Intake) -> dict[str, str]:
    official = intake.official.get(name, NOTHING_SAID).attributes
    if name in intake.sheet:
        return official | intake.sheet[name].attributes
    return (known[name].attributes if name in known else {}) | official


def _given_splits(present: set[str], intake: Intake) -> dict[str, Split]:
    """A second corpus of the same people moves nobody, unless the user's own sheet says so."""
    official = {name: row.split for name, row in intake.official.items() if row.split and name in present}
    typed = {name: row.split for name, row in intake.sheet.items() if row.split and name in present}
    known = intake.known_subjects
    settled = {video.subject for video in intake.others} & known.keys()
    if kept := {n for n in settled & official.keys() - typed.keys() if official[n] != known[n].split}:
        intake.notes.append(f"Kept in the split that another source gave them: {some_of(kept)}.")
    return {name: split for name, split in official.items() if name not in settled} | typed


def _followers(videos: list[Video], splits: dict[str, Split]) -> dict[str, str]:
    """Two people whose imported fakes show only each other go to one split. Maps one to the other."""
    partners = defaultdict(set)
    for video in videos:
        if video.donor_subject:
            partners[video.subject].add(video.donor_subject)
    return {
        name: other
        for name, (other, *more) in partners.items()
        if not more
        and partners.get(other) == {name}
        and name not in splits
        and (other in splits or other < name)
    }


def _carved_dev(
    given: dict[str, Split], usable: set[str], known: dict[str, Subject], intake: Intake, seed: int
) -> dict[str, Split]:
    """The train people of a source with no dev split who go to dev, so that nothing is chosen on test.

    Each corpus gets a dev split of its own. The user's own choice yields only if the dataset would have none.
    """

    def carved_from(group: Collection[str], fixed: Collection[str]) -> set[str]:
        """Those who went to dev before stay there, and only newcomers join them."""
        if {given[name] for name in group} != {"train", "test"}:
            return set()
        train = [name for name in group if given[name] == "train" and name not in fixed]
        before = {name for name in train if name in known and known[name].split == "dev"}
        newcomers = [name for name in train if name in usable and name not in known]
        newcomers.sort(key=lambda name: key_of(seed, "dev", name))
        return before | set(newcomers[: max(0, dev_size(len(train)) - len(before))])

    typed = {name for name in given if name in intake.sheet and intake.sheet[name].split}
    groups = [listing.official.keys() & given.keys() for listing in intake.listings]
    carved = {name for group in groups for name in carved_from(group, typed)}
    others_in_dev = any(name not in known or known[name].split == "dev" for name in {*usable} - given.keys())
    if not carved and not others_in_dev:
        carved = carved_from(given.keys(), ())
    if carved:
        intake.notes.append(
            f"People taken from train for dev, as the source has no dev split: {len(carved):,}."
        )
    return dict.fromkeys(carved, "dev")
