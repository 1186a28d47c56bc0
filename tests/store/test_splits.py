from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from uniattack_data.store.splits import assign_splits, pair


def people(count, start=0):
    return {f"p{n}": {"gender": "fm"[n % 2], "region": "abc"[n % 3]} for n in range(start, start + count)}


def test_the_papers_1800_split_600_300_900_in_every_group():
    everyone = people(1800)
    splits = assign_splits(everyone, {}, seed=0)
    assert Counter(splits.values()) == {"train": 600, "dev": 300, "test": 900}
    groups = Counter((split, *everyone[name].values()) for name, split in splits.items())
    assert all(abs(n - {"train": 100, "dev": 50, "test": 150}[group[0]]) <= 1 for group, n in groups.items())


def test_the_seed_decides_the_split():
    assert (
        assign_splits(people(30), {}, 0)
        == assign_splits(people(30), {}, 0)
        != assign_splits(people(30), {}, 1)
    )


@given(st.integers(6, 60), st.integers(0, 30), st.integers(0, 9))
def test_newcomers_move_nobody(first, more, seed):
    before = assign_splits(people(first), {}, seed)
    after = assign_splits(people(first + more), before, seed)
    assert before.items() <= after.items()
    assert sorted(Counter(before.values()).values())[0] >= 2
    assert len(set(before.values())) == 3


@given(st.integers(2, 30), st.sets(st.integers(0, 29)), st.integers(0, 5), st.integers(0, 9))
def test_pairs_stay_one_to_one_and_mostly_stand(count, leaving, arriving, seed):
    before = pair(people(count), {}, seed)
    now = {name: a for name, a in people(count).items() if int(name[1:]) not in leaving} | people(
        arriving, 100
    )
    after = pair(now, before, seed)
    if len(now) < 2:
        assert after == {}
        return
    assert sorted(after) == sorted(after.values()) == sorted(now)
    assert all(name != donor for name, donor in after.items())
    possible = {(name, donor) for name, donor in before.items() if name in now and donor in now}
    assert len(possible - after.items()) <= (arriving == 1)


def test_donors_resemble_their_subjects():
    everyone = people(60)
    assert sum(everyone[name] != everyone[donor] for name, donor in pair(everyone, {}, 0).items()) == 0


@given(st.integers(2, 9), st.integers(2, 9), st.integers(1, 5), st.integers(0, 9))
def test_no_donor_crosses_gender_even_for_a_lone_newcomer(women, men, regions, seed):
    genders = "f" * women + "m" * men
    everyone = {f"p{n}": {"gender": g, "ethnicity": str(n % regions)} for n, g in enumerate(genders)}
    before = pair(everyone, {}, seed)
    everyone["new"] = {"gender": "m", "ethnicity": "0"}
    for donors in (before, pair(everyone, before, seed)):
        assert sorted(donors) == sorted(donors.values())
        assert all(n != d and everyone[n]["gender"] == everyone[d]["gender"] for n, d in donors.items())


@given(st.lists(st.integers(0, 9), min_size=2, max_size=8))
def test_any_earlier_pairs_end_one_to_one(earlier):
    everyone = people(len(earlier))
    donors = pair(everyone, {f"p{n}": f"p{donor}" for n, donor in enumerate(earlier)}, 0)
    assert sorted(donors) == sorted(donors.values()) == sorted(everyone)
    assert all(name != donor for name, donor in donors.items())
