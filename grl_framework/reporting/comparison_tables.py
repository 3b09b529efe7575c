"""Tables that compare detectors."""

from collections.abc import Iterator

from grl_framework.evaluation.attack_potential.metrics import POOLED_LABEL
from grl_framework.evaluation.comparison import ComparisonSection
from grl_framework.reporting.metric_cells import (
    MEAN_LABEL,
    build_condition_table,
    build_metric_cells,
    build_threshold_cells,
)
from grl_framework.reporting.tables import Cell, MetricCell, ReportTable

_TERMINAL_COLUMNS = ("Attack", "Detector", "D-EER", "APCER at BPCER 5%", "BPCER at APCER 5%")


def build_section_tables(section: ComparisonSection) -> Iterator[ReportTable]:
    """Yield each detector's error rates and, for two or more, their differences from the baseline."""
    attacks = list(section.attacks.items())
    if len(attacks) != 1:
        aggregates = (MEAN_LABEL, section.mean), (POOLED_LABEL, section.pooled)
        attacks += [(label, entries) for label, entries in aggregates if entries]
    error_rows: list[dict[str, Cell]] = []
    difference_rows: list[dict[str, Cell]] = []
    for attack, entries in attacks:
        for name, entry in entries.items():
            name_cells: dict[str, Cell] = {"Attack": attack, "Detector": name}
            cells = build_metric_cells(entry.metrics, std=entry.std) | build_threshold_cells(
                entry.at_threshold
            )
            if not entry.std:
                cells["D-EER"] = MetricCell(entry.metrics.eer, interval=entry.eer_interval)
            error_rows.append(name_cells | cells)
            if difference := entry.difference:
                cells = build_metric_cells(
                    difference.value, low=difference.low, high=difference.high, is_difference=True
                )
                difference_rows.append(name_cells | cells)

    counts, seed_counts = section.scored_counts, sorted(set(map(len, section.detectors.values())))
    note = f"Rates in %, on {counts['bona_fide']} bona fide photos and {counts['morph']} morphs."
    if section.excluded_count:
        note += f" Left out, as not every detector scored them: {section.excluded_count} photos."
    if seed_counts[-1] > 1:
        note += f" Means over {' or '.join(map(str, seed_counts))} seeds, ± their standard deviation."
    if seed_counts[0] == 1:
        note += f" 95% intervals, in brackets, resample {section.resampling_unit}."
    location = section.test_set, section.condition
    yield build_condition_table("errors", "Error rates", location, note, error_rows, _TERMINAL_COLUMNS)
    if difference_rows:
        note = (
            "Rates in percentage points, where below 0 is better. Paired 95% intervals, in brackets, "
            f"resample {section.resampling_unit} and {'include' if seed_counts[-1] > 1 else 'exclude'} "
            "the variance over training seeds."
        )
        title = f"Differences from {next(iter(section.detectors))}"
        yield build_condition_table("differences", title, location, note, difference_rows, _TERMINAL_COLUMNS)
