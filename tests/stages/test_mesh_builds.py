"""A dataset with a face mesh, from the weights store to the depth targets."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import PACK, SHARED, Build, pixels, verdicts, write_video
from meshes import MEDIAPIPE, images_of, needs_mesh, onnx_segmenter

import uniattack_data as uad
from uniattack_data.core.errors import BuildError
from uniattack_data.detectors.base import Output
from uniattack_data.detectors.models._depth import DepthNetwork
from uniattack_data.store.manifests import Manifests
from uniattack_data.training.crops import Crops, as_batch

pytestmark = needs_mesh


@pytest.fixture(scope="module", autouse=True)
def store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UAD_WEIGHTS", str(folder := tmp_path_factory.mktemp("store")))
        assert len(uad.import_weights([MEDIAPIPE])) == 3
        yield folder


def with_stills(root, case, people):
    build = Build(root)
    for name in people:
        (build.source / name).mkdir(parents=True)
        shutil.copyfile(SHARED / "cases" / case / name / "photo.jpg", build.source / name / "photo.jpg")
    rows = "".join(f"{name},{split},{'ab'[n % 2]}\n" for n, (name, split) in enumerate(people.items()))
    (build.source / "subjects.csv").write_text("subject,split,group\n" + rows)
    return build


@pytest.fixture(scope="module")
def meshed(tmp_path_factory, store):
    """p005 is upside down, and `turner` begins in profile."""
    people = {"p001": "train", "p002": "train", "p004": "dev", "p005": "dev", "p006": "test", "p007": "test"}
    build = with_stills(tmp_path_factory.mktemp("meshed"), "upside_down_donor", people)
    write_video(build.source / "turner" / "turns.mov", images_of("footage/hard/h06/turns.gif", 2, 11))
    with (build.source / "subjects.csv").open("a") as sheet:
        sheet.write("turner,train,a\n")
    build.ingest(faces=str(PACK), key_frames=2)
    build.forge("landmark-swap", "self-blend", "sim-print")
    return build


def of(build, method, subject):
    return next(sample for sample in build.samples(method) if sample.subject == subject)


def test_key_frames_are_usable_and_the_same_for_live_and_attack(meshed):
    rows = [verdicts(of(meshed, method, "turner")) for method in ("live", "self-blend", "sim-print")]
    turned = [[row.frame for row in own if row.verdict == "turned"] for own in rows]
    keys = [[row.frame for row in own if row.key] for own in rows]
    assert turned[0][:3] == [0, 1, 2] and turned == [turned[0]] * 3 and keys == [keys[0]] * 3
    assert len(keys[0]) == 2 and not set(keys[0]) & set(turned[0])
    assert of(meshed, "self-blend", "turner").status == "ok"


def test_an_upside_down_face_is_neither_a_sample_nor_a_donor(meshed):
    assert "upside down" in of(meshed, "live", "p005").reason
    assert "donor's face" in of(meshed, "landmark-swap", "p004").reason
    assert of(meshed, "self-blend", "p004").status == "ok"


def test_the_report_gives_failure_rates_by_attribute(meshed):
    page = uad.report(meshed.store.root, workers=1).path.read_text()
    group = page.partition("Failure rates by attribute")[2].partition('<th class="left">b</th>')[2]
    assert group.partition("</tr>")[0].count("<small>1 of 3</small>") >= 3


def test_the_mesh_is_in_the_key_and_the_record_and_is_fixed_at_the_first_ingest(meshed, tmp_path):
    plain = with_stills(tmp_path, "upside_down_donor", {"p001": "train", "p002": "train"})
    plain.ingest(faces=str(PACK), key_frames=2, no_mesh=True)
    plain.forge("self-blend")
    samples = [of(build, "self-blend", "p001") for build in (meshed, plain)]
    assert [json.loads(sample.record.read_text())["mask"] for sample in samples] == ["mesh", "template"]
    assert samples[0].key != samples[1].key
    plain.ingest()
    assert (
        plain.store.settings().faces.mesh is None
        and plain.forge("self-blend", dry_run=True).estimate.samples == 0
    )
    with pytest.raises(BuildError, match="has a face mesh"):
        meshed.ingest(no_mesh=True)


def test_a_segmenter_is_obeyed_and_pinned(tmp_path):
    build = with_stills(tmp_path, "upside_down_donor", {"p001": "train", "p002": "train"})
    build.ingest(faces=str(PACK), segmenter=onnx_segmenter(tmp_path / "xseg.onnx", "xseg", rows=0.75))
    build.forge("self-blend")
    sample = of(build, "self-blend", "p001")
    mouth = build.store.track(build.store.videos()[0].track_key).landmarks[0, 3, 1]
    assert mouth - 25 < np.flatnonzero(pixels(sample.mask).any(axis=(0, 2, 3))).max() < mouth + 8
    build.ingest(segmenter=(tmp_path / "xseg.onnx").rename(tmp_path / "moved.onnx"))
    with pytest.raises(BuildError, match="not begun with this --segmenter"):
        build.ingest(segmenter=onnx_segmenter(tmp_path / "other.onnx", "bisenet", rows=0.75))


def test_depth_targets_come_from_the_mesh(meshed, tmp_path):
    build = meshed.copy(tmp_path)
    build.protocols(methods=["self-blend"])
    manifests = Manifests(build.manifests)
    rows = [row for row in manifests.read("p1", "train") if row.subject == "p001"]
    crops = Crops(rows, 64, manifests.index()["crop"]["margin"], torch.device("cpu"), maps="depths")
    batch = as_batch(*next(crops.batches([np.arange(len(rows))])))
    targets = -DepthNetwork.error(None, Output(None, None, torch.zeros(len(rows), 64, 64)), batch)
    (live,) = np.flatnonzero(crops.labels == 0)
    assert (
        torch.allclose(targets[live], batch.masks[live, ..., 0] / 255)
        and targets.sum() == targets[live].sum()
    )
    nearest = np.unravel_index(int(targets[live].argmax()), (64, 64))[::-1]
    assert np.linalg.norm(np.subtract(nearest, rows[live].landmarks[4:6])) < 3 and targets[live, 0, 0] == 0


@pytest.mark.parametrize("name", ["face_landmarker.task", "palm_detection_lite.tflite"])
@pytest.mark.parametrize("content", ["cut off", "another network"])
def test_a_wrong_model_is_not_imported(name, content, tmp_path):
    other = (MEDIAPIPE / "selfie_segmentation.tflite").read_bytes()
    (tmp_path / name).write_bytes((MEDIAPIPE / name).read_bytes()[:5000] if content == "cut off" else other)
    with pytest.raises(BuildError, match=r"damaged|another network|not MediaPipe"):
        uad.import_weights([tmp_path / name], replace=True)
