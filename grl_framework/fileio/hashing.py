"""File digests and change signatures."""

import hashlib
from pathlib import Path

from grl_framework.fileio.reading import open_regular

DIGEST_BYTES = 8


def compute_file_sha256(path: Path) -> str:
    """Return the SHA-256 of a regular file as 64 hexadecimal digits. Raises `OSError`."""
    with open_regular(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_file_digest(path: Path) -> bytes:
    """Return the first `DIGEST_BYTES` bytes of the file's SHA-256, or b"" if it cannot be read."""
    try:
        return bytes.fromhex(compute_file_sha256(path))[:DIGEST_BYTES]
    except OSError:
        return b""


def has_sha256(path: Path, sha256: str) -> bool:
    """Return whether `path` is a regular file with the hexadecimal digest `sha256`."""
    return path.is_file() and compute_file_sha256(path) == sha256


def get_file_signature(path: Path) -> tuple[object, ...]:
    """Return a cache key that changes when the file changes. It uses `stat` and reads no content."""
    try:
        status = path.stat()
    except OSError:
        return (str(path),)
    # ctime detects a replacement that preserved the size and mtime.
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def split_digests(content: bytes) -> frozenset[bytes]:
    """Split concatenated digests of `DIGEST_BYTES` bytes."""
    return frozenset(content[start : start + DIGEST_BYTES] for start in range(0, len(content), DIGEST_BYTES))
