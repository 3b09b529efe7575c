"""Result types, and their JSON form in `metrics.json`. All rates are fractions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import asdict, field, frozen

from grl_framework.evaluation.attack_potential.detector_errors import AttackPotentialResult
from grl_framework.evaluation.metrics_file import METRICS_FORMAT_VERSION
from grl_framework.evaluation.statistics.groups import GroupBreakdown, GroupErrorRate
from grl_framework.evaluation.statistics.intervals import Interval
from grl_framework.metrics.detection import DetectionMetrics
from grl_framework.metrics.error_rates import ThresholdErrorRates
from grl_framework.metrics.roc import Array
from grl_framework.metrics.threshold import AnyThreshold


@frozen
class DetectorInfo:
    """The identity of the detector that produced a set of scores."""

    name: str  # its path or name
    sha256: str = ""
    variant: str = ""  # in a study

    def to_json(self) -> dict[str, Any]:
        return {
            "detector": {"name": self.name, "sha256": self.sha256 or None},
            "variant": self.variant or None,
        }


@frozen
class AttackResult:
    """The metrics of a set of morphs against their bona fide photos."""

    bona_fide_scores: Array = field(eq=False, repr=False)
    morph_scores: Array = field(eq=False, repr=False)
    metrics: DetectionMetrics
    at_threshold: ThresholdErrorRates | None
    unscored: Mapping[str, Mapping[str, int]]  # by class, then status
    unscored_as_flagged: DetectionMetrics
    unscored_as_flagged_at_threshold: ThresholdErrorRates | None
    low: DetectionMetrics | None = None  # the bounds of each metric's 95% interval
    high: DetectionMetrics | None = None

    @property
    def eer_interval(self) -> Interval | None:
        return (self.low.eer, self.high.eer) if self.low and self.high else None

    def to_json(self) -> dict[str, Any]:
        return {
            **serialise_with_intervals(self.metrics, self.low, self.high),
            "scored": {"bona_fide": len(self.bona_fide_scores), "morph": len(self.morph_scores)},
            "at_threshold": _serialise_optional(self.at_threshold),
            "unscored": self.unscored,
            "unscored_as_flagged": {
                **self.unscored_as_flagged.to_json(),
                "at_threshold": _serialise_optional(self.unscored_as_flagged_at_threshold),
            },
        }


@frozen
class ConditionResult:
    """The results of one test set under one condition."""

    attacks: Mapping[str, AttackResult]  # never empty
    pooled: AttackResult | None  # None under the matched condition, whose bona fide rows differ by attack
    mean_eer_interval: Interval | None
    resampling_unit: str  # "people", "photos", "people and photos" or "nothing"
    unscored: Mapping[str, Mapping[str, int]]  # by class, then status
    not_evaluated: Mapping[str, str]  # attack → reason

    @property
    def mean_eer(self) -> float:
        return float(np.mean([attack.metrics.eer for attack in self.attacks.values()]))

    @property
    def worst_attack(self) -> str:
        return max(self.attacks, key=lambda name: self.attacks[name].metrics.eer)

    @property
    def unscored_count(self) -> int:
        return sum(sum(statuses.values()) for statuses in self.unscored.values())

    @property
    def mean_eer_unscored_as_flagged(self) -> float:
        return float(np.mean([attack.unscored_as_flagged.eer for attack in self.attacks.values()]))

    def to_json(self) -> dict[str, Any]:
        return {
            "mean_eer": self.mean_eer,
            "mean_eer_interval": list(self.mean_eer_interval) if self.mean_eer_interval else None,
            "mean_eer_unscored_as_flagged": self.mean_eer_unscored_as_flagged,
            "worst_attack": self.worst_attack,
            "resampled": self.resampling_unit,
            "unscored": self.unscored,
            "pooled": self.pooled.to_json() if self.pooled else None,
            "attacks": {name: attack.to_json() for name, attack in self.attacks.items()},
            "not_evaluated": dict(self.not_evaluated),
        }


@frozen
class PairEvidenceResults:
    """The additional results of a pair list."""

    by_evidence: Mapping[str, Mapping[str, ConditionResult]]  # by kind of evidence, then condition
    different_person_counts: Mapping[str, int]  # pairs with that decision, by class, on the original photos
    same_photo_count: int  # pairs whose reference is a copy of the document

    def to_json(self) -> dict[str, Any]:
        evidence_results = {
            kind: {condition: result.to_json() for condition, result in conditions.items()}
            for kind, conditions in self.by_evidence.items()
        }
        return {
            "evidence_alone": evidence_results,
            "different_person": dict(self.different_person_counts),
            "same_photo": self.same_photo_count,
        }


@frozen
class EvaluationResults:
    """The results of one detector on all test sets."""

    test_sets: Mapping[str, Mapping[str, ConditionResult]]  # by test set, then condition
    not_evaluated: Mapping[str, str]  # test set, or "test set (condition)" → reason
    threshold: AnyThreshold | None = None
    detector_info: DetectorInfo | None = None
    groups: Sequence[GroupBreakdown] = ()
    attack_potential: Mapping[str, AttackPotentialResult] = field(factory=dict)  # by test set
    attack_potential_errors: Mapping[str, str] = field(factory=dict)  # test set → reason
    pairs: PairEvidenceResults | None = None  # set if the rows are pairs
    validation: Mapping[str, GroupErrorRate] = field(factory=dict)  # BPCER at the threshold, by training set

    def to_json(self) -> dict[str, Any]:
        attack_potential = {name: result.to_json() for name, result in self.attack_potential.items()}
        validation = {
            name: {
                "bpcer": rate.value,
                "bpcer_interval": rate.compute_interval(),
                "scored": rate.sample_count,
            }
            for name, rate in self.validation.items()
        }
        return {
            "format_version": METRICS_FORMAT_VERSION,
            **(self.detector_info.to_json() if self.detector_info else {}),
            "threshold": _serialise_optional(self.threshold),
            "test_sets": {
                name: {condition: result.to_json() for condition, result in conditions.items()}
                for name, conditions in self.test_sets.items()
            },
            "not_evaluated": dict(self.not_evaluated),
            **({"groups": [breakdown.to_json() for breakdown in self.groups]} if self.groups else {}),
            **({"attack_potential": attack_potential} if attack_potential else {}),
            **({"pairs": self.pairs.to_json()} if self.pairs else {}),
            **({"validation": validation} if validation else {}),
        }


def serialise_with_intervals(
    metrics: DetectionMetrics, low: DetectionMetrics | None, high: DetectionMetrics | None
) -> dict[str, Any]:
    """Return `metrics` as JSON, with a key `NAME_interval` for each metric that is null without bounds."""
    record = metrics.to_json()
    if low is None or high is None:
        return record | {f"{name}_interval": None for name in record}
    lows, highs = low.to_json(), high.to_json()
    return record | {f"{name}_interval": _zip_interval_bounds(lows[name], highs[name]) for name in record}


def _zip_interval_bounds(low: Any, high: Any) -> Any:
    return {rate: [low[rate], high[rate]] for rate in low} if isinstance(low, dict) else [low, high]


def _serialise_optional(value: ThresholdErrorRates | AnyThreshold | None) -> dict[str, Any] | None:
    return None if value is None else asdict(value)
