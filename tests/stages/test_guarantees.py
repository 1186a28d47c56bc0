"""The seven guarantees of docs/formats.md, on drawn people and on real footage."""

import hashlib
import json
import shutil

import av
import cv2
import numpy as np
import pytest
from helpers import METHODS, cli, needs_footage, pixels, table, verdicts, write_video

import uniattack_data as uad
from uniattack_data.core.records import SPLITS
from uniattack_data.faces.crops import detector_crop
from uniattack_data.faces.locate import find_face
from uniattack_data.faces.packs import load_models
from uniattack_data.media.decode import read_frames
from uniattack_data.media.images import read_image
from uniattack_data.methods.base import Capture, Edit, Editor, Generator, Perturbation, Perturbed

PROTOCOLS = ("p1", "p2.1", "p2.2")


class IdleEdit(Edit, frozen=True):
    name = "idle-edit"

    def prepare(self, clip):
        return Editor(lambda faces: faces.crops)


class IdlePerturbation(Perturbation, frozen=True):
    name = "idle-perturbation"
    attempts = 2

    def prepare(self, clip):
        return lambda attempt: Perturbed(np.zeros(attempt.crop.shape, np.float32))


class IdleCapture(Capture, frozen=True):
    name = "idle-capture"

    def prepare(self, clip):
        return lambda image, box, seconds: (image, box)


class Broken(Edit, frozen=True):
    name = "broken"

    def prepare(self, clip):
        return Editor(lambda faces: 1 / 0)


def changed(build, tmp_path):
    copy = build.copy(tmp_path)
    copy.options = build.options
    return copy


def pictures(build):
    return {s.sample_id: hashlib.sha256(pixels(s.path)).hexdigest() for s in build.store.samples() if s.path}


def test_1_each_identity_has_every_attack(build):
    rows = table(build.store.root / "samples.csv")
    videos = table(build.store.root / "videos.csv")
    expected = [(video["video_id"], method) for video in videos for method in ("live", *METHODS)]
    assert sorted((row["video_id"], row["method"]) for row in rows) == sorted(expected)
    assert [row["reason"] for row in rows if row["status"] != "ok"] == []


def test_1_a_hole_is_a_failed_row(build, tmp_path):
    build = changed(build, tmp_path)
    (build.source / "damaged").mkdir()
    (build.source / "damaged" / "clip.mp4").write_bytes(b"not a video")
    write_video(
        build.source / "only-printed" / "print" / "clip.mov", pixels(build.samples("sim-print")[0].path)
    )
    build.ingest(trust=["only-printed"])  # the print is of somebody else
    result = build.forge(Broken(), "self-blend", **build.options)
    for subject, reason in (("damaged", "is damaged"), ("only-printed", "No live video")):
        holes = {s.method: s for s in build.store.samples() if s.subject == subject and s.status == "failed"}
        assert set(holes) == {"live", "broken", *METHODS}
        assert all(reason in hole.reason for hole in holes.values())
    assert {s.status for s in build.samples("broken")} == {"failed"}
    assert {s.subject for s in result.failed if s.method == "self-blend"} == {"damaged", "only-printed"}


def test_2_no_identity_crosses_a_split(build):
    for protocol in PROTOCOLS:
        people = [
            {row[role] for row in build.rows(protocol, split) for role in ("subject", "donor_subject")} - {""}
            for split in SPLITS
        ]
        assert min(map(len, people)) >= 2
        assert sum(map(len, people)) == len(set().union(*people))
    assert all(s.donor_subject not in ("", s.subject) for s in build.samples("landmark-swap"))


def test_2_adding_and_removing_people_moves_nobody(build, tmp_path):
    build = changed(build, tmp_path)
    before = build.store.subjects()
    leaver = next(name for name, subject in before.items() if subject.split == "test")
    shutil.move(build.source / leaver, tmp_path / "away")
    uad.draw_people(tmp_path / "more", 10, frames=3, size=(160, 160), workers=1)
    for number in (8, 9):
        shutil.move(tmp_path / "more" / f"drawn-{number:04}", build.source)
    build.ingest()
    uad.prune(build.store.root, yes=True)
    assert leaver not in {s.subject for s in build.store.samples()} | {
        s.donor_subject for s in build.store.samples()
    }
    assert (
        sum(s.status == "failed" and "Not forged yet" in s.reason for s in build.samples("self-blend")) == 2
    )
    shutil.move(tmp_path / "away", build.source / leaver)
    build.ingest()
    assert {name: build.store.subjects()[name].split for name in before} == {
        n: s.split for n, s in before.items()
    }


def test_3_only_the_face_changes(build):
    for sample in build.store.samples():
        if sample.family in ("deepfake", "adversarial"):
            forged, live, mask = (
                pixels(sample.path),
                pixels(build.live(sample).path),
                pixels(sample.mask)[..., 0],
            )
            assert np.array_equal(forged[mask == 0], live[mask == 0])
            assert (forged != live).any(axis=(1, 2, 3)).all()
            assert 0.02 < (mask > 0).mean() < 0.4


def test_3_frames_timing_and_size_are_the_sources(build):
    videos = {video.video_id: video for video in build.store.videos()}
    for sample in build.store.samples():
        source = list(
            read_frames(videos[sample.video_id].path, {result.frame for result in verdicts(sample)})
        )
        written = list(read_frames(sample.path))
        assert (
            len(written) == sample.n_frames == build.options.get("frames", videos[sample.video_id].n_frames)
        )
        assert [f.pts * f.time_base for f in written] == [
            (f.pts - source[0].pts) * f.time_base for f in source
        ]
        assert written[0].image.shape == source[0].image.shape
        if sample.method == "live":
            assert all(np.array_equal(a.image, b.image) for a, b in zip(written, source, strict=True))
            assert np.array_equal(cv2.VideoCapture(str(sample.path)).read()[1][..., ::-1], source[0].image)


def test_4_every_class_takes_the_same_road(build):
    encodings = set()
    for sample in build.store.samples():
        with av.open(sample.path) as container:
            encodings.add((container.streams.video[0].cctx.name, container.streams.video[0].cctx.pix_fmt))
    assert len(encodings) == 1
    detector = load_models(build.store.settings().faces).detector
    samples = {sample.sample_id: sample for sample in build.store.samples()}
    rows = build.rows("p1", "test")
    frames = {(row["sample_id"], int(row["frame"])) for row in rows}
    for row in rows:
        sample, path = samples[row["sample_id"]], build.manifests / "p1" / row["path"]
        assert (build.live(sample).sample_id, int(row["frame"])) in frames
        assert path.read_bytes().startswith(b"\x89PNG")
        # From the picture alone, as anyone scoring a new file would have to.
        image = pixels(sample.path)[[result.frame for result in verdicts(sample)].index(int(row["frame"]))]
        assert np.array_equal(
            read_image(path), detector_crop(image, find_face(detector, image).box.round(2), 64, 0.25)
        )


def test_4_live_and_attack_rows_share_an_encoder(either, tmp_path):
    build = changed(either, tmp_path)
    build.forge("self-blend", codec="h264", **build.options)
    codecs = {sample.sample_id: sample.codec for sample in build.store.samples()}
    for asked, codec in (({}, "lossless"), ({"codec": "h264"}, "h264")):
        build.protocols(**asked)
        assert {codecs[row["sample_id"]] for row in build.rows("p1", "test")} == {codec}
    build.forge("sim-print", codec="h264", frames=2)
    with pytest.raises(uad.BuildError, match="encoded differently"):
        build.protocols(codec="h264")


def test_4_captured_attacks_displace_simulated_ones(either, tmp_path):
    build = changed(either, tmp_path)
    for sample in build.samples("sim-replay"):
        write_video(build.source / sample.subject / "Replay" / f"{sample.video_id}.mov", pixels(sample.path))
    build.ingest()
    build.forge("self-blend", **build.options)
    build.protocols()
    assert {row["method"] for row in build.rows("p2.2", "train")} == {"live", "replay"}
    build.protocols(simulated=True)
    assert {row["method"] for row in build.rows("p2.2", "train")} == {
        "live",
        "replay",
        "sim-print",
        "sim-replay",
    }


@pytest.mark.parametrize("codec", ["lossless", "h264"])
def test_5_a_method_that_returns_its_input_fails(either, tmp_path, codec):
    build = changed(either, tmp_path)
    methods = IdleEdit(), IdlePerturbation(), IdleCapture()
    build.forge(*methods, codec=codec, **build.options | {"frames": 2})
    for method, verdict in zip(methods, ("unchanged", "not_fooled", "unchanged"), strict=True):
        samples = build.samples(method.name)
        assert {(s.status, s.n_verified, s.path) for s in samples} == {("failed", 0, None)}
        assert {result.verdict for sample in samples for result in verdicts(sample)} == {verdict}


def test_5_protocols_draw_only_verified_frames(build, tmp_path):
    build = changed(build, tmp_path)
    build.forge(IdleEdit(), unchecked=True, **build.options)
    assert {(s.status, s.checked, s.n_verified) for s in build.samples("idle-edit")} == {("ok", False, 0)}
    doubted = next(sample for sample in build.samples("self-blend") if sample.split == "test")
    doubted.verdicts.write_text(doubted.verdicts.read_text().replace(",verified,", ",unchanged,", 1))
    build.protocols()
    rows = build.rows("p1", "test")
    assert "idle-edit" not in {row["method"] for row in rows}
    assert [int(row["frame"]) for row in rows if row["sample_id"] == doubted.sample_id] == [
        verdicts(doubted)[-1].frame
    ]


def test_5_a_file_that_reads_back_wrong_fails(ingested, monkeypatch):
    from uniattack_data.media.encode import Writer

    write = Writer.write
    monkeypatch.setattr(
        Writer, "write", lambda self, image, *rest, **named: write(self, image ^ 1, *rest, **named)
    )
    assert all("did not read back" in sample.reason for sample in ingested.forge("self-blend").samples)


def test_6_a_rerun_does_only_what_is_missing_or_changed(either, tmp_path):
    build = changed(either, tmp_path)
    count = len(build.samples("live"))
    assert build.forge(*METHODS, **build.options).n_made == 0
    build.samples("self-blend")[0].path.unlink()
    (build.store.root / "samples.csv").unlink()
    assert build.forge(*METHODS, **build.options).n_made == 1
    changes = {"settings": {"self-blend": {"zoom": 0.1}}, "replace": True}
    assert build.forge(*METHODS, **changes, **build.options).n_made == count
    assert len(list((build.store.root / "samples" / "self-blend").iterdir())) == 4 * count
    assert list(uad.status(build.store.root).manifests.values()) == [False]


def test_6_a_changed_source_is_another_video(drawn, tmp_path):
    build = changed(drawn, tmp_path)
    video = build.store.videos()[0]
    write_video(video.path, pixels(video.path)[::-1], "h264")
    stale = build.forge("sim-print", name="dull", settings={"sim-print": {"glare": 0}}).failed
    assert [("has changed" in sample.reason, sample.video_id) for sample in stale] == [(True, video.video_id)]
    assert [(v.video_id, v.presence) for v in build.ingest().missing] == [(video.video_id, "replaced")]
    assert build.forge("landmark-swap", "self-blend").n_made == 3


def test_6_workers_and_order_do_not_change_a_pixel(either, tmp_path):
    again = changed(either, tmp_path)
    shutil.rmtree(again.store.root / "samples")
    again.forge(*reversed(METHODS), workers=2, **again.options)
    assert pictures(again) == pictures(either)
    assert not list(again.store.root.rglob(".partial*"))


def test_7_every_sample_is_traceable(build):
    videos = {video.video_id: video for video in build.store.videos()}
    for sample in build.store.samples():
        record = json.loads(sample.record.read_text())
        assert (
            record["source"]["sha256"]
            == hashlib.sha256(videos[sample.video_id].path.read_bytes()).hexdigest()
        )
        assert {videos[donor["video_id"]].subject for donor in record["donor_sources"]} == {
            sample.donor_subject
        } - {""}
        if sample.method == "fgtm":
            assert record["settings"]["epsilon"] == 16
            assert record["target"]["victims"][0]["name"] == sample.victim != ""
    assert {row["victim"] != "" for row in build.rows("p1", "test") if row["method"] == "fgtm"} == {True}


def test_7_a_person_without_consent_is_nowhere(build, tmp_path):
    build = changed(build, tmp_path)
    person = next(name for name, subject in build.store.subjects().items() if subject.split == "test")
    theirs = [s for s in build.store.samples() if person in (s.subject, s.donor_subject)]
    uad.contact_sheet(build.store.root)
    (build.source / "subjects.csv").write_text(f"subject,consent\n{person},No\n")
    build.ingest()

    def assert_absent():
        for folder in (build.store.root, build.manifests):
            assert not [path for path in folder.rglob("*") if f"{person}_" in path.name]
        for path in (
            *build.manifests.rglob("*.csv"),
            build.store.root / "samples.csv",
            build.store.root / "videos.csv",
        ):
            assert person not in {cell for row in table(path) for cell in row.values()}

    assert_absent()
    assert not any(s.path.exists() or (build.manifests / "crops" / s.sample_id).exists() for s in theirs)
    assert not build.store.contact_sheet.exists()
    (build.source / "subjects.csv").unlink()
    build.ingest()
    assert not build.forge("landmark-swap", **build.options).failed
    assert list(build.protocols().counts) == list(PROTOCOLS)
    assert_absent()


def test_protocols_hold_the_attacks_that_they_promise(build):
    digital, physical = {"live", *METHODS[:3]}, {"live", *METHODS[3:]}
    promised = {
        "p1": [digital | physical] * 3,
        "p2.1": [digital, digital, physical],
        "p2.2": [physical, physical, digital],
    }
    for protocol, methods in promised.items():
        assert [{row["method"] for row in build.rows(protocol, split)} for split in SPLITS] == methods
        assert all(row["label"] == str(int(row["method"] != "live")) for row in build.rows(protocol, "test"))


def test_training_reports_test_rates_at_a_threshold_from_dev(drawn, tmp_path):
    from safetensors import safe_open

    from uniattack_data.metrics import equal_error
    from uniattack_data.metrics.curve import Curve

    done = cli(
        "train-detector",
        "--protocol",
        "P2.2",
        "--manifests",
        drawn.manifests,
        "--model",
        "resnet18",
        "--epochs",
        3,
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    out = tmp_path / "runs" / "p2.2-resnet18"
    metrics = json.loads((out / "metrics.json").read_text())
    dev, test, controls = (
        np.array([(int(row["label"]), float(row["score"])) for row in table(out / f"scores_{name}.csv")]).T
        for name in ("dev", "test", "controls")
    )
    eer, threshold = equal_error(*dev)[0], Curve.of(*dev).threshold(max_bpcer=0.1)
    assert metrics["threshold"] == threshold
    assert eer == min(epoch["dev_eer"] for epoch in metrics["history"])
    assert metrics["apcer"] == np.mean(test[1][test[0] == 1] < threshold)
    assert metrics["controls_flagged"] == np.mean(controls[1] >= threshold)
    assert set(metrics["per_method"]) == set(METHODS[:3])
    assert "against timm/resnet18.a1_in1k" in done.stdout
    with safe_open(out / "detector.safetensors", "np") as checkpoint:
        assert json.loads(checkpoint.metadata()["uniattack_data"])["threshold"] == threshold


def test_test_rows_choose_nothing(drawn, tmp_path):
    build = drawn.copy(tmp_path)
    options = {"epochs": 2, "pretrained": False, "model": "resnet10t", "device": "cpu"}
    first = uad.train_detector("p1", build.manifests, tmp_path / "a", **options)
    path = build.manifests / "p1" / "test.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:12]))
    second = uad.train_detector("p1", build.manifests, tmp_path / "b", **options)
    assert first.metrics["n_attack"] != second.metrics["n_attack"]
    assert (first.out / "detector.safetensors").read_bytes() == (
        second.out / "detector.safetensors"
    ).read_bytes()


class Brightened(Edit, frozen=True):
    """Claims to swap, and only lightens the face."""

    name = "brightened"
    swaps_identity = True

    @property
    def needs_donor(self):
        return True

    def prepare(self, clip):
        return Editor(lambda faces: [cv2.add(crop, (12, 12, 12, 0)) for crop in faces.crops])


@needs_footage
def test_5_a_swap_must_move_the_identity(footage, tmp_path):
    build = changed(footage, tmp_path)
    build.forge(Brightened(), **build.options)
    assert {s.reason for s in build.samples("brightened")} == {
        "In 2 of 2 key frames the face was nearer its owner than its donor."
    }
    assert all(s.cosine_owner > 0.9 > s.cosine_donor for s in build.samples("brightened"))
    assert all(s.cosine_donor > s.cosine_owner for s in build.samples("landmark-swap"))


@pytest.mark.parametrize("spread", [0, 60], ids=["blank", "noise"])
def test_5_a_network_that_paints_over_the_face_fails(either, tmp_path, spread):
    class Painter(Generator, frozen=True):
        name, files, swaps_identity = "painter", (), True

        def load(self, paths, device):
            return None

        def prepare(self, clip):
            def paint(crop):
                return clip.rng.integers(128 - spread, 129 + spread, crop.shape, np.uint8)

            return Editor(lambda faces: list(map(paint, faces.crops)))

    build = changed(either, tmp_path)
    build.forge(Painter(), **build.options)
    assert {result.verdict for s in build.samples("painter") for result in verdicts(s)} == {"face_lost"}
