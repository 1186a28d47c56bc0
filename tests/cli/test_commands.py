import inspect
import resource
import subprocess
import sys

import pytest
from helpers import ROOT, cli
from typer.testing import CliRunner

import uniattack_data as uad
from uniattack_data.cli import app
from uniattack_data.stages.pipeline.recipe import read_recipe


def assert_one_sentence(done, words):
    assert done.returncode == 1
    assert done.stderr.startswith("Error: ")
    assert done.stderr.count("\n") == 1
    assert words in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("ingest empty", "holds no videos"),
        ("ingest nowhere", "is not a folder"),
        ("ingest few --dataset new --faces mtcnn", "Too few subjects: 1"),
        ("ingest source --dataset source", "choose another --dataset"),
        ("ingest source --faces empty", "no ONNX face detector"),
        ("forge --method landmark-swop", "did you mean 'landmark-swap'"),
        ("forge --method self-blend --set self-blend.zom=1", "zom: no such setting"),
        ("forge --method self-blend --set zoom", "METHOD.KEY=VALUE"),
        ("forge --method self-blend --codec vp9", "'lossless' or 'h264'"),
        ("forge --method self-blend --dataset empty", "run `uad-build ingest"),
        ("forge --method fgtm", "give --victim"),
        ("protocols", "run `uad-build forge`"),
        ("train-detector --protocol p1", "run `uad-build protocols`"),
    ],
)
def test_bad_input_gets_one_sentence(ingested, arguments, words):
    (ingested.root / "empty").mkdir()
    (ingested.root / "few" / "one").mkdir(parents=True)
    (ingested.root / "few" / "one" / "a.mp4").touch()
    assert_one_sentence(cli(*arguments.split(), cwd=ingested.root), words)


def test_a_full_disk_gets_one_sentence_and_the_same_command_finishes(ingested):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    command = ("forge", "--method", "self-blend", "--workers", "1")
    assert_one_sentence(cli(*command, cwd=ingested.root, preexec_fn=small_disk), "The disk is full")
    assert not list(ingested.store.root.rglob(".partial*"))
    assert cli(*command, cwd=ingested.root).returncode == 0


def test_a_protocol_that_cannot_be_filled_says_why(ingested):
    ingested.forge("self-blend", frames=2)
    done = cli("protocols", "--out", "manifests/", "--workers", 1, cwd=ingested.root)
    assert "p2.2 was not written: no verified physical frames in train, dev." in done.stdout
    assert [path.parent.name for path in ingested.manifests.glob("*/test.csv")] == ["p1"]
    assert_one_sentence(
        cli("train-detector", "--protocol", "p2.2", cwd=ingested.root), "no verified physical"
    )
    assert "Next: uad-build train-detector" in cli("status", cwd=ingested.root).stdout


def test_protocols_leave_other_peoples_files_alone(ingested):
    ingested.forge("self-blend", frames=1)
    (ingested.manifests / "crops" / "mine").mkdir(parents=True)
    with pytest.raises(uad.BuildError, match="choose another --out"):
        ingested.protocols()


def test_two_commands_cannot_share_a_dataset(ingested):
    with ingested.store.locked():
        assert_one_sentence(cli("forge", "--method", "self-blend", cwd=ingested.root), "Another command")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("forge: {methods: [nothing]}", "Unknown method 'nothing'"),
        ("forge: {method: [fgtm]}", "forge.method: no such setting"),
        ("forge: {methods: fgtm, settings: {fgtm: {steps: 0}}}", "steps: input should be greater"),
        ("forge: {victims: [missing.onnx]}", "Unknown victim"),
        ("ingest: {faces: mtcnn}\nforge: {methods: [fgtm]}", "fgtm needs a victim"),
        ("train: {model: resnet19}", "no model named 'resnet19'"),
        ("train: {protocols: [p3]}", "Unknown protocol"),
        ("train: {recipe: robust, batch_size: 2}", "at least 4"),
        ("source: other", "'source' is given twice"),
        ("forge: [", "not valid YAML"),
    ],
)
def test_a_recipe_is_checked_before_any_work(ingested, text, words):
    (path := ingested.root / "recipe.yaml").write_text(f"source: {ingested.source}\n{text}\n")
    with pytest.raises(uad.BuildError, match=words):
        uad.run(path, ingested.root / "new")
    assert not (ingested.root / "new").exists()


@pytest.mark.parametrize("path", sorted((ROOT / "pipelines").glob("*.yaml")), ids=lambda path: path.name)
def test_the_shipped_recipes_are_valid(path):
    recipe = read_recipe(path)
    if recipe.forge.methods == ["paper"]:
        with pytest.raises(uad.BuildError, match="latest_net_G"):
            recipe.check()
    else:
        recipe.check()


def test_run_on_a_folder_names_what_it_cannot_use_and_resumes(ingested, monkeypatch):
    monkeypatch.chdir(ingested.root)
    (ingested.root / "r.yml").write_text(
        "source: source\nprotocols: {crop_size: 32}\ntrain: {protocols: p1, epochs: 1, model: resnet18}"
    )
    first = uad.run("r.yml", workers=1)
    assert "--victim" in first.skipped["fgtm"] and "weights" in first.skipped["vae"]
    assert not first.failed
    checkpoint = first.trained[0].out / "detector.safetensors"
    written = checkpoint.stat().st_mtime_ns
    assert uad.run("r.yml", workers=1).forged.n_made == 0
    assert checkpoint.stat().st_mtime_ns == written


def test_the_demo_runs_and_says_that_its_people_are_drawn(tmp_path):
    uad.draw_people(tmp_path / "demo" / "people", 6, frames=2, size=(160, 160), workers=1)
    done = cli("demo", "--people", 6, "--workers", 1, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "These people are drawn" in done.stdout
    assert len(list((tmp_path / "demo" / "runs").glob("*/metrics.json"))) == 3
    assert (tmp_path / "demo" / "dataset" / "contact_sheet.png").exists()


def test_help_loads_nothing_heavy():
    code = "import sys, uniattack_data.cli; print({'numpy', 'cv2', 'av', 'torch'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_each_commands_summary_fits_one_line():
    assert max(len(command.help.partition(". ")[0]) for command in app.registered_commands) <= 57


def test_one_declaration_serves_the_command_the_function_and_the_recipe(tmp_path):
    assert "--frames" in CliRunner().invoke(app, ["forge", "--help"]).output
    assert list(inspect.signature(uad.forge).parameters)[:3] == ["methods", "dataset", "frames"]
    assert "frames: Forge only this many" in uad.forge.__doc__
    (tmp_path / "r.yaml").write_text("source: x\nprotocols: {crop_size: 8}")
    for call in (
        lambda: uad.protocols(crop_size=8),
        lambda: uad.run(tmp_path / "r.yaml"),
        lambda: CliRunner().invoke(app, ["protocols", "--crop-size", "8"], catch_exceptions=False),
    ):
        with pytest.raises(uad.BuildError, match="crop_size: input should be greater than or equal to 32"):
            call()
