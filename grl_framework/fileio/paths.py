"""Conversion of user-supplied text to paths and file names."""

import os
import re
from pathlib import Path


def sanitise_file_name(name: str) -> str:
    """Return at most 40 word characters and hyphens."""
    return re.sub(r"[^\w-]+", "-", name)[:40]


def expand_user_path(text: str | Path) -> Path:
    """Expand a leading ~. Unlike `Path.expanduser`, this accepts a name such as ~portraits."""
    return Path(os.path.expanduser(text))  # noqa: PTH111
