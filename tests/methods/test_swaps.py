"""The swaps against their authors' numbers, which `python -m benchmarks.parity.swaps --record` keeps."""

import json
import shutil
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
import torch
from helpers import PACK, TALKERS, Build, needs_cuda, needs_footage, pixels
from hypothesis import given
from hypothesis import strategies as st

import uniattack_data as uad
from benchmarks.stand_ins import swap_files
from benchmarks.stand_ins.seeded import RECORDED, few_of, picture, shapes_of
from benchmarks.stand_ins.swap_files import CASES, method_and_paths, scene, stages_of, write_case
from uniattack_data.core.errors import BuildError
from uniattack_data.faces.align import CropSpec, transform
from uniattack_data.media.decode import read_frames
from uniattack_data.media.images import png_bytes, write_png
from uniattack_data.methods.deepfake.simswap import TEMPLATES, PoseCrop
from uniattack_data.networks.simswap import SimSwapArcFace, SimSwapGenerator, read_arcface

THEIRS = json.loads((RECORDED / "swaps.json").read_text())
SWAPS = ("simswap", "insightface", "facedancer")


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    return swap_files.write_narrow(tmp_path_factory.mktemp("narrow"))


def loaded(case, folder, device="cpu", **settings):
    method, paths = method_and_paths(case, folder)
    return method.model_copy(update=settings).load(paths, device)


def gap(stages, case, stage):
    return np.abs(np.subtract(few_of(stages[stage][0]), THEIRS[case][stage])).max()


def exchange_gain_and_shift(generator):
    for part in generator.modules():
        if type(part).__name__ == "AdaIn":
            part.gain, part.shift = part.shift, part.gain
    for weight in generator.parameters():
        if weight.ndim == 2 and len(weight) in (128, 1024):
            weight.copy_(weight.roll(len(weight) // 2, 0))


def test_simswap_has_the_authors_keys_and_shapes():
    with torch.device("meta"):
        assert shapes_of(SimSwapGenerator(224)) == THEIRS["simswap"]["layout"]["generator"]
        assert shapes_of(SimSwapGenerator(512)) == THEIRS["simswap-512"]["layout"]["generator"]
        assert shapes_of(SimSwapArcFace((1, 1, 2, 1))) == THEIRS["simswap"]["layout"]["recogniser"]


@pytest.mark.parametrize("case", CASES)
def test_a_swap_agrees_with_its_authors_code_and_mistakes_do_not(case, tmp_path):
    swapper = loaded(case, write_case(case, tmp_path), full_precision=True)
    shutil.rmtree(tmp_path)
    donor, (frame, landmarks) = scene(5), scene(0)
    stages = stages_of(swapper, donor, [(frame, landmarks)])
    assert max(gap(stages, case, stage) for stage in stages) < 1e-3
    backwards = swapper.identity([swapper.donor_crop.align(donor[0][..., ::-1].copy(), donor[1])])
    assert gap({"identity": backwards}, case, "identity") > 5e-3
    if case != "simswap-512":  # the same code as at 224
        backwards = stages_of(swapper, donor, [(frame[..., ::-1].copy(), landmarks)])
        assert gap(backwards, case, "outputs") > 0.02
        exchange_gain_and_shift(swapper.generator)
        assert gap(stages_of(swapper, donor, [(frame, landmarks)]), case, "outputs") > 0.02


@given(st.integers(0, 4), st.floats(-180, 180), st.floats(0.1, 8))
def test_simswap_picks_the_template_of_the_pose(pose, roll, zoom):
    landmarks = transform(TEMPLATES[224][pose], cv2.getRotationMatrix2D((300, 40), roll, zoom))
    matrix = PoseCrop(CropSpec(224), 224).matrix(landmarks)
    assert transform(landmarks, matrix) == pytest.approx(TEMPLATES[224][pose])


@pytest.mark.parametrize("name", SWAPS)
def test_a_face_comes_out_the_same_in_any_company_and_follows_its_donor(name, narrow):
    swapper = loaded(name, narrow, full_precision=True)
    crops = [picture(swapper.crop.size, seed) for seed in range(3)]
    portraits = [picture(swapper.donor_crop.size, seed) for seed in range(2)]
    one, other = (swapper.identity([portrait]) for portrait in portraits)
    alone = swapper.swap(crops[2:], one)[0].astype(int)
    assert np.abs(swapper.swap(crops, one)[2] - alone).max() <= 1
    assert np.abs(swapper.swap(crops[2:], other)[0] - alone).max() > 2
    both = swapper.identity(portraits)
    assert float(both.norm()) == pytest.approx(float(one.norm() + other.norm()) / 2, rel=1e-4)
    assert min(torch.cosine_similarity(both, v) for v in (one, other)) > torch.cosine_similarity(one, other)


@pytest.mark.parametrize("name", SWAPS)
def test_bfloat16_stays_within_40_db(name, narrow, monkeypatch):
    monkeypatch.setattr("uniattack_data.inference.precision.precision_for", lambda _: "bfloat16")
    exact, quick = loaded(name, narrow, full_precision=True), loaded(name, narrow)
    identity, crops = exact.identity([picture(exact.donor_crop.size)]), [picture(exact.crop.size)]
    assert 40 <= cv2.PSNR(exact.swap(crops, identity)[0], quick.swap(crops, identity)[0]) < 70


def test_inswapper_takes_batches_only_where_its_graph_allows(narrow, tmp_path):
    def counts_faces(graph, *_):
        flat = graph("Reshape", graph.conv("target", 3, 3), np.int64([1, -1]))
        graph("Reshape", graph("Sigmoid", flat), np.int64([1, 3, 128, 128]))

    assert loaded("insightface", narrow).generator.takes_batches
    swap_files.write_inswapper(write_case("insightface", tmp_path) / "inswapper_128.onnx", body=counts_faces)
    swapper, crops = loaded("insightface", tmp_path), [picture(128, 0), picture(128, 1)]
    identity = swapper.identity([picture(112)])
    assert np.array_equal(swapper.swap(crops, identity)[1], swapper.swap(crops[1:], identity)[0])


def test_arcface_loads_from_the_older_training_state(narrow, tmp_path):
    network = read_arcface(narrow / "arcface_checkpoint.tar")
    state = {"epoch": 3, "acc": np.float64(0.9), "model": torch.nn.DataParallel(network).cpu()}
    state["optimizer"] = torch.optim.SGD(network.parameters(), 0.1)
    torch.save(state, tmp_path / "old.tar", _use_new_zipfile_serialization=False)
    assert torch.equal(read_arcface(tmp_path / "old.tar").fc.weight, network.fc.weight)


@pytest.mark.parametrize("name", SWAPS)
def test_a_wrong_or_cut_off_file_is_refused_by_name(name, narrow, tmp_path):
    method, paths = method_and_paths(name, narrow)
    for role, other in (("generator", "recogniser"), ("recogniser", "generator")):
        whole, bad = paths[role].read_bytes(), tmp_path / paths[role].name
        for content in (
            whole[: len(whole) // 2],
            whole[:-9],
            b"",
            b"<html>Sign in</html>",
            paths[other].read_bytes(),
        ):
            bad.write_bytes(content)
            with pytest.raises(BuildError, match=bad.name):
                method.read(paths | {role: bad})


def test_a_keras_lambda_is_refused_and_not_run(narrow, tmp_path):
    layout = swap_files.keras_layout("assorted")
    layout["config"]["config"]["layers"][-1]["class_name"] = "Lambda"
    swap_files.write_keras("assorted", tmp_path / "a.h5", layout)
    method, paths = method_and_paths("facedancer", narrow)
    with pytest.raises(BuildError, match=r"a\.h5 uses a Lambda layer"):
        method.read(paths | {"recogniser": tmp_path / "a.h5"})


@pytest.fixture(scope="module")
def talkers(tmp_path_factory):
    build = Build(tmp_path_factory.mktemp("talkers"))
    for person in ("s02", "s06"):
        for frame in islice(read_frames(min((TALKERS / person).iterdir())), 2):
            write_png(build.source / person / "frames" / f"{frame.index}.png", frame.image)
    (build.source / "subjects.csv").write_text("subject,split\ns02,train\ns06,train\n")
    build.ingest(faces=str(PACK))
    return build


@needs_footage
@pytest.mark.parametrize("name", SWAPS)
def test_a_generator_that_returns_its_input_gives_back_the_frame(name, narrow, talkers, monkeypatch):
    method, paths = method_and_paths(name, narrow)
    idle = replace(method.load(paths, "cpu"), generator=lambda faces, _: faces)
    monkeypatch.setattr(type(method), "load", lambda *_: idle)
    options = {"weights": narrow, "settings": {name: {"donor_frames": 2}}}
    assert not talkers.forge(name, unchecked=True, **options).failed
    for sample in talkers.samples(name):
        face = pixels(sample.mask) > 0
        assert cv2.PSNR(pixels(sample.path)[face], pixels(talkers.live(sample).path)[face]) >= 35
        assert sample.cosine_owner > 0.9 > sample.cosine_donor
    assert len(talkers.forge(name, **options).failed) == 2


@pytest.mark.parametrize("name", SWAPS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_a_swap_runs_through_forge_and_changes_only_the_face(name, device, narrow, two_drawn):
    assert not two_drawn.forge(name, weights=narrow, frames=1, unchecked=True, device=device).failed
    for sample in two_drawn.samples(name):
        change = np.abs(pixels(sample.path).astype(int) - pixels(two_drawn.live(sample).path))
        face = pixels(sample.mask) > 0
        assert change[~face].max() == 0 < 5 < change[face].mean()
        assert sample.donor_subject not in ("", sample.subject)


@needs_footage
def test_check_fails_seeded_weights_and_still_shows_them(narrow, talkers, tmp_path):
    result = uad.check_weights(
        "insightface", dataset=talkers.store.root, weights=narrow, out=tmp_path / "a.png"
    )
    assert not (result.passed or result.drawn)
    assert all(trial.problem and -1 < trial.cosine_donor < 1 for trial in result.trials)
    owner, donor, forged = np.hsplit(cv2.imread(str(result.picture))[-256:].astype(int), 3)
    assert (
        np.abs(forged - owner)[:20].max() == 0 < np.abs(forged - owner).mean() < np.abs(forged - donor).mean()
    )


def test_check_passes_a_generator_that_works(narrow, ingested, tmp_path):
    def darkens(graph, *_):
        graph("Mul", "target", np.float32(0.85))

    swap_files.write_inswapper(tmp_path / "inswapper_128.onnx", body=darkens)
    people = [video.path for video in ingested.store.videos()[:2]]
    options = {
        "weights": [tmp_path / "inswapper_128.onnx", narrow],
        "out": tmp_path / "a.png",
        "device": "cpu",
    }
    result = uad.check_weights("insightface", people, tmp_path / "none", faces="mtcnn", **options)
    assert result.passed and result.picture.exists()
    assert [trial.cosine_owner for trial in result.trials] == [None, None]
    with pytest.raises(BuildError, match="simswap needs"):  # its own picture is not what stops it
        uad.check_weights("simswap", people, out=result.picture)
    for content in (png_bytes(picture(768)), b"notes", b""):
        result.picture.write_bytes(content)
        with pytest.raises(BuildError, match="did not write it"):
            uad.check_weights("insightface", people, **options)
        assert result.picture.read_bytes() == content


@needs_cuda
@pytest.mark.parametrize("case", CASES)
def test_on_a_gpu_a_swap_agrees_and_repeats(case, tmp_path):
    exact = loaded(case, write_case(case, tmp_path), "cuda", full_precision=True)
    stages = stages_of(exact, scene(5), [scene(0)])
    assert max(gap(stages, case, stage) for stage in stages) < 1e-3
    quick, crops = loaded(case, tmp_path, "cuda"), [picture(exact.crop.size, seed) for seed in range(8)]
    identity = quick.identity([picture(quick.donor_crop.size)])
    faces = np.stack(quick.swap(crops, identity))
    assert np.array_equal(faces, quick.swap(crops, identity))
    assert cv2.PSNR(faces, np.stack(exact.swap(crops, identity))) >= 40
