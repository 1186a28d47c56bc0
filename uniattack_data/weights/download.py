"""Downloading a published file: resumable, checked, and by one process at a time."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path, PurePosixPath

from filelock import FileLock

from uniattack_data.core.errors import BuildError, is_disk_full
from uniattack_data.core.files import sha256_of
from uniattack_data.core.progress import progress
from uniattack_data.weights import WeightsError
from uniattack_data.weights.hub import using_the_hub
from uniattack_data.weights.store import is_offline, keep

CONNECT_SECONDS = 4
READ_SECONDS = 20
CHUNK_BYTES = 1 << 16
ATTEMPTS = 5  # of a transfer that keeps breaking off
HUB_LINK = re.compile(
    r"https://huggingface\.co/(?P<repo_id>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<filename>[^?]+)"
)


class DownloadError(Exception):
    """Its message is a clause, for a sentence that also says where else to get the file."""


class _BrokeOff(DownloadError): ...


def download_to(place: Path, url: str, sha256: str | None, crc32_url: str | None = None) -> None:
    """Fetch a file, or the member of that name where the link is to a zip archive.

    It is kept only if it has `sha256`, or with none, the CRC-32 that `crc32_url` serves as hexadecimal text.
    """
    if is_offline():
        raise DownloadError("UAD_OFFLINE is set")
    in_archive = url.endswith(".zip") and place.suffix != ".zip"
    place.parent.mkdir(parents=True, exist_ok=True)
    part, version, member = (place.with_name(f".{place.name}.{end}") for end in ("part", "etag", "member"))
    with FileLock(place.with_name(f".{place.name}.lock")):
        if place.exists():  # another process fetched it meanwhile
            return
        crc32 = _published_crc32(crc32_url) if crc32_url and not sha256 else None
        if link := HUB_LINK.match(url):
            _from_hub(part, **link.groupdict())
        else:
            _transfer_with_retries(url, part, version, place.name)
        try:
            whole = _unzipped(part, place.name, member) if in_archive else part
            digest = sha256_of(whole)
            if sha256 not in (None, digest):
                raise DownloadError("what arrived does not have the published SHA-256")
            if crc32 is not None and _crc32_of(whole) != crc32:
                raise DownloadError("what arrived does not have the published CRC-32")
            keep(whole, place, digest)
        finally:
            for leftover in (part, version, member):
                leftover.unlink(missing_ok=True)


def download_folder(folder: Path, url: str, sha256: str | None) -> None:
    """Fetch a zip archive and unpack it as `folder`, which appears whole or not at all."""
    if is_offline():
        raise DownloadError("UAD_OFFLINE is set")
    work = folder.with_name(f".{folder.name}.download")
    work.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{work}.lock"):
        if not folder.exists():
            download_to(archive := work / f"{folder.name}.zip", url, sha256)
            try:
                with opened_zip(archive) as zipped:
                    zipped.extractall(work / folder.name)
                (work / folder.name).rename(folder)
            finally:
                shutil.rmtree(work)


def _from_hub(part: Path, repo_id: str, revision: str, filename: str) -> None:
    """The hub's client knows the user's token, mirror and cache, and has timeouts of its own."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import GatedRepoError

    folder = part.with_suffix(".hub")
    try:
        with using_the_hub():
            Path(hf_hub_download(repo_id, filename, revision=revision, local_dir=folder)).replace(part)
    except GatedRepoError as error:
        raise DownloadError("the hub has not given this account access") from error
    except Exception as error:  # it passes on its HTTP library's errors, which share no base with its own
        if is_disk_full(error):
            raise
        raise DownloadError(f"the hub's client says {type(error).__name__}") from error
    shutil.rmtree(folder)


def _published_crc32(url: str) -> int:
    import requests

    try:
        with requests.get(url, stream=True, timeout=(CONNECT_SECONDS, READ_SECONDS)) as reply:
            reply.raise_for_status()
            return int(next(reply.iter_content(CHUNK_BYTES), b""), 16)
    except (requests.RequestException, ValueError) as error:
        raise DownloadError(f"its CRC-32 could not be read from {url}") from error


def _crc32_of(path: Path) -> int:
    crc32 = 0
    with path.open("rb") as stream:
        while chunk := stream.read(CHUNK_BYTES):
            crc32 = zlib.crc32(chunk, crc32)
    return crc32


def _transfer_with_retries(url: str, part: Path, version: Path, name: str) -> None:
    for _ in range(ATTEMPTS - 1):
        with suppress(_BrokeOff):
            return _transfer(url, part, version, name)
    return _transfer(url, part, version, name)


def _transfer(url: str, part: Path, version: Path, name: str) -> None:
    import requests

    # With If-Range, a server whose file has changed sends all of it, so two versions are never joined.
    have = part.stat().st_size if part.exists() and version.exists() and version.read_text() else 0
    headers = {"Range": f"bytes={have}-", "If-Range": version.read_text()} if have else {}
    headers["Accept-Encoding"] = "identity"
    try:
        reply = requests.get(url, headers=headers, stream=True, timeout=(CONNECT_SECONDS, READ_SECONDS))
    except requests.RequestException as error:
        raise DownloadError("its server cannot be reached") from error
    with reply:
        if reply.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and have:
            part.unlink()
            raise _BrokeOff("it could not be resumed")
        if not reply.ok:
            raise DownloadError(f"its server answered {reply.status_code}")
        if reply.headers.get("Content-Type", "").startswith("text/html"):
            raise DownloadError("its server sent a web page")
        resumed = reply.status_code == HTTPStatus.PARTIAL_CONTENT
        left = int(reply.headers.get("Content-Length", 0))
        with part.open("ab" if resumed else "wb") as out, progress(f"Downloading {name}", left) as advance:
            version.write_text(reply.headers.get("ETag") or reply.headers.get("Last-Modified", ""))
            try:
                for chunk in reply.iter_content(CHUNK_BYTES):
                    advance(out.write(chunk))
            except requests.RequestException as error:
                raise _BrokeOff("the transfer broke off; the same command resumes it") from error


def _unzipped(archive: Path, name: str, target: Path) -> Path:
    try:
        with opened_zip(archive) as zipped:
            member = next((m for m in zipped.namelist() if PurePosixPath(m).name == name), None)
            if member is None:
                raise DownloadError("the archive that arrived does not hold it")
            return extract(zipped, member, target)
    except BuildError as error:
        raise DownloadError("the archive that arrived is damaged") from error


@contextmanager
def opened_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise WeightsError(path, "is damaged or cut off, or is not a plain zip archive.") from error


def extract(archive: zipfile.ZipFile, member: str, target: Path) -> Path:
    with archive.open(member) as source, target.open("wb") as out:
        shutil.copyfileobj(source, out)
    return target
