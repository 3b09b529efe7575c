"""Content digest of a photo, in any of its input forms."""

import hashlib
from pathlib import Path

from grl_framework.faces.decoding.decoder import Page, Photo
from grl_framework.fileio.hashing import DIGEST_BYTES, compute_file_digest


def compute_photo_digest(photo: Photo) -> bytes:
    """Return the digest of the file that an item of `split_pages` is in; b"" for decoded pixels."""
    file = photo.file if isinstance(photo, Page) else photo
    if isinstance(file, bytes):
        return hashlib.sha256(file).digest()[:DIGEST_BYTES]
    return compute_file_digest(file) if isinstance(file, Path) else b""
