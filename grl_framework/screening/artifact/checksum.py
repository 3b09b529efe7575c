"""The whole-file SHA-256 that a detector's header contains."""

import hashlib
import re

BLANK_CHECKSUM = "grl-sha256:" + "0" * 64
_CHECKSUM_PATTERN = re.compile(rb"grl-sha256:([0-9a-f]{64})")


def write_checksum(content: bytes) -> bytes:
    """Return `content` with its first `BLANK_CHECKSUM` replaced by the SHA-256 of `content`."""
    checksum = b"grl-sha256:" + hashlib.sha256(content).hexdigest().encode()
    return _CHECKSUM_PATTERN.sub(checksum, content, count=1)


def has_valid_checksum(content: bytes) -> bool:
    """Return whether `content` is an unchanged output of `write_checksum`."""
    match = _CHECKSUM_PATTERN.search(content)
    if not match:
        return False
    digest, view = hashlib.sha256(), memoryview(content)
    for chunk in (view[: match.start()], BLANK_CHECKSUM.encode(), view[match.end() :]):
        digest.update(chunk)
    return digest.hexdigest().encode() == match[1]
