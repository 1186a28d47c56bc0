import shutil

import cv2
import numpy as np
import pytest
from helpers import (
    PACK,
    PORTRAITS,
    ROOT,
    Build,
    needs_cuda,
    needs_footage,
    pixels,
    plain_insightface,
    write_video,
)

from uniattack_data import methods
from uniattack_data.methods.base import Capture, Edit, Editor, Generator, Perturbation


@pytest.mark.parametrize("name", methods.method_names())
def test_every_method_keeps_the_contract(name):
    kind = methods.method_class(name)
    assert kind.name == name
    assert name in methods.method_names(kind.family)
    assert issubclass(kind, (Edit, Perturbation, Capture))
    assert methods.outline(name) == (name, kind.family, kind.__doc__.partition("\n")[0])
    assert all(field.description for field in kind.model_fields.values())
    typed = {key: str(value) for key, value in kind().model_dump().items() if value is not None}
    assert methods.configure([name], {name: typed}) == [kind()]


@pytest.mark.parametrize(
    "name",
    [
        n
        for n in methods.expand(["deepfake", "physical"])
        if not issubclass(methods.method_class(n), Generator)
    ],
)
def test_every_method_makes_checked_samples_under_h264(ingested, name):
    result = ingested.forge(name, codec="h264", frames=3)
    assert [sample.reason for sample in result.failed] == []
    assert sum(sample.n_verified for sample in ingested.samples(name)) >= 19


def test_a_print_is_frozen_a_replay_moves_and_clips_differ(two_drawn):
    faces = [pixels(video.path)[0] for video in two_drawn.store.videos()]
    for number in range(2):
        dimmed = faces[0] // 2 + number
        write_video(two_drawn.source / "drawn-0000" / f"dimming{number}.mov", [faces[0], dimmed])
    two_drawn.ingest()
    two_drawn.forge("physical")
    for method, moves in (("sim-print", False), ("sim-replay", True)):
        one, other = (
            pixels(s.path).astype(float) for s in two_drawn.samples(method) if "dimming" in s.video_id
        )
        dimming = one[0].mean() - one[1].mean()
        assert dimming > 12 if moves else abs(dimming) < 4
        assert np.abs(one[0] - other[0]).mean() > 3


def test_a_swap_is_steadier_than_choosing_each_frame_alone(ingested):
    def flicker(**settings):
        ingested.forge("landmark-swap", settings={"landmark-swap": settings}, replace=True)
        return np.mean(
            [np.diff(pixels(s.path).astype(int), axis=0) ** 2 for s in ingested.samples("landmark-swap")]
        )

    assert flicker() < 0.9 * flicker(inertia=0, switch_gain=0)


@needs_footage
def test_swaps_are_nearer_the_donor_than_the_owner(tmp_path):
    build = Build(tmp_path)
    for person in sorted(PORTRAITS.glob("*/"))[::4]:
        shutil.copytree(person, build.source / person.name, copy_function=shutil.copyfile)
    build.ingest(faces=str(PACK))
    build.forge("landmark-swap")
    app = plain_insightface(224)
    embed = {s.sample_id: app.get(cv2.imread(str(s.path)))[0].normed_embedding for s in build.store.samples()}
    people = {s.subject: embed[s.sample_id] for s in build.samples("live")}
    nearer = [
        embed[s.sample_id] @ people[s.donor_subject] > embed[s.sample_id] @ embed[build.live(s).sample_id]
        for s in build.samples("landmark-swap")
    ]
    assert np.mean(nearer) >= 0.9


def test_the_docs_example_of_a_method_works(two_drawn):
    page = (ROOT / "docs" / "architecture.md").read_text()
    module = {"__name__": __name__}
    exec(page.partition("```python")[2].partition("```")[0], module)
    assert not two_drawn.forge(module["METHOD"](), frames=2).failed


@pytest.mark.parametrize("device", ["cpu:0", pytest.param("cuda", marks=needs_cuda)])
def test_an_edit_on_a_device_gives_the_frames_that_it_gives_on_the_cpu(two_drawn, monkeypatch, device):
    class Dimmed(Edit, frozen=True):
        name = "dimmed"

        def prepare(self, clip):
            if clip.device == "cpu":
                return Editor(lambda faces: [cv2.convertScaleAbs(crop, alpha=0.8) for crop in faces.crops])
            return Editor(None, generate=lambda faces, landmarks, frames: 0.8 * faces)

    def forged(device):
        assert not two_drawn.forge(Dimmed(), device=device, frames=2).failed
        frames = np.stack([pixels(sample.path) for sample in two_drawn.samples("dimmed")])
        shutil.rmtree(two_drawn.store.root / "samples" / "dimmed")
        return frames.astype(int)

    monkeypatch.setattr("uniattack_data.runners.resolve_device", str)  # torch takes cpu:0 for a device
    assert np.abs(forged(device) - forged("cpu")).max() <= 3
