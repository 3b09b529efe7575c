"""Scores files and pairs as rows of `grl score`'s output."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, tee
from pathlib import Path
from typing import Any

from attrs import frozen

from grl_framework.faces.decoding.decoder import split_pages
from grl_framework.faces.status import TRANSIENT_STATUSES
from grl_framework.fileio.text import escape_csv_cell
from grl_framework.metrics.threshold import Threshold
from grl_framework.screening.detector import Detector
from grl_framework.screening.results import PairResult, Result, parse_pair_status
from grl_framework.screening.resumable_csv import Row, compute_input_digest

_FIRST_COLUMNS, _LAST_COLUMNS = ("path", "score", "decision", "status"), ("detector_sha256", "threshold")
_PHOTO_COLUMNS = ("page",)
_PAIR_COLUMNS = ("reference", "network_score", "identity_score", "distance", "same_photo")


@frozen
class ScoreJob:
    """One file, which gives a row per page, or one pair, which gives one row."""

    paths: tuple[Path, ...]  # the document, then the reference of a pair
    path_cells: tuple[str, ...]  # the same paths, as the user wrote them

    @property
    def name(self) -> str:
        return repr(self.path_cells)


@frozen
class ScoredJob:
    input_digest: str  # of the job's files before scoring; empty if the rows must not be reused
    results: Sequence[Result | PairResult]
    rows: list[Row]  # one per result


@frozen(eq=False)
class JobScorer:
    """Scores jobs that are all single files, or all pairs if `for_pairs`."""

    detector: Detector
    for_pairs: bool

    @property
    def columns(self) -> tuple[str, ...]:
        return (*_FIRST_COLUMNS, *(_PAIR_COLUMNS if self.for_pairs else _PHOTO_COLUMNS), *_LAST_COLUMNS)

    @property
    def sha256(self) -> str:
        return self.detector.pair_sha256 if self.for_pairs else self.detector.sha256

    @property
    def threshold(self) -> Threshold | None:
        return self.detector.get_pair_scorer().stage.threshold if self.for_pairs else self.detector.threshold

    def score_jobs(self, jobs: Iterable[ScoreJob], with_digests: bool) -> Iterator[ScoredJob]:
        """Yield each job's results and rows, in order, using every core."""

        def prepare_job(job: ScoreJob) -> tuple[ScoreJob, str, Sequence[Any]]:
            input_digest = compute_input_digest(job.paths) if with_digests else ""
            return job, input_digest, [job.paths] if self.for_pairs else split_pages(job.paths[0])

        submitted, pending = tee(map(prepare_job, jobs))
        score_many = self.detector.score_pairs if self.for_pairs else self.detector.score_many
        all_results: Iterator[Result | PairResult] = score_many(
            chain.from_iterable(inputs for _, _, inputs in submitted)
        )
        for job, input_digest, inputs in pending:
            results = [next(all_results) for _ in inputs]
            rows = [
                self._format_row(job, result, page_number if len(results) > 1 else None)
                for page_number, result in enumerate(results, 1)
            ]
            yield ScoredJob("" if any(map(_is_transient, results)) else input_digest, results, rows)

    def _format_row(self, job: ScoreJob, result: Result | PairResult, page_number: int | None) -> Row:
        row = {
            "path": _format_path(job.path_cells[0]),
            "score": _format_number(result.score),
            "decision": result.decision or "",
            "status": result.status,
            "detector_sha256": self.sha256,
            "threshold": _format_number(self.threshold.value if self.threshold else None),
        }
        if isinstance(result, Result):
            return row | {"page": _format_number(page_number)}
        return row | {
            "reference": _format_path(job.path_cells[1]),
            "network_score": _format_number(result.network_score),
            "identity_score": _format_number(result.identity_score),
            "distance": _format_number(result.distance),
            "same_photo": "yes" if result.same_photo else "",
        }


def _is_transient(result: Result | PairResult) -> bool:
    statuses = [result.status, *parse_pair_status(result.status).values()]
    return any(status in TRANSIENT_STATUSES for status in statuses)


def _format_path(path: str) -> str:
    return escape_csv_cell(path).encode(errors="backslashreplace").decode()


def _format_number(value: float | None) -> str:
    return "" if value is None else repr(value)
