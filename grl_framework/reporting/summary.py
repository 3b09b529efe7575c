"""Sentences that summarise an evaluation or a comparison."""

from collections.abc import Iterator

from grl_framework.evaluation.comparison import DetectorComparison
from grl_framework.evaluation.results import EvaluationResults
from grl_framework.evaluation.worst_case import find_worst_cases
from grl_framework.recipe.conditions import MATCHED_CONDITION
from grl_framework.reporting.formatting import format_percent, format_percent_interval

_WORST_CASE_TITLES = {
    "eer": "Worst D-EER",
    "apcer": "Most morphs missed at the threshold",
    "bpcer": "Most bona fide photos flagged or not scored",
}


def describe_worst_cases(results: EvaluationResults) -> Iterator[str]:
    """Yield a sentence for each result of `find_worst_cases`."""
    for kind, case in find_worst_cases(results).items():
        interval = f" (95% interval {format_percent_interval(case.interval)})" if case.interval else ""
        location = f"test set {case.test_set}, condition {case.condition}"
        if kind != "bpcer" or case.condition == MATCHED_CONDITION:  # else attacks share the bona fide photos
            location = f"attack {case.attack}, {location}"
        yield f"{_WORST_CASE_TITLES[kind]}: {format_percent(case.value)}%{interval}, on {location}."


def describe_differences(comparison: DetectorComparison) -> Iterator[str]:
    """Yield a sentence that compares each detector's pooled D-EER with the baseline's."""
    for section in comparison.primary_sections:
        (baseline, baseline_entry), *entries = (section.pooled or {}).items()
        is_partial = len(comparison.primary_sections) > 1 or len(section.detectors) < len(
            comparison.detectors
        )
        scope = f" on {section.test_set}" if is_partial else ""
        for name, entry in entries:
            interval = entry.difference.eer_interval if entry.difference else None
            if interval is None:
                conclusion = f"There are too few people to compare {name} with {baseline}"
            elif interval[0] <= 0 <= interval[1]:
                conclusion = f"These results do not show that {name} differs from {baseline}"
            else:
                conclusion = f"{name} is {'better' if interval[1] < 0 else 'worse'} than {baseline}"
            details = (
                f"pooled D-EER {format_percent(entry.metrics.eer)}% "
                f"against {format_percent(baseline_entry.metrics.eer)}%"
            )
            if interval:
                low, high = interval
                details += f" (95% interval of the difference: {100 * low:+.2f} to {100 * high:+.2f})"
            yield f"{conclusion}{scope}: {details}."
