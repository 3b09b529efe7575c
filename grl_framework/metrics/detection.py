"""D-EER, AUC and operating points."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from attrs import asdict, frozen
from numpy.typing import ArrayLike

from grl_framework.metrics.roc import Array, compute_error_curve, integrate_roc

OPERATING_POINT_RATES = (0.01, 0.05, 0.1)


@frozen
class DetectionMetrics:
    """Fractions. Operating points are keyed "0.01", "0.05" and "0.1". Field names are JSON keys."""

    eer: float
    auc: float
    apcer_at_bpcer: Mapping[str, float]
    bpcer_at_apcer: Mapping[str, float]

    @classmethod
    def from_vector(cls, vector: Iterable[float]) -> "DetectionMetrics":
        """Build from a metric vector: EER, AUC, then the APCERs and the BPCERs at `OPERATING_POINT_RATES`."""
        eer, auc, *points = map(float, vector)
        keys = [str(rate) for rate in OPERATING_POINT_RATES]
        apcers, bpcers = points[: len(keys)], points[len(keys) :]
        return cls(eer, auc, dict(zip(keys, apcers, strict=True)), dict(zip(keys, bpcers, strict=True)))

    def to_vector(self) -> list[float]:
        """Return the inverse of `from_vector`."""
        return [self.eer, self.auc, *self.apcer_at_bpcer.values(), *self.bpcer_at_apcer.values()]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def compute_metrics(bona_fide: ArrayLike, morph: ArrayLike) -> DetectionMetrics:
    """Return the metrics of two non-empty sets of scores. A higher score means morph."""
    return DetectionMetrics.from_vector(compute_metric_vector(bona_fide, morph))


def compute_metric_vector(bona_fide: ArrayLike, morph: ArrayLike) -> Array:
    """Return `compute_metrics` as a metric vector (see `DetectionMetrics.from_vector`)."""
    bpcer, apcer = compute_error_curve(bona_fide, morph)
    return compute_curve_metrics(bpcer[:, None], apcer[:, None])[:, 0]


def compute_curve_metrics(bpcer: Array, apcer: Array) -> Array:
    """Return metric vectors shaped (metric, curve), from error rates shaped (vertex, curve)."""
    curves = np.arange(bpcer.shape[1])
    crossing = np.argmax(bpcer >= apcer, axis=0)  # never vertex 0, where APCER is 1 and BPCER 0
    start, end = bpcer[crossing - 1, curves], bpcer[crossing, curves]
    gap_before, gap_after = apcer[crossing - 1, curves] - start, end - apcer[crossing, curves]
    eer = start + (end - start) * gap_before / (gap_before + gap_after)
    apcers = [apcer[np.argmax(bpcer > rate, axis=0) - 1, curves] for rate in OPERATING_POINT_RATES]
    bpcers = [bpcer[np.argmax(apcer <= rate, axis=0), curves] for rate in OPERATING_POINT_RATES]
    return np.stack([eer, integrate_roc(bpcer, apcer), *apcers, *bpcers]).clip(0, 1)
