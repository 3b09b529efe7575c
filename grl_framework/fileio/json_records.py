"""Reads and writes the small JSON objects in a run directory."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grl_framework.errors import GrlError
from grl_framework.fileio.atomic import replacing


def read_record(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`, or an empty dictionary if the file does not exist."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise GrlError(f"{path} is not a JSON object; restore the file, or use another directory") from error


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """Replace `path` atomically."""
    with replacing(path) as temporary_path:
        temporary_path.write_text(json.dumps(record, indent=2) + "\n")
