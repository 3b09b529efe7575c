"""Prints evaluations and comparisons."""

from collections.abc import Iterable

from rich.console import Console

from grl_framework.cli.output.tables import print_tables, print_text
from grl_framework.evaluation.comparison import DetectorComparison
from grl_framework.evaluation.results import EvaluationResults
from grl_framework.evaluation.score_file_results import ScoreFileResults
from grl_framework.reporting.attack_potential_tables import build_detector_error_table
from grl_framework.reporting.comparison_tables import build_section_tables
from grl_framework.reporting.formatting import format_percent
from grl_framework.reporting.group_tables import build_group_tables
from grl_framework.reporting.result_tables import (
    build_error_table,
    build_evidence_tables,
    build_robustness_table,
    build_validation_tables,
)
from grl_framework.reporting.summary import describe_differences, describe_worst_cases


def print_results(results: EvaluationResults, console: Console) -> None:
    """Print the tables of every test set, and then the worst cases."""
    _print_breakdown(results, console)
    _print_summary(describe_worst_cases(results), console)


def print_score_file_results(results: ScoreFileResults, console: Console) -> None:
    """Print the pooled metrics, the tables of every test set and the warnings."""
    metrics = results.pooled_metrics
    prefix = "test sets pooled: " if len(results.test_sets) > 1 else ""
    scope = f"{prefix}{', '.join(results.test_sets)}; condition: {results.condition}"
    print_text(f"D-EER {format_percent(metrics.eer)}%, AUC {metrics.auc:.4f} ({scope})", console, "bold")
    for title, points in (
        ("APCER at BPCER", metrics.apcer_at_bpcer),
        ("BPCER at APCER", metrics.bpcer_at_apcer),
    ):
        values = ", ".join(f"{float(rate):.0%}: {format_percent(value)}%" for rate, value in points.items())
        print_text(f"{title} {values}", console)
    _print_breakdown(results.breakdown, console)
    _print_warnings(results.warnings, console)


def print_comparison(comparison: DetectorComparison, console: Console) -> None:
    """Print the sections of the primary condition. The exports have the other conditions."""
    for section in comparison.sections:
        if section.condition == comparison.primary_sections[0].condition:
            print_tables(build_section_tables(section), console)
    print_tables(build_group_tables(comparison.groups), console)
    _print_summary(describe_differences(comparison), console)
    _print_warnings(comparison.warnings, console)


def _print_breakdown(results: EvaluationResults, console: Console) -> None:
    for test_set, conditions in results.test_sets.items():
        primary_condition, primary_result = next(iter(conditions.items()))
        print_tables([build_error_table(results, test_set, primary_condition)], console)
        if len(conditions) > 1:
            print_tables([build_robustness_table(test_set, conditions)], console)
        for condition, result in conditions.items():
            for attack, reason in result.not_evaluated.items():
                if result is primary_result or attack not in primary_result.not_evaluated:
                    print_text(f"Not evaluated: {attack} ({condition}): {reason}", console, "yellow")
    print_tables(build_evidence_tables(results), console)
    for test_set, attack_potential in results.attack_potential.items():
        print_tables([build_detector_error_table(test_set, attack_potential)], console)
    print_tables([*build_group_tables({"": results.groups}), *build_validation_tables(results)], console)
    for name, reason in results.not_evaluated.items():
        print_text(f"Not evaluated: {name}: {reason}", console, "yellow")


def _print_summary(sentences: Iterable[str], console: Console) -> None:
    console.print()
    for sentence in sentences:
        print_text(sentence, console, "bold")


def _print_warnings(warnings: Iterable[str], console: Console) -> None:
    for warning in warnings:
        print_text(warning, console, "yellow", soft_wrap=True)
