"""Writes an evaluation's scores, metrics and self-contained HTML report."""

import base64
import heapq
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import Factory, frozen
from PIL import Image

from grl_framework.evaluation.det_curves import compute_attack_curves
from grl_framework.evaluation.evaluate import Evaluation
from grl_framework.evaluation.results import ConditionResult
from grl_framework.evaluation.scores.table import (
    METRICS_FILE,
    REPORT_FILE,
    SCORES_FILE,
    STATUS_OK,
    ScoredPhoto,
    get_decision,
    write_scores,
)
from grl_framework.fileio.atomic import replacing
from grl_framework.plugin.attack_names import UNNAMED_ATTACK
from grl_framework.plugin.interfaces import Pixels
from grl_framework.plugin.samples import Label, Sample
from grl_framework.recipe.conditions import ORIGINAL_CONDITION
from grl_framework.reporting import charts
from grl_framework.reporting.attack_potential_tables import build_detector_error_tables
from grl_framework.reporting.group_tables import build_group_tables
from grl_framework.reporting.html import render_template
from grl_framework.reporting.result_tables import (
    build_error_table,
    build_evidence_tables,
    build_robustness_table,
    build_validation_tables,
)
from grl_framework.reporting.summary import describe_worst_cases
from grl_framework.reporting.tables import ReportTable

EVALUATION_FILES = (SCORES_FILE, METRICS_FILE, REPORT_FILE)

_HARD_EXAMPLE_COUNT = 8  # per class and test set
_MAX_UNSCORED_ROWS = 200
_THUMBNAIL_SIZE = 192  # pixels


@frozen
class TrainingSummary:
    """What a run's report shows about its training."""

    details: Mapping[str, str] = Factory(dict)  # title → text
    log: Sequence[Mapping[str, float]] = ()  # the rows of training.jsonl
    example_pairs: Sequence[tuple[Pixels, Pixels, str]] = ()  # source view, target view and caption
    is_synthetic: bool = False  # `example_pairs` show no real person


@frozen
class _HardExample:
    row: ScoredPhoto
    thumbnail_uri: str | None
    is_misclassified: bool  # at the threshold


@frozen
class _ReportSection:
    """The part of the report on one test set."""

    name: str
    primary_condition: str
    conditions: Mapping[str, ConditionResult]
    error_tables: Mapping[str, ReportTable]  # by condition
    robustness_table: ReportTable
    attack_potential_tables: Sequence[ReportTable]
    charts: Sequence[charts.Chart]
    shows_faces: bool
    hard_examples: Mapping[str, Sequence[_HardExample]]  # "bona_fide" and "morph"


def write_evaluation(
    output_directory: Path,
    evaluation: Evaluation,
    *,
    title: str,
    include_faces: bool = False,
    notes: Sequence[str] = (),
    training: TrainingSummary | None = None,
) -> None:
    """Write `EVALUATION_FILES` into `output_directory`. The caller applies the overwrite policy beforehand.

    Real faces are embedded only with `include_faces`, and the report is then readable only by its owner.
    `notes` are shown before `evaluation.notes`.
    """
    results, training = evaluation.results, training or TrainingSummary()
    write_scores(output_directory / SCORES_FILE, evaluation.rows, results.threshold)
    with replacing(output_directory / METRICS_FILE) as temporary_path:
        temporary_path.write_text(json.dumps(results.to_json(), indent=2) + "\n")
    example_pairs = training.example_pairs if include_faces or training.is_synthetic else ()
    page = render_template(
        "report",
        title=title,
        results=results,
        worst_cases=list(describe_worst_cases(results)),
        notes=[*notes, *evaluation.notes],
        sections=[
            _build_section(evaluation, name, include_faces or name in evaluation.synthetic_sets)
            for name in results.test_sets
        ],
        evidence_tables=list(build_evidence_tables(results)),
        group_tables=[*build_group_tables({"": results.groups}), *build_validation_tables(results)],
        unnamed_attack=UNNAMED_ATTACK,
        unscored_rows=_list_unscored_rows(evaluation.rows),
        max_unscored_rows=_MAX_UNSCORED_ROWS,
        training_details=training.details,
        training_charts=charts.plot_training_charts(training.log) if charts.has_matplotlib() else [],
        training_pairs=[
            (_encode_thumbnail_uri(source), _encode_thumbnail_uri(target), caption)
            for source, target, caption in example_pairs
        ],
    )
    with replacing(output_directory / REPORT_FILE, private=include_faces) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")


def _build_section(evaluation: Evaluation, test_set: str, shows_faces: bool) -> _ReportSection:
    results = evaluation.results
    conditions = results.test_sets[test_set]
    primary_condition, primary_result = next(iter(conditions.items()))
    rows = [row for row in evaluation.rows if (row.test_set, row.condition) == (test_set, primary_condition)]
    attack_potential = {name: result for name, result in results.attack_potential.items() if name == test_set}
    return _ReportSection(
        name=test_set,
        primary_condition=primary_condition,
        conditions=conditions,
        error_tables={condition: build_error_table(results, test_set, condition) for condition in conditions},
        robustness_table=build_robustness_table(test_set, conditions),
        attack_potential_tables=list(build_detector_error_tables(attack_potential)),
        charts=[
            charts.plot_det_chart(compute_attack_curves(primary_result)),
            charts.plot_score_histogram(primary_result, results.threshold),
        ]
        if charts.has_matplotlib()
        else [],
        shows_faces=shows_faces,
        hard_examples={
            label.name.lower(): _select_hard_examples(evaluation, rows, label, shows_faces) for label in Label
        },
    )


def _select_hard_examples(
    evaluation: Evaluation, rows: Sequence[ScoredPhoto], label: Label, shows_faces: bool
) -> list[_HardExample]:
    """Return the morphs with the lowest scores, or the bona fide photos with the highest."""
    sign = -1 if label == Label.MORPH else 1
    candidates = (row for row in rows if row.status == STATUS_OK and row.sample.label == label)
    examples = []
    for row in heapq.nlargest(_HARD_EXAMPLE_COUNT, candidates, key=lambda row: sign * (row.score or 0)):
        decision = get_decision(row.score, evaluation.results.threshold)
        is_misclassified = not row.decision_override and decision not in ("", label.name.lower())
        thumbnail_uri = _encode_thumbnail_uri(evaluation.load_thumbnail(row)) if shows_faces else None
        examples.append(_HardExample(row, thumbnail_uri, is_misclassified))
    return examples


def _list_unscored_rows(rows: Sequence[ScoredPhoto]) -> list[ScoredPhoto]:
    """Return one row per test set and unscored photo, preferring the original condition."""
    first_rows: dict[tuple[str, Sample], ScoredPhoto] = {}
    unscored_rows = (row for row in rows if row.status != STATUS_OK)
    for row in sorted(unscored_rows, key=lambda row: row.condition != ORIGINAL_CONDITION):
        first_rows.setdefault((row.test_set, row.sample), row)
    return list(first_rows.values())


def _encode_thumbnail_uri(pixels: Pixels) -> str:
    image, buffer = Image.fromarray(pixels).convert("RGB"), io.BytesIO()
    image.thumbnail((2 * _THUMBNAIL_SIZE, _THUMBNAIL_SIZE))  # a pair is two faces wide
    image.save(buffer, "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
