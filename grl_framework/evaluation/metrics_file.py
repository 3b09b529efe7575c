"""Reads `metrics.json` and `comparison.json`."""

import json
from pathlib import Path
from typing import Any

from grl_framework.errors import GrlError

METRICS_FORMAT_VERSION = 1


def read_metrics_file(path: Path) -> dict[str, Any]:
    """Return the file's JSON object. Raises `GrlError` unless its `format_version` is supported."""
    try:
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise GrlError(f"{path}: not valid JSON ({error}); restore or remove the file") from error
    if not isinstance(record, dict) or "format_version" not in record:
        raise GrlError(f"{path}: no format_version, so grl did not write it; move it to another directory")
    if record["format_version"] != METRICS_FORMAT_VERSION:
        raise GrlError(
            f"{path}: format_version is {record['format_version']!r:.40}, and this release reads only "
            f"{METRICS_FORMAT_VERSION}; upgrade grl"
        )
    return record
