"""Reading of regular files and size-limited Unicode text."""

import errno
import os
import stat
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from io import BufferedReader
from pathlib import Path

from grl_framework.errors import GrlError


def open_regular(path: Path) -> BufferedReader:
    """Open a file for reading. A pipe or device, which could block indefinitely, raises `OSError`."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(errno.EINVAL, "not a regular file", str(path))
    return path.open("rb")


def read_text(path: Path, limit_mb: int) -> str:
    """Read UTF-8, or UTF-16 with a byte order mark. Raises `GrlError` otherwise, or above `limit_mb`."""
    max_bytes = limit_mb * 2**20
    with path.open("rb") as file:
        if (
            os.fstat(file.fileno()).st_size > max_bytes
            or len(content := file.read(max_bytes + 1)) > max_bytes
        ):
            raise GrlError(f"{path}: larger than the limit of {limit_mb} MB")
    try:
        return content.decode("utf-16" if content[:2] in (BOM_UTF16_LE, BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise GrlError(
            f"{path}, line {line}: not Unicode text, and the code page is unknown; "
            'save it as UTF-8 (in a spreadsheet, "CSV UTF-8")'
        ) from error
