"""A refusal stands against every other sheet, spelling, copy and command."""

import shutil

import pytest
from detector_helpers import TINY
from helpers import Build, snapshot, table
from hypothesis import given
from hypothesis import strategies as st
from squares import work

import uniattack_data as uad
from benchmarks.stand_ins.squares import Dim, Mix, film_square
from uniattack_data.sources.subject_sheet import loose_spelling
from uniattack_data.stages.detect.train import read_tables
from uniattack_data.store.manifests import Manifests


def answer(folder, name="alice", word="no"):
    (folder / "subjects.csv").write_text(f"subject,consent\n{name},{word}\n")


def people_in(rows):
    return {name for row in rows for name in (row.subject, row.donor_subject)} - {""}


def assert_out(build, sha256):
    build.forge(Dim(), Mix())
    status = uad.status(build.store.root)
    assert sha256 not in {video.sha256 for video in status.videos}
    assert len(people_in(status.samples)) == sum(status.subjects.values()) == 8
    assert not [path for path, content in work(build).items() if sha256.encode() in content]


@pytest.fixture
def hers(small):
    return next(video.sha256 for video in small.store.videos() if video.subject == "alice")


@pytest.mark.parametrize("removed", [False, True])
def test_renaming_her_folder_does_not_bring_her_back(small, hers, removed):
    answer(small.source)
    small.ingest()
    if removed:
        uad.remove_subject("alice", small.store.root)
        (small.source / "subjects.csv").unlink()
    (small.source / "alice").rename(small.source / "somebody")
    film_square(small.source / "somebody" / "newer.mov", 40)
    assert "somebody" in small.ingest().notes[-1]
    assert_out(small, hers)


def test_she_who_refused_before_the_first_ingest_is_known_by_her_files_too(small, hers):
    shutil.rmtree(small.store.root)
    answer(small.source)
    small.ingest(faces="mtcnn")
    (small.source / "alice").rename(small.source / "somebody")
    small.ingest()
    assert_out(small, hers)
    assert len(list(small.store.root.glob("tracks/*.npz"))) == 8


@pytest.mark.parametrize("spelled", ["Alice", "alice ", "ALICE", "Alicé", "alice"])
def test_another_source_with_another_spelling_or_an_older_yes_changes_nothing(small, hers, spelled):
    answer(small.source)
    film_square(small.root / "older" / spelled / "other.mov", 41)
    answer(small.root / "older", spelled, "yes")
    small.ingest()
    shutil.move(small.source, small.root / "unplugged")
    notes = uad.ingest(small.root / "older", small.store.root, workers=1).notes
    assert any("another sheet refused" in note for note in notes)
    shutil.move(small.root / "unplugged", small.source)
    assert_out(small, hers)


def test_only_the_sheet_that_refused_lets_her_return_even_after_a_move(small):
    answer(small.source)
    small.ingest()
    answer(small.source, word="")
    assert len(small.ingest().videos) == 8
    answer(small.source)
    small.source = small.source.rename(small.root / "moved")
    small.ingest()
    answer(small.source, word="yes")
    assert len(small.ingest().videos) == 9
    assert small.store.subjects()["alice"].split == "train"


def test_a_copy_of_her_clip_does_not_become_bobs(small, hers):
    shutil.copy(small.source / "alice" / "clip.mov", small.source / "bob" / "copy.mov")
    small.ingest()
    answer(small.source)
    assert [(v.name, "refused consent" in v.reason) for v in small.ingest().failed] == [
        ("bob/copy.mov", True)
    ]
    assert_out(small, hers)


def test_a_refusal_under_her_former_name_counts(small, hers):
    (small.source / "subjects.csv").unlink()
    (small.source / "alice").rename(small.source / "p17")
    small.ingest()
    answer(small.source)
    assert people_in(uad.FaceCrops(small.manifests / "p1" / "train.csv").rows) == {"bob", "carol"}
    assert_out(small, hers)


@pytest.mark.parametrize("sheet", ["source", "dataset"])
def test_an_edited_sheet_takes_effect_with_no_ingest(small, hers, sheet):
    answer(small.root / sheet)
    status = uad.status(small.store.root)
    assert "alice" not in people_in(status.samples) and status.n_withdrawn == 1
    exported = uad.export("huggingface", small.root / "export", manifests=small.manifests)
    assert exported.counts["p1"]["train"] == 10
    assert any("withdrawn" in f.summary for f in uad.audit(small.manifests, workers=1).findings)
    assert "alice" not in uad.report(small.store.root, workers=1).path.read_text()
    assert "alice" not in people_in(uad.FaceCrops(small.manifests / "p1" / "train.csv").rows)
    assert "alice" not in people_in(read_tables(Manifests(small.manifests), "p1")["train"])
    (small.root / sheet / "subjects.csv").unlink()
    small.ingest()
    assert_out(small, hers)
    assert not list(small.manifests.glob("crops/alice*"))


def test_the_datasets_own_sheet_keeps_her_no_until_it_says_yes(small):
    view = small.store.root / "subjects.csv"
    answer(small.store.root, "alicee")
    with pytest.raises(uad.BuildError, match="alicee, whom the dataset lacks"):
        small.ingest()
    answer(small.store.root, "1")  # as a spreadsheet saves 001
    small.ingest()
    assert [row["subject"] for row in table(view) if row["consent"] == "no"] == ["001"]
    assert len(small.ingest().videos) == 8
    view.write_text(view.read_text().replace(",no", ",yes"))
    assert len(small.ingest().videos) == 9


@pytest.mark.parametrize(
    "column", ["withdrawn", "Agreed", "permission", "opt_out", "Opt-In", "consent given"]
)
@pytest.mark.parametrize("sheet", ["source", "dataset"])
def test_consent_under_another_name_stops_the_command(small, column, sheet):
    (small.root / sheet / "subjects.csv").write_text(f"subject,{column}\nalice,yes\n")
    for command in (small.ingest, lambda: uad.export(out=small.root / "out", manifests=small.manifests)):
        with pytest.raises(uad.BuildError, match="name it 'consent'"):
            command()


def test_a_refusal_reaches_the_manifests_of_a_dataset_that_was_moved(small):
    (small.root / "deep").mkdir()
    moved = Build(small.root / "deep")
    small.store.root.rename(moved.store.root)
    answer(small.source)
    assert "alice" not in people_in(read_tables(Manifests(small.manifests), "p1")["train"])
    uad.ingest(small.source, moved.store.root, workers=1)
    assert not [path for path, text in snapshot(small.manifests).items() if "alice" in f"{path}{text}"]


def test_columns_that_identify_people_are_not_copied(small):
    columns = "subject,E-mail,Full name,phone number,date of birth,contact,reach,gender"
    rows = "".join(
        f"{n},{n}@example.org,Secret {n},555,1990-01-02,secret,{n}@example.org,f\n" for n in ("alice", "001")
    )
    (small.source / "subjects.csv").write_text(f"{columns}\n{rows}")
    small.ingest()
    assert small.store.subjects()["alice"].attributes == {"gender": "f"}
    small.protocols(crop_size=32)
    run = uad.train_detector(
        "p1", small.manifests, small.root / "run", **TINY | {"epochs": 1, "recipe": "plain"}
    )
    written = snapshot(small.store.root, small.manifests, run.out).values()
    assert not [content for content in written if b"example.org" in content or b"secret" in content]


@given(
    st.from_regex(r"[a-z]{1,6}", fullmatch=True), st.integers(1, 999), st.sampled_from(["", " ", "_", "-"])
)
def test_a_name_is_the_same_in_any_spelling_and_other_numbers_are_other_people(word, number, gap):
    assert loose_spelling(f" {word.upper()}{gap}{number:05}") == loose_spelling(f"{word}{number}")
    assert loose_spelling(f"{word}{number}0") != loose_spelling(f"{word}{number}")
    assert loose_spelling(f"{number}-11") != loose_spelling(f"{number}1-1")
