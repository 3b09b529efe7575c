"""`grl score`."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from grl_framework import __version__
from grl_framework.cli.options import (
    DeviceOption,
    ModelArgument,
    OverwriteOption,
    PairsOption,
    PhotosArgument,
    check_output_suffix,
    check_photos_or_pairs,
)
from grl_framework.cli.output.console import print_message
from grl_framework.cli.output.screening import (
    describe_threshold,
    open_terminal_writer,
    print_device_notice,
    print_skipped_files,
)
from grl_framework.errors import GrlError
from grl_framework.fileio.overwrite import check_output_file

if TYPE_CHECKING:
    from grl_framework.screening.detector import Detector
    from grl_framework.screening.results import PairResult, Result
    from grl_framework.screening.resumable_csv import ResumableCsv
    from grl_framework.screening.score_jobs import JobScorer, ScoreJob

EXIT_CODE_UNSCORED = 3
_UNSCORED = "not scored"

app = typer.Typer()


@app.command()
def score(
    model: ModelArgument,
    paths: PhotosArgument = None,
    reference: Annotated[
        Path | None,
        typer.Option(metavar="LIVE", help="A trusted photo of the person, to score each photo against."),
    ] = None,
    pairs: PairsOption = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Write CSV instead of a table, or resume an unfinished file."),
    ] = None,
    explain: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a heat map per face.")] = None,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
) -> None:
    """Score photos or pairs from 0 (bona fide) to 1 (morph). Exits with 3 if any could not be scored."""
    check_photos_or_pairs(paths, pairs)
    if pairs and reference:
        raise typer.BadParameter("--pairs has a reference in each row", param_hint="--reference")
    if out:
        check_output_suffix(out, ".csv")

    import cv2

    from grl_framework.screening.detector import Detector
    from grl_framework.screening.resumable_csv import ResumableCsv
    from grl_framework.screening.score_jobs import JobScorer

    cv2.setNumThreads(1)  # each core scores one photo, and OpenCV's idle workers would spin
    jobs, skipped_paths = _list_jobs(paths or [], reference, pairs)
    scorer = JobScorer(Detector.load(model, device), for_pairs=bool(pairs or reference))
    threshold_line = describe_threshold(scorer.detector, scorer.for_pairs)
    print_device_notice(scorer.detector, device)
    output = None
    if out:
        resume_key = _compute_resume_key(scorer, arguments=(paths, reference, pairs, explain))
        output = ResumableCsv(out, scorer.columns, resume_key)
        overwrite = overwrite or output.is_resuming
        check_output_file(out, overwrite=overwrite, inputs=filter(None, [*(paths or []), reference, pairs]))
    on_result = partial(_write_heat_map, scorer.detector, explain, overwrite) if explain else None

    outcome_counts = _run_jobs(scorer, jobs, output, on_result)
    print_message(", ".join(f"{count} {outcome}" for outcome, count in outcome_counts.items()), stderr=True)
    print_skipped_files(skipped_paths)
    print_message(threshold_line, stderr=True)
    if outcome_counts[_UNSCORED]:
        raise typer.Exit(EXIT_CODE_UNSCORED)


def _list_jobs(
    paths: Sequence[Path], reference: Path | None, pair_list: Path | None
) -> tuple[list["ScoreJob"], list[Path]]:
    """Return the jobs, and the paths in directories that were skipped."""
    from grl_framework.screening.photo_files import select_photo_files
    from grl_framework.screening.score_jobs import ScoreJob

    if pair_list:
        from grl_framework.screening.differential.pair_list import read_pair_list

        return [
            ScoreJob((record.document, record.reference), (record.cells["path"], record.cells["reference"]))
            for record in read_pair_list(pair_list, ignore_labels=True)
        ], []
    if reference and os.path.isdir(reference):  # noqa: PTH112 (Path.is_dir can raise PermissionError)
        raise GrlError(f"--reference {reference} is a directory; name one photo, or use --pairs")
    photo_paths, skipped_paths = select_photo_files(paths)
    path_tuples = ((path, reference) if reference else (path,) for path in photo_paths)
    return [ScoreJob(job_paths, tuple(map(str, job_paths))) for job_paths in path_tuples], skipped_paths


def _compute_resume_key(scorer: "JobScorer", arguments: object) -> str:

    file = scorer.detector.to_file()
    settings = (file.network.mirror_average, file.faces, scorer.threshold)
    return repr((__version__, scorer.sha256, settings, Path.cwd(), arguments))


def _run_jobs(
    scorer: "JobScorer",
    jobs: Sequence["ScoreJob"],
    output: "ResumableCsv | None",
    on_result: Callable[[int, Path, "Result | PairResult"], None] | None,
) -> Counter[str]:
    """Write the rows of all `jobs` in order, to `output` or the terminal. Return the outcome counts."""
    from grl_framework.cli.output.progress import TerminalProgress

    finished_rows = [output.find_finished_rows(job.name, job.paths) if output else None for job in jobs]
    remaining_jobs = [job for job, rows in zip(jobs, finished_rows, strict=True) if rows is None]
    if output and output.is_resuming:
        print_message(f"Resuming: {len(jobs) - len(remaining_jobs)} of {len(jobs)} are done.", stderr=True)
    scored_jobs = scorer.score_jobs(remaining_jobs, with_digests=output is not None)
    outcome_counts: Counter[str] = Counter()
    with (
        output.open_writer() if output else open_terminal_writer(scorer.for_pairs) as write_rows,
        TerminalProgress().track_task("Scoring", len(remaining_jobs)) as update_progress,
    ):
        row_count = 0
        for job, rows in zip(jobs, finished_rows, strict=True):
            input_digest = ""  # finished rows are in the journal already
            if rows is None:
                scored_job = next(scored_jobs)
                input_digest, rows = scored_job.input_digest, scored_job.rows
                if on_result:
                    for row_number, result in enumerate(scored_job.results, row_count + 1):
                        on_result(row_number, job.paths[0], result)
                update_progress(1)
            write_rows(job.name, input_digest, rows)
            row_count += len(rows)
            outcome_counts.update(
                row["decision"] or ("scored" if row["score"] else _UNSCORED) for row in rows
            )
    return outcome_counts


def _write_heat_map(
    detector: "Detector",
    output_directory: Path,
    overwrite: bool,
    row_number: int,
    photo_path: Path,
    result: "Result | PairResult",
) -> None:
    from PIL import Image

    from grl_framework.fileio.atomic import replacing

    if result.face is not None:
        path = output_directory / f"{row_number:04}-{photo_path.stem[:60]}.png"
        check_output_file(path, overwrite=overwrite, option="--explain")
        with replacing(path, durable=False, private=True) as temporary_path:
            Image.fromarray(detector.render_heat_map(result)).save(temporary_path, compress_level=1)
