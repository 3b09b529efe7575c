"""Platt scaling: a linear map from a raw score to log-odds."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from grl_framework.metrics.roc import Array
from grl_framework.screening.differential.fusion import PlattScaler


def fit_platt_scaler(bona_fide: Array, morphs: Array) -> PlattScaler:
    """Fit a class-balanced logistic regression with a non-negative slope to two (count,) arrays of scores.

    Platt's soft targets keep the slope finite if the classes are separable.
    """
    counts = [len(bona_fide), len(morphs)]
    scores = np.concatenate([bona_fide, morphs])
    mean, std = float(scores.mean()), float(scores.std()) or 1.0
    inputs = np.c_[(scores - mean) / std, np.ones(len(scores))]
    targets = np.repeat([1 / (counts[0] + 2), 1 - 1 / (counts[1] + 2)], counts)
    weights = np.repeat(1 / np.array(counts), counts)

    def compute_loss_and_gradient(coefficients: Array) -> tuple[float, Array]:
        logits = inputs @ coefficients
        gradient = (weights * (expit(logits) - targets)) @ inputs
        return float(weights @ (np.logaddexp(0, logits) - targets * logits)), gradient

    solution = minimize(compute_loss_and_gradient, [1, 0], jac=True, bounds=[(0, None), (None, None)])
    slope, shift = solution.x.tolist()
    return PlattScaler(slope / std, shift - slope * mean / std)
