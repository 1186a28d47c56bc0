"""Finding, downloading, importing and reading published files. Downloads come from a loopback server."""

import hashlib
import io
import os
import shutil
import socket
import subprocess
import sys
import threading
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from torch import nn
from typer.testing import CliRunner

import uniattack_data as uad
from benchmarks.stand_ins import swap_files
from benchmarks.stand_ins.card_graphs import write_graphs
from benchmarks.stand_ins.seeded import noise
from uniattack_data.cli import app
from uniattack_data.core.errors import BuildError
from uniattack_data.faces import packs
from uniattack_data.methods import method_class
from uniattack_data.methods.deepfake.simswap import SimSwap
from uniattack_data.weights import store
from uniattack_data.weights.checkpoints import load_strictly, read_checkpoint
from uniattack_data.weights.files import WeightFile, locate

CONTENT = noise("content", (250_000,)).tobytes()
SHA256 = hashlib.sha256(CONTENT).hexdigest()
FILE = WeightFile("generator", ("net.pth", "big.pth"), "the authors' page", "a licence")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("UAD_WEIGHTS", str(tmp_path / "store"))
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / "store"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        if self.path.endswith(".hash"):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(site.crc32)
            return
        tag = f'"{hashlib.sha256(site.content).hexdigest()}"'
        start = int(self.headers["Range"][6:-1]) if self.headers["If-Range"] == tag else 0
        site.starts.append(start)
        self.send_response(206 if start else site.status)
        for header in {
            "Content-Length": len(site.content) - start,
            "ETag": tag,
            "Content-Type": site.kind,
        }.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(ConnectionError):  # a client that refuses the reply hangs up
            self.wfile.write(site.content[start:][: site.most])

    def do_HEAD(self):
        """As the hub answers for a gated file."""
        allowed = self.headers["Authorization"] == "Bearer approved"
        self.send_response(200 if allowed else 401)
        self.send_header(*(("X-Repo-Commit", "a" * 40) if allowed else ("X-Error-Code", "GatedRepo")))
        self.send_header("ETag", f'"{SHA256}"')
        self.send_header("Content-Length", len(CONTENT))
        self.end_headers()

    def log_message(self, *_): ...


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("UAD_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(
            content=CONTENT, starts=[], most=None, status=200, kind="application/octet-stream"
        )
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.file = replace(FILE, url=f"{server.url}/net.pth", sha256=SHA256)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def written(path, content=b"x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_a_file_is_downloaded_once_however_many_ask(site, folder):
    with ThreadPoolExecutor(3) as pool:
        found = {pair["generator"] for pair in pool.map(lambda _: locate("m", [site.file]), range(4))}
    assert [(file.path, file.sha256) for file in found] == [(folder / "m" / "net.pth", SHA256)]
    assert site.starts == [0]


@pytest.mark.parametrize("changed", [False, True])
def test_a_broken_download_resumes_unless_the_file_has_changed(site, folder, changed):
    site.most, file = 2**17, replace(site.file, sha256=None)
    with pytest.raises(BuildError, match="broke off"):
        locate("m", [file])
    assert not (folder / "m" / "net.pth").exists()
    site.most, site.content = None, CONTENT[::-1] if changed else CONTENT
    assert locate("m", [file])["generator"].path.read_bytes() == site.content
    assert site.starts == [n * 2**17 for n in (0, 1, 2, 3, 4, 0 if changed else 5)]


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"content": b"other"}, "SHA-256"), ({"status": 404}, "404"), ({"kind": "text/html"}, "a web page")],
)
def test_a_bad_download_says_which_file_where_from_and_where_to(site, folder, fault, words):
    vars(site).update(fault)
    with pytest.raises(BuildError, match=words) as caught:
        locate("m", [site.file])
    assert all(part in str(caught.value) for part in ("net.pth", site.file.url, str(folder / "m")))
    assert [path.name for path in (folder / "m").iterdir() if path.suffix != ".lock"] == []


def test_a_file_must_have_the_crc32_that_is_published_beside_it(site, folder):
    file = replace(site.file, sha256=None, crc32_url=f"{site.url}/net.hash")
    for site.crc32, words in ((b"0badc0de", "published CRC-32"), (b"<html>", "CRC-32 could not be read")):
        with pytest.raises(BuildError, match=words):
            locate("m", [file])
    assert not (folder / "m" / "net.pth").exists()
    site.crc32 = b"%08x" % zlib.crc32(CONTENT)
    assert locate("m", [file])["generator"].sha256 == SHA256


def test_a_gated_file_says_how_to_get_access_and_comes_with_a_token(site, folder, tmp_path):
    program = """if True:
        import os
        from uniattack_data.weights.files import BuildError, WeightFile, locate
        link = "https://huggingface.co/a/b/resolve/main/net.h5"
        file = WeightFile("net", ("net.h5",), "its page", "", link, gated=True)
        try:
            locate("m", [file])
        except BuildError as error:
            print(error)
        os.environ["HF_TOKEN"] = "approved"
        locate("m", [file])
    """
    hub = {"HF_ENDPOINT": site.url, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | hub
    said = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert "ask for access at its page, then set HF_TOKEN" in said
    assert "has not given this account access" in said
    assert [p.read_bytes() for p in (folder / "m").rglob("*.h5")] == [CONTENT]


def test_a_face_pack_must_have_its_published_hash(site, tmp_path, monkeypatch):
    monkeypatch.setattr(packs, "PACK_RELEASES", site.url)
    site.content = zipped({"det.onnx": b""})
    with pytest.raises(BuildError, match="published SHA-256"):
        packs.find_pack("buffalo_l")
    assert not (tmp_path / ".insightface" / "models" / "buffalo_l").exists()


def test_cards_share_their_imported_files_and_other_diffusers_models_are_passed_over(tmp_path, folder):
    (source := tmp_path / "models").mkdir()
    for name in ("ghost-1-256", "ghost-2-256"):
        write_graphs(method_class(name), source)
    written(source / "unet" / "diffusion_pytorch_model.safetensors")
    assert len(uad.import_weights(source)) == len(list(folder.rglob("*.onnx"))) == 4
    assert all(info.path for info in uad.list_weights(["ghost-1-256", "ghost-2-256"]) if info.needed)


def test_a_server_that_is_down_is_named(site):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(BuildError, match=r"net\.pth from http.*cannot be reached"):
            locate("m", [replace(FILE, url=f"http://127.0.0.1:{deaf.getsockname()[1]}/net.pth")])


def test_nothing_is_asked_of_a_server_offline_or_for_a_method_that_cannot_be_completed(site, monkeypatch):
    with pytest.raises(BuildError, match=r"net\.pth from http.* and extra\.pkl from a form"):
        locate("m", [site.file, WeightFile("extra", ("extra.pkl",), "a form", "")])
    with pytest.raises(BuildError, match="needs"):
        locate("m", [site.file], download=False)
    monkeypatch.setenv("UAD_OFFLINE", "1")
    with pytest.raises(BuildError, match="UAD_OFFLINE"):
        locate("m", [site.file])
    assert site.starts == []


def test_a_variant_is_asked_for_by_name_and_comes_out_of_its_archive(site, folder):
    file = replace(site.file, variant_urls=(f"{site.url}/big.zip",))
    written(folder / "m" / "net.pth")
    for site.content, words in ((zipped({"other": b""}), "does not hold"), (CONTENT, "damaged")):
        with pytest.raises(BuildError, match=words):
            locate("m", [file], [Path("big.pth")])
    site.content = zipped({"512/log.txt": b"", "512/big.pth": b"big"})
    assert locate("m", [file], [Path("big.pth")])["generator"].path.read_bytes() == b"big"
    assert locate("m", [file])["generator"].path.name == "net.pth"


def test_a_face_pack_is_unpacked_whole_or_not_at_all(site, tmp_path, monkeypatch):
    monkeypatch.setattr(packs, "PACK_RELEASES", site.url)
    pack = tmp_path / ".insightface" / "models" / "small"
    with pytest.raises(BuildError, match=f"could not be downloaded: unzip it into {pack}"):
        packs.find_pack("small")
    assert not pack.exists()
    site.content = zipped({"small/notes.txt": b"notes", "../outside.txt": b""})
    for _ in range(2):
        with pytest.raises(BuildError, match="holds no ONNX face detector"):
            packs.find_pack("small")
    assert len(site.starts) == 2
    assert [path for path in tmp_path.rglob("*.txt") if pack not in path.parents] == []
    assert (pack / "small" / "notes.txt").read_bytes() == b"notes"


def test_given_files_come_before_given_folders_and_those_before_the_store(tmp_path, folder):
    def found(*given, **options):
        return locate("m", [FILE], given, **options)["generator"].path

    stored, inside = written(folder / "m" / "net.pth"), written(tmp_path / "a" / "deep" / "NET (1).pth")
    variant, renamed = written(tmp_path / "big.pth"), written(tmp_path / "mine.pth")
    assert (found(), found(tmp_path / "a"), found(tmp_path / "a", variant)) == (stored, inside, variant)
    assert found(tmp_path / "a", renamed, others=[]) == renamed
    assert found(renamed, others=[replace(FILE, names=("mine.pth",))]) == stored
    written(tmp_path / "a" / "net.pth", b"other")
    with pytest.raises(BuildError, match="differ"):
        found(tmp_path / "a")
    with pytest.raises(BuildError, match="does not exist"):
        found(tmp_path / "typo")
    with pytest.raises(BuildError, match="weights import"):
        found(written(tmp_path / "checkpoints.zip"))


def test_a_file_is_hashed_again_only_when_it_changes(tmp_path, monkeypatch):
    path, hashed = written(tmp_path / "net.pth", CONTENT), []
    monkeypatch.setattr(store, "sha256_of", lambda path: hashed.append(path) or f"hash {len(hashed)}")
    assert [store.hash_of(path), store.hash_of(path), store.hash_of(written(path))] == [
        "hash 1",
        "hash 1",
        "hash 2",
    ]


@pytest.mark.parametrize("zip_format", [True, False])
def test_a_checkpoint_gives_its_tensors_and_runs_none_of_its_code(tmp_path, zip_format):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    network = nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2))
    torch.save(
        {"model": network, "note": Touches()}, tmp_path / "a", _use_new_zipfile_serialization=zip_format
    )
    torch.testing.assert_close(read_checkpoint(tmp_path / "a")["model"], dict(network.state_dict()))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"bias": None}, "lacks bias"),
        ({"extra": torch.ones(1)}, "also holds extra"),
        ({"bias": torch.ones(3)}, "other shapes for bias"),
        ({"bias": torch.full((2,), torch.nan)}, "not numbers"),
    ],
)
def test_loading_is_strict(change, words):
    with pytest.raises(BuildError, match=f"file.pth.*{words}"):
        load_strictly(nn.Linear(2, 2), nn.Linear(2, 2).state_dict() | change, Path("file.pth"))


@pytest.fixture(scope="module")
def simswap(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simswap")
    swap_files.write_simswap(folder / "latest_net_G.pth", width=2)
    swap_files.write_arcface(folder / "arcface_checkpoint.tar", width=16)
    return folder


def command(*arguments):
    return CliRunner().invoke(app, ["weights", *map(str, arguments)], catch_exceptions=False)


def test_import_list_and_verify(simswap, tmp_path, folder):
    assert "latest_net_G.pth: not here" in command().output
    assert command("verify", "simswap").exit_code == 1
    archive = zipped({"people/latest_net_G.pth": (simswap / "latest_net_G.pth").read_bytes()})
    given = written(tmp_path / "checkpoints.zip", archive), simswap / "arcface_checkpoint.tar"
    assert "2 ready" in command("import", *given).output
    stored = folder / "simswap" / "latest_net_G.pth"
    assert f"at {stored}" in command("list", "simswap").output
    assert [command(*line).exit_code for line in (["verify"], ["download", "simswap"])] == [0, 0]
    stored.write_bytes(stored.read_bytes()[:-4] + bytes([1, 0, 0, 0]))
    result = command("verify")
    assert result.exit_code == 1 and f"{stored} has changed" in result.output and "1 ready" in result.output
    with pytest.raises(BuildError, match="--replace"):
        uad.import_weights(simswap)
    uad.import_weights(simswap, replace=True)
    assert command("verify").exit_code == 0


def test_import_keeps_nothing_if_a_file_is_wrong(simswap, tmp_path):
    generator = shutil.copytree(simswap, tmp_path / "given") / "latest_net_G.pth"
    for content, given in (
        (generator.read_bytes()[:999], generator),
        ((simswap / "arcface_checkpoint.tar").read_bytes(), generator.parent),
    ):
        with pytest.raises(BuildError, match=str(written(generator, content))):
            uad.import_weights(given)
    with pytest.raises(BuildError, match="published file's name"):
        uad.import_weights(written(tmp_path / "notes.txt"))
    assert not any(info.path for info in uad.list_weights())


def test_download_fetches_what_it_can_and_reports_the_rest(site, monkeypatch):
    monkeypatch.setattr(SimSwap, "files", (replace(FILE, role="other", names=("b.pth",)), site.file))
    result = command("download", "simswap")
    assert result.exit_code == 1 and "b.pth from the authors' page" in result.output
    assert [info.name for info in uad.list_weights("simswap") if info.path] == ["net.pth"]


def test_a_hub_timeout_of_for_ever_is_one_that_a_socket_can_wait_for(monkeypatch):
    from huggingface_hub import constants

    from uniattack_data.weights.hub import using_the_hub

    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    with using_the_hub():
        assert 1000 * constants.HF_HUB_ETAG_TIMEOUT < 2**31  # poll takes milliseconds in an int
    assert constants.HF_HUB_ETAG_TIMEOUT == 10**9
