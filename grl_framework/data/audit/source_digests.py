"""The manifest column in which a morph set records the digests of the files that it re-encoded."""

from grl_framework.plugin import Sample

SOURCE_DIGEST_COLUMN = "source_digest"
_DIGEST_PREFIX = "sha256:"  # prevents spreadsheets from parsing the digits as a number


def format_source_digest(digest: bytes) -> str:
    """Return the manifest cell for a file digest."""
    return _DIGEST_PREFIX + digest.hex()


def get_source_digest(sample: Sample) -> bytes:
    """Return the digest of the sample's source file, or b"" unless it belongs to a morph set."""
    cell = dict(sample.extras).get(SOURCE_DIGEST_COLUMN, "")
    try:
        return bytes.fromhex(cell.removeprefix(_DIGEST_PREFIX))
    except ValueError:
        return b""
