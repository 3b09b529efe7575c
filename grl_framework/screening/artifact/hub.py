"""Detectors in Hugging Face repositories, named hf://OWNER/REPO[@REVISION]."""

import os
import re
from pathlib import Path, PurePath

from grl_framework.errors import GrlError
from grl_framework.plugin import Context
from grl_framework.plugin.weights import fetch_hub_file

HUB_DETECTOR_FILE = "detector.onnx"
# A caller may pass a reference as a Path, which reduces "//" to "/", so all are matched in that form.
_PREFIX = "hf:/"
_REFERENCE = re.compile(r"hf:/(?P<repository>[\w.-]+/[\w.-]+)(?:@(?P<revision>[\w-]+(?:[./][\w-]+)*))?")


def is_hub_reference(model: str | os.PathLike[str]) -> bool:
    """Return whether `model` starts with hf://."""
    return PurePath(model).as_posix().startswith(_PREFIX)


def fetch_hub_detector(reference: str | os.PathLike[str]) -> Path:
    """Return the repository's `HUB_DETECTOR_FILE` in huggingface-hub's cache, downloading it if needed.

    REVISION is a branch, tag or commit, and defaults to main. With GRL_OFFLINE, only the cache is read.
    Raises `GrlError` if `reference` is malformed or the file is unavailable.
    """
    text = PurePath(reference).as_posix()
    if not (match := _REFERENCE.fullmatch(text)):
        raise GrlError(f"hf://{text.removeprefix(_PREFIX)}: expected hf://OWNER/REPO[@REVISION]")
    # No SHA-256 is known in advance; read_detector verifies the file's embedded checksum.
    return fetch_hub_file(
        match["repository"], HUB_DETECTOR_FILE, match["revision"] or "main", None, Context()
    )
