"""Tables of one detector's results. The terminal, the HTML report and the exports all show these."""

from collections.abc import Iterator, Mapping

from grl_framework.evaluation.attack_potential.metrics import POOLED_LABEL
from grl_framework.evaluation.results import ConditionResult, EvaluationResults
from grl_framework.reporting.formatting import format_condition, format_percent, format_unscored_counts
from grl_framework.reporting.metric_cells import (
    MEAN_LABEL,
    build_condition_table,
    build_metric_cells,
    build_threshold_cells,
)
from grl_framework.reporting.tables import Cell, MetricCell, ReportTable

_TERMINAL_COLUMNS = ("Attack", "Morphs", "D-EER", "AUC", "APCER at BPCER 5%", "APCER at threshold")


def build_error_table(results: EvaluationResults, test_set: str, condition: str) -> ReportTable:
    """Return the metrics of each attack in one test set under one condition, with their pool and mean."""
    result = results.test_sets[test_set][condition]
    has_several_attacks = len(result.attacks) > 1
    attacks = list(result.attacks.items())
    if result.pooled and has_several_attacks:
        attacks.append((POOLED_LABEL, result.pooled))
    rows: list[dict[str, Cell]] = [
        {
            "Attack": name,
            "Morphs": len(attack.morph_scores),
            **build_metric_cells(attack.metrics, low=attack.low, high=attack.high),
            **build_threshold_cells(attack.at_threshold),
        }
        for name, attack in attacks
    ]
    if has_several_attacks:
        mean_cell = MetricCell(result.mean_eer, interval=result.mean_eer_interval)
        rows.append({"Attack": MEAN_LABEL, "D-EER": mean_cell})
    note = " ".join(_describe_samples(result, "pairs" if results.pairs else "photos"))
    return build_condition_table(
        "errors", "Error rates", (test_set, condition), note, rows, _TERMINAL_COLUMNS
    )


def build_robustness_table(test_set: str, conditions: Mapping[str, ConditionResult]) -> ReportTable:
    """Return one row for each condition of a test set."""
    rows: list[dict[str, Cell]] = [
        {
            "Condition": format_condition(condition),
            "Mean D-EER": MetricCell(result.mean_eer, interval=result.mean_eer_interval),
            "Worst D-EER": MetricCell(result.attacks[result.worst_attack].metrics.eer),
            **build_threshold_cells(result.pooled.at_threshold if result.pooled else None),
            "Not scored": result.unscored_count,
        }
        for condition, result in conditions.items()
    ]
    note = "Rates in %. The mean and the worst are over attacks; any other column pools them."
    if "print_scan_simulated" in conditions:
        note += " Print and scan is simulated: no photo was printed, and real prints may give other results."
    terminal_columns = ("Condition", "Mean D-EER", "Worst D-EER", "Not scored")
    return ReportTable("robustness", f"Robustness: {test_set}", note, rows, {}, terminal_columns)


def build_evidence_tables(results: EvaluationResults) -> Iterator[ReportTable]:
    """Yield, for an evaluation of pairs, the D-EER of the fused score and of each kind of evidence."""
    if not (pairs := results.pairs):
        return
    for test_set, conditions in results.test_sets.items():
        results_by_title = {"Fused": conditions}
        results_by_title |= {kind.capitalize(): evidence for kind, evidence in pairs.by_evidence.items()}
        rows: list[dict[str, Cell]] = [
            {"Condition": format_condition(condition), "Attack": name}
            | {
                title: MetricCell(attack.metrics.eer, interval=attack.eer_interval)
                for title, evidence in results_by_title.items()
                if (attack := evidence[condition].attacks.get(name))
            }
            for condition, result in conditions.items()
            for name in result.attacks
        ]
        counts = pairs.different_person_counts
        note = (
            "D-EER in %, with 95% intervals. Network uses the document alone. Identity is the fitted "
            "comparison of the two embeddings, and Distance is their Euclidean distance. "
            "Conditions change the document only. "
            f"{counts['bona_fide']} bona fide pairs and {counts['morph']} with a morph were reported as "
            "different_person; every metric counts them by their score."
        )
        if pairs.same_photo_count:
            note += f" In {pairs.same_photo_count} pairs the reference is a copy of the document."
        yield ReportTable("evidence", f"{test_set}: each kind of evidence", note, rows)


def build_validation_tables(results: EvaluationResults) -> Iterator[ReportTable]:
    """Yield, for a run, the BPCER at the threshold on each training set's validation photos."""
    rows: list[dict[str, Cell]] = [
        {
            "Training set": name,
            "Bona fide": rate.sample_count,
            "BPCER": MetricCell(rate.value, interval=rate.compute_interval()),
        }
        for name, rate in results.validation.items()
    ]
    if rows:
        note = "BPCER in %, with 95% intervals. Validation photos set the threshold, so this is not a test."
        yield ReportTable("validation", "Validation photos flagged at the threshold", note, rows)


def _describe_samples(result: ConditionResult, noun: str) -> Iterator[str]:
    """Yield the sentences of the note under an error table. `noun` is "photos" or "pairs"."""
    pooled = result.pooled
    if pooled:
        rates = pooled.at_threshold
        flagged = f"; the threshold flags {format_percent(rates.bpcer)}% (BPCER)" if rates else ""
        yield f"Bona fide {noun}: {len(pooled.bona_fide_scores)}{flagged}."
    yield f"Rates in %; 95% intervals, in brackets, resample {result.resampling_unit}."
    if result.unscored_count:
        yield f"Not scored: {format_unscored_counts(result.unscored)}."
        yield f"Counted as flagged, the mean D-EER is {format_percent(result.mean_eer_unscored_as_flagged)}%."
        if pooled and (rates := pooled.unscored_as_flagged_at_threshold):
            yield (
                f"The threshold then gives an APCER of {format_percent(rates.apcer)}% "
                f"and a BPCER of {format_percent(rates.bpcer)}%."
            )
