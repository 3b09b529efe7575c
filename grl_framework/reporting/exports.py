"""Exports tables, DET plots and their data for a paper."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from grl_framework.errors import GrlError
from grl_framework.evaluation.comparison import DetectorComparison
from grl_framework.evaluation.det_curves import DetCurve, compute_attack_curves, compute_detector_curves
from grl_framework.evaluation.score_file_results import ScoreFileResults
from grl_framework.evaluation.scores.sources import ScoreSource
from grl_framework.evaluation.scores.table import (
    COMPARISON_FILE,
    METRICS_FILE,
    REPORT_FILE,
    SCORES_FILE,
    format_scores_csv,
)
from grl_framework.fileio.atomic import replacing
from grl_framework.fileio.csv_table import read_table
from grl_framework.fileio.overwrite import check_output_directory
from grl_framework.fileio.text import escape_csv_cell
from grl_framework.reporting import charts
from grl_framework.reporting.comparison_tables import build_section_tables
from grl_framework.reporting.formatting import format_condition
from grl_framework.reporting.group_tables import build_group_tables
from grl_framework.reporting.html import render_template
from grl_framework.reporting.result_tables import build_error_table
from grl_framework.reporting.summary import describe_differences
from grl_framework.reporting.tables import ReportTable, format_csv, format_latex, format_markdown

_TABLE_FORMATTERS = {"csv": format_csv, "md": format_markdown, "tex": format_latex}
# An export replaces or deletes all of these, so that no table of an earlier export remains beside it.
_TABLE_FILES = [
    f"{kind}.{suffix}" for kind in ("errors", "differences", "groups") for suffix in _TABLE_FORMATTERS
]
_DET_FILE = "det.csv"

type _FileContents = dict[str, str | bytes]  # by file name
type _Plots = Mapping[tuple[str, str], Sequence[DetCurve]]  # by test set and condition


def export_comparison(
    output_directory: Path,
    comparison: DetectorComparison,
    title: str = "",
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Write a report, `comparison.json`, tables and DET plots. Neither scores nor `inputs` are replaced."""
    # The first section's plot is named det.pdf.
    sections = sorted(comparison.sections, key=lambda section: section not in comparison.primary_sections)
    plots = {(section.test_set, section.condition): compute_detector_curves(section) for section in sections}
    section_tables = {section: list(build_section_tables(section)) for section in comparison.sections}
    group_tables = list(build_group_tables(comparison.groups))
    page = render_template(
        "comparison",
        title=title or ", ".join(comparison.detectors),
        conclusions=list(describe_differences(comparison)),
        warnings=comparison.warnings,
        sections=[
            (
                f"{section.test_set}: {format_condition(section.condition)}",
                section_tables[section],
                charts.plot_det_chart(plots[section.test_set, section.condition])
                if charts.has_matplotlib()
                else None,
            )
            for section in sections
        ],
        group_tables=group_tables,
        detectors=comparison.detectors,
    )
    tables = [*(table for tables in section_tables.values() for table in tables), *group_tables]
    files: _FileContents = {
        REPORT_FILE: page,
        COMPARISON_FILE: json.dumps(comparison.to_json(), indent=2) + "\n",
    }
    files |= _render_table_files(tables) | _render_plot_files(plots)
    score_paths = [source.path for sources in comparison.detectors.values() for source in sources]
    _write_files(output_directory, files, overwrite, [*score_paths, *inputs])


def export_results(
    output_directory: Path,
    source: ScoreSource,
    results: ScoreFileResults,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Write `scores.csv`, `metrics.json`, tables and DET plots. Neither scores nor `inputs` are replaced."""
    breakdown = results.breakdown
    plots = {
        (test_set, condition): compute_attack_curves(result)
        for test_set, conditions in breakdown.test_sets.items()
        for condition, result in conditions.items()
    }
    tables = [build_error_table(breakdown, test_set, condition) for test_set, condition in plots]
    tables += build_group_tables({"": breakdown.groups})
    files: _FileContents = {
        SCORES_FILE: format_scores_csv(source.columns, source.threshold),
        METRICS_FILE: json.dumps(results.to_json(), indent=2) + "\n",
    }
    files |= _render_table_files(tables) | _render_plot_files(plots)
    _write_files(output_directory, files, overwrite, [source.path, *inputs])


def _render_table_files(tables: Iterable[ReportTable]) -> _FileContents:
    tables_by_kind: dict[str, list[ReportTable]] = {}
    for table in tables:
        tables_by_kind.setdefault(table.kind, []).append(table)
    return {
        f"{kind}.{suffix}": format_tables(kind_tables)
        for kind, kind_tables in tables_by_kind.items()
        for suffix, format_tables in _TABLE_FORMATTERS.items()
    }


def _render_plot_files(plots: _Plots) -> _FileContents:
    files: _FileContents = {_DET_FILE: _format_det_csv(plots)}
    if charts.has_matplotlib():
        for stem, curves in zip(_build_plot_stems(plots), plots.values(), strict=True):
            files |= {f"{stem}.{suffix}": data for suffix, data in charts.render_det_files(curves).items()}
    return files


def _build_plot_stems(locations: Iterable[tuple[str, str]]) -> list[str]:
    """Return a unique file name stem for each (test set, condition). The first is `det`."""
    stems: list[str] = []
    for index, location in enumerate(locations):
        words = re.findall("[a-z0-9]+", " ".join(location).lower()) if index else []
        stem = "-".join(["det", *words])[:80]
        stems.append(f"{stem}-{index}" if stem in stems else stem)
    return stems


def _list_exported_plots(directory: Path) -> list[str]:
    """Return the plot file names for `directory`'s `det.csv`. A glob would also match a user's plots."""
    try:
        table = read_table(directory / _DET_FILE, {"test_set": (), "condition": ()}, {})
    except GrlError:  # there is no earlier export
        return []
    locations = dict.fromkeys(zip(table.cells("test_set"), table.cells("condition"), strict=True))
    return [f"{stem}.{suffix}" for stem in _build_plot_stems(locations) for suffix in charts.DET_FILE_FORMATS]


def _format_det_csv(plots: _Plots) -> str:
    """Return every vertex of every curve, as fractions."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["test_set", "condition", "curve", "run", "apcer", "bpcer"])
    for location, curves in plots.items():
        for curve in curves:
            names = list(map(escape_csv_cell, (*location, curve.name, curve.run_name)))
            vertices = zip(curve.apcer.tolist(), curve.bpcer.tolist(), strict=True)
            writer.writerows([*names, f"{apcer:.8g}", f"{bpcer:.8g}"] for apcer, bpcer in vertices)
    return text.getvalue()


def _write_files(
    output_directory: Path, files: _FileContents, overwrite: bool, inputs: Iterable[Path]
) -> None:
    names = [*files, *_TABLE_FILES, *(_list_exported_plots(output_directory) if overwrite else ())]
    existing_paths = check_output_directory(output_directory, names, overwrite=overwrite, inputs=inputs)
    for name, content in files.items():
        with replacing(output_directory / name) as temporary_path:
            temporary_path.write_bytes(
                content if isinstance(content, bytes) else content.encode(errors="backslashreplace")
            )
    for path in existing_paths:
        if path.name not in files:
            path.unlink()
