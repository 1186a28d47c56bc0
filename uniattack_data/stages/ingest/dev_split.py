"""A dev split for people who came with only train and test, so that nothing need be chosen on test."""

from collections.abc import Collection, Mapping

from uniattack_data.core.files import key_of
from uniattack_data.core.records import Split, Subject
from uniattack_data.stages.ingest.intake import Intake
from uniattack_data.store.splits import dev_size


def carved_dev(
    given: Mapping[str, Split],
    usable: Collection[str],
    known: Mapping[str, Subject],
    intake: Intake,
    seed: int,
) -> dict[str, Split]:
    """The people whom their corpus or sheet puts in train, and who go to dev instead.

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
