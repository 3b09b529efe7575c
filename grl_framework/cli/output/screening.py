"""Terminal output that `grl score`, `grl calibrate` and `grl serve` share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from grl_framework.cli.output.console import print_message
from grl_framework.fileio.text import escape_unprintable, unescape_csv_cell

if TYPE_CHECKING:
    from grl_framework.screening.detector import Detector
    from grl_framework.screening.resumable_csv import Row, RowWriter

_MAX_NAMED_FILES = 3


def describe_threshold(detector: "Detector", for_pairs: bool = False) -> str:
    """Return one line on the threshold for single photos or for pairs, or on how to set it."""
    if threshold := detector.get_pair_scorer().stage.threshold if for_pairs else detector.threshold:
        return threshold.describe()
    if for_pairs:
        return "No decisions on pairs: set a threshold with grl calibrate --pairs."
    return "No decisions: set a threshold with grl calibrate."


def print_skipped_files(paths: Sequence[Path]) -> None:
    """Print the number of skipped `paths` and the first few, if there are any."""
    if paths:
        names = ", ".join(map(str, paths[:_MAX_NAMED_FILES]))
        ellipsis = ", ..." if len(paths) > _MAX_NAMED_FILES else ""
        print_message(
            f"{len(paths)} skipped (not a photo, or a hidden directory): {names}{ellipsis}", stderr=True
        )


def print_device_notice(detector: "Detector", device: str) -> None:
    """Print a notice if the requested GPU exists but the detector cannot use it."""
    if device.startswith("cuda") and detector.network and detector.network.precision == "int8":
        print_message(f"--device {device} is unused: an int8 detector runs on the CPU.", stderr=True)


@contextmanager
def open_terminal_writer(for_pairs: bool) -> Iterator["RowWriter"]:
    """Print the header of the score table, and yield a writer for its rows."""
    decision_width, status_width = (16, 22) if for_pairs else (9, 18)

    def print_line(score: str, decision: str, status: str, paths: str) -> None:
        line = f"{score:8}  {decision:{decision_width}}  {status:{status_width}}  {paths}"
        print(escape_unprintable(line), flush=True)

    def print_rows(job_name: str, input_digest: str, rows: Sequence["Row"]) -> None:
        for row in rows:
            paths = "  ".join(unescape_csv_cell(row[name]) for name in ("path", "reference") if name in row)
            page = f" (page {row['page']})" if row.get("page") else ""
            score = f"{float(row['score']):.6f}" if row["score"] else ""
            print_line(score, row["decision"], row["status"], paths + page)

    print_line("score", "decision", "status", "path and reference" if for_pairs else "path")
    yield print_rows
