"""The trainer, its recipes, comparisons and predictions."""

import json
import shutil

import numpy as np
import pytest
import torch
from detector_helpers import SIDE, TINY, random_batch, small_clip, small_manifests
from helpers import needs_cuda
from safetensors.torch import save_file

import uniattack_data as uad
from uniattack_data.core.tables import read_rows
from uniattack_data.media.images import read_image, write_png
from uniattack_data.metrics import plots
from uniattack_data.stages.detect import training_run
from uniattack_data.training import clues, crops, step, trainer
from uniattack_data.training.samplers import CLUES, balanced_batches, clue_families, clued_batches
from uniattack_data.training.scorer import Scorer


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return small_manifests(tmp_path_factory.mktemp("small") / "manifests")


@pytest.fixture(autouse=True)
def _no_plots(request, monkeypatch):
    """Drawing takes longer than these networks take to train."""
    if "plots" not in request.node.name:
        monkeypatch.setattr(training_run.TrainingRun, "_plot", lambda *arguments: None)
        for name in ("plot_roc", "plot_det"):
            monkeypatch.setattr(plots, name, lambda *arguments: None)


def weights(run):
    return (run.out / "detector.safetensors").read_bytes()


def test_a_run_writes_plots_logs_and_scores_that_give_its_metrics(store, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = uad.train_detector("P2.2", store.root, tmp_path, recipe="robust", epochs=2, **TINY)
    assert {path.name for path in (tmp_path / "plots").iterdir()} == {"roc.png", "det.png", "tsne.png"}
    logged = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tensors("dev_eer")
    assert [event.step for event in logged] == [1, 2]
    again = uad.score(tmp_path / "scores_dev.csv", tmp_path / "scores_test.csv").metrics
    for name in ("acer", "threshold", "intervals", "per_attribute", "per_video"):
        assert again[name] == run.metrics[name]
    dev_methods = [row["method"] for row in read_rows(tmp_path / "scores_dev.csv")]
    assert dev_methods == ["live", "sim-print"] * 4 + ["clue"] * 4
    assert set(run.metrics["per_attribute"]["gender"]) == {"f", "m"}
    assert run.metrics["not_imitated"]["methods"] == ["fgtm"]
    assert run.metrics["not_imitated"]["acer"] == run.metrics["per_method"]["fgtm"]["acer"]
    assert run.metrics["notes"] == [
        "fgtm is held out, but the noise clue resembles it.",
        "self-blend is held out, but the self-blending clue imitates it.",
    ]


@pytest.mark.parametrize("recipe", ["paired", "plain", "robust"])
def test_an_interrupted_run_ends_as_an_unbroken_one(store, tmp_path, monkeypatch, recipe):
    options = TINY | {"epochs": 3, "recipe": recipe}
    whole = uad.train_detector("p1", store.root, tmp_path / "whole", **options)
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(trainer, "WORK_FOR_EACH_SAVE", 0)
    monkeypatch.setattr(crops, "KEPT_BYTES", 0)  # crops read batch by batch must give the same
    calls, learn = [], step.TrainStep.__call__

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return learn(*arguments)

    monkeypatch.setattr(step.TrainStep, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        uad.train_detector("p1", store.root, tmp_path / "broken", **options)
    cut = shutil.copytree(tmp_path / "broken", tmp_path / "cut") / "resume.pt"
    resumed = uad.train_detector("p1", store.root, tmp_path / "broken", **options)
    assert len(calls) == 6 + 1
    assert (weights(resumed), resumed.metrics) == (weights(whole), whole.metrics)
    assert not (resumed.out / "resume.pt").exists()
    cut.write_bytes(cut.read_bytes()[:5000])
    with pytest.raises(uad.BuildError, match=r"resume\.pt is damaged"):
        uad.train_detector("p1", store.root, cut.parent, **options)


def test_training_stops_when_dev_stops_improving(store, tmp_path, monkeypatch):
    eers = [0.3, 0.2, 0.25, 0.21, 0.0]
    monkeypatch.setattr(
        trainer.Trainer, "_judge", lambda _, dev, n, loss: trainer.Epoch(n, loss, 0, eers[n - 1])
    )
    metrics = uad.train_detector("p1", store.root, tmp_path, epochs=5, patience=2, **TINY).metrics
    assert (metrics["best_epoch"], len(metrics["history"])) == (2, 4)


def test_a_comparison_gives_the_papers_table(store, tmp_path):
    options = {name: value for name, value in TINY.items() if name != "model"} | {"epochs": 1}
    result = uad.compare_detectors(
        ["p2"],
        store.root,
        tmp_path,
        models=["test_resnet"],
        seeds=[0, 1],
        settings={"weight-decay": [0, 1]},
        **options,
    )
    assert len({run.out for run in result.runs}) == len({weights(run) for run in result.runs}) == 8
    auc = np.reshape([100 * run.metrics["auc"] for run in result.runs], (2, 2, 2))[:, 0]
    first, second = auc.mean(axis=1)
    rows = {(row[0], row[1]): dict(zip(result.columns, row, strict=True)) for row in result.rows}
    name = "test_resnet, weight_decay=0"
    assert rows["p2.1", name]["AUC"] == f"{first:.2f} ± {auc[0].std():.2f}"
    assert rows["p2", name]["AUC"] == f"{(first + second) / 2:.2f} ± {abs(first - second) / 2:.2f}"
    assert [bool(rows[p, name]["ACER, not imitated"]) for p in ("p2.1", "p2.2")] == [False, True]
    assert json.loads((tmp_path / "comparison.json").read_text())["rows"] == result.rows
    with pytest.raises(uad.BuildError, match="no setting 'theta'"):
        uad.compare_detectors(["p1"], store.root, tmp_path, settings={"theta": 1})


def test_batches_are_half_live_and_robust_ones_are_paired(store):
    rows, rng = store.read("p1", "train"), np.random.default_rng(0)
    assert [sum(rows[n].label for n in batch) for batch in balanced_batches(rows, 5, 8, rng)] == [4] * 5
    for twins, clean, attacks, clued in clued_batches(rows, 5, 8, rng).reshape(5, 4, 2):
        assert [(rows[n].video_id, rows[n].label) for n in twins] == [(rows[n].video_id, 0) for n in attacks]
        assert [rows[n].label for n in (*attacks, *clean)] == [1, 1, 0, 0]
        assert clean.tolist() == clued.tolist()


def test_a_clue_changes_its_crop_where_its_mask_says_and_nothing_else():
    batch = random_batch(40)
    clued = clues.with_clues(batch, 36, list(CLUES))
    changed = (clued.crops != batch.crops).any(-1)
    assert changed.flatten(1).any(1).tolist() == [False] * 4 + [True] * 36
    assert clued.labels.tolist() == [0, 1, 0, 1] + [1] * 36
    assert not (changed & (clued.masks[..., 0] == 0)).any()
    assert 0 < (clued.masks[4:] == 255).flatten(1).all(1).sum() < 36


def test_clues_stand_in_for_the_families_that_training_lacks(store):
    found = {name: clue_families("robust", store.read(name, "train")) for name in ("p1", "p2.1", "p2.2")}
    assert found == {"p1": list(CLUES), "p2.1": ["physical"], "p2.2": ["deepfake", "adversarial"]}
    assert clue_families("plain", store.read("p2.2", "train")) == []
    whole = {
        family: (clues.with_clues(random_batch(20), 20, [family]).masks == 255).flatten(1).all(1).sum()
        for family in CLUES
    }
    assert whole["deepfake"] == 0 < whole["adversarial"] < whole["physical"] == 20


def test_dev_is_reported_at_the_best_epoch_and_not_the_last(store, tmp_path, monkeypatch):
    eers = iter([0.3, 0.1, 0.2])
    monkeypatch.setattr(trainer, "equal_error", lambda *arguments: (next(eers), 0))
    run = uad.train_detector("p1", store.root, tmp_path, epochs=3, recipe="plain", **TINY)
    pictures = np.stack([read_image(row.path) for row in store.read("p1", "dev")])
    reported = [float(row["score"]) for row in read_rows(tmp_path / "scores_dev.csv")]
    assert run.metrics["best_epoch"] == 2
    assert reported == pytest.approx(Scorer(tmp_path / "detector.safetensors", "cpu")(pictures), abs=1e-6)


def test_masks_and_landmarks_move_with_their_crop():
    pixels = torch.zeros(16, SIDE, SIDE, 4, dtype=torch.uint8)
    pixels[:, 20, 7] = 255
    torch.manual_seed(0)
    batch = crops.augmented(pixels, torch.tensor([0, 1, 0, 0, *[7.5 / SIDE, 20.5 / SIDE] * 5]).expand(16, -1))
    places = batch.masks[..., 0].nonzero()[:, [2, 1]]
    assert torch.equal(batch.crops[..., :1], batch.masks)
    assert torch.equal(batch.landmarks[:, 0] * SIDE, places + 0.5)
    assert len(places.unique(dim=0)) > 8


def test_bad_crops_and_too_little_memory_get_one_sentence(store, tmp_path, monkeypatch):
    root = shutil.copytree(store.root, tmp_path / "manifests")
    crop = root / "crops" / "dev0_live" / "0.png"
    crop.write_bytes(crop.read_bytes()[:500])
    with pytest.raises(uad.BuildError, match=r"dev0_live.0\.png is damaged"):
        uad.train_detector("p1", root, tmp_path / "run", **TINY)
    write_png(crop, np.zeros((9, 9, 3), np.uint8))
    with pytest.raises(uad.BuildError, match="not 32 pixels square"):
        uad.train_detector("p1", root, tmp_path / "run", **TINY)

    def full(*arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(step.TrainStep, "__call__", full)
    with pytest.raises(uad.BuildError, match="out of memory: give a --batch-size under 8"):
        uad.train_detector("p1", store.root, tmp_path / "run", **TINY)


def test_stale_manifests_are_refused_or_flagged(drawn, tmp_path):
    build = drawn.copy(tmp_path)
    shutil.rmtree(build.store.root / "samples" / "fgtm")
    with pytest.raises(uad.BuildError, match="run `uad-build protocols` again"):
        uad.train_detector("p2.2", build.manifests, tmp_path / "run", epochs=1, **TINY)
    run = uad.train_detector("p2.2", build.manifests, tmp_path / "run", epochs=1, allow_stale=True, **TINY)
    assert any("stale" in note for note in run.metrics["notes"])


def test_a_small_clip_learns_drawn_people_and_judges_new_ones(tmp_path):
    from uniattack_data.drawing import film, invent_person

    shots = (next(iter(film(invent_person(number), 1, (SIDE, SIDE)))).image for number in range(12))
    root = small_manifests(tmp_path / "manifests", shots).root
    settings = {"clip": small_clip(tmp_path / "clip"), "learning_rate": 3e-3, "image_learning_rate": 1e-3}
    options = {
        "model": "uniattackdetection",
        "settings": settings,
        "precision": "fp32",
        "device": "cpu",
        "recipe": "plain",
    }
    metrics = uad.train_detector("p1", root, tmp_path, epochs=50, patience=50, **options).metrics
    assert metrics["history"][0]["dev_loss"] > 0.5
    assert metrics["auc"] > 0.95, metrics


def test_clip_with_nothing_to_learn_is_only_scored(store, tmp_path):
    settings = {"clip": small_clip(tmp_path / "clip"), "variant": "plain-clip"}
    run = uad.train_detector("p1", store.root, tmp_path, model="uniattackdetection", settings=settings)
    assert len(run.metrics["history"]) == 1


@pytest.mark.parametrize("workers", [1, 2])
def test_predict_gives_a_source_the_score_of_its_crops(drawn, tmp_path, workers):
    run = uad.train_detector("p1", drawn.manifests, tmp_path / "run", epochs=1, **TINY)
    sample = next(sample for sample in drawn.samples("live") if sample.split == "test")
    source = next(video.path for video in drawn.store.videos() if video.video_id == sample.video_id)
    write_png(tmp_path / "wall.png", np.zeros((64, 64, 3), np.uint8))
    (tmp_path / "cut.mp4").write_bytes(source.read_bytes()[:900])
    files = [source, *(tmp_path / name for name in ("wall.png", "cut.mp4", "absent.jpg"))]
    result = uad.predict(files, run.out, out=tmp_path / "out.csv", device="cpu", workers=workers)
    scores = [
        float(r["score"])
        for r in read_rows(run.out / "scores_test.csv")
        if r["sample_id"] == sample.sample_id
    ]
    assert (result.files[0].score, result.files[0].n_frames) == (pytest.approx(np.mean(scores), abs=1e-6), 2)
    assert result.files[0].threshold == run.metrics["per_video"]["threshold"]
    assert [row["status"] for row in read_rows(tmp_path / "out.csv")] == ["ok", "failed", "failed", "failed"]
    (tmp_path / "cut.safetensors").write_bytes(weights(run)[:-9])
    with pytest.raises(uad.BuildError, match="is damaged"):
        uad.predict(source, tmp_path / "cut.safetensors")


def test_a_checkpoint_of_the_first_release_predicts(drawn, tmp_path):
    import timm

    from uniattack_data.faces.crops import detector_crop
    from uniattack_data.faces.detect import Mtcnn
    from uniattack_data.faces.locate import find_face
    from uniattack_data.media.decode import read_frames

    backbone = timm.create_model("test_resnet", num_classes=1).eval()
    mean, std = torch.full((3, 1, 1), 100.0), torch.full((3, 1, 1), 5.0)
    tensors = {f"backbone.{name}": value for name, value in backbone.state_dict().items()}
    crop = {"size": 48, "margin": 0.2, "faces": "mtcnn"}
    about = {"format_version": 1, "model": "test_resnet", "threshold": 0.25, "crop": crop}
    path = tmp_path / "detector.safetensors"
    save_file(tensors | {"mean": mean, "std": std}, path, {"uniattack_data": json.dumps(about)})
    image = next(read_frames(drawn.store.videos()[0].path)).image
    write_png(tmp_path / "face.png", image)
    pixels = torch.from_numpy(detector_crop(image, find_face(Mtcnn(), image).box, 48, 0.2)).permute(2, 0, 1)
    expected = backbone(((pixels - mean) / std)[None]).sigmoid().item()
    (found,) = uad.predict(tmp_path / "face.png", path, device="cpu").files
    assert (found.score, found.attack) == (pytest.approx(expected, abs=1e-5), expected >= 0.25)


@needs_cuda
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_replayed_step_equals_a_plain_one(store, tmp_path, monkeypatch, precision):
    options = TINY | {"device": "cuda", "precision": precision, "recipe": "robust", "epochs": 3}
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    recorded = uad.train_detector("p1", store.root, tmp_path / "a", **options).metrics["history"]
    monkeypatch.setattr(step.TrainStep, "_waits_for_host", lambda *arguments: True)
    plain = uad.train_detector("p1", store.root, tmp_path / "b", **options).metrics["history"]
    assert len(replays) == 1 + 6  # its trial, then the steps
    for name in ("train_loss", "dev_loss"):
        assert [epoch[name] for epoch in recorded] == pytest.approx(
            [epoch[name] for epoch in plain], abs=2e-3
        )


@needs_cuda
def test_a_network_that_reads_back_values_still_trains(store, tmp_path, monkeypatch):
    from uniattack_data.detectors.base import Network

    loss = Network.loss
    monkeypatch.setattr(Network, "loss", lambda *arguments: loss(*arguments) * float(loss(*arguments) > 0))
    run = uad.train_detector("p1", store.root, tmp_path, epochs=1, **TINY | {"device": "cuda"})
    assert run.metrics["history"][0]["train_loss"] > 0
