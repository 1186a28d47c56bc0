"""People keep their pairs and their former names, however their folders are renamed or merged."""

from dataclasses import replace
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from uniattack_data.core.records import Subject, Video
from uniattack_data.stages.ingest.matching import Matched, follow_renames
from uniattack_data.store.splits import paired


def before_and_after(new_names, seed):
    """People 0, 1, ... with one video each, and the same once each is listed under their new name."""
    old = [f"p{number}" for number in range(len(new_names))]
    before = paired({name: Subject(name, "train") for name in old}, set(old), seed)
    known = [Video(name, Path(name), name, "live", "live", "video", name, track_key=name) for name in old]
    found = [replace(video, subject=name) for video, name in zip(known, new_names, strict=True)]
    subjects, _ = follow_renames(Matched(found, list(zip(known, found, strict=True))), known, before)
    return before, paired(subjects, set(new_names), seed)


@given(st.lists(st.booleans(), min_size=2, max_size=20), st.integers(0, 9))
def test_renaming_any_number_of_people_changes_no_pair(changes, seed):
    now = {f"p{n}": f"new{n}" if changed else f"p{n}" for n, changed in enumerate(changes)}
    before, after = before_and_after(list(now.values()), seed)
    assert {name: person.donor_subject for name, person in after.items()} == {
        now[name]: now[person.donor_subject] for name, person in before.items()
    }


@given(st.lists(st.sampled_from("abcde"), min_size=2, max_size=12), st.integers(0, 9))
def test_people_merged_under_a_new_name_keep_every_former_name_and_pair_one_to_one(names, seed):
    _, after = before_and_after([*names, "z"], seed)
    assert sorted(person.donor_subject for person in after.values()) == sorted({*names, "z"})
    assert all(person.donor_subject != name for name, person in after.items())
    assert all(f"p{number}" in after[name].former_names for number, name in enumerate(names))
