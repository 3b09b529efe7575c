"""A detector's errors on all morphs, and on those that a recogniser matches with both contributors."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from attrs import frozen

from grl_framework.evaluation.attack_potential.metrics import AttackPotential
from grl_framework.evaluation.scores.table import ScoredPhoto
from grl_framework.metrics.detection import compute_metrics
from grl_framework.metrics.error_rates import ThresholdErrorRates
from grl_framework.metrics.threshold import AnyThreshold
from grl_framework.plugin import Label
from grl_framework.plugin.attack_names import UNNAMED_ATTACK


@frozen
class DetectorErrorRates:
    """Error rates of a subset of a test set's morphs against all its bona fide photos, as fractions."""

    morph_count: int
    eer: float | None  # None without a morph
    apcer: float | None  # None without a morph or a threshold

    @classmethod
    def from_scores(
        cls, morph_scores: Sequence[float], bona_fide_scores: Sequence[float], threshold: AnyThreshold | None
    ) -> Self:
        """Compute the rates from the scores of each class. A higher score means morph."""
        if not (morph_scores and bona_fide_scores):
            return cls(len(morph_scores), None, None)
        class_scores = np.array(bona_fide_scores), np.array(morph_scores)
        apcer = ThresholdErrorRates.from_scores(threshold.value, *class_scores).apcer if threshold else None
        return cls(len(morph_scores), compute_metrics(*class_scores).eer, apcer)

    def to_json(self) -> dict[str, Any]:
        return {"morphs": self.morph_count, "eer": self.eer, "apcer": self.apcer}


@frozen(eq=False)
class AttackPotentialResult:
    """Both `errors_on_*` fields have one entry for each of `attack_potential.named_metrics`."""

    attack_potential: AttackPotential
    errors_on_all: Sequence[DetectorErrorRates]  # on the morphs that have probes
    errors_on_successful: Sequence[DetectorErrorRates]

    @classmethod
    def from_rows(
        cls, attack_potential: AttackPotential, rows: Sequence[ScoredPhoto], threshold: AnyThreshold | None
    ) -> Self:
        """Build from the `rows` of one test set under the original condition."""
        scored_samples = [(row.sample, row.score) for row in rows if row.score is not None]
        bona_fide_scores = [score for sample, score in scored_samples if sample.label == Label.BONA_FIDE]
        errors_on_all, errors_on_successful = [], []
        for attack, metrics in attack_potential.named_metrics:
            scores_and_successes = [
                (score, attack_potential.is_successful_attack[str(sample.path)])
                for sample, score in scored_samples
                if str(sample.path) in attack_potential.is_successful_attack
                and (metrics is attack_potential.pooled or (sample.attack or UNNAMED_ATTACK) == attack)
            ]
            successful_scores = [score for score, is_successful in scores_and_successes if is_successful]
            errors_on_all.append(
                DetectorErrorRates.from_scores(
                    [score for score, _ in scores_and_successes], bona_fide_scores, threshold
                )
            )
            errors_on_successful.append(
                DetectorErrorRates.from_scores(successful_scores, bona_fide_scores, threshold)
            )
        return cls(attack_potential, errors_on_all, errors_on_successful)

    def to_json(self) -> dict[str, Any]:
        record = self.attack_potential.to_json()
        error_records = [
            {"errors": on_all.to_json(), "errors_on_fooling": on_successful.to_json()}
            for on_all, on_successful in zip(self.errors_on_all, self.errors_on_successful, strict=True)
        ]
        for attack_record, error_record in zip(record["attacks"].values(), error_records, strict=False):
            attack_record |= error_record
        return record | error_records[-1]
