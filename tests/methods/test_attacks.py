import json
import pickle
import shutil

import numpy as np
import onnx
import pytest
import torch
from helpers import (
    CLASSIFIER,
    PACK,
    PORTRAITS,
    Build,
    needs_cuda,
    needs_footage,
    pixels,
    plain_insightface,
    verdicts,
)
from toy_victim import Toy, summary, toy_images

import uniattack_data as uad
from uniattack_data.methods import default_names, method_class
from uniattack_data.methods.adversarial._layers import block_at
from uniattack_data.methods.adversarial._objective import EotTransform, Objective
from uniattack_data.methods.adversarial.demiguise import Lpips
from uniattack_data.stages.forge.adversarial import distortion
from uniattack_data.stages.forge.options import ForgeOptions
from uniattack_data.stages.forge.targets import resolve_target
from uniattack_data.stages.pipeline.recipe import Recipe
from uniattack_data.stages.pipeline.run import _runnable
from uniattack_data.store.corpus import Corpus

# `summary` of what the authors' own code gives on the toy victim, with the settings that make the two the
# same algorithm. AdvDrop's was run one image at a time, since it stops only when a whole batch is fooled.
REFERENCE = {
    "advdrop": ({"steps": 4}, [3.185, 3.18, 4.41, 0.506, 3.88, 3.562]),
    "alma": ({"steps": 40}, [0.832, 0.123, 1.756, 0.737, 0.067, -0.905]),
    "fgtm": ({"kernel_radius": 0, "enlargement": 1}, [14.954, 14.812, 14.876, 10.364, 15.981, -18.309]),
    "ila-da": (
        {"steps": 1, "translation": 0, "rotation": 0, "crop_area": 1},
        [7.236, 7.187, 7.144, 5.565, 9.988, -8.586],
    ),
    "ssah": ({"steps": 30}, [3.029, 3.033, 3.036, 3.456, 2.624, 0.547]),
}
QUICK = {
    "advdrop": {},
    "alma": {"steps": 40},
    "demiguise": {"steps": 8, "trunk": "resnet18"},
    "fgtm": {},
    "ila-da": {"steps": 3},
    "ssah": {"steps": 30},
}


def solve(name, settings, images, **objective):
    objective = Objective([Toy()], images, negatives=toy_images(), **objective)
    return method_class(name)(**settings).solve(objective, np.random.default_rng(0)).images


def keep_only(build, person):
    rows = "".join(f"{name},{'yes' if name == person else 'no'}\n" for name in build.store.subjects())
    (build.source / "subjects.csv").write_text(f"subject,consent\n{rows}")
    build.ingest()


@pytest.mark.parametrize("name", REFERENCE)
def test_each_attack_follows_its_reference_step_for_step(name):
    settings, expected = REFERENCE[name]
    # With a margin far below zero, SSAH's hinge is the paper's own.
    result = solve(name, settings, toy_images(), margin=-100 if name == "ssah" else 0)
    assert summary(result - toy_images()) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("name", default_names("adversarial"))
def test_no_attack_couples_a_batch(name):
    images, other = toy_images(), toy_images()
    other[1:] = 1 - other[1:]
    settings = QUICK[name] | ({"steps": 20} if name == "alma" else {})
    first, second = (solve(name, settings, batch, margin=0.5)[0] for batch in (images, other))
    assert not torch.equal(first, images[0])
    torch.testing.assert_close(first, second, atol=1e-4, rtol=0)


def test_fgtms_resize_and_blur_are_the_papers():
    from scipy.stats import norm
    from torch.nn.functional import conv2d, pad

    from uniattack_data.methods.adversarial._objective import resample

    def nearest(images, size):
        places = torch.arange(size) * images.shape[-1] // size
        return images[..., places[:, None], places]

    attack, image = (
        method_class("fgtm")(),
        torch.rand(1, 3, 112, 112, generator=torch.Generator().manual_seed(0)),
    )
    rng = np.random.default_rng(3)
    side = int(rng.integers(112, 124))
    top, left = rng.integers(124 - side, size=2)
    padded = pad(nearest(image, side), (left, 124 - side - left, top, 124 - side - top), value=0.5)
    torch.testing.assert_close(attack._resized(image, np.random.default_rng(3)), nearest(padded, 112))
    kernel = torch.tensor(np.outer(*[norm.pdf(np.linspace(-3, 3, 9))] * 2)).float()
    blurred = conv2d(image, (kernel / kernel.sum()).expand(3, 1, 9, 9), padding=4, groups=3)
    torch.testing.assert_close(resample(image, attack._blur(112), attack._blur(112)), blurred)


def test_half_way_through_resnet50_is_the_papers_layer():
    import timm

    network = timm.create_model("resnet50")
    assert block_at(network, 0.5) is network.layer3[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("trunk", ["alex", "vgg"])
def test_the_distance_is_lpips(trunk, monkeypatch):
    import lpips

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # or torch refuses lpips's own old files
    torch.manual_seed(0)
    theirs = lpips.LPIPS(net=trunk, pnet_rand=True, verbose=False)
    layers = torch.nn.Sequential(*(layer for part in theirs.net.children() for layer in part))
    a, b = torch.rand(2, 2, 3, 64, 64)
    ours = Lpips(layers, trunk).distance_from(a)(b)
    torch.testing.assert_close(ours, theirs(a, b, normalize=True).flatten(), rtol=1e-3, atol=0)


def test_demiguise_keeps_the_hash_that_its_stored_samples_are_keyed_by():
    assert method_class("demiguise")(trunk="resnet18").weights() == {
        "perceptual-resnet18": "c6d4421d6d1875c421734dd1a57cb8ca4e43c84cc136ba4da696db2aeaf3326d"
    }


def test_missing_lpips_weights_stop_the_forge_before_any_work(ingested, monkeypatch):
    def offline(**options):
        raise OSError

    monkeypatch.setattr("torchvision.models.alexnet", offline)
    with pytest.raises(uad.BuildError, match="AlexNet could not be downloaded"):
        ingested.forge("demiguise", victims=[CLASSIFIER])
    assert not ingested.store.samples()
    recipe = Recipe(source=ingested.source, dataset=ingested.store.root, forge={"victims": [CLASSIFIER]})
    methods, skipped = _runnable(recipe)
    assert "AlexNet" in skipped["demiguise"]
    assert set(QUICK) - set(methods) == {"demiguise"}


def test_the_eot_transform_keeps_smooth_changes_and_loses_the_finest():
    clean, flat = torch.zeros(1, 3, 112, 112), torch.ones(1, 3, 112, 112)
    chequered = flat * (-1) ** (torch.arange(112) + torch.arange(112)[:, None])
    for zoom in (0.4, 1.0, 1.7):
        torch.testing.assert_close(EotTransform(zoom)(clean, flat), flat)
        assert EotTransform(zoom)(clean, chequered).std() < 0.6


def test_distortion_agrees_with_scikit_image():
    import cv2
    from skimage.metrics import peak_signal_noise_ratio, structural_similarity

    rng = np.random.default_rng(0)
    live = cv2.resize(rng.integers(20, 230, (8, 8, 3), dtype=np.uint8), (64, 64))
    forged = (live + rng.integers(-9, 10, live.shape)).astype(np.uint8)
    mask = np.pad(np.full((54, 54), 255, np.uint8), 5)
    greys = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (live, forged))
    expected = {
        "psnr": peak_signal_noise_ratio(live[5:-5, 5:-5], forged[5:-5, 5:-5]),
        "ssim": structural_similarity(*greys, gaussian_weights=True, use_sample_covariance=False),
        "linf": 9,
    }
    assert distortion(live, forged, mask) == pytest.approx(expected, rel=1e-3)


@needs_footage
@pytest.mark.parametrize(
    ("name", "codec"),
    [*((name, "lossless") for name in [*QUICK, "torchattacks:PGD"]), ("ila-da", "h264"), ("alma", "h264")],
)
def test_written_frames_fool_plain_insightface(two_talkers, name, codec):
    if name in ("advdrop", "alma", "demiguise"):  # the slowest that need no donor
        keep_only(two_talkers, "u01" if codec == "lossless" else "u03")
    assert not two_talkers.forge(name, frames=3, codec=codec, settings={name: QUICK.get(name, {})}).failed
    app = plain_insightface(320)
    assert two_talkers.samples(name)
    for sample in two_talkers.samples(name):
        results = verdicts(sample)
        assert [(result.key, result.warm) for result in results] == [
            (True, False),
            (False, True),
            (True, False),
        ]
        assert sample.success_rate == 1
        clean = app.get(pixels(two_talkers.live(sample).path)[0][..., ::-1].copy())[0].normed_embedding
        assert all(
            app.get(image[..., ::-1].copy())[0].normed_embedding @ clean < 0.51
            for image in pixels(sample.path)
        )
        budget = method_class(name.lower())().budget
        if codec == "lossless":
            assert sample.linf <= budget if budget else sample.psnr >= 30


@needs_footage
def test_impersonation_passes_as_the_donor(two_talkers):
    from uniattack_data.faces.align import RECOGNISER_CROP
    from uniattack_data.faces.packs import load_models

    assert not two_talkers.forge("fgtm", frames=1, goal="impersonate").failed
    recogniser = load_models(two_talkers.store.settings().faces).recogniser
    tracks = {
        video.video_id: two_talkers.store.track(video.track_key) for video in two_talkers.store.videos()
    }
    people = {v.subject: recogniser.enrol(tracks[v.video_id].portraits) for v in two_talkers.store.videos()}
    for sample in two_talkers.samples("fgtm"):
        crop = RECOGNISER_CROP.align(pixels(sample.path)[0], tracks[sample.video_id].landmarks[0])
        assert recogniser.embed(crop) @ people[sample.donor_subject] > 0.51


@needs_footage
def test_an_unknown_recogniser_gets_its_threshold_from_strangers(two_talkers, tmp_path):
    model = onnx.load(PACK / "recogniser.onnx")
    model.doc_string = "another hash, so that no threshold is known"
    onnx.save(model, path := tmp_path / "other.onnx")
    options = ForgeOptions(methods="fgtm", victims=[str(path)])
    with pytest.raises(uad.BuildError, match="give --threshold"):
        resolve_target(Corpus(two_talkers.store), options)
    build = Build(tmp_path)
    for person in sorted(PORTRAITS.glob("*/"))[:32]:
        shutil.copytree(person, build.source / person.name, copy_function=shutil.copyfile)
    build.ingest(faces=str(PACK))
    (victim,) = resolve_target(Corpus(build.store), options).victims
    assert 0.45 < victim.threshold < 0.8
    assert list(build.store.settings().thresholds.values()) == [victim.threshold]


@needs_footage
def test_several_victims_are_all_fooled(two_talkers):
    assert not two_talkers.forge("fgtm", frames=1, victims=["pack", CLASSIFIER]).failed
    sample = two_talkers.samples("fgtm")[0]
    assert sample.victim == f"testpack/recogniser.onnx+{CLASSIFIER}"
    assert json.loads(sample.record.read_text())["target"]["victims"][0]["threshold"] == 0.51


@needs_footage
def test_a_frame_that_fools_when_clean_is_not_an_attack(two_talkers):
    two_talkers.forge("fgtm", frames=1, threshold=0.9999)
    assert {result.verdict for sample in two_talkers.samples("fgtm") for result in verdicts(sample)} == {
        "clean_fools"
    }


def test_no_warm_start_runs_every_frame_from_zero(drawn, two_drawn):
    assert {result.warm for result in verdicts(drawn.samples("fgtm")[0]) if not result.key} == {True}
    two_drawn.forge("fgtm", frames=3, warm_start=False, victims=[CLASSIFIER])
    assert {result.warm for sample in two_drawn.samples("fgtm") for result in verdicts(sample)} == {False}


def test_a_sample_is_the_same_alone_as_among_others(drawn, ingested):
    among = drawn.samples("fgtm")[-1]
    keep_only(ingested, among.subject)
    (alone,) = ingested.forge("fgtm", **drawn.options).samples[1:]
    assert np.array_equal(pixels(alone.path), pixels(among.path))


def test_the_videos_of_a_group_that_crashes_are_tried_singly():
    from uniattack_data.runners import Runner
    from uniattack_data.stages.forge import groups

    def run_jobs(task, work, workers, if_crashed, **options):
        return ((group, if_crashed(group, "crashed") if 3 in group else group) for group in work)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(groups, "_grouped", lambda jobs, workers: [jobs[:2], jobs[2:]])
        patch.setattr(groups, "job_seconds", float)
        patch.setattr(groups, "all_failed", lambda job, reason: [reason])
        results = list(groups.forge_all(Runner(run_jobs, "cpu", 2), [1, 2, 3, 4], None, 1))
    assert sorted(results) == [([1, 2], [1, 2]), ([3], ["crashed"]), ([4], [4])]


def test_only_the_frames_that_fail_are_attacked_again(ingested):
    from uniattack_data.methods.base import Perturbed

    seen = []

    class SlowToStart(method_class("fgtm"), frozen=True):
        def prepare(self, clip):
            perturb = super().prepare(clip)

            def spy(attempt):
                seen.append((attempt.key, attempt.failures, attempt.through_codec is not None))
                return (  # H.264 would carry a perturbation of the first frame into the second
                    perturb(attempt) if len(seen) > 2 else Perturbed(0 * np.float32(attempt.crop))
                )

            return spy

    keep_only(ingested, next(name for name, row in ingested.store.subjects().items() if row.split == "dev"))
    ingested.forge(SlowToStart(), frames=3, codec="h264", victims=[CLASSIFIER])
    assert seen[:3] == [(True, 0, True), (False, 0, True), (True, 0, True)]
    assert seen[3:5] == [(True, 1, True), (False, 1, True)]
    assert (True, 1, True) not in seen[5:]
    assert all(failures for _, failures, _ in seen[3:])
    assert verdicts(ingested.samples("fgtm")[0])[1].verdict == "verified"


@pytest.mark.parametrize("name", ["FGSM", "PGD", "DeepFool"])
def test_torchattacks_attacks_are_methods(name):
    kind = method_class(f"torchattacks:{name.lower()}")
    method = pickle.loads(pickle.dumps(kind() if name == "DeepFool" else kind(eps="0.1")))
    objective = Objective([Toy()], toy_images()[:1])
    result = method.solve(objective, np.random.default_rng(0)).images
    assert method.name == f"torchattacks:{name}"
    assert (objective.logit_margins(objective.evaluate(result)) < 0).all()
    assert method.budget is None if name == "DeepFool" else method.budget == pytest.approx(25.5)


@needs_cuda
@pytest.mark.parametrize("name", QUICK)
def test_attacks_on_a_gpu_are_checked_and_reproducible(two_drawn, tmp_path, name):
    runs = []
    for place in "ab":
        build = two_drawn.copy(tmp_path / place)
        build.forge(name, frames=3, victims=[CLASSIFIER], settings={name: QUICK[name]}, device="cuda")
        runs.append([pixels(sample.path) for sample in build.samples(name) if sample.path])
    assert runs[0]
    assert all(np.array_equal(a, b) for a, b in zip(*runs, strict=True))


def test_a_torchattacks_name_works_wherever_a_method_is_named(ingested):
    (info,) = uad.list_methods(ingested.store.root, "torchattacks:pgd")
    assert (info.name, info.settings["steps"][0]) == ("torchattacks:PGD", 10)
    ingested.forge("torchattacks:FGSM", frames=1, unchecked=True, victims=[CLASSIFIER])
    notes = ingested.protocols(methods=["torchattacks:FGSM"]).notes
    assert notes == ["Left out, as forged with --unchecked: torchattacks:FGSM."]
