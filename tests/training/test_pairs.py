"""The camera model, and the batches of the paired recipe."""

import pickle
import random
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from detector_helpers import SIDE, TINY, small_manifests

import uniattack_data as uad
from uniattack_data.core.records import FAMILIES
from uniattack_data.core.tables import read_rows
from uniattack_data.detectors.base import Origin
from uniattack_data.faces.align import transform
from uniattack_data.media.images import read_image, write_png
from uniattack_data.stages.detect import training_run
from uniattack_data.training.backdrops import Backdrop
from uniattack_data.training.camera import RandomCamera, through_more_cameras
from uniattack_data.training.crops import USUAL_LANDMARKS, Crops, as_batch, augmented
from uniattack_data.training.pairs import Pairs
from uniattack_data.training.samplers import paired_batches
from uniattack_data.training.scorer import Scorer
from uniattack_data.training.swaps import swapped

PARTS = {"camera", "backdrops", "controls", "swaps"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Every self-blend has a control, which here is the attack itself, so no detector can pass it."""
    store = small_manifests(tmp_path_factory.mktemp("pairs") / "manifests")
    for split in ("train", "test"):
        rows = [replace(r, control=r.path) if r.family == "deepfake" else r for r in store.read("p1", split)]
        store.write("p1", split, rows)
    controls = [replace(row, label=0, family="live", method="control") for row in rows if row.control]
    store.write("p1", "controls", controls)
    return store


def pairs_of(rows, only, masks=False):
    """The attacks' rows, and one large batch with only these parts of the recipe."""
    [numbers] = paired_batches(rows, 1, 120, np.random.default_rng(0))
    crops = Crops(rows, SIDE, 0.1, torch.device("cpu"), "masks" if masks else None)
    [(pixels, targets)] = Pairs(crops, PARTS - set(only)).batches([numbers], [0])
    assert targets[:, 0].tolist() == [0] * 60 + [1] * 60
    return [rows[number] for number in numbers[60:]], pixels, targets


def same(pixels, path):
    return np.array_equal(pixels, read_image(path))


@pytest.mark.parametrize("seed", range(20))
def test_a_camera_repeats_itself_and_moves_points_as_it_moves_pixels(seed):
    camera, crop = RandomCamera.drawn(np.random.default_rng(seed)), np.zeros((96, 96, 3), np.uint8)
    crop[28:33, 58:63] = 255
    picture = camera(crop)
    assert (picture.shape, picture.dtype) == (crop.shape, crop.dtype)
    assert np.array_equal(picture, camera(crop))
    grey = picture.mean(2)
    spot = np.argwhere(grey > grey.max() / 2).mean(0)[::-1]
    assert np.abs(spot - transform(np.array([60, 30]), camera.matrix(96))).max() < 1.5


def test_families_keep_their_shares_and_people_are_drawn_equally(store):
    rows = store.read("p1", "train")
    rows += [row for row in rows if row.subject == "train0"] * 9
    live, attacks = np.split(paired_batches(rows, 20, 10, np.random.default_rng(0)), 2, axis=1)
    assert Counter(rows[n].family for n in attacks.flat) == {
        "deepfake": 60,
        "physical": 20,
        "adversarial": 20,
    }
    assert set(Counter(rows[n].subject for n in attacks.flat).values()) <= {24, 25, 26}
    assert [(rows[n].video_id, rows[n].label) for n in live.flat] == [
        (rows[n].video_id, 0) for n in attacks.flat
    ]


def test_a_pair_gets_one_camera_and_a_perturbation_gets_none(store):
    rows = store.read("p1", "train")
    live = {row.subject: row.path for row in rows if not row.label}
    attacks, pixels, targets = pairs_of([replace(row, path=live[row.subject]) for row in rows], ["camera"])
    batch = augmented(pixels, targets, in_pairs=True)
    assert torch.equal(*batch.crops.chunk(2))
    assert torch.equal(*batch.landmarks.chunk(2))
    untouched = np.array([same(crop, row.path) for crop, row in zip(pixels, attacks, strict=False)])
    adversarial = np.array([row.family == "adversarial" for row in attacks])
    assert ((batch.origins[60:] == Origin.CAMERA).numpy() != untouched).all()
    assert untouched[adversarial].all() and 0.3 < untouched[~adversarial].mean() < 0.7


@pytest.mark.parametrize("seed", range(5))
def test_a_room_replaces_a_plain_backdrop_and_nothing_else(seed):
    rng, points = np.random.default_rng(seed), 128 * (USUAL_LANDMARKS + 0.25) / 1.5
    studio = cv2.circle(np.full((128, 128, 3), (40, 160, 220), np.uint8), (64, 64), 36, (180, 130, 90), -1)
    changed = (Backdrop.drawn(studio, points, rng)(studio) != studio).any(axis=-1)
    assert changed[:20].all() and not changed[46:82, 46:82].any()
    bricks = cv2.resize(rng.integers(256, size=(32, 32, 3), dtype=np.uint8), (128, 128))
    assert (Backdrop.drawn(bricks, points, rng)(bricks) != bricks).mean() < 0.05


def test_controls_stand_in_for_some_of_the_live_crops_of_deepfakes(store):
    for only, least, most in ((["controls"], 0.3, 0.7), ([], 0, 0)):
        attacks, pixels, _ = pairs_of(store.read("p1", "train"), only)
        used = [same(crop, row.control) for crop, row in zip(pixels, attacks, strict=False) if row.control]
        assert least <= np.mean(used) <= most


def test_swaps_replace_only_deepfakes_and_bring_their_masks(store):
    attacks, pixels, targets = pairs_of(store.read("p1", "train"), ["swaps"], masks=True)
    batch = as_batch(pixels, targets)
    fresh = [n for n, row in enumerate(attacks) if not same(batch.crops[60 + n], row.path)]
    assert {attacks[n].family for n in fresh} == {"deepfake"}
    assert batch.families[60:].tolist() == [FAMILIES.index(row.family) for row in attacks]
    assert (batch.origins[60:] == Origin.FRESH_SWAP).nonzero().flatten().tolist() == fresh
    for n in fresh:
        changed = (batch.crops[n] != batch.crops[60 + n]).any(-1)
        assert changed.any()
        assert not changed[batch.masks[60 + n, ..., 0] == 0].any()
    assert not batch.masks[:60].any()


def test_a_video_keeps_one_camera_and_few_live_crops_meet_several(store):
    dev = store.read("p1", "dev")
    assert RandomCamera.of_video(dev[0]).turn == RandomCamera.of_video(replace(dev[1], frame=9)).turn
    more = through_more_cameras(dev)
    live = [row for row in more if not row.label]
    assert more[: len(dev)] == dev and len(more) == len(dev) + 16
    assert (
        len({RandomCamera.of_video(row).turn for row in live}) == len({row.sample_id for row in live}) == 20
    )
    assert through_more_cameras(dev * 50) == dev * 50


def test_a_swap_takes_its_owners_colour():
    rng, points = np.random.default_rng(0), 96 * USUAL_LANDMARKS
    owner, donor = (
        rng.normal(colour, 8, (96, 96, 3)).astype(np.uint8) for colour in ((180, 130, 90), (70, 90, 60))
    )
    for _ in range(10):
        picture, mask = swapped(owner, points, donor, points + 3, rng)
        assert np.abs(picture[mask > 200].mean(0) - (180, 130, 90)).max() < 3


def test_the_threshold_is_set_through_the_camera_and_flagged_controls_are_named(store, tmp_path, monkeypatch):
    monkeypatch.setattr(training_run.TrainingRun, "_plot", lambda *arguments: None)
    before = torch.get_rng_state(), random.getstate()
    paired = uad.train_detector("p1", store.root, tmp_path, epochs=1, **TINY)
    scorer = Scorer(tmp_path / "detector.safetensors", "cpu")
    assert torch.equal(torch.get_rng_state(), before[0])
    assert random.getstate() == before[1]
    for split in ("dev", "test"):
        crops = [
            RandomCamera.of_video(row)(read_image(row.path))
            if split == "dev" and row.family != "adversarial"
            else read_image(row.path)
            for row in (through_more_cameras if split == "dev" else list)(store.read("p1", split))
        ]
        scores = [float(row["score"]) for row in read_rows(tmp_path / f"scores_{split}.csv")]
        assert scores == pytest.approx(scorer(np.stack(crops)), abs=1e-6)
    dev, test = tmp_path / "scores_dev.csv", tmp_path / "scores_test.csv"
    assert uad.score(dev, test, max_bpcer=0.1).metrics["threshold"] == paired.metrics["threshold"]
    assert uad.score(dev, dev, max_bpcer=0.1).metrics["bpcer"] <= 0.1
    run = uad.train_detector(
        "p1", store.root, tmp_path / "plain", recipe="plain", epochs=15, patience=15, **TINY
    )
    blend = run.metrics["per_method"]["self-blend"]
    assert blend["controls_flagged"] == 1 - blend["apcer"] > run.metrics["bpcer"]
    assert any("has learned our resampling" in note for note in run.metrics["notes"])


def test_face_crops_give_a_pair_one_new_camera_each_time(tmp_path):
    store = small_manifests(tmp_path / "manifests")
    live, attack = store.read("p2.2", "train")[:2]
    write_png(attack.path, read_image(live.path))
    crops = uad.FaceCrops(store.table_path("p2.2", "train"), camera=True, pairs=True)
    crops = pickle.loads(pickle.dumps(crops))  # as a loader's worker gets it
    (first, label), (twin, attack_label) = crops[0]
    assert (len(crops), label, attack_label) == (4, 0, 1)
    assert torch.equal(first, twin)
    assert not torch.equal(first, crops[0][0][0])
