"""`grl metrics` and `grl compare`: error rates from scores."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from grl_framework.cli.options import GroupByOption, OverwriteOption
from grl_framework.cli.output.console import create_console, print_message
from grl_framework.errors import GrlError

if TYPE_CHECKING:
    from grl_framework.evaluation.scores.sources import ScoreFileFormat

app = typer.Typer()

_JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, with rates as fractions.")]
_OutputDirectoryOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write tables (CSV, Markdown, LaTeX) and DET curves here.")
]
_ColumnsOption = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="OURS=THEIRS", help="What the file calls a column, as in score=prob."),
]
_HeaderOption = Annotated[
    str, typer.Option(metavar="NAMES", help="For a file with no header, as in path,score.")
]
_ReverseOption = Annotated[bool, typer.Option("--reverse", help="In this file, a lower score means morph.")]
_LabelsOption = Annotated[
    Path | None, typer.Option(metavar="MANIFEST", help="Take labels, attacks and people from this file.")
]
_ThresholdOption = Annotated[
    float | None, typer.Option(metavar="SCORE", help="The decision threshold. Default: a run's own.")
]


@app.command(short_help="Compute error rates from a run or a file of scores.")
def metrics(
    scores: Annotated[
        Path, typer.Argument(metavar="SCORES", help="A run directory, or a CSV file with label and score.")
    ],
    json: _JsonOption = False,
    out: _OutputDirectoryOption = None,
    overwrite: OverwriteOption = False,
    by: GroupByOption = None,
    columns: _ColumnsOption = None,
    header: _HeaderOption = "",
    reverse: _ReverseOption = False,
    labels: _LabelsOption = None,
    threshold: _ThresholdOption = None,
) -> None:
    """Compute D-EER, AUC, APCER and BPCER from scores. Higher scores mean morph.

    \b
    grl metrics runs/grl_open --by age_group
    grl metrics theirs.txt --header path,score --labels manifest.csv --reverse
    """
    from grl_framework.cli.output.results import print_score_file_results
    from grl_framework.evaluation.score_file_results import summarise_score_source
    from grl_framework.evaluation.scores.sources import read_score_source

    source = read_score_source(
        scores, _build_score_file_format(columns, header, reverse, labels, threshold), bool(by or out)
    )
    results = summarise_score_source(source, by or ())
    if out:
        from grl_framework.reporting.exports import export_results

        export_results(out, source, results, overwrite, inputs=[labels] if labels else [])
    if json:
        typer.echo(dumps(results.to_json(), indent=2))
    else:
        print_score_file_results(results, create_console())
        if out:
            print_message(f"Tables and DET curves: {out}")


@app.command(short_help="Compare detectors on the same photos.")
def compare(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="A B [C...]", help="Runs, evaluations, score files, a study or its variants."),
    ],
    json: _JsonOption = False,
    out: _OutputDirectoryOption = None,
    overwrite: OverwriteOption = False,
    by: GroupByOption = None,
    foreign: Annotated[
        list[Path] | None,
        typer.Option(metavar="INPUT", help="The input that the options below describe. Default: the last."),
    ] = None,
    columns: _ColumnsOption = None,
    header: _HeaderOption = "",
    reverse: _ReverseOption = False,
    labels: _LabelsOption = None,
    threshold: _ThresholdOption = None,
) -> None:
    """Compare detectors on the photos that all of them scored. Differences are from A, with paired intervals.

    \b
    grl compare runs/baseline runs/grl_open --out tables
    grl compare runs/grl_open theirs.csv --column score=prob --reverse
    """
    from grl_framework.cli.output.results import print_comparison
    from grl_framework.evaluation.comparison import compare_detectors
    from grl_framework.evaluation.scores.sources import read_detector_scores

    if unknown_paths := set(foreign or ()) - set(inputs):
        raise GrlError(f"--foreign {min(unknown_paths)}: not among the inputs; use the same spelling")
    formats = dict.fromkeys(
        foreign or inputs[-1:], _build_score_file_format(columns, header, reverse, labels, threshold)
    )
    detectors = read_detector_scores(inputs, formats, include_extras=bool(by))
    if sum(map(len, detectors.values())) < 2:
        raise GrlError("give at least two inputs, or a study; for one, use grl metrics")
    comparison = compare_detectors(detectors, by or ())
    if out:
        from grl_framework.reporting.exports import export_comparison

        export_comparison(out, comparison, overwrite=overwrite, inputs=[labels] if labels else [])
    if json:
        typer.echo(dumps(comparison.to_json(), indent=2))
    else:
        print_comparison(comparison, create_console())
        if out:
            print_message(f"Report, with tables and DET curves beside it: {out / 'report.html'}")


def _build_score_file_format(
    columns: list[str] | None, header: str, reverse: bool, labels: Path | None, threshold: float | None
) -> "ScoreFileFormat":
    from grl_framework.evaluation.scores.sources import ScoreFileFormat

    column_names = {}
    for text in columns or ():
        canonical_name, _, file_column = map(str.strip, text.partition("="))
        if not canonical_name or not file_column:
            raise GrlError(f"--column {text}: expected OURS=THEIRS, such as score=prob")
        column_names[canonical_name.lower()] = file_column
    return ScoreFileFormat(
        column_names,
        [name.strip() for name in header.split(",")] if header else (),
        reverse,
        labels,
        threshold,
    )
