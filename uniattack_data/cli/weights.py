"""`uad-build weights` and its commands."""

import shlex
from itertools import groupby
from typing import TYPE_CHECKING

import typer

import uniattack_data as uad
from uniattack_data.cli.app import app, command
from uniattack_data.cli.text import next_step, say
from uniattack_data.stages.weights.options import CheckOptions, DownloadOptions, ImportOptions, WeightsOptions

if TYPE_CHECKING:
    from uniattack_data.stages.weights.command import WeightInfo

group = typer.Typer(rich_markup_mode=None)
app.add_typer(group, name="weights")


@group.callback(invoke_without_command=True)
def weights(context: typer.Context) -> None:
    """List, fetch and check the generators' published files."""
    if context.invoked_subcommand is None:
        _show(uad.list_weights())


@command(WeightsOptions, group)
def list_(options: WeightsOptions) -> None:
    """Show each file, its source and licence, and whether it is here."""
    _show(uad.list_weights(**dict(options)))


@command(DownloadOptions, group)
def download(options: DownloadOptions) -> None:
    """Fetch the files that these methods lack. A download that broke off is resumed."""
    _summarise(uad.download_weights(**dict(options)))


@command(ImportOptions, group)
def import_(options: ImportOptions) -> None:
    """Load files that you fetched, and copy them to the store."""
    _summarise(uad.import_weights(**dict(options)))


@command(WeightsOptions, group)
def verify(options: WeightsOptions) -> None:
    """Hash the stored files again, and load them."""
    _summarise(uad.verify_weights(**dict(options)))


@command(CheckOptions, group)
def check(options: CheckOptions) -> None:
    """Try a method on two faces, for a picture and cosines."""
    result = uad.check_weights(**dict(options))
    for path in result.files:
        say(f"Loaded {path}")
    for trial in result.trials:
        donor = f", with {trial.donor} as the donor" if trial.donor else ""
        say(f"{trial.owner}{donor}: {'failed' if trial.problem else 'ok'}.")
        if trial.cosine_donor is not None:
            say(f"  Cosine to the donor: {trial.cosine_donor:.2f}. To the owner: {trial.cosine_owner:.2f}.")
        if trial.problem:
            say(f"  {trial.problem}")
    if result.passed and result.trials[0].donor and result.trials[0].cosine_owner is None:
        say("Identity was not checked, since the faces pack has no recogniser: give --faces buffalo_l.")
    if result.drawn:
        say("These faces are drawn, so they prove little: name two people's videos after the method.")
    if result.picture:
        say(f"Look at {result.picture}.")
    flags = "".join(f" --weights {shlex.quote(str(path))}" for path in options.weights)
    if result.passed:
        next_step(f"forge --method {result.method}{flags}", dataset=options.dataset)
    else:
        next_step(f"weights verify {result.method}")
    raise typer.Exit(not result.passed)


def _show(infos: list[WeightInfo]) -> None:
    from uniattack_data.weights.store import store_folder

    # Plain lines, since a table would cut the links short.
    for method, own in groupby(infos, lambda info: info.method):
        say(method)
        for info in own:
            link = info.file.url_of(info.name)
            digest = info.file.sha256_of(info.name)
            kind = "" if info.needed else " (optional)" if info.file.optional else " (alternative)"
            state = f"at {info.path}" if info.path else "not here" + ("" if link else "; fetch it yourself")
            say(f"  {info.name}{kind}: {state}")
            say(f"    {link or info.file.source}")
            say(f"    Licence: {info.file.licence}." + (f" SHA-256: {digest}" if digest else ""))
            if info.file.gated:
                say(f"    Gated: ask for access at {info.file.source}, then set HF_TOKEN.")
    say(f"Files are kept in {store_folder()}. UAD_WEIGHTS moves it.")
    next_step("weights download METHOD, or uad-build weights import PATH")


def _summarise(infos: list[WeightInfo]) -> None:
    for info in infos:
        say(f"Failed: {info.problem}" if info.problem else f"{info.path}: {info.remark}.")
    n_failed = sum(bool(info.problem) for info in infos)
    say(f"Files: {len(infos) - n_failed} ready, {n_failed} failed.")
    if not infos or n_failed:
        next_step("weights import PATH")
    else:
        next_step("ingest SOURCE" if infos[0].method == "mesh" else f"weights check {infos[0].method}")
    raise typer.Exit(n_failed > 0)
