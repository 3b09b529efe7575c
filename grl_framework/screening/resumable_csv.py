"""A CSV file whose rows survive an interruption.

Until the file is complete, a hidden journal beside it has a resume key on its first line, and then one JSON
line per finished job: its name, the digest of its input files, and its rows.
"""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from grl_framework.faces.decoding.limits import MAX_BYTES
from grl_framework.fileio.atomic import replacing, writing
from grl_framework.fileio.hashing import compute_file_digest

type Row = dict[str, str]  # by column name


class RowWriter(Protocol):
    def __call__(self, job_name: str, input_digest: str, rows: Sequence[Row]) -> None:
        """Write all rows of one job. A job with an empty `input_digest` is never resumed."""


def compute_input_digest(paths: Sequence[Path]) -> str:
    """Return a hexadecimal digest of the files' contents, or "" if one is unreadable or over `MAX_BYTES`."""
    try:
        digests = [compute_file_digest(path) if path.stat().st_size <= MAX_BYTES else b"" for path in paths]
    except (OSError, ValueError):  # ValueError: a NUL character in a path
        return ""
    return b"".join(digests).hex() if all(digests) else ""


class ResumableCsv:
    """`resume_key` is any text that changes when the rows of unchanged input files would change."""

    def __init__(self, path: Path, columns: Sequence[str], resume_key: str) -> None:
        self._path, self._columns = path, columns
        self._journal_path = path.with_name(f".{path.name}.unfinished")
        self._key_line = json.dumps(resume_key)
        self._finished_jobs: dict[str, tuple[str, list[Row]]] = {}
        self.is_resuming = self._read_journal()

    def find_finished_rows(self, job_name: str, paths: Sequence[Path]) -> list[Row] | None:
        """Return the job's rows from the interrupted run, or None if its files have changed since."""
        input_digest, rows = self._finished_jobs.get(job_name, ("", []))
        return rows if input_digest and input_digest == compute_input_digest(paths) else None

    @contextmanager
    def open_writer(self) -> Iterator[RowWriter]:
        """Replace the file with its header, and yield a writer. The journal is deleted on success."""
        if not self.is_resuming:
            with replacing(self._journal_path) as temporary_path:
                temporary_path.write_text(self._key_line)
        with replacing(self._path) as temporary_path:
            temporary_path.write_text(",".join(self._columns) + "\r\n", newline="")
        with (
            writing(self._path),
            self._path.open("a", buffering=1, newline="", encoding="utf-8") as file,
            self._journal_path.open("a") as journal,
        ):
            writer = csv.DictWriter(file, self._columns)

            def write_rows(job_name: str, input_digest: str, rows: Sequence[Row]) -> None:
                if input_digest:  # the leading newline ends a line that an interruption truncated
                    journal.write("\n" + json.dumps([job_name, input_digest, rows]))
                    journal.flush()
                writer.writerows(rows)

            yield write_rows
        self._journal_path.unlink(missing_ok=True)

    def _read_journal(self) -> bool:
        if not (self._path.is_file() and self._journal_path.is_file()):
            return False
        with self._path.open(errors="replace") as file, self._journal_path.open(errors="replace") as journal:
            if file.readline(1000).strip() != ",".join(self._columns):
                return False
            if journal.readline().strip() != self._key_line:
                return False
            for line in journal:
                with suppress(ValueError, TypeError):  # a truncated line
                    job_name, input_digest, rows = json.loads(line)
                    self._finished_jobs[job_name] = input_digest, rows
        return True
