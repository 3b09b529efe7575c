"""Quantiles of the beta, Student's t and normal distributions. SciPy is too large for a screening install."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from grl_framework.metrics.roc import Array

_RELATIVE_TOLERANCE = 1e-14
_MAX_SOLVER_STEPS, _MAX_FRACTION_TERMS = 200, 100_000


def compute_normal_quantiles(levels: ArrayLike) -> Array:
    """Return the standard normal quantile of each of `levels`, which must be in (0, 1)."""
    return np.asarray(np.vectorize(NormalDist().inv_cdf, otypes=[float])(levels))


def compute_t_critical_value(degrees_of_freedom: float, alpha: float = 0.05) -> float:
    """Return the t at which P(|T| > t) = `alpha`. `degrees_of_freedom` is any positive number."""
    return math.sqrt(degrees_of_freedom * (1 / compute_beta_quantile(degrees_of_freedom / 2, 0.5, alpha) - 1))


def compute_beta_quantile(a: float, b: float, level: float) -> float:
    """Return the quantile of Beta(`a`, `b`) at `level`, by Newton's method with bisection as a fallback."""
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    low, high, x = 0.0, 1.0, a / (a + b)
    for _ in range(_MAX_SOLVER_STEPS):
        prefactor = math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta)  # the density times x (1 − x)
        if x < (a + 1) / (a + b + 2):
            residual = prefactor * _evaluate_beta_fraction(a, b, x) - level
        else:
            residual = 1 - prefactor * _evaluate_beta_fraction(b, a, 1 - x) - level
        low, high = (x, high) if residual < 0 else (low, x)
        step = residual * x * (1 - x) / prefactor if prefactor else math.inf
        if min(abs(step), high - low) <= _RELATIVE_TOLERANCE * x:
            break
        x = x - step if low < x - step < high else (low + high) / 2
    return x


def _evaluate_beta_fraction(a: float, b: float, x: float) -> float:
    """Return the continued fraction of DLMF 8.17.22, divided by `a`, by Lentz's method."""
    value, numerator_ratio, denominator_ratio = 1.0, 1.0, 0.0
    for index in range(1, _MAX_FRACTION_TERMS):
        m = index // 2
        term = (-(a + m) * (a + b + m) if index % 2 else m * (b - m)) * x / ((a + index - 1) * (a + index))
        numerator_ratio = 1 + term / numerator_ratio
        denominator_ratio = 1 / (1 + term * denominator_ratio)
        value *= numerator_ratio * denominator_ratio
        if index % 2 and abs(numerator_ratio * denominator_ratio - 1) < _RELATIVE_TOLERANCE:
            break
    return 1 / (a * value)
