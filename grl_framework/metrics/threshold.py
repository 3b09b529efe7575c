"""The decision threshold, set on bona fide photos that did not train the model."""

import math
from collections.abc import Sequence
from fractions import Fraction
from numbers import Real

from attrs import frozen

from grl_framework.errors import GrlError
from grl_framework.metrics.distributions import compute_beta_quantile


class TooFewPhotosError(GrlError):
    """There are too few scores to set a threshold at the requested BPCER."""


@frozen
class Threshold:
    """A photo is a morph when its score is above `value`. Field names are stored in detector files."""

    value: float
    bpcer: float  # the target rate
    count: int  # of the bona fide calibration photos
    low: float  # the 95% interval of the true BPCER on photos from the same distribution
    high: float

    def decide(self, score: float) -> str:
        """Return "morph" or "bona_fide"."""
        return _classify_score(score, self.value)

    def describe(self) -> str:
        # Six significant digits would round a value near 1 to 1.
        value_text = f"{self.value:.6g}" if self.value < 0.9999 else repr(self.value)
        return (
            f"threshold {value_text} for a BPCER of {100 * self.bpcer:g}%, "
            f"set on {self.count} bona fide photos "
            f"(95% interval {100 * self.low:.3g}% to {100 * self.high:.3g}%)"
        )


def compute_min_sample_count(rate: float) -> int:
    """Return the minimum number of bona fide scores for a threshold at the BPCER `rate`."""
    return math.ceil(1 / _to_exact_fraction(rate)) - 1


def calibrate_threshold(scores: Sequence[float], rate: float) -> Threshold:
    """Return the ⌈(n+1)(1−rate)⌉-th smallest of n scores, whose expected BPCER is at most `rate`."""
    count, min_count = len(scores), compute_min_sample_count(rate)
    if count < min_count:
        raise TooFewPhotosError(
            f"a threshold at a BPCER of {100 * rate:g}% needs at least {min_count} scored bona fide "
            f"{'photo' if min_count == 1 else 'photos'}, not {count}"
        )
    if not all(map(math.isfinite, scores)):
        raise GrlError("cannot set a threshold: a score is not a finite number")

    rank = math.ceil((count + 1) * (1 - _to_exact_fraction(rate)))
    # The mass of any continuous distribution above its k-th of n samples is Beta(n + 1 − k, k).
    low, high = (compute_beta_quantile(count + 1 - rank, rank, level) for level in (0.025, 0.975))
    return Threshold(float(sorted(scores)[rank - 1]), float(rate), count, low, high)


def _classify_score(score: float, threshold: float) -> str:
    return "morph" if score > threshold else "bona_fide"


def _to_exact_fraction(rate: float) -> Fraction:
    """Return `rate` as an exact decimal, because in floats ⌈10 × (1 − 0.7)⌉ is 4."""
    if not isinstance(rate, Real) or not 0 < rate < 1:
        raise GrlError(f"the BPCER must be above 0 and below 1, such as 0.05 for 5%, not {rate!r}")
    return Fraction(str(rate))


@frozen
class UncalibratedThreshold:
    """A threshold whose calibration photos are unknown. Field names are JSON keys."""

    value: float
    origin: str

    def decide(self, score: float) -> str:
        """Return "morph" or "bona_fide"."""
        return _classify_score(score, self.value)

    def describe(self) -> str:
        return f"threshold {self.value:.10g} ({self.origin})"


type AnyThreshold = Threshold | UncalibratedThreshold
