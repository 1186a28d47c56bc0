"""What is handed to other people's models: DeepfakeBench's layout, aligned clips, and ONNX files."""

import json
import pickle

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import pixels, table

import uniattack_data as uad
from uniattack_data import detectors
from uniattack_data.detectors.checkpoint import save_checkpoint
from uniattack_data.detectors.metadata import CheckpointMetadata
from uniattack_data.faces.align import ARCFACE, Crop, transform
from uniattack_data.media.images import read_image
from uniattack_data.training.aligned import widened_template
from uniattack_data.training.scorer import Scorer


def test_the_deepfakebench_export_lists_every_row_as_its_loader_needs(drawn, tmp_path):
    uad.export("deepfakebench", tmp_path, manifests=drawn.manifests, name="My frames", workers=1)
    lists = {path.stem: json.loads(path.read_text())[path.stem] for path in tmp_path.rglob("My*.json")}
    assert lists.keys() == {"My-frame-p1", "My-frame-p1-dev"}
    key = {row["clip"]: row for row in table(tmp_path / "datasets/rgb/My-frame-p1/key.csv")}
    for split, name, word in (("train", "My-frame-p1", "train"), ("dev", "My-frame-p1-dev", "test")):
        listed = [
            (key[path.split("/")[-2]]["sample_id"], int(path[-7:-4]), "Fake" in clip["label"])
            for group in lists[name].values()
            for clip in group[word].values()
            for path in clip["frames"]
            if path.startswith("./") and read_image(tmp_path / path).shape == (256, 256, 3)
        ]
        rows = drawn.rows("p1", split)
        assert sorted(listed) == sorted((r["sample_id"], int(r["frame"]), r["label"] == "1") for r in rows)
    swap = next(clip for clip, row in key.items() if row["method"] == "landmark-swap")
    mask = read_image(next((tmp_path / "datasets/rgb/My-frame-p1/masks" / swap).iterdir()))
    assert mask[140, 128, 0] > 200 > 5 > mask[:8].max()


def test_the_widened_template_puts_the_landmarks_where_deepfakebench_does():
    assert np.allclose(Crop(widened_template(256, 1.3), 256).place(ARCFACE)[0], (96.87, 120.43), atol=0.01)


@pytest.mark.parametrize("method", ["live", "landmark-swap", "sim-print"])
def test_clips_are_consecutive_frames_aligned_by_the_face(drawn, method):
    clips = uad.FaceClips(drawn.manifests / "p1/test.csv", length=3, size=64, step=2)
    clips = pickle.loads(pickle.dumps(clips))  # as a loader's worker gets it
    own = [n for n, clip in enumerate(clips.clips) if clip.row.method == method]
    row, frames = clips.clips[own[1]]
    assert (clips.clips[own[0]].frames, frames) == (range(3), range(2, 5))
    clip, label = clips[own[1]]
    assert (clip.shape, label) == ((3, 3, 64, 64), method != "live")
    tracked, crop = clips._samples[row.sample_id], clips._crop
    results = tracked.results()
    points = tracked.landmarks(results)
    expected = crop.align(pixels(tracked.sample.path)[4], points[4])
    assert np.allclose(clip[2].permute(1, 2, 0).numpy() * 255, expected, atol=1e-3)
    for place, result in enumerate(results):
        if result.key:  # where the face was found afresh in the sample itself
            found = transform(np.reshape(result.landmarks, (5, 2)), crop.matrix(points[place]))
            assert np.abs(found - crop.place(ARCFACE)).mean() < 2


def test_clips_longer_than_the_videos_are_refused(drawn):
    with pytest.raises(uad.BuildError, match="16 verified frames in a row"):
        uad.FaceClips(drawn.manifests / "p1/test.csv")


def test_an_onnx_file_gives_its_checkpoints_scores_from_stored_crops(tmp_path):
    torch.manual_seed(0)
    network, run = detectors.configure("test_vit", {}).build(pretrained=False), tmp_path / "runs/one"
    torch.nn.init.normal_(network.backbone.head.weight, std=0.2)
    metadata = CheckpointMetadata(
        model="test_vit", threshold=0.25, crop={"size": 200, "margin": 0.1, "faces": "mtcnn"}
    )
    save_checkpoint(run / "detector.safetensors", network, metadata)
    exported = uad.export("onnx", tmp_path / "out", runs=run.parent)
    out, (note,) = exported.out, exported.notes
    assert "in float32" in note
    session = onnxruntime.InferenceSession(out / "detector.onnx")
    crops = np.random.default_rng(0).integers(256, size=(5, 200, 200, 3), dtype=np.uint8)
    crops //= np.arange(1, 6, dtype=np.uint8)[:, None, None, None]
    expected = Scorer(run / "detector.safetensors", "cpu")(crops)
    assert np.ptp(expected) > 0.01
    for count in (1, 5):
        assert np.abs(session.run(None, {"crops": crops[:count]})[0] - expected[:count]).max() < 1e-4
    assert session.get_modelmeta().custom_metadata_map["threshold"] == "0.25"
    assert json.loads((out / "detector.json").read_text())["crop"]["margin"] == 0.1
    assert b"uniattack_data/" not in (out / "detector.onnx").read_bytes()
