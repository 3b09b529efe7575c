"""Streams the files of a repository's archive, with retries after rate limits and broken connections."""

import tarfile
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from time import sleep, time
from typing import IO, cast

import requests
import urllib3

from grl_framework.data.download.catalogue import Repository
from grl_framework.errors import GrlError
from grl_framework.plugin.components import is_offline

ARCHIVE_HOST = "https://codeload.github.com"
_RETRY_DELAYS = (15, 30, 60, 120, 240, 480)  # seconds, unless the server requests a longer delay
_MAX_RETRY_DELAY = 3600
_MAX_MEMBER_BYTES = 2**26


def get_archive_url(repository: Repository) -> str:
    """Return the URL of the .tar.gz archive of the repository's commit."""
    return f"{ARCHIVE_HOST}/{repository.name}/tar.gz/{repository.commit}"


def get_local_archive_path(repository: Repository, root: Path) -> Path:
    """Return the path of a manually downloaded archive, with the file name that a browser uses."""
    return root / f"{repository.name.partition('/')[2]}-{repository.commit}.tar.gz"


def iterate_archive_files(
    repository: Repository, root: Path, log_info: Callable[[str], None]
) -> Generator[tuple[str, bytes], None, None]:
    """Yield (path in the repository, content). After a broken connection, files are yielded again."""
    local_path, url = get_local_archive_path(repository, root), get_archive_url(repository)
    if local_path.is_file():
        with local_path.open("rb") as file:
            yield from _iterate_tar_members(file, str(local_path))
        return
    if is_offline():
        raise GrlError(f"{url} is not downloaded, because GRL_OFFLINE is set. Save it as {local_path}")
    for delay in (*_RETRY_DELAYS, None):
        try:
            with requests.get(url, stream=True, timeout=120) as response:
                requested_delay = _parse_retry_delay(response)
                if requested_delay is None:
                    response.raise_for_status()
                    response.raw.decode_content = True
                    yield from _iterate_tar_members(cast(IO[bytes], response.raw), url)
                    return
                reason = f"the host answers {response.status_code} {response.reason}"
        except urllib3.exceptions.HTTPError:
            reason, requested_delay = "the connection broke", 0
        except requests.RequestException as error:
            reason = f"{type(error).__name__}: {error}"
            break
        if delay is None or requested_delay > _MAX_RETRY_DELAY:
            break
        log_info(f"{repository.name}: {reason}; trying again in {max(delay, requested_delay)} s")
        sleep(max(delay, requested_delay))
    raise GrlError(f"could not download {url} ({reason}). Fetch again later, or save it as {local_path}")


def _parse_retry_delay(response: requests.Response) -> int | None:
    """Return the requested delay in seconds (0 if unspecified), or None if the status is not retryable."""
    headers = response.headers
    is_exhausted = headers.get("x-ratelimit-remaining") == "0"
    is_rate_limited = response.status_code == 403 and (is_exhausted or "retry-after" in headers)
    if not is_rate_limited and response.status_code not in (429, 500, 502, 503, 504):
        return None
    if (seconds := headers.get("retry-after", "")).isdecimal():
        return int(seconds)
    reset = headers.get("x-ratelimit-reset", "")
    return int(reset) - int(time()) if is_exhausted and reset.isdecimal() else 0


def _iterate_tar_members(stream: IO[bytes], origin: str) -> Iterator[tuple[str, bytes]]:
    try:
        with tarfile.open(fileobj=stream, mode="r|gz") as archive:
            for member in archive:
                if (
                    member.isfile()
                    and member.size <= _MAX_MEMBER_BYTES
                    and (file := archive.extractfile(member))
                ):
                    yield member.name.partition("/")[2], file.read()
    except (tarfile.TarError, zlib.error) as error:
        raise GrlError(f"{origin} is not a complete .tar.gz archive ({error})") from error
