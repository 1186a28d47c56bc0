"""Every detector's contract, and what is particular to each."""

from dataclasses import replace
from importlib.metadata import EntryPoint
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from detector_helpers import random_batch, small_clip, small_manifests
from helpers import needs_cuda
from torch.nn import functional

import uniattack_data as uad
from uniattack_data import BuildError, detectors
from uniattack_data.detectors import configure, detector_class, detector_names
from uniattack_data.detectors.base import Output
from uniattack_data.detectors.checkpoint import load_checkpoint, save_checkpoint
from uniattack_data.detectors.face_shape import depth_target
from uniattack_data.detectors.metadata import CheckpointMetadata
from uniattack_data.detectors.models.auxiliary import hsv
from uniattack_data.detectors.models.cdcn import CentralDifference
from uniattack_data.detectors.models.vit_b16 import VitB16
from uniattack_data.media.stills import read_still
from uniattack_data.training.scorer import Scorer

CROP = {"size": 32, "margin": 0.1, "faces": "mtcnn"}
UAD = "uniattackdetection"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return small_clip(tmp_path_factory.mktemp("clip"))


def learning_parts(network):
    batch = random_batch(3)
    network.loss(network(batch.crops), batch).backward()
    return {name for name, p in network.named_parameters() if p.grad is not None and p.grad.any()}


def small_settings(name, clip, monkeypatch):
    import timm

    assert timm.is_model(VitB16.backbone)
    monkeypatch.setattr(VitB16, "backbone", "test_vit")  # the same class of network, small
    small = {"clip": clip, "backbone": clip, "tune": True, "input_size": 64 if name == "ffd" else 32}
    return {key: value for key, value in small.items() if key in detector_class(name).model_fields}


@pytest.mark.parametrize("name", [*detector_names(), "timm/test_convnext"])
def test_a_detector_learns_and_comes_back_from_its_checkpoint(name, clip, tmp_path, monkeypatch):
    detector = configure(name, small_settings(name, clip, monkeypatch))
    network, crops = detector.build(pretrained=False), random_batch().crops
    with torch.no_grad():
        network.start_from([random_batch(12)], 0.25)
    optimised = {id(p) for group in network.parameter_groups() for p in group["params"]}
    assert (
        learning_parts(network) == {n for n, p in network.named_parameters() if id(p) in optimised} != set()
    )
    settings = detector.model_dump() | ({"clip": "gone"} if name == UAD else {})
    metadata = CheckpointMetadata(
        model=name, threshold=0.5, crop=CROP, settings=settings, config=network.config
    )
    save_checkpoint(tmp_path / "d.safetensors", network, metadata)
    with torch.no_grad():
        before, after = network.eval()(crops), load_checkpoint(tmp_path / "d.safetensors").eval()(crops)
    assert (before.logits.shape, before.features.dim()) == ((2,), 2)
    assert torch.equal(before.logits, after.logits)
    assert torch.equal(before.features, after.features)


@needs_cuda
@pytest.mark.parametrize("recipe", ["paired", "robust"])
@pytest.mark.parametrize("name", detector_names())
def test_a_detector_trained_on_a_gpu_scores_alike_on_a_cpu(name, recipe, clip, tmp_path, monkeypatch):
    store, settings = small_manifests(tmp_path / "manifests"), small_settings(name, clip, monkeypatch)
    options = {"model": name, "settings": settings, "pretrained": False, "recipe": recipe, "epochs": 2}
    run = uad.train_detector("p1", store.root, tmp_path / "run", device="cuda", **options)
    assert np.isfinite(run.metrics["history"][-1]["dev_loss"])
    crops = np.stack([read_still(row.path)[0] for row in store.read("p1", "test")])
    on_cpu, on_gpu = (Scorer(run.out / "detector.safetensors", device)(crops) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.02)


def test_other_packages_add_detectors_and_typos_get_a_hint(monkeypatch):
    entry = EntryPoint("Mine", "uniattack_data.detectors.models.cdcn:Cdcn", detectors.ENTRY_POINT_GROUP)
    monkeypatch.setattr("uniattack_data.core.plugins.entry_points", lambda group: [entry])
    monkeypatch.setattr(detectors, "_entries", detectors._entries.__wrapped__)
    assert configure("mine", {"theta": "0.5"}).theta == 0.5
    with pytest.raises(BuildError, match="did you mean 'cdcn'"):
        configure("cdnc")
    with pytest.raises(BuildError, match="tehta: no such setting"):
        configure("cdcn", {"tehta": 1})


def test_frozen_stages_keep_their_weights_and_statistics():
    from uniattack_data.detectors.models._timm import TimmNetwork

    network = TimmNetwork("test_resnet", pretrained=False, frozen_stages=2).train()
    assert {name.split(".")[1] for name in learning_parts(network)} == {"layer2", "layer3", "layer4", "fc"}
    counted = {name.split(".")[1] for name, n in network.named_buffers() if "batches" in name and n}
    assert counted == {"layer2", "layer3", "layer4"}


def test_the_central_difference_is_the_papers():
    layer, images = CentralDifference(3, 4, 0.7), torch.randn(2, 3, 9, 9)
    patches = functional.unfold(images, 3, padding=1).view(2, 3, 9, 9, 9)
    plain, difference = (
        torch.einsum("ock,nckhw->nohw", layer.weight.flatten(2), values)
        for values in (patches, patches - images[:, :, None])
    )
    torch.testing.assert_close(layer(images), 0.3 * plain + 0.7 * difference)


def test_hsv_is_opencvs():
    rgb = random_batch().crops[0] / 255
    expected = cv2.cvtColor(rgb.numpy(), cv2.COLOR_RGB2HSV) / (360, 1, 1)
    np.testing.assert_allclose(hsv(rgb.permute(2, 0, 1)[None])[0].permute(1, 2, 0), expected, atol=1e-4)


def test_the_depth_target_peaks_at_the_nose_and_turns_with_the_face():
    landmarks = 0.2 + 0.6 * random_batch().landmarks[:1]
    depth = depth_target(landmarks, 64)[0]
    row, column = divmod(int(depth.argmax()), 64)
    assert np.hypot(*(landmarks[0, 2] * 64 - torch.tensor([column, row]) - 0.5).tolist()) < 1.5
    assert 0.95 < depth.max() <= 1
    assert depth[[0, -1]].sum() == depth[:, [0, -1]].sum() == 0
    turned = torch.stack([landmarks[..., 1], 1 - landmarks[..., 0]], -1)
    torch.testing.assert_close(depth_target(turned, 64)[0], depth.rot90(), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("name", "off_by_a_tenth"), [("cdcn", 0.01), ("auxiliary", 0.1)])
def test_depth_models_want_a_face_for_live_and_nothing_for_attacks(name, off_by_a_tenth):
    network, batch = configure(name).build(False), replace(random_batch(), has_mask=torch.zeros(2))
    ideal = depth_target(batch.landmarks, 32) * torch.tensor([1, 0])[:, None, None]
    assert network.loss(Output(None, None, ideal), batch) == 0
    assert float(network.loss(Output(None, None, ideal + 0.1), batch)) == pytest.approx(off_by_a_tenth, 1e-4)
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(2.25e6, rel=0.01)


def test_ffd_learns_its_map_only_from_known_masks():
    network, batch = configure("ffd").build(False), random_batch()
    blank = Output(torch.tensor([-99.0, 99.0]), None, torch.zeros(2, 1, 19, 19))
    assert float(network.loss(blank, batch)) == pytest.approx(0.5)
    assert float(network.loss(blank, replace(batch, has_mask=torch.tensor([1.0, 0])))) == pytest.approx(0)


@torch.no_grad()
def test_without_its_additions_the_network_is_transformers_clip(clip):
    from transformers import AutoTokenizer, CLIPModel
    from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

    from uniattack_data.detectors.models._clip import encode_texts

    network = configure(UAD, {"clip": clip, "variant": "plain-clip", "teachers": 1}).build(True)
    crops, tokenizer = random_batch(4).crops, AutoTokenizer.from_pretrained(clip)
    pixels = (crops / 255 - torch.tensor(OPENAI_CLIP_MEAN)) / torch.tensor(OPENAI_CLIP_STD)
    texts = ["This photo contains real face.", "This photo contains spoof face."]
    tokens = tokenizer(texts, padding=True, return_tensors="pt")
    theirs = CLIPModel.from_pretrained(clip)(**tokens, pixel_values=pixels.permute(0, 3, 1, 2))
    torch.testing.assert_close(network(crops).features, theirs.image_embeds)
    torch.testing.assert_close(network.teachers[:, 0], theirs.text_embeds)
    torch.testing.assert_close(network(crops).logits, theirs.logits_per_image.diff()[:, 0])
    # A context made of real words must equal those words typed out.
    context = network.clip.text_model.embeddings.token_embedding(
        torch.tensor(tokenizer("this").input_ids[1:-1])
    )
    rest = tokenizer([text.removeprefix("This ") for text in texts], padding=True, return_tensors="pt")
    prompted = encode_texts(network.clip, rest.input_ids, rest.attention_mask.sum(1) - 1, context)
    torch.testing.assert_close(prompted, theirs.text_embeds)


@pytest.mark.parametrize(
    ("settings", "learning", "n_students", "n_teachers", "has_ukm"),
    [
        ({}, {"context", "head", "projector", "fusion"}, 3, 6, True),
        ({"teachers": 8}, {"context", "head", "projector", "fusion"}, 3, 8, True),
        ({"variant": "baseline"}, {"context", "projector", "fusion"}, 2, 6, True),
        ({"variant": "no-students"}, {"fusion"}, 0, 6, False),
        ({"variant": "no-teachers"}, {"context", "head", "projector"}, 3, 0, False),
        ({"variant": "no-ukm"}, {"context", "head", "projector"}, 3, 6, False),
        ({"variant": "no-visual-prompts"}, {"context", "head", "fusion"}, 3, 6, True),
        ({"variant": "plain-clip", "image_learning_rate": 1e-6}, {"vision_model"}, 0, 6, False),
    ],
)
def test_each_ablation_changes_what_it_should(clip, settings, learning, n_students, n_teachers, has_ukm):
    network = configure(UAD, {"clip": clip} | settings).build(True)
    lengths = {"text": [], "vision": []}
    for tower, seen in lengths.items():
        getattr(network.clip, f"{tower}_model").encoder.register_forward_hook(
            lambda module, inputs, output, seen=seen: seen.append(output[0].shape[:2])
        )
    assert {name.removeprefix("clip.").split(".")[0] for name in learning_parts(network)} == learning
    assert sum(shape[0] for shape in lengths["text"]) == n_students  # teachers are not encoded again
    assert lengths["vision"][0][1] == 17 + 16 * ("projector" in learning)
    assert getattr(network, "teachers", torch.empty(2, 0)).shape[1] == n_teachers
    assert (network.class_features()[1] is not None) == has_ukm


@torch.no_grad()
def test_fusion_starts_as_an_average_and_ukm_is_the_mean_cosine_distance(clip):
    from uniattack_data.detectors.models._clip import encode_texts

    network = configure(UAD, {"clip": clip, "ukm_weight": 3}).build(True)
    real, digital, physical = encode_texts(
        network.clip, network.student_tokens, network.student_ends, network.context
    )
    students = functional.normalize(torch.stack([real, digital + physical]), dim=-1)[:, None]
    distance = 1 - functional.cosine_similarity(students, network.teachers, dim=-1).mean()
    average = functional.normalize(torch.cat([network.teachers, students], 1).mean(1), dim=-1)
    torch.testing.assert_close(network.class_features()[0], average, atol=2e-3, rtol=0)
    output = network((batch := random_batch()).crops)
    classification = functional.binary_cross_entropy_with_logits(output.logits, batch.labels)
    torch.testing.assert_close(network.loss(output, batch), classification + 3 * distance)


@pytest.mark.parametrize(
    ("name", "words"), [("model.safetensors", "could not be loaded"), ("tokenizer.json", "tokenizer")]
)
def test_an_incomplete_clip_is_refused(clip, tmp_path, name, words):
    for path in Path(clip).iterdir():
        if path.name != name:
            (tmp_path / path.name).write_bytes(path.read_bytes())
    with pytest.raises(BuildError, match=words):
        configure(UAD, {"clip": str(tmp_path)}).build(True)
