"""The manual's commands run, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest
import typer
from helpers import ROOT
from typer.testing import CliRunner

from uniattack_data.cli import app

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "manifests" / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
]


def commands_in(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", "")
    return [
        shlex.split(line, comments=True)[1:] for line in blocks.splitlines() if line.startswith("uad-build ")
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_documented_command_parses(page):
    for words in commands_in(page):
        command = typer.main.get_command(app)
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        assert command.name, f"{words} names no command"
        command.make_context(command.name, words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}, target


def test_the_tutorial_and_the_readme_run_as_typed(ingested, tmp_path, monkeypatch):
    shutil.copytree(ingested.source, tmp_path / "videos")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))  # so that no face pack of this machine is found
    for words in (*commands_in(ROOT / "docs" / "tutorial.md"), *commands_in(ROOT / "README.md")):
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, (words, result.output)
    for made in (
        "dataset/report.html",
        "runs/p2.2-resnet18/metrics.json",
        "export/huggingface/croissant.json",
    ):
        assert (tmp_path / made).is_file()
