"""The columns that every table of error rates shares."""

from collections.abc import Mapping, Sequence

from grl_framework.metrics.detection import OPERATING_POINT_RATES, DetectionMetrics
from grl_framework.metrics.error_rates import ThresholdErrorRates
from grl_framework.reporting.formatting import format_condition
from grl_framework.reporting.tables import Cell, MetricCell, MetricUnit, ReportTable

MEAN_LABEL = "Mean of attacks"
_METRIC_TITLES = (  # in the order of the metric vector
    "D-EER",
    "AUC",
    *(f"APCER at BPCER {rate:.0%}" for rate in OPERATING_POINT_RATES),
    *(f"BPCER at APCER {rate:.0%}" for rate in OPERATING_POINT_RATES),
)


def build_metric_cells(
    metrics: DetectionMetrics,
    *,
    low: DetectionMetrics | None = None,
    high: DetectionMetrics | None = None,
    std: DetectionMetrics | None = None,
    is_difference: bool = False,
) -> dict[str, Cell]:
    """Return a cell per metric, by column title, with the interval `low` to `high` or with `std`."""
    rate_unit = MetricUnit.POINTS if is_difference else MetricUnit.PERCENT
    auc_unit = MetricUnit.AUC_DIFFERENCE if is_difference else MetricUnit.AUC
    return {
        title: MetricCell(
            value=metrics.to_vector()[index],
            unit=auc_unit if title == "AUC" else rate_unit,
            interval=(low.to_vector()[index], high.to_vector()[index]) if low and high else None,
            std=std.to_vector()[index] if std else None,
        )
        for index, title in enumerate(_METRIC_TITLES)
    }


def build_threshold_cells(rates: ThresholdErrorRates | None) -> dict[str, Cell]:
    """Return the cells of the error rates at the threshold, or none without a threshold."""
    if rates is None:
        return {}
    return {"APCER at threshold": MetricCell(rates.apcer), "BPCER at threshold": MetricCell(rates.bpcer)}


def build_condition_table(
    kind: str,
    title: str,
    location: tuple[str, str],
    note: str,
    rows: Sequence[Mapping[str, Cell]],
    terminal_columns: Sequence[str],
) -> ReportTable:
    """Return a table whose title and CSV columns name `location`, which is (test set, condition)."""
    test_set, condition = location
    title = f"{title}: {test_set}, {format_condition(condition)}"
    return ReportTable(
        kind, title, note, rows, {"Test set": test_set, "Condition": condition}, terminal_columns
    )
