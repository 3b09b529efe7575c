"""Compares detectors on the photos that all of them scored."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, fields_dict, frozen

from grl_framework.errors import GrlError
from grl_framework.evaluation.metrics_file import METRICS_FORMAT_VERSION
from grl_framework.evaluation.scores.join import JoinedScores, join_score_sources
from grl_framework.evaluation.scores.polarity import list_polarity_warnings
from grl_framework.evaluation.scores.sources import ScoreSource
from grl_framework.evaluation.scores.table import ScoreColumns
from grl_framework.evaluation.statistics.differences import DetectorMetrics, RunScores, compare_scores
from grl_framework.evaluation.statistics.groups import GroupBreakdown, compute_group_breakdowns
from grl_framework.evaluation.statistics.resampling_units import get_resampling_unit
from grl_framework.evaluation.summarise import select_attack_rows
from grl_framework.metrics.roc import Array
from grl_framework.recipe.conditions import MATCHED_CONDITION, ORIGINAL_CONDITION

ALL_TEST_SETS = "all test sets"

type MetricsByDetector = Mapping[str, DetectorMetrics]
type _NamedSources = Sequence[tuple[str, ScoreSource]]  # (detector name, run), by source index


@frozen(eq=False)
class ComparisonSection:
    """One test set under one condition. The first of `detectors` is the baseline."""

    test_set: str
    condition: str
    columns: ScoreColumns
    detectors: Mapping[str, Sequence[RunScores]]
    excluded_count: int
    attacks: Mapping[str, MetricsByDetector]
    mean: MetricsByDetector | None  # over attacks
    pooled: MetricsByDetector | None  # None under the matched condition

    @property
    def resampling_unit(self) -> str:
        return get_resampling_unit(self.columns, self.columns.row_indices)

    @property
    def scored_counts(self) -> dict[str, int]:
        morph_count = int(self.columns.is_morph.sum())
        return {"bona_fide": len(self.columns.is_morph) - morph_count, "morph": morph_count}

    def to_json(self) -> dict[str, Any]:
        def serialise_entries(entries: MetricsByDetector | None) -> dict[str, Any] | None:
            return None if entries is None else {name: entry.to_json() for name, entry in entries.items()}

        return {
            "test_set": self.test_set,
            "condition": self.condition,
            "baseline": next(iter(self.detectors)),
            "scored": self.scored_counts,
            "left_out": self.excluded_count,
            "resampled": self.resampling_unit,
            "pooled": serialise_entries(self.pooled),
            "mean": serialise_entries(self.mean),
            "attacks": {name: serialise_entries(entries) for name, entries in self.attacks.items()},
        }


@frozen(eq=False)
class DetectorComparison:
    """The output of `compare_detectors`."""

    detectors: Mapping[str, Sequence[ScoreSource]]
    sections: Sequence[ComparisonSection]
    # The summarised sections: one that pools the test sets of all runs, or else one per test set.
    primary_sections: Sequence[ComparisonSection]
    groups: Mapping[str, Sequence[GroupBreakdown]]  # by detector, or by detector and run
    warnings: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        section, record = self.primary_sections[0], {}
        if len(self.detectors) == 2 and section.pooled:
            _, entry = section.pooled.values()
            difference = entry.to_json()["difference"]
            record = {
                "eer_difference": difference["eer"],
                "eer_difference_interval": difference["eer_interval"],
            }
        return record | {
            "format_version": METRICS_FORMAT_VERSION,
            "covers": {"test_set": section.test_set, "condition": section.condition},
            "detectors": {
                name: [{"scores": str(source.path), **source.detector_info.to_json()} for source in sources]
                for name, sources in self.detectors.items()
            },
            "comparisons": [section.to_json() for section in self.sections],
            "groups": {
                name: [breakdown.to_json() for breakdown in breakdowns]
                for name, breakdowns in self.groups.items()
            },
            "remarks": list(self.warnings),
        }


def compare_detectors(
    detectors: Mapping[str, Sequence[ScoreSource]], group_by: Sequence[str] = ()
) -> DetectorComparison:
    """Compare `detectors`, which have one source per training run. The first is the baseline.

    A source that lacks a test set or condition is omitted from that section. Raises `GrlError` if no two
    detectors scored the same photos.
    """
    sources = [(name, source) for name, runs in detectors.items() for source in runs]
    partitions, join_warnings = join_score_sources([source for _, source in sources])
    warnings = [*(warning for _, source in sources for warning in source.warnings), *join_warnings]
    sections: dict[JoinedScores, ComparisonSection] = {}
    for partition in partitions:
        title = f"{partition.test_set} ({partition.condition})"
        has_enough_detectors = len({sources[index][0] for index in partition.scores}) >= min(
            2, len(detectors)
        )
        attacks, _ = select_attack_rows(
            partition.columns, partition.columns.row_indices, partition.condition == MATCHED_CONDITION
        )
        if not (has_enough_detectors and attacks):
            warnings.append(
                f"{title} is not compared: no two detectors scored the same photos of both classes."
            )
            continue
        sections[partition] = _build_section(partition, sources, attacks)
        absent_paths = [
            str(run.path) for index, (_, run) in enumerate(sources) if index not in partition.scores
        ]
        if absent_paths:
            warnings.append(f"{title} is compared without {', '.join(absent_paths)}, which did not score it.")

    primary_partitions = _select_primary_partitions(list(sections), sources)
    primary_sections = [sections[partition] for partition in primary_partitions]
    all_sections = list(sections.values())
    if len(primary_partitions) > 1 and len(primary_partitions[0].scores) == len(sources):
        primary_sections = [_build_section(_concatenate_partitions(primary_partitions), sources, {})]
        all_sections = [*primary_sections, *all_sections]
    for section in primary_sections:
        for name, entry in (section.pooled or {}).items():
            warnings += list_polarity_warnings(name, entry.metrics.auc, entry.eer_interval)
    groups = _compute_run_breakdowns(primary_partitions, sources, group_by) if group_by else {}
    return DetectorComparison(detectors, all_sections, primary_sections, groups, warnings)


def _select_primary_partitions(
    partitions: Sequence[JoinedScores], sources: _NamedSources
) -> list[JoinedScores]:
    """Return the partitions of one condition, preferring those with every source and the original photos."""
    candidates = [partition for partition in partitions if partition.condition != MATCHED_CONDITION]
    if not candidates:
        examples = "; ".join(f"{run.path} starts with {run.columns.path[0]!r}" for _, run in sources[:3])
        raise GrlError(f"the inputs have no scored photos of both classes in common ({examples})")
    candidates = [
        partition for partition in candidates if len(partition.scores) == len(sources)
    ] or candidates
    conditions = [partition.condition for partition in candidates]
    condition = ORIGINAL_CONDITION if ORIGINAL_CONDITION in conditions else conditions[0]
    return [partition for partition in candidates if partition.condition == condition]


def _build_section(
    partition: JoinedScores, sources: _NamedSources, attacks: Mapping[str, Array]
) -> ComparisonSection:
    """`attacks` has the row indices of each attack, and is empty for a section with pooled metrics only."""
    detectors: dict[str, list[RunScores]] = {}
    for index, scores in partition.scores.items():
        name, source = sources[index]
        threshold = source.threshold.value if source.threshold else None
        detectors.setdefault(name, []).append(RunScores(source.path.parent.name, scores, threshold))
    is_matched, selections = partition.condition == MATCHED_CONDITION, list(attacks.values())
    if not is_matched and len(attacks) != 1:  # a single attack is also the pooled result
        selections.append(partition.columns.row_indices)
    selection_groups = [[index] for index in range(len(selections))]
    if attacks:
        selection_groups.append(list(range(len(attacks))))
    table = compare_scores(partition.columns, detectors, selections, selection_groups)
    return ComparisonSection(
        test_set=partition.test_set,
        condition=partition.condition,
        columns=partition.columns,
        detectors=detectors,
        excluded_count=partition.excluded_count,
        attacks=dict(zip(attacks, table, strict=False)),
        mean=table[-1] if attacks else None,
        pooled=None if is_matched else table[len(selections) - 1],
    )


def _concatenate_partitions(partitions: Sequence[JoinedScores]) -> JoinedScores:
    columns = {
        name: np.concatenate([getattr(partition.columns, name) for partition in partitions])
        for name in fields_dict(ScoreColumns)
        if name != "extras"
    }
    return JoinedScores(
        test_set=ALL_TEST_SETS,
        condition=partitions[0].condition,
        columns=ScoreColumns(**columns, extras={}),
        scores={
            index: np.concatenate([partition.scores[index] for partition in partitions])
            for index in partitions[0].scores
        },
        excluded_count=sum(partition.excluded_count for partition in partitions),
    )


def _compute_run_breakdowns(
    partitions: Sequence[JoinedScores], sources: _NamedSources, group_by: Sequence[str]
) -> dict[str, list[GroupBreakdown]]:
    names = [name for name, _ in sources]
    return {
        name if names.count(name) == 1 else f"{name}/{source.path.parent.name}": [
            breakdown
            for partition in partitions
            if index in partition.scores
            for column in dict.fromkeys(group_by)
            for breakdown in compute_group_breakdowns(
                evolve(partition.columns, score=partition.scores[index]), column, source.threshold
            )
        ]
        for index, (name, source) in enumerate(sources)
    }
