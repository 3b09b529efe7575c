"""Tables of error rates per group."""

import math
from collections.abc import Iterator, Mapping, Sequence

from grl_framework.evaluation.statistics.groups import GroupBreakdown, is_measured_skin_tone
from grl_framework.faces.skin_tone import SKIN_TONE_CAPTION
from grl_framework.metrics.threshold import UncalibratedThreshold
from grl_framework.reporting.tables import Cell, MetricCell, MetricUnit, ReportTable


def build_group_tables(detectors: Mapping[str, Sequence[GroupBreakdown]]) -> Iterator[ReportTable]:
    """Yield a table per test set and column. `detectors` is keyed by name, or by "" for a single one."""
    tables: dict[tuple[str, str], dict[str, GroupBreakdown]] = {}
    for name, detector_breakdowns in detectors.items():
        for breakdown in detector_breakdowns:
            tables.setdefault((breakdown.test_set, breakdown.column), {})[name] = breakdown
    for (test_set, column), breakdowns in tables.items():
        rows = [
            {"Detector": name or None, **row}
            for name, breakdown in breakdowns.items()
            for row in _build_group_rows(breakdown)
        ]
        thresholds = [breakdown.threshold for breakdown in breakdowns.values()]
        origins = dict.fromkeys(
            threshold.origin for threshold in thresholds if isinstance(threshold, UncalibratedThreshold)
        )
        threshold_text = f"the {thresholds[0].describe()}"
        if len(thresholds) > 1:
            threshold_text = f"a detector's threshold ({'; '.join(origins)})"
        note = (
            "Bona fide photos flagged (BPCER) and morphs missed (APCER) in %, with 95% intervals. "
            "The worst ratio is the highest rate over the lowest, and shows a gap if its interval "
            f"starts above 1. All groups share {threshold_text}."
        )
        if is_measured_skin_tone(column, next(iter(breakdowns.values())).groups):
            note += f" {SKIN_TONE_CAPTION}"
        csv_metadata = {"Test set": test_set, "Column": column}
        yield ReportTable("groups", f"{test_set}, by {column}", note, rows, csv_metadata)


def _build_group_rows(breakdown: GroupBreakdown) -> Iterator[dict[str, Cell]]:
    for name, group in breakdown.groups.items():
        row: dict[str, Cell] = {"Group": name}
        for kind, count_title in (("bpcer", "Bona fide"), ("apcer", "Morphs")):
            rate = group.rates.get(kind)
            row[count_title] = rate.sample_count if rate else 0
            row[kind.upper()] = MetricCell(rate.value, interval=rate.compute_interval()) if rate else None
        yield row | {"Not scored": group.unscored_count or None}
    ratio_cells: dict[str, Cell] = {
        kind.upper(): MetricCell(
            ratio.value or math.inf, MetricUnit.RATIO, (ratio.low, ratio.high or math.inf)
        )
        for kind in ("bpcer", "apcer")
        if (ratio := breakdown.compute_worst_ratio(kind))
    }
    if ratio_cells:
        yield {"Group": "Worst ratio", **ratio_cells}
