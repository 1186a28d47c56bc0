"""The report in a browser, the exports through their readers, and FaceCrops."""

import json
import os
import shutil
import zipfile

import numpy as np
import pytest
from helpers import Build, table
from PIL import Image

import uniattack_data as uad
from uniattack_data.core.records import SPLITS
from uniattack_data.core.tables import write_rows
from uniattack_data.metrics import evaluate
from uniattack_data.sources.layouts import list_source
from uniattack_data.store.manifests import Manifests

NAMES = ("<script>", "=1+1", "007", "<img src=x onerror=alert(1)>", "2020-01-01", "Zoë", "leaver")
FOLDERS = dict(zip(SPLITS, ("train", "validation", "test"), strict=True))
CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=500,900"
)


@pytest.fixture(scope="module")
def named(_ingested, tmp_path_factory):
    """A build of people with awkward names, one damaged video, and a scored run."""
    build = Build(tmp_path_factory.mktemp("named"))
    for name, folder in zip(NAMES, sorted(_ingested.source.glob("*/")), strict=True):
        shutil.copytree(folder, build.source / name)
    (build.source / "<script>" / "<b>cut.mp4").write_bytes(b"not a video")
    people = zip(NAMES, ("train", "test", "dev", "train", "dev", "test", "test"), strict=True)
    lines = [f"{name},{split},group {split},{split}@example.org\n" for name, split in people]
    (build.source / "subjects.csv").write_text("subject,split,age group,email\n" + "".join(lines), "utf-8")
    build.ingest(faces="mtcnn", key_frames=1)
    build.forge("landmark-swap", "sim-print", frames=1)
    build.protocols()
    score_run(build, "p1")
    return build


def score_of(row):
    return row.label / 2 + int(np.asarray(Image.open(row.path)).sum()) % 400 / 1000


def score_run(build, protocol):
    folder = build.root / "runs" / protocol
    for split in SPLITS[1:]:
        rows = Manifests(build.manifests).read(protocol, split)
        scored = [vars(row) | {"score": score_of(row)} for row in rows]
        clued = [row | {"label": 1, "score": 0.97} for row in scored if split == "dev" and not row["label"]]
        write_rows(folder / f"scores_{split}.csv", ("path", "label", "score"), scored + clued)
    labels, scores = (np.array([row[name] for row in scored]) for name in ("label", "score"))
    metrics = evaluate(labels, scores, [row.method for row in rows], 0.45)
    (folder / "metrics.json").write_text(json.dumps(metrics | {"protocol": protocol, "model": "<i>net"}))
    (folder / "plots").mkdir()
    Image.new("RGB", (9, 9)).save(folder / "plots" / "roc.png")


def contents(build, protocol, split):
    rows = Manifests(build.manifests).read(protocol, split)
    return sorted((r.subject, r.donor_subject, r.label, Image.open(r.path).tobytes()) for r in rows)


@pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver")
def test_the_report_works_alone_in_a_browser_and_names_stay_text(named, tmp_path):
    from selenium import webdriver

    page = uad.report(named.store.root, tmp_path / "page.html", people=7, workers=1).path
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (
        *BROWSER_FLAGS.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * as_root,
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as browser:
        browser.get(page.as_uri())

        def texts(selector):
            return [element.text for element in browser.find_elements("css selector", selector)]

        assert {text.split("\n")[0] for text in texts(".sheet tbody th")} == set(NAMES)
        assert not texts("script, i, img:not([src^='data:'])")
        widths = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 7 * 5 + 1
        assert min(widths) > 0
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
        assert texts("#protocols tbody tr")[2] == "test 3 3 3 0 9"
        assert "<script>/<b>cut.mp4" in texts("#failures td")
        assert texts("#detectors h3") == ["<i>net on p1 p1"]
        assert texts("#detectors tbody tr")[0] == "all 0.0 0.0 0.0 100.0 100.0 0.0"
        change = browser.find_element("css selector", ".change img")
        assert change.is_displayed()
        browser.find_element("css selector", "label").click()
        assert not change.is_displayed()
        assert browser.get_log("browser") == []


def test_the_difference_is_black_outside_the_face(named):
    from uniattack_data.stages.report.contact_sheet import change_of

    swap = named.samples("landmark-swap")[0]
    change = change_of(swap, named.live(swap), 4)
    assert change[:8].max() == 0
    assert change[60:120, 60:120].mean() > 8


def test_a_report_needs_no_protocols_and_overwrites_only_a_report(ingested):
    page = uad.report(ingested.store.root).path
    assert "Not audited" in uad.report(ingested.store.root).path.read_text("utf-8")
    page.write_text("mine")
    with pytest.raises(uad.BuildError, match="did not write it"):
        uad.report(ingested.store.root)


@pytest.mark.parametrize("protocols", [(), ("all",)])
def test_datasets_and_mlcroissant_read_the_export(named, tmp_path, monkeypatch, protocols):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    import datasets
    import mlcroissant

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    out, protocol = tmp_path / "out", "p2.2" if protocols else "p1"
    uad.export(
        out=out, dataset=named.store.root, protocols=protocols, attributes=["age_group"], name="a: <b>"
    )
    loaded = datasets.load_dataset(str(out), protocol, cache_dir=str(tmp_path / "cache"))
    records = [
        {
            key.partition("/")[2]: cell.decode() if isinstance(cell, bytes) else cell
            for key, cell in row.items()
        }
        for row in mlcroissant.Dataset(out / "croissant.json").records(protocol)
    ]
    assert loaded["test"].features["label"].names == ["live", "attack"]
    assert set(loaded["test"]["age_group"]) == {"group test"}
    for split, folder in FOLDERS.items():
        for rows in (loaded[folder], [row for row in records if row["split"] == folder]):
            read = sorted((r["subject"], r["donor_subject"], r["label"], r["image"].tobytes()) for r in rows)
            assert read == contents(named, protocol, split)
    assert not any(b"example.org" in path.read_bytes() for path in out.rglob("*.*") if path.is_file())


def test_the_challenge_export_pairs_each_picture_with_its_label_and_score(named, tmp_path):
    options = {"dataset": named.store.root, "runs": [named.root / "runs"]}
    with pytest.raises(uad.BuildError, match=r"No run is of p2\.1"):
        uad.export("challenge", tmp_path, **options)
    uad.export("challenge", tmp_path, protocols=["p1"], **options)
    lines = zipfile.ZipFile(tmp_path / "scores.zip").read("scores.txt").decode().splitlines()
    listed = [(tmp_path / name).read_text().split() for name in ("phase1/p1/dev.txt", "phase2/p1/test.txt")]
    assert [line.split()[0] for line in lines] == listed[0] + listed[1]
    scores = dict(map(str.split, lines))
    for split, paths, pictures, labels in (
        ("dev", listed[0], "phase1", "phase1"),
        ("test", listed[1], "phase2", "answers"),
    ):
        for row in Manifests(named.manifests).read("p1", split):
            (path,) = (p for p in paths if (tmp_path / pictures / p).read_bytes() == row.path.read_bytes())
            assert float(scores[path]) == score_of(row)
            assert f"{path} {row.label}\n" in (tmp_path / labels / f"p1/{split}_label.txt").read_text()
    assert not [*(tmp_path / "phase2").rglob("*label*")]
    assert "'=1+1" in {row["subject"] for row in table(tmp_path / "answers/key.csv")}
    assert uad.audit(tmp_path / "phase1").protocols["p1"].rows == {"train": 6, "dev": 6}


def test_an_export_replaces_only_its_own_files(named, tmp_path):
    options = {"out": tmp_path, "dataset": named.store.root}
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(uad.BuildError, match=r"README\.md"):
        uad.export(**options)
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]
    (tmp_path / "README.md").rename(tmp_path / "notes.md")
    uad.export(**options)
    (tmp_path / "README.md").write_text("edited")
    with pytest.raises(uad.BuildError, match=r"README\.md"):
        uad.export(**options)
    uad.export("challenge", **options)
    assert [(tmp_path / name).read_text() for name in ("notes.md", "README.md")] == ["mine", "edited"]
    assert not (tmp_path / "train").exists()


def test_another_datasets_export_gives_way_only_when_asked(named, tmp_path):
    options = {"out": tmp_path, "dataset": named.store.root}
    uad.export(**options)
    ledger = json.loads((tmp_path / ".uad-export.json").read_text())
    del ledger[""]  # as release 0.2.0 wrote it
    (tmp_path / ".uad-export.json").write_text(json.dumps(ledger))
    uad.export(**options)
    (tmp_path / ".uad-export.json").write_text(json.dumps(ledger | {"": ["another"]}))
    with pytest.raises(uad.BuildError, match="another dataset"):
        uad.export("challenge", **options)
    assert (tmp_path / "train").is_dir()
    assert uad.export("challenge", **options, replace=True).counts


def test_what_was_written_is_never_a_source(named, tmp_path):
    build = named.copy(tmp_path)
    before = list_source(build.source).videos
    for kind in ("huggingface", "challenge", "deepfakebench"):
        uad.export(kind, build.source / kind, manifests=build.manifests, workers=1)
    for folder in (build.manifests, build.store.root, build.root / "runs"):
        shutil.copytree(folder, build.source / folder.name)
    (build.source / "linked").symlink_to(build.manifests / "crops")
    assert [video for video in list_source(build.source).videos if video.status == "ok"] == before
    inside = (
        "challenge/phase1",
        "manifests/p1/train.csv",
        "deepfakebench/preprocessing/dataset_json/face-attacks-p1.json",
    )
    for name in inside:
        with pytest.raises(uad.BuildError, match="cannot be a source"):
            list_source(build.source / name)


def test_somebody_who_withdrew_is_in_no_report_or_export_of_stale_manifests(named, tmp_path):
    build, out = named.copy(tmp_path), tmp_path / "out"
    stale = shutil.copytree(build.manifests, build.root / "stale")
    rows = Manifests(stale).read("p1", "test")
    faces = {row.path.read_bytes() for row in rows if "leaver" in (row.subject, row.donor_subject)}
    uad.export(out=out / "again", manifests=stale)
    uad.remove_subject("leaver", build.store.root)
    assert uad.export(out=out / "again", manifests=stale).counts["p1"]["test"] == len(rows) - len(faces)
    uad.export("challenge", out / "challenge", manifests=stale)
    uad.export("deepfakebench", out / "bench", manifests=stale, workers=1)
    assert not uad.report(build.store.root, out / "page.html", manifests=stale, people=7).audit.passed
    for data in (path.read_bytes() for path in out.rglob("*") if path.is_file()):
        assert b"leaver" not in data
        assert data not in faces
    shutil.rmtree(build.store.root)
    with pytest.raises(uad.BuildError, match="give --dataset"):
        uad.export(out=out / "orphan", manifests=stale)


def test_face_crops_feed_a_data_loader(named):
    from torch.utils.data import DataLoader

    crops = uad.FaceCrops(named.manifests / "p1" / "test.csv")
    images, labels = next(iter(DataLoader(crops, batch_size=len(crops), num_workers=1)))
    assert labels.tolist() == [int(row["label"]) for row in named.rows("p1", "test")] == crops.targets
    pixels = np.asarray(Image.open(crops.rows[4].path))
    assert np.allclose(images[4].permute(1, 2, 0).numpy() * 255, pixels, atol=1e-3)
    assert np.array_equal(uad.FaceCrops(named.manifests / "p1" / "test.csv", np.asarray)[4][0], pixels)
