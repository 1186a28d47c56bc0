"""Small builds with real pictures: imported fakes, manifests and withdrawals."""

import json
from dataclasses import replace

import corpora
import numpy as np
import pytest
from helpers import Build, pixels, table
from typer.testing import CliRunner

import uniattack_data as uad
from uniattack_data.cli import app
from uniattack_data.faces.locate import find_face
from uniattack_data.faces.packs import load_models
from uniattack_data.media.images import read_image, write_png
from uniattack_data.store.manifests import Manifests
from uniattack_data.store.publication import is_stale


def files(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def traces(text, build):
    found = files(build.store.root, build.manifests).items()
    return {path.name for path, data in found if text in str(path) or text.encode() in data}


@pytest.fixture(scope="module")
def _joined(_ingested, tmp_path_factory):
    """CeFA and UniAttackData of the same six people. AF-000's donor is in another split."""
    build = Build(tmp_path_factory.mktemp("joined"))
    people = ["AF-000", "AF-001", "AF-200", "AF-201", "AF-300", "AF-301"]
    donors = ["AF-300", "AF-000", "AF-201", "AF-200", "AF-301", "AF-300"]
    for name, donor, video in zip(people, donors, _ingested.store.videos(), strict=False):
        frames, folder = pixels(video.path), build.source / "cefa" / f"{name}-{corpora.PERSONAL}"
        write_png(folder / f"1_{name[3:]}_1_1_1/color/0001.png", frames[0])
        write_png(folder / f"1_{name[3:]}_3_1_4/color/0001.png", frames[2] // 8 * 7)
        write_png(build.source / f"uad/simswap/africa/{name}-To-{donor}/4.png", frames[4, :, ::-1])
    write_png(build.source / "cefa/Mask/3D-Mask/002/1_002_1_1_2_1_3/color/1.png", frames[5])
    for source in ("cefa", "uad"):
        assert not uad.ingest(build.source / source, build.store.root, faces="mtcnn", workers=1).failed
    assert not build.forge("self-blend").failed
    build.protocols()
    return build


@pytest.fixture
def joined(_joined, tmp_path):
    return _joined.copy(tmp_path)


def test_imported_fakes_are_marked_and_owe_nothing(_joined):
    fakes = _joined.samples("simswap")
    assert [(s.status, s.imported, bool(s.donor_subject), s.mask) for s in fakes] == [
        ("ok", True, True, None)
    ] * 6
    assert not any(sample.imported for sample in _joined.samples("self-blend"))
    rows = [row for row in _joined.rows("p1", "train") if row["imported"] == "1"]
    assert [(row["subject"], row["donor_subject"]) for row in rows] == [("AF-001", "AF-000")]
    assert "mask" in {row["method"] for row in _joined.rows("p1", "test")}


def test_personal_digits_are_only_in_the_paths_of_sources(joined):
    video = next(video for video in joined.store.videos() if video.method == "live")
    (video.path / "0002.png").mkdir()  # so that the system's error quotes the path
    assert uad.ingest(joined.source / "cefa", joined.store.root, workers=1).failed
    assert traces(corpora.PERSONAL, joined) == {"videos.csv", "catalogue.json"}
    rows = table(joined.store.root / "videos.csv")
    assert {name for row in rows for name in row if corpora.PERSONAL in row[name]} == {"path"}


def test_landmarks_and_masks_are_in_the_crops_pixels(drawn, tmp_path):
    build = drawn.copy(tmp_path)
    build.protocols(crop_size=128, crop_margin=0.4)
    detector, rows = (
        load_models(build.store.settings().faces).detector,
        Manifests(build.manifests).read("p1", "dev"),
    )
    live = {(row.video_id, row.frame): read_image(row.path) for row in rows if row.family == "live"}
    for row in {row.method: row for row in rows}.values():
        points, crop = np.reshape(row.landmarks, (5, 2)), read_image(row.path)
        assert np.abs(find_face(detector, crop).landmarks - points).mean() < 3
        assert (row.mask is not None) == (row.family in ("deepfake", "adversarial"))
        if row.mask:
            mask = read_image(row.mask)[..., 0]
            assert mask.shape == live[row.video_id, row.frame].shape[:2]
            assert mask[round(points[2, 1]), round(points[2, 0])] > 0 == mask[0].max()


def test_a_rerun_writes_only_what_is_wrong_and_other_protocols_join_the_old(joined):
    joined.protocols()  # the copy takes its manifests over
    before = files(joined.manifests)
    stamp = (joined.manifests / "p1" / "test.csv").stat().st_ino
    joined.protocols()
    assert (joined.manifests / "p1" / "test.csv").stat().st_ino == stamp
    for damage in (
        next(joined.manifests.glob("crops/*/*.png")).unlink,
        (joined.manifests / "p1" / "dev.csv").unlink,
    ):
        damage()
        joined.protocols()
        assert files(joined.manifests) == before
    assert {"p1", "unseen-replay"} <= joined.protocols(protocols=["leave-one-method-out"]).counts.keys()
    assert before[joined.manifests / "p1" / "test.csv"] == (joined.manifests / "p1" / "test.csv").read_bytes()
    result = joined.protocols(protocols=["leave-one-method-out"], methods=["replay", "simswap"], replace=True)
    assert {path.parent.name for path in joined.manifests.glob("*/test.csv")} == {
        "unseen-replay",
        "unseen-simswap",
    }
    assert (
        "Removed, as not asked for this time: p1, p2.1, p2.2, unseen-mask, unseen-self-blend." in result.notes
    )
    assert not list(joined.manifests.glob("crops/*self-blend"))


def test_the_paper_style_says_what_it_shares_and_lacks(joined):
    result = joined.protocols(style="paper")
    assert "no verified dagan frames in train" in result.missing["p1"]
    assert list(result.counts) == ["p2.2"]
    assert any("share identities" in note for note in result.notes)
    assert any("will not compare" in note and "adds self-blend" in note for note in result.notes)


def test_replaced_samples_make_manifests_stale_and_a_mixture_is_refused(joined, monkeypatch):
    from uniattack_data.stages.forge.job import forge_video

    def interrupted(job):
        if job.video.subject == "AF-201":
            raise KeyboardInterrupt
        return forge_video(job)

    joined.protocols()
    assert is_stale(Manifests(joined.manifests)) is False
    before, settings = files(joined.manifests), {"self-blend": {"zoom": 0.1}}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("uniattack_data.stages.forge.groups.forge_video", interrupted)
        joined.forge("self-blend", settings=settings, replace=True)
    assert is_stale(Manifests(joined.manifests)) is True
    with pytest.raises(uad.BuildError, match="self-blend were made with different settings"):
        joined.protocols()
    assert files(joined.manifests) == before
    joined.forge("self-blend", settings=settings, replace=True)
    joined.protocols()
    assert is_stale(Manifests(joined.manifests)) is False
    joined.store.root.rename(joined.root / "away")
    assert is_stale(Manifests(joined.manifests)) is None


def test_removing_a_person_lists_first_and_leaves_nothing(drawn, tmp_path):
    build = drawn.copy(tmp_path)
    person = next(name for name, subject in build.store.subjects().items() if subject.split == "test")
    theirs = [s for s in build.store.samples() if person in (s.subject, s.donor_subject)]
    (track,) = (build.store.track_path(v.track_key) for v in build.store.videos() if v.subject == person)
    uad.contact_sheet(build.store.root)
    build.store.report.write_text(person)
    embeddings = {path.with_suffix(".face-1") for path in track.parent.iterdir()}
    corpora.touch(track.parent, embeddings)
    before, sources = files(build.store.root, build.manifests), files(build.source)
    command = ["remove-subject", person, "--dataset", str(build.store.root)]
    declined = CliRunner().invoke(app, command, input="n\n")
    assert declined.exit_code == 1
    assert all(sample.sample_id in declined.output for sample in theirs)
    assert files(build.store.root, build.manifests) == before
    done = CliRunner().invoke(app, command, input="y\n")
    assert "checkpoints" in done.output and "forge --method landmark-swap" in done.output
    gone = [track, build.store.contact_sheet, *(s.path for s in theirs)]
    assert not any(path.exists() for path in gone + [build.manifests / "crops" / s.sample_id for s in theirs])
    assert traces(person, build) == {"dataset.json"}
    assert files(build.source) == sources
    assert set(track.parent.glob("*.face-1")) == embeddings - {track.with_suffix(".face-1")}
    assert build.forge("landmark-swap").n_made == 1
    (build.source / "subjects.csv").write_text(f"subject,consent\n{person},yes\n")
    assert len(build.ingest().videos) == 6
    assert traces(person, build) == {"dataset.json"}
    (build.source / person).rename(build.source / person.upper())
    assert len(build.ingest().videos) == 6
    (build.source / person.upper()).rename(build.source / "somebody")
    result = build.ingest()
    assert len(result.videos) == 6 and "was removed: somebody" in result.notes[-1]
    assert not track.exists()


def test_removal_reaches_imported_fakes_and_names_manifests_that_moved(joined):
    uad.protocols(joined.store.root, joined.root / "other", crop_size=32, workers=1)
    (joined.root / "other").rename(joined.root / "moved")
    removal = uad.remove_subject("AF-300", joined.store.root)
    assert {s.subject for s in removal.samples if s.imported} == {"AF-000", "AF-300", "AF-301"}
    assert str(joined.root / "other") in removal.out_of_reach[-1]
    uad.ingest(joined.source / "uad", joined.store.root, workers=1)
    assert traces("AF-300", joined) == {"dataset.json"}
    with pytest.raises(uad.BuildError, match="did you mean 'AF-301'"):
        uad.remove_subject("af-301", joined.store.root)


def test_removal_reaches_crops_whose_sample_has_since_lost_that_donor(joined):
    manifests = Manifests(joined.manifests)
    first, *rest = manifests.read("p1", "train")
    manifests.write("p1", "train", [replace(first, donor_subject="AF-001"), *rest])
    assert first.subject == "AF-000"
    uad.remove_subject("AF-001", joined.store.root)
    assert not first.path.exists()


def test_an_index_cannot_point_outside_its_folder(joined):
    index = json.loads((joined.manifests / "index.json").read_text())
    (joined.manifests / "index.json").write_text(json.dumps(index | {"protocols": {"../source": {}}}))
    with pytest.raises(uad.BuildError, match="is damaged"):
        joined.protocols()
