"""Splitting subjects, and pairing them inside their split. Earlier choices stand wherever they can."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import groupby

from uniattack_data.core.files import key_of
from uniattack_data.core.records import SPLITS, Split, Subject, Video

SHARES: dict[Split, float] = {"train": 600 / 1800, "dev": 300 / 1800, "test": 900 / 1800}
FEWEST_A_SPLIT = 2
DEV_SHARE = 0.2  # of the train people

Attributes = Mapping[str, Mapping[str, str]]


def assign_splits(people: Attributes, fixed: Mapping[str, Split], seed: int) -> dict[str, Split]:
    """Give each person not yet `fixed` the split that is shortest of people like them."""
    splits = {person: fixed[person] for person in people if person in fixed}
    newcomers = _alike_together([person for person in people if person not in fixed], people, seed)
    room = _places(Counter(splits.values()), len(newcomers))
    counts = Counter((group, split) for person, split in splits.items() for group in _groups(people[person]))
    for person in newcomers:
        groups = _groups(people[person])
        shortfall = {
            split: sum(
                SHARES[split] * (1 + sum(counts[group, other] for other in SPLITS)) - counts[group, split]
                for group in groups
            )
            for split in SPLITS
            if room[split]
        }
        splits[person] = split = max(shortfall, key=shortfall.__getitem__)
        room[split] -= 1
        counts.update((group, split) for group in groups)
    return splits


def people_by_split(subjects: Mapping[str, Subject]) -> dict[Split, int]:
    """How many are present in each split."""
    return {split: sum(s.present and s.split == split for s in subjects.values()) for split in SPLITS}


def dev_size(train: int) -> int:
    """How many of this many train people go to dev, where their source has no dev split."""
    return max(FEWEST_A_SPLIT, round(DEV_SHARE * train)) if train >= 2 * FEWEST_A_SPLIT else 0


def with_live_face(videos: Iterable[Video]) -> set[str]:
    return {video.subject for video in videos if video.family == "live" and video.status == "ok"}


def paired(subjects: Mapping[str, Subject], usable: Collection[str], seed: int) -> dict[str, Subject]:
    """Pair the `usable` people inside their splits. The others have no donor."""
    earlier = {name: subject.donor_subject for name, subject in subjects.items()}
    donors: dict[str, str] = {}
    for split in SPLITS:
        people = {name: s.attributes for name, s in subjects.items() if name in usable and s.split == split}
        donors |= pair(people, earlier, seed)
    return {name: replace(subject, donor_subject=donors.get(name, "")) for name, subject in subjects.items()}


def donors_in_order(subjects: Mapping[str, Subject], name: str) -> list[str]:
    """The others of somebody's split. Following the pairs round first keeps further donors one to one too."""
    found, donor = {name: None}, subjects[name].donor_subject
    while donor in subjects and donor not in found:
        found[donor] = None
        donor = subjects[donor].donor_subject
    rest = [other for other, s in subjects.items() if s.split == subjects[name].split and other not in found]
    return [*list(found)[1:], *sorted(rest, key=lambda other: key_of(name, other))]


def pair(people: Attributes, earlier: Mapping[str, str], seed: int) -> dict[str, str]:
    """Give each person of one split a donor, so that each is also a donor exactly once."""
    if len(people) < FEWEST_A_SPLIT:
        return {}
    # Where two people were merged, one may be the donor of two, or their own.
    giving = {
        donor: person for person in people if (donor := earlier.get(person, "")) in people and donor != person
    }
    donors = {person: donor for donor, person in giving.items()}
    # The pairs that stand form closed rings and open chains. The chains are joined into more rings.
    columns = _columns(people)
    heads = _alike_together([person for person in people if person not in giving], people, seed)
    if len(heads) == 1 and heads[0] not in donors:
        # A lone newcomer needs one ring to open, among people like them.
        own = people[heads[0]]
        ringed = _alike_together(donors, people, seed)
        heads.append(donors.pop(min(ringed, key=lambda n: [people[n].get(c) != own.get(c) for c in columns])))
    tails = {}
    for head in heads:
        tails[head] = head
        while tails[head] in donors:
            tails[head] = donors[tails[head]]
    alone = {head for head in heads if tails[head] == head}
    for ring in _rings(heads, alone, people, columns):
        donors |= dict(zip(map(tails.__getitem__, ring), ring[1:] + ring[:1], strict=True))
    return donors


def _rings(heads: list[str], alone: set[str], people: Attributes, columns: list[str]) -> list[list[str]]:
    """Chains of like people make a ring of their own. Whoever has nobody like them joins the others."""
    if not columns or len(heads) < 2:
        return [heads]
    alike = [list(group) for _, group in groupby(heads, lambda name: people[name].get(columns[0], ""))]
    odd = [group[0] for group in alike if len(group) == 1 and group[0] in alone]
    groups = [group for group in alike if len(group) > 1 or group[0] not in alone]
    rings = [ring for group in groups for ring in _rings(group, alone, people, columns[1:])]
    return [*rings, odd] if len(odd) > 1 else [*rings[:-1], rings[-1] + odd]


def _places(taken: Counter[Split], newcomers: int) -> Counter[Split]:
    total, sizes = taken.total() + newcomers, taken.copy()
    for _ in range(newcomers):
        sizes[max(SPLITS, key=lambda s: (sizes[s] < FEWEST_A_SPLIT, SHARES[s] * total - sizes[s]))] += 1
    return sizes - taken


def _groups(attributes: Mapping[str, str]) -> list[object]:
    """Everyone, those who share each attribute, and those who share them all."""
    return [None, *attributes.items(), frozenset(attributes.items())]


def _alike_together(names: Collection[str], people: Attributes, seed: int) -> list[str]:
    """Shuffle, keeping like people adjacent."""
    columns = _columns(people)
    return sorted(names, key=lambda name: ([people[name].get(c, "") for c in columns], key_of(seed, name)))


def _columns(people: Attributes) -> list[str]:
    """The attributes that make people alike, those with the fewest values first, and gender before equals."""
    values = Counter(name for name, _ in {item for person in people.values() for item in person.items()})
    shared = (name for name in values if values[name] <= len(people) / 2)
    return sorted(shared, key=lambda name: (values[name], name not in ("gender", "sex"), name))
