"""Downloads of weight files, verified by SHA-256."""

import bz2
import re
import shutil
from pathlib import Path

from attrs import frozen

from grl_framework.errors import GrlError
from grl_framework.fileio.atomic import replacing
from grl_framework.fileio.hashing import has_sha256
from grl_framework.plugin.components import Context

_HUB_URL = re.compile(r"https://huggingface\.co/([^/]+/[^/]+)/resolve/([^/]+)/([^?]+)(?<!\.bz2)")


@frozen
class Weights:
    """A published weight file."""

    name: str  # the file name in a weights directory
    url: str  # a URL that ends in .bz2 is unpacked, and the hash is that of the unpacked file
    sha256: str
    terms: str
    system_directories: tuple[Path, ...] = ()  # where operating system packages install it


def fetch_weights(weights: Weights, context: Context) -> Path:
    """Return the file from `context.weights`, a system directory, the cache or its URL, in that order.

    A file in `context.weights` is not verified, because the user may have retrained the network.
    A Hugging Face URL is fetched by huggingface-hub, into that library's cache.
    """
    context.loaded_weights[weights.name] = path = _find_or_download(weights, context)
    return path


def _find_or_download(weights: Weights, context: Context) -> Path:
    if context.weights is not None and (context.weights / weights.name).is_file():
        return context.weights / weights.name
    for directory in weights.system_directories:
        if has_sha256(directory / weights.name, weights.sha256):
            return directory / weights.name
    target = context.cache / "weights" / weights.name
    if has_sha256(target, weights.sha256):
        return target
    try:
        if match := _HUB_URL.fullmatch(weights.url):
            repository, revision, file_name = match.groups()
            return fetch_hub_file(repository, file_name, revision, weights.sha256, context)
        if context.offline:
            raise GrlError(f"{weights.url} is not downloaded, because GRL_OFFLINE is set")
        return download_file(weights.url, weights.sha256, target)
    except GrlError as error:
        unpack = ", unpack it" if weights.url.endswith(".bz2") else ""
        destination = (context.weights or target.parent) / weights.name
        raise GrlError(
            f"{error}. Download it manually ({weights.terms}){unpack} and put it at {destination}"
        ) from error


def fetch_hub_file(
    repository: str, file_name: str, revision: str, sha256: str | None, context: Context
) -> Path:
    """Return a file of a Hugging Face repository. With `context.offline`, only the hub's cache is read."""
    url = f"https://huggingface.co/{repository}/resolve/{revision}/{file_name}"
    try:
        from huggingface_hub import hf_hub_download

        path = Path(
            hf_hub_download(repository, file_name, revision=revision, local_files_only=context.offline)
        )
    except Exception as error:  # the hub's client raises many unrelated types
        if context.offline:
            raise GrlError(f"{url} is not downloaded, because GRL_OFFLINE is set") from error
        first_line = str(error).partition("\n")[0]
        raise GrlError(f"could not download {url} ({type(error).__name__}: {first_line})") from error
    if sha256 and not has_sha256(path, sha256):
        raise GrlError(f"{path.resolve()} does not have the SHA-256 {sha256}; delete it to download it again")
    return path


def download_file(url: str, sha256: str, target: Path) -> Path:
    """Download `url` to `target` and return `target`, unless it already has the digest `sha256`."""
    if has_sha256(target, sha256):
        return target
    try:
        import pooch
    except ModuleNotFoundError as error:
        raise GrlError(f"{url} is not downloaded, because this install lacks pooch") from error
    try:
        with replacing(target) as temporary_path:
            pooch.HTTPDownloader(timeout=30)(url, temporary_path, None)
            if url.endswith(".bz2"):
                _decompress_in_place(temporary_path)
            if not has_sha256(temporary_path, sha256):
                raise GrlError(f"{url} does not have the expected SHA-256 {sha256}")
    except (OSError, EOFError) as error:
        raise GrlError(f"could not download {url} ({type(error).__name__}: {error})") from error
    return target


def _decompress_in_place(path: Path) -> None:
    with replacing(path) as temporary_path, bz2.open(path) as source, temporary_path.open("wb") as target:
        shutil.copyfileobj(source, target)
