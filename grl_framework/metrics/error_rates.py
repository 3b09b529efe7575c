"""APCER and BPCER at a fixed threshold."""

import numpy as np
from attrs import frozen

from grl_framework.metrics.roc import Array


@frozen
class ThresholdErrorRates:
    """Fractions. Field names are JSON keys."""

    apcer: float
    bpcer: float

    @classmethod
    def from_scores(cls, threshold: float, bona_fide: Array, morph: Array) -> "ThresholdErrorRates":
        """Return the rates when scores above `threshold` are flagged."""
        return cls(float(np.mean(morph <= threshold)), float(np.mean(bona_fide > threshold)))
