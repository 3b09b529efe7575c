"""The decision log: one JSON line per photo, page or pair, with no image, file name or client address."""

import hashlib
import json
import os
import threading
from collections.abc import Mapping
from pathlib import Path

from grl_framework.errors import GrlError
from grl_framework.screening.service.schemas import ScoreResponse

# An allow-list, so that an image field that is added to the responses is not logged.
_LOGGED_FIELDS = {
    "request_id",
    "scored_at",
    "detector_sha256",
    "threshold",
    "score",
    "decision",
    "status",
    "network_score",
    "network_decision",
    "network_threshold",
    "identity_score",
    "distance",
}


class DecisionLog:
    """Appends to `path`, which is created with mode 0600. Thread-safe.

    The file is opened for every response, so it can be rotated by renaming. Raises `GrlError` if it cannot
    be written.
    """

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".jsonl":  # appending would corrupt a photo or a detector
            raise GrlError(f"the decision log {path} must have a name that ends in .jsonl")
        self._path = path.absolute()
        self._lock = threading.Lock()
        self._append_bytes(b"")

    def record_response(self, response: ScoreResponse, files: Mapping[str, bytes]) -> None:
        """Write and sync the lines for `response`, with the SHA-256 of each of the uploaded `files`."""
        record = response.model_dump(mode="json", include=_LOGGED_FIELDS)
        record |= {f"{name}_sha256": hashlib.sha256(content).hexdigest() for name, content in files.items()}
        page_records = [
            record | page.model_dump(mode="json", include=_LOGGED_FIELDS) | {"page": page_number}
            for page_number, page in enumerate(response.pages or [], 1)
        ]
        self._append_bytes("".join(f"{json.dumps(line)}\n" for line in page_records or [record]).encode())

    def _append_bytes(self, content: bytes) -> None:
        try:
            with self._lock, open(self._path, "a+b", opener=_open_private_file) as file:
                if size := file.tell():
                    file.seek(size - 1)
                    if file.read(1) != b"\n":  # an earlier write was truncated, as by a full disk
                        content = b"\n" + content
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise GrlError(f"cannot write the decision log {self._path.name}: {error.strerror}") from error


def _open_private_file(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
