"""Tables of attack potential, and of detector errors on successful morphs."""

from collections.abc import Iterator, Mapping

from attrs import evolve

from grl_framework.evaluation.attack_potential.detector_errors import AttackPotentialResult
from grl_framework.evaluation.attack_potential.metrics import AttackPotential, MatchRates
from grl_framework.reporting.tables import Cell, MetricCell, ReportTable

_TERMINAL_COLUMNS = ("Attack", "Recogniser", "MMPMR", "D-EER", "Fooling", "Their D-EER", "Their APCER")


def build_attack_potential_tables(potential: AttackPotential) -> Iterator[ReportTable]:
    """Yield the match rates per attack and recogniser, and the MAP matrix."""
    rows = [
        {
            "Attack": attack,
            "Recogniser": name,
            "Morphs": metrics.morph_count,
            **_build_match_rate_cells(rates),
        }
        for attack, metrics in potential.named_metrics
        for name, rates in metrics.rates.items()
    ]
    title = "Morphs that pass for every contributor, in %"
    yield ReportTable("rates", title, _describe_operating_points(potential), rows)
    yield _build_map_table(potential)


def build_detector_error_table(test_set: str, result: AttackPotentialResult) -> ReportTable:
    """Return the match rates beside the detector's errors on all morphs and on the successful ones."""
    potential = result.attack_potential
    rows: list[dict[str, Cell]] = []
    for (attack, metrics), on_all, on_successful in zip(
        potential.named_metrics, result.errors_on_all, result.errors_on_successful, strict=True
    ):
        error_cells: dict[str, Cell] = {
            "D-EER": _build_optional_cell(on_all.eer),
            "Fooling": on_successful.morph_count,
            "Their D-EER": _build_optional_cell(on_successful.eer),
            "Their APCER": _build_optional_cell(on_successful.apcer),
        }
        for recogniser, rates in metrics.rates.items():
            name_cells = {"Attack": attack, "Recogniser": recogniser if len(metrics.rates) > 1 else None}
            rows.append(
                {**name_cells, "Morphs": metrics.morph_count, **_build_match_rate_cells(rates), **error_cells}
            )
            error_cells = {}  # they cover all recognisers, so only the first row shows them
    note = (
        "Rates in %. MMPMR is the fraction of morphs that a recogniser matches with other photos of both "
        "contributors. Fooling counts the morphs that any recogniser matches; their D-EER and their APCER at "
        "the threshold are the detector's errors on those morphs."
    )
    note = " ".join([note, _describe_operating_points(potential), *potential.warnings])
    title = f"Attack potential: {test_set}"
    return ReportTable("attack_potential", title, note, rows, terminal_columns=_TERMINAL_COLUMNS)


def build_detector_error_tables(results: Mapping[str, AttackPotentialResult]) -> Iterator[ReportTable]:
    """Yield `build_detector_error_table` and the MAP matrix of each test set."""
    for test_set, result in results.items():
        yield build_detector_error_table(test_set, result)
        if result.attack_potential.pooled.map_counts.size > 1:  # a single entry equals the MMPMR
            table = _build_map_table(result.attack_potential)
            yield evolve(table, title=f"{table.title}: {test_set}")


def _build_map_table(potential: AttackPotential) -> ReportTable:
    rows: list[dict[str, Cell]] = [
        {
            "Attack": attack,
            "r": probe_count,
            **{
                f"c = {recogniser_count}": MetricCell(count / metrics.morph_count)
                for recogniser_count, count in enumerate(counts, 1)
            },
        }
        for attack, metrics in potential.named_metrics
        for probe_count, counts in enumerate(metrics.map_counts.tolist(), 1)
    ]
    note = "The morphs for which at least c recognisers each match at least r probes of every contributor."
    return ReportTable("map", "Morphing attack potential (MAP), in %", note, rows)


def _build_match_rate_cells(rates: MatchRates) -> dict[str, Cell]:
    return {
        "MMPMR": MetricCell(rates.mmpmr),
        "ProdAvg": MetricCell(rates.prodavg_mmpmr),
        "RMMR": _build_optional_cell(rates.rmmr),
    }


def _describe_operating_points(potential: AttackPotential) -> str:
    return " ".join(
        f"{name} matches at a {point.describe()}." for name, point in potential.operating_points.items()
    )


def _build_optional_cell(rate: float | None) -> MetricCell | None:
    return None if rate is None else MetricCell(rate)
