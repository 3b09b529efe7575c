"""A study's results in the terminal."""

from collections.abc import Sequence

from rich.console import Console

from grl_framework.cli.output.tables import print_tables
from grl_framework.reporting.formatting import format_condition
from grl_framework.reporting.tables import Cell, MetricCell, MetricUnit, ReportTable
from grl_framework.runs.study_table import MEAN_OF_ATTACKS, StudyRow

_TABLE_NOTE = "Error rates in %. Means over attacks and seeds, ± the spread over seeds."


def print_study(rows: Sequence[StudyRow], console: Console) -> None:
    tables: dict[str, list[dict[str, Cell]]] = {}
    for row in rows:
        if row.attack == MEAN_OF_ATTACKS:
            tables.setdefault(f"{row.test_set}, {format_condition(row.condition)}", []).append(
                {
                    "Variant": row.variant,
                    "Seeds": row.seeds,
                    "D-EER": MetricCell(row.eer, std=row.eer_spread),
                    "AUC": MetricCell(row.auc, MetricUnit.AUC, std=row.auc_spread),
                    "APCER at BPCER 5%": MetricCell(row.apcer_at_bpcer_5, std=row.apcer_at_bpcer_5_spread),
                    "BPCER at APCER 5%": MetricCell(row.bpcer_at_apcer_5, std=row.bpcer_at_apcer_5_spread),
                }
            )
    print_tables(
        (ReportTable("study", title, _TABLE_NOTE, table) for title, table in tables.items()), console
    )
