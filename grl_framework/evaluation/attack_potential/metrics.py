"""Rates at which morphs match all their contributors: MMPMR, ProdAvg-MMPMR, RMMR and the MAP matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import asdict, frozen

from grl_framework.evaluation.scores.string_columns import group_rows
from grl_framework.metrics.roc import Array

POOLED_LABEL = "Pooled"


@frozen
class RecogniserOperatingPoint:
    """A recogniser's match threshold and its error rates. Field names are JSON keys."""

    threshold: float
    is_similarity: bool = False
    false_match_rate: float | None = None
    fnmr: float | None = None
    mated_pairs: int | None = None  # on which the FNMR was measured

    def is_match(self, scores: Array) -> Array:
        return np.asarray(scores > self.threshold if self.is_similarity else scores < self.threshold)

    def describe(self) -> str:
        text = f"{'similarity above' if self.is_similarity else 'distance below'} {self.threshold:.4g}"
        if self.false_match_rate:
            text += f", for a false match rate of {100 * self.false_match_rate:g}%"
        if self.fnmr is not None:
            text += f", FNMR {self.fnmr:.2%}" + (f" on {self.mated_pairs} pairs" if self.mated_pairs else "")
        return text


@frozen(eq=False)
class RecogniserScores:
    """One recogniser's scores of morphs against probes."""

    operating_point: RecogniserOperatingPoint
    scores: Array
    attempt_indices: Array  # per score, its index among the attempts


@frozen(eq=False)
class ProbeScores:
    """An attempt is one morph and one of its contributors. Each has a score from every recogniser."""

    morphs: Sequence[str]
    attacks: Sequence[str]  # per morph
    morph_indices: Array  # per attempt
    contributors: Sequence[str]  # per attempt
    recognisers: Mapping[str, RecogniserScores]
    warnings: Sequence[str] = ()


@frozen
class MatchRates:
    """Fractions of morphs. Field names are JSON keys."""

    mmpmr: float
    prodavg_mmpmr: float
    rmmr: float | None


@frozen(eq=False)
class AttackPotentialMetrics:
    """The attack potential of one set of morphs."""

    morph_count: int
    rates: Mapping[str, MatchRates]  # by recogniser
    map_counts: Array  # [r - 1, c - 1]: morphs for which c recognisers match r probes of every contributor

    def to_json(self) -> dict[str, Any]:
        return {
            "morphs": self.morph_count,
            "map_counts": self.map_counts.tolist(),
            "map": (self.map_counts / self.morph_count).tolist(),
            "rates": {name: asdict(rates) for name, rates in self.rates.items()},
        }


@frozen(eq=False)
class AttackPotential:
    """The output of `compute_attack_potential`."""

    operating_points: Mapping[str, RecogniserOperatingPoint]
    attacks: Mapping[str, AttackPotentialMetrics]
    pooled: AttackPotentialMetrics
    is_successful_attack: Mapping[str, bool]  # per morph, whether it counts in MAP[1, 1]
    warnings: Sequence[str]

    @property
    def named_metrics(self) -> list[tuple[str, AttackPotentialMetrics]]:
        """Each attack's metrics, followed by the pooled ones if there are several attacks."""
        pooled = [(POOLED_LABEL, self.pooled)] if len(self.attacks) > 1 else []
        return [*self.attacks.items(), *pooled]

    def to_json(self) -> dict[str, Any]:
        return {
            **self.pooled.to_json(),
            "recognisers": {name: asdict(point) for name, point in self.operating_points.items()},
            "attacks": {name: metrics.to_json() for name, metrics in self.attacks.items()},
            "remarks": list(self.warnings),
        }


def compute_attack_potential(scores: ProbeScores) -> AttackPotential:
    """Return the match rates and the MAP matrix, per attack and pooled."""
    attempt_count, morph_count = len(scores.morph_indices), len(scores.morphs)
    # Shaped (recogniser, morph): the minimum over the morph's contributors.
    min_match_counts, min_probe_counts = np.full((2, len(scores.recognisers), morph_count), np.iinfo(int).max)
    products = np.ones(min_match_counts.shape)
    for index, recogniser in enumerate(scores.recognisers.values()):
        probe_counts = np.bincount(recogniser.attempt_indices, minlength=attempt_count)
        match_counts = np.bincount(
            recogniser.attempt_indices[recogniser.operating_point.is_match(recogniser.scores)],
            minlength=attempt_count,
        )
        np.minimum.at(min_match_counts[index], scores.morph_indices, match_counts)
        np.minimum.at(min_probe_counts[index], scores.morph_indices, probe_counts)
        np.multiply.at(products[index], scores.morph_indices, match_counts / probe_counts)
    points = {name: recogniser.operating_point for name, recogniser in scores.recognisers.items()}
    max_probe_count = int(min_probe_counts.max())
    # Row c - 1 is the r that c recognisers reach.
    sorted_match_counts = np.sort(min_match_counts, axis=0)[::-1]

    def compute_subset_metrics(morphs: Array) -> AttackPotentialMetrics:
        rates = {}
        for (name, point), match_counts, product in zip(
            points.items(), min_match_counts, products, strict=True
        ):
            mmpmr = float(np.mean(match_counts[morphs] > 0))
            rmmr = None if point.fnmr is None else mmpmr + point.fnmr
            rates[name] = MatchRates(mmpmr, float(product[morphs].mean()), rmmr)
        histogram = np.stack(
            [np.bincount(row[morphs], minlength=max_probe_count + 1) for row in sorted_match_counts], axis=1
        )
        return AttackPotentialMetrics(len(morphs), rates, histogram[::-1].cumsum(axis=0)[::-1][1:])

    warnings, all_morphs = list(scores.warnings), np.arange(morph_count)
    if (min_probe_count := int(min_probe_counts.min())) < max_probe_count:
        warnings.append(
            "Contributors have unequal numbers of probes, so not every morph can reach an r above "
            f"{min_probe_count}."
        )
    by_attack = group_rows(np.array(scores.attacks, object), all_morphs)
    return AttackPotential(
        points,
        {name: compute_subset_metrics(morphs) for name, morphs in sorted(by_attack.items())},
        compute_subset_metrics(all_morphs),
        dict(zip(scores.morphs, (sorted_match_counts[0] > 0).tolist(), strict=True)),
        warnings,
    )
