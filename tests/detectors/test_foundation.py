"""The foundation detector, and CLIP in open_clip's format."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from detector_helpers import random_batch, small_clip, small_manifests
from safetensors.torch import load_file, save_file
from torch.nn import functional

import uniattack_data as uad
from uniattack_data import BuildError
from uniattack_data.core.records import FAMILIES
from uniattack_data.detectors import configure
from uniattack_data.detectors.base import Origin
from uniattack_data.detectors.checkpoint import load_checkpoint, save_checkpoint
from uniattack_data.detectors.metadata import CheckpointMetadata
from uniattack_data.detectors.models._backbones import HAS_AVX512, ring_means
from uniattack_data.detectors.models._frozen_blocks import frozen_blocks
from uniattack_data.detectors.models._traces import TraceNetwork, face_of
from uniattack_data.detectors.models.foundation import HEADS, PROMPTS, RINGS, TEXT_LOGIT, discriminant
from uniattack_data.stages.detect.training_run import TrainingRun
from uniattack_data.stages.export.onnx_model import onnx_files
from uniattack_data.training import trainer

RELEASED = Path(__file__).with_name("foundation-0.3.0.safetensors")  # with its logits beside it
OPEN_CLIP_NAMES = {
    "vision_model.embeddings.class_embedding": "visual.class_embedding",
    "vision_model.embeddings.patch_embedding": "visual.conv1",
    "vision_model.embeddings.position_embedding.weight": "visual.positional_embedding",
    "vision_model.pre_layrnorm": "visual.ln_pre",
    "vision_model.post_layernorm": "visual.ln_post",
    "vision_model.encoder.layers": "visual.transformer.resblocks",
    "visual_projection.weight": "visual.proj",
    "text_model.embeddings.token_embedding": "token_embedding",
    "text_model.embeddings.position_embedding.weight": "positional_embedding",
    "text_model.final_layer_norm": "ln_final",
    "text_model.encoder.layers": "transformer.resblocks",
    "text_projection.weight": "text_projection",
    "layer_norm": "ln_",
    "self_attn": "attn",
    "fc1": "c_fc",
    "fc2": "c_proj",
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return small_clip(tmp_path_factory.mktemp("clip"))


def foundation(backbone, **settings):
    return configure("foundation", {"backbone": backbone, "input_size": 32, "trace_steps": 0} | settings)


@torch.no_grad()
def test_open_clips_format_gives_the_same_network(clip, tmp_path):
    shutil.copytree(
        clip, tmp_path, ignore=shutil.ignore_patterns("config.json", "model.*"), dirs_exist_ok=True
    )
    weights = {}
    for name, tensor in load_file(f"{clip}/model.safetensors").items():
        for theirs, ours in OPEN_CLIP_NAMES.items():
            name = name.replace(theirs, ours)
        weights[name] = tensor.T.contiguous() if name in ("visual.proj", "text_projection") else tensor
    for name in [name for name in weights if "q_proj" in name]:
        parts = [weights.pop(name.replace("q_proj", f"{letter}_proj")) for letter in "qkv"]
        weights[name.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    save_file(weights, tmp_path / "open_clip_model.safetensors")
    model = {
        "embed_dim": 16,
        "quick_gelu": True,
        "vision_cfg": {
            "image_size": 32,
            "patch_size": 8,
            "layers": 2,
            "width": 32,
            "head_width": 16,
            "mlp_ratio": 1.5,
        },
        "text_cfg": {"vocab_size": 56, "layers": 2, "width": 24, "heads": 2, "mlp_ratio": 2},
    }

    def logits(folder, **changes):
        (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": model | changes}))
        detector = configure("uniattackdetection", {"clip": str(folder), "variant": "plain-clip"})
        return detector.build(True)(random_batch().crops).logits

    torch.testing.assert_close(logits(tmp_path), logits(clip))
    assert not torch.allclose(logits(tmp_path, quick_gelu=False), logits(clip), atol=1e-5)
    with pytest.raises(BuildError, match="sets custom_text, which OpenAI's architecture lacks"):
        logits(tmp_path, custom_text=True)


def pairs(family, change, count=8, side=32, origin=Origin.STORED):
    """Random live crops, and then the same crops changed."""
    batch = random_batch(2 * count, side)
    live = batch.crops[:count] // 2
    families = torch.full((2 * count,), FAMILIES.index(family))
    return replace(
        batch, crops=torch.cat([live, change(live)]), families=families, origins=batch.origins + origin
    )


@torch.no_grad()
@pytest.mark.parametrize("activation", ["quick_gelu", "gelu", "relu"])
def test_the_blocks_of_a_fit_give_the_features_of_the_plain_ones(clip, tmp_path, activation):
    config = json.loads(Path(shutil.copytree(clip, tmp_path / "clip"), "config.json").read_text())
    config["vision_config"]["hidden_act"] = activation
    (tmp_path / "clip" / "config.json").write_text(json.dumps(config))
    network, crops = foundation(str(tmp_path / "clip")).build(True), random_batch(4, 32).crops
    for name, parameter in network.encoder.named_parameters():
        if "layers" in name:  # biases start at zero and gains at one, where no mistake with them would show
            parameter.add_(0.1 * torch.randn(parameter.shape))
    names, plain = list(network.state_dict()), network(crops).features
    with torch.autocast("cpu", torch.bfloat16), frozen_blocks(network.encoder):
        assert (list(network.state_dict()) != names) == (HAS_AVX512 and activation != "relu")
        assert (network(crops).features - plain).norm() < 0.01 * plain.norm()
    assert list(network.state_dict()) == names


@torch.no_grad()
def test_a_family_that_training_lacks_is_judged_by_the_prompts(clip):
    from transformers import AutoTokenizer, CLIPModel

    batch = pairs("adversarial", lambda live: live + 60)
    network, crops = foundation(clip, face_view=5).build(True).eval(), batch.crops[:8]
    theirs, tokenizer = CLIPModel.from_pretrained(clip), AutoTokenizer.from_pretrained(clip)
    network.start_from([batch], 0.25)
    cosines = {}
    for kind, texts in PROMPTS.items():
        tokens = tokenizer(list(texts), padding=True, return_tensors="pt")
        found = theirs(**tokens, pixel_values=network.prepare(crops))
        cosines[kind] = (found.image_embeds @ found.text_embeds.T).mean(1)
    for family in ("physical", "deepfake"):
        logits = 100 * (cosines[family] - cosines["live"])
        ours = network(crops, torch.full((8,), HEADS.index(family))).logits
        # Its weights are rounded.
        torch.testing.assert_close(ours, logits - logits.mean() + TEXT_LOGIT, atol=0.1, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_the_discriminant_ignores_what_varies_among_live_crops(seed):
    torch.manual_seed(seed)
    light, trace = functional.normalize(torch.randn(2, 200), dim=1)

    def faces(count):
        return 30 * torch.randn(count, 1) * light + 0.3 * torch.randn(count, 200)

    live, change = faces(150), 4 * trace + 4 * light
    weights, bias = discriminant(live, change + 0.1 * torch.randn(50, 200))
    new = faces(100) - live.mean(0)
    assert (new @ weights + bias).max() < 0 < ((new + change) @ weights + bias).min()
    assert (new @ change).max() > (
        (new + change) @ change
    ).min()  # the change alone would not tell them apart


def test_a_few_crude_attacks_do_not_drown_out_the_subtle_ones():
    torch.manual_seed(0)
    changes = torch.eye(40)[[0] * 9 + [1]] * torch.tensor([1] * 9 + [50])[:, None]
    weights, _ = discriminant(torch.randn(2000, 40), changes)
    assert weights[0] > weights[1] > 0


@torch.no_grad()
def test_a_digital_attack_is_looked_for_in_the_face_and_a_physical_one_all_round(clip):
    network = foundation(clip, face_view=1).build(True)
    batches = [pairs(family, lambda live: live + 60, side=64) for family in HEADS]
    network.start_from(batches, 0.5)
    assert (network(batches[0].crops).logits > 0).tolist() == [False] * 8 + [True] * 8
    crops, heads = batches[0].crops[[0, 0, 0]], torch.arange(3)
    framed = functional.pad(crops[:, 16:48, 16:48], (0, 0, 16, 16, 16, 16))
    moved = network(crops, heads).logits != network(framed, heads).logits
    assert moved.tolist() == [family == "physical" for family in HEADS]
    torch.testing.assert_close(
        network(crops).logits[0], network(crops, heads).logits.logsumexp(0), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(
    ("backbone", "rank"), [("clip", 0), ("clip", 2), ("test_vit", 2), ("timm/test_resnet", 0)]
)
def test_only_norms_and_updates_learn_and_the_checkpoint_needs_no_backbone(clip, tmp_path, backbone, rank):
    detector = foundation(
        clip if backbone == "clip" else backbone, tune=True, rank=rank, input_size=48, trace_steps=3
    )
    network, crops = detector.build(False).eval(), random_batch().crops
    learning = {name.split(".")[-2] for name, p in network.encoder.named_parameters() if p.requires_grad}
    assert {name for name in learning if "norm" not in name and "bn" not in name and not name.isdigit()} == (
        {"up", "down"} if rank else set()
    )
    with torch.no_grad():
        batches = [
            pairs("deepfake", lambda live: live + 60, origin=o) for o in (Origin.STORED, Origin.CAMERA)
        ]
        network.start_from(batches[:1], 0.3)
        assert network.traces is None  # it would flag every other camera
        network.start_from(batches, 0.3)
        assert network.traces
    metadata = CheckpointMetadata(
        model="foundation",
        threshold=0.5,
        crop={"size": 32, "margin": 0.3, "faces": "mtcnn"},
        settings=detector.model_dump() | ({"backbone": "gone"} if backbone == "clip" else {}),
        config=network.config,
    )
    save_checkpoint(path := tmp_path / "detector.safetensors", network, metadata)
    assert torch.equal(load_checkpoint(path).eval()(crops).logits, network(crops).logits)
    if (backbone, rank) == ("clip", 0):
        assert "within" in onnx_files(path)[1][0]  # it refuses a file whose scores differ


def test_the_default_detector_is_fitted_in_one_go_and_a_seed_repeats_it(clip, tmp_path, monkeypatch):
    monkeypatch.setattr(TrainingRun, "_plot", lambda *arguments: None)
    store, settings = (
        small_manifests(tmp_path / "manifests"),
        {"backbone": clip, "input_size": 32, "trace_steps": 20},
    )
    first, again = (
        uad.train_detector("p1", store.root, tmp_path / name, settings=settings).metrics for name in "ab"
    )
    assert (first["model"], len(first["history"])) == ("foundation", 1)
    assert first["auc"] > 0.7 and first["threshold"] == again["threshold"]
    fitted = load_checkpoint(tmp_path / "a" / "detector.safetensors")
    assert fitted.traces and fitted.centres.any(1).all()
    (table,) = uad.evaluate(tmp_path / "a", [store.table_path("p1", "test")], workers=1).tables
    assert (table.metrics["auc"], table.metrics["acer"]) == (first["auc"], first["acer"])


@pytest.mark.parametrize("side", [1, 4, 9, 14])
def test_each_patch_counts_in_one_ring_whatever_its_strength(side):
    maps = torch.randn(2, side, side, 8, generator=torch.Generator().manual_seed(side))
    changed = maps.clone()
    changed[0, side // 2, side // 2] *= -1
    changed[1] *= 50
    moved = (torch.stack(ring_means(maps, RINGS)) - torch.stack(ring_means(changed, RINGS))).abs().amax(
        2
    ) > 1e-3
    assert moved.T.tolist() == [[True, False, False], [False, False, False]]


@torch.no_grad()
@pytest.mark.parametrize("origin", [Origin.CAMERA, Origin.SELF_BLEND])
def test_blurred_attacks_and_self_blends_do_not_turn_a_head(clip, origin):
    def head(*batches):
        network = foundation(clip).build(True)
        network.start_from(batches, 0.25)
        return network.heads[HEADS.index("deepfake")]

    swaps = pairs("deepfake", lambda live: live + 60)
    one, other = (
        pairs("deepfake", change, origin=origin) for change in (torch.zeros_like, lambda live: 2 * live)
    )
    assert torch.equal(head(swaps, one), head(swaps, other))
    assert torch.equal(head(one), head(other)) == (
        origin == Origin.CAMERA
    )  # self-blends serve if they are all


@torch.no_grad()
def test_the_trace_network_finds_a_faint_pattern_and_is_silent_without_it():
    torch.manual_seed(0)
    live = (torch.randint(60, 180, (120, 1, 1, 3)) + 3 * torch.randn(120, 36, 36, 3)).byte()
    marked = live + (3 * (torch.arange(36) % 2)).byte()[:, None]
    network = TraceNetwork()
    network.fit(torch.stack([live, marked], 1)[:100], live[:100], 40)
    assert network(live[100:]).median() < -20 and network(marked[100:]).min() > 0
    assert not network.training and not any(weights.requires_grad for weights in network.parameters())


@pytest.mark.parametrize(
    ("side", "margin", "size"), [(224, 0.25, 102), (32, 2, 32), (1024, 0, 128), (40, 0, 32)]
)
def test_traces_are_sought_in_a_square_of_bounded_size(side, margin, size):
    assert face_of(torch.zeros(1, side, side, 3), margin).shape == (1, size, size, 3)


@torch.no_grad()
def test_a_checkpoint_from_before_rings_and_traces_scores_as_it_did():
    expected = json.loads(RELEASED.with_suffix(".json").read_text())
    network = load_checkpoint(RELEASED).eval()
    crops = torch.from_numpy(np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8))
    assert network(crops).logits.tolist() == pytest.approx(expected, abs=1e-2)


def test_a_fit_whose_bfloat16_is_wrong_goes_on_in_float32(clip, tmp_path, monkeypatch):
    monkeypatch.setattr(TrainingRun, "_plot", lambda *arguments: None)
    monkeypatch.setattr(trainer, "resolve_precision", lambda *arguments: "bf16")
    plain = functional.linear

    def broken(input, *weights):
        return plain(input.flip(-1) if torch.is_autocast_enabled("cpu") else input, *weights)

    store = small_manifests(tmp_path / "manifests")
    settings = {"backbone": clip, "input_size": 32, "trace_steps": 0, "fitting_epochs": 1}
    used = []
    for name, linear in (("sound", plain), ("broken", broken)):
        monkeypatch.setattr(functional, "linear", linear)
        run = uad.train_detector("p1", store.root, tmp_path / name, settings=settings, device="cpu")
        used.append(run.metrics["precision"])
    assert used == ["bf16", "fp32"]


def test_settings_that_do_not_fit_the_backbone_are_named(clip):
    with pytest.raises(BuildError, match="multiple of 8"):
        foundation(clip, input_size=36).build(True)
    with pytest.raises(BuildError, match="--set rank=0"):
        foundation("test_resnet", rank=2).build(False)
