"""Downloads the open photo sets, from one archive per source."""

import hashlib
import io
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from attrs import define
from PIL import Image

from grl_framework.data.download.archives import get_archive_url, iterate_archive_files
from grl_framework.data.download.catalogue import (
    CREDITS_FILE,
    PHOTO_SET_GROUPS,
    PHOTO_SETS,
    PhotoSet,
    Repository,
    read_hash_list,
)
from grl_framework.errors import GrlError, suggest_name
from grl_framework.fileio.atomic import replacing
from grl_framework.fileio.reading import open_regular
from grl_framework.progress import Progress


@define
class _PendingDownload:
    """The photos that are missing from a set's directory."""

    photo_set: PhotoSet
    directory: Path
    hashes: dict[str, str]  # of all listed photos
    missing_by_hash: dict[str, list[str]]  # the names of the missing ones
    missing_unhashed_counts: dict[str, int]  # by subdirectory

    def __len__(self) -> int:
        return sum(map(len, self.missing_by_hash.values())) + sum(self.missing_unhashed_counts.values())

    def store_if_missing(self, path: str, content: bytes, sha256: str) -> int:
        """Store an archive's file if it is a missing photo. Return the number of photos written."""
        names = self.missing_by_hash.pop(sha256, [])
        for subdirectory, rule in self.photo_set.unhashed_files.items():
            if self.missing_unhashed_counts[subdirectory] and (match := re.fullmatch(rule.pattern, path)):
                name = f"{subdirectory}/{match[1]}"
                if name not in self.hashes and not (self.directory / name).exists():
                    names.append(name)
                    self.missing_unhashed_counts[subdirectory] -= 1
        for name in names:
            with replacing(self.directory / name) as temporary_path:
                size = self.photo_set.downscaled_size
                temporary_path.write_bytes(_downscale_jpeg(content, size) if size else content)
        return len(names)


def fetch_photo_sets(names: Sequence[str], root: Path, progress: Progress) -> list[PhotoSet]:
    """Download the missing photos of the named sets or groups into `root`, and return the sets."""
    for name in names:
        if name not in PHOTO_SETS and name not in PHOTO_SET_GROUPS:
            raise GrlError(
                f"no set {name!r} to fetch; {suggest_name(name, [*PHOTO_SET_GROUPS, *PHOTO_SETS])}"
            )
    set_names = dict.fromkeys(set_name for name in names for set_name in PHOTO_SET_GROUPS.get(name, (name,)))
    downloads_by_repository: dict[Repository, list[_PendingDownload]] = {}
    for download in [_plan_download(name, root) for name in set_names]:
        downloads_by_repository.setdefault(download.photo_set.repository, []).append(download)
    failures = []
    for repository, downloads in downloads_by_repository.items():
        try:
            _download_missing_files(downloads, repository, root, progress)
        except GrlError as error:  # the other sources may still be available
            failures.append(str(error))
    if failures:
        raise GrlError("\n".join(failures))
    return [PHOTO_SETS[name] for name in set_names]


def _plan_download(name: str, root: Path) -> _PendingDownload:
    photo_set, hashes = PHOTO_SETS[name], read_hash_list(name)
    directory = root / photo_set.directory
    missing_by_hash: dict[str, list[str]] = {}
    for photo_name, sha256 in hashes.items():
        if not (directory / photo_name).exists():
            missing_by_hash.setdefault(sha256, []).append(photo_name)
        elif not _matches_published_file(directory / photo_name, sha256, photo_set.downscaled_size):
            raise GrlError(
                f"{directory / photo_name} is not the published photo of that name; "
                "move it away, or fetch into another directory"
            )
    missing_unhashed_counts = {}
    for subdirectory, rule in photo_set.unhashed_files.items():
        names = {photo_name for photo_name in hashes if photo_name.startswith(f"{subdirectory}/")}
        names |= {f"{subdirectory}/{path.name}" for path in (directory / subdirectory).glob("[!.]*.jpg")}
        missing_unhashed_counts[subdirectory] = max(0, rule.count - len(names))
    return _PendingDownload(photo_set, directory, hashes, missing_by_hash, missing_unhashed_counts)


def _matches_published_file(path: Path, sha256: str, size: int) -> bool:
    with open_regular(path) as file:
        if not size:
            return hashlib.file_digest(file, "sha256").hexdigest() == sha256
        try:  # a downscaled photo's bytes depend on the JPEG library
            return Image.open(file, formats=["JPEG"]).size == (size, size)
        except OSError:
            return False


def _download_missing_files(
    downloads: Sequence[_PendingDownload], repository: Repository, root: Path, progress: Progress
) -> None:
    for download in downloads:  # written first, so that an interrupted download has its terms too
        if not (download.directory / CREDITS_FILE).exists():
            with replacing(download.directory / CREDITS_FILE) as temporary_path:
                temporary_path.write_text(download.photo_set.credits.to_text(), encoding="utf-8")
    missing_count = sum(map(len, downloads))
    if not missing_count:
        return
    with (
        progress.track_task(f"Fetching from {repository.name}", missing_count) as update_progress,
        closing(iterate_archive_files(repository, root, progress.log_info)) as files,
    ):
        for path, content in files:
            sha256 = hashlib.sha256(content).hexdigest()
            added_count = sum(download.store_if_missing(path, content, sha256) for download in downloads)
            update_progress(added_count)
            missing_count -= added_count
            if not missing_count:
                return
    download = next(filter(len, downloads))
    example = next((f", such as {names[0]}" for names in download.missing_by_hash.values()), "")
    raise GrlError(
        f"{get_archive_url(repository)} lacks {len(download)} photos for {download.directory}{example}, "
        "or they do not have the expected SHA-256"
    )


def _downscale_jpeg(content: bytes, size: int) -> bytes:
    image = Image.open(io.BytesIO(content)).convert("RGB").resize((size, size), Image.Resampling.LANCZOS)
    output = io.BytesIO()
    image.save(output, "JPEG", quality=95)
    return output.getvalue()
