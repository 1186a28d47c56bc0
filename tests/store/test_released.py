"""What each release stored still opens, whole. The archives hold drawn people, built by that release."""

import json
import tarfile

import pytest
from helpers import ROOT, Build, contents, snapshot, table

import uniattack_data as uad
from uniattack_data.store.dataset import Dataset

RELEASES = {
    "0.1.0": (("live", "landmark-swap", "sim-print"), 18),
    "0.2.0": (("live", "landmark-swap", "self-blend", "sim-print"), 28),
    "0.3.0": (("live", "landmark-swap", "sim-print"), 18),
}


def unpacked(release, folder):
    with tarfile.open(ROOT / "tests" / "released" / f"{release}.tar.xz") as files:
        files.extractall(folder, filter="data")
    return Build(folder)


def test_every_archive_is_tried():
    assert {path.name.removesuffix(".tar.xz") for path in (ROOT / "tests" / "released").iterdir()} == set(
        RELEASES
    )


@pytest.mark.parametrize("release", RELEASES)
def test_a_released_build_opens_and_needs_no_work(release, tmp_path):
    build, (methods, count) = unpacked(release, tmp_path), RELEASES[release]
    files, people = snapshot(tmp_path), table(build.store.root / "subjects.csv")
    samples, rows = contents(build, *methods), build.rows("p1", "test")
    assert len(samples) == count
    status = uad.status(build.store.root)
    assert list(status.manifests.values()) == [True]
    if release != "0.3.0":
        assert "sim-print" in {sample.method for sample in status.older}
    assert build.forge(*methods, codec="h264", dry_run=True).estimate.samples == 0
    if release != "0.2.0":  # its sheet holds a refusal, whose files are recorded at the first asking
        assert snapshot(tmp_path) == files
    assert build.forge(*methods, codec="h264").n_made == 0
    assert not build.ingest().failed
    assert build.forge(*methods, codec="h264").n_made == 0
    assert not uad.prune(build.store.root).superseded
    build.protocols(crop_size=32, crop_margin=0.1)
    assert contents(build, *methods) == samples
    for before, after in (
        (rows, build.rows("p1", "test")),
        (people, table(build.store.root / "subjects.csv")),
    ):
        assert [{name: row[name] for name in before[0]} for row in after] == before


def test_a_released_checkpoint_gives_the_same_scores(tmp_path):
    build = unpacked("0.2.0", tmp_path)
    run, stored = tmp_path / "runs" / "p1", table(tmp_path / "predictions.csv")
    files = uad.predict([tmp_path / row["path"] for row in stored], run, device="cpu", workers=1).files
    assert [file.score for file in files] == pytest.approx([float(row["score"]) for row in stored], abs=1e-4)
    assert [file.threshold for file in files] == [float(row["threshold"]) for row in stored]
    (result,) = uad.evaluate(run, [build.manifests / "p1" / "test.csv"], device="cpu").tables
    assert result.metrics["auc"] == pytest.approx(json.loads((run / "metrics.json").read_text())["auc"])
    assert uad.report(build.store.root, people=0, workers=1).runs == 1


def test_a_refusal_of_format_2_holds_by_file_without_its_sheet(tmp_path):
    build = unpacked("0.3.0", tmp_path)
    (build.source / "subjects.csv").unlink()
    (build.source / "drawn-0005").rename(build.source / "somebody")
    assert {video.subject for video in build.ingest().videos} == {f"drawn-{n:04}" for n in (0, 1, 2, 3, 4, 6)}


def test_the_refusals_of_a_released_build_stand(tmp_path):
    build = unpacked("0.2.0", tmp_path)
    sheet = build.source / "subjects.csv"
    text = sheet.read_text()
    sheet.unlink()
    (build.source / "drawn-0007").rename(build.source / "somebody")
    assert sum(build.ingest().subjects.values()) == 6
    sheet.write_text(text.replace(",no,", ",yes,"))
    assert {video.subject for video in build.ingest().videos} == {f"drawn-{n:04}" for n in range(7)}


@pytest.mark.parametrize("saved", [0, 1, 2])
def test_a_migration_that_is_killed_runs_again_and_a_finished_one_does_not(tmp_path, monkeypatch, saved):
    build, save, calls = unpacked("0.1.0", tmp_path), Dataset._save, iter(range(9))

    def killed(self, name, document):
        if next(calls) == saved:
            raise KeyboardInterrupt
        save(self, name, document)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Dataset, "_save", killed)
        build.forge("live", codec="h264")
    assert json.loads(build.store.settings_path.read_text())["format_version"] == 1
    assert build.forge("live", codec="h264").n_made == 0
    monkeypatch.setattr("uniattack_data.store.migrations.MIGRATIONS", {})
    assert len(uad.status(build.store.root).samples) == 18
