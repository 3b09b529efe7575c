"""The ROC, from which every metric is computed. A higher score means morph."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from grl_framework.errors import GrlError

type Array = NDArray[Any]


def compute_error_curve(bona_fide: ArrayLike, morph: ArrayLike) -> tuple[Array, Array]:
    """Return BPCER and APCER at each ROC vertex, from the highest threshold to the lowest."""
    bona_fide, morph = _sort_scores(bona_fide, "bona fide"), _sort_scores(morph, "morph")
    scores = np.concatenate([bona_fide, morph])
    order = np.argsort(scores, kind="stable")  # only a merge, as both halves are sorted
    is_morph = order >= len(bona_fide)
    vertices = assign_roc_vertices(scores[order], is_morph)
    return accumulate_error_rates(*(np.bincount(vertices, mask) for mask in (~is_morph, is_morph)))


def compute_auc(bona_fide: ArrayLike, morph: ArrayLike) -> float:
    """Return the probability that a morph scores above a bona fide photo. A tie counts as one half."""
    return float(integrate_roc(*compute_error_curve(bona_fide, morph)))


def assign_roc_vertices(sorted_scores: Array, is_morph: Array) -> Array:
    """Return the index of the vertex at which each of the ascending scores is first flagged. 0 flags none.

    Tied scores share a vertex, and so do consecutive scores of one class, which form one straight segment.
    """
    starts = np.flatnonzero(np.r_[True, sorted_scores[1:] != sorted_scores[:-1]])
    sizes = np.diff(starts, append=len(sorted_scores))
    morphs = np.diff(np.r_[0, np.cumsum(is_morph)][np.r_[starts, len(sorted_scores)]])
    is_mixed = (morphs > 0) & (morphs < sizes)
    is_new_vertex = is_mixed[1:] | is_mixed[:-1] | ((morphs[1:] > 0) != (morphs[:-1] > 0))
    ranks = np.r_[0, np.cumsum(is_new_vertex)]
    return np.repeat(ranks[-1] + 1 - ranks, sizes)


def accumulate_error_rates(bona_fide: Array, morphs: Array) -> tuple[Array, Array]:
    """Return BPCER and APCER from the counts of newly flagged photos at each vertex (axis 0)."""
    false_positives, true_positives = bona_fide.cumsum(axis=0), morphs.cumsum(axis=0)
    return false_positives / false_positives[-1], (true_positives[-1] - true_positives) / true_positives[-1]


def integrate_roc(bpcer: Array, apcer: Array) -> Array:
    """Return the AUC of error curves whose vertices are on axis 0."""
    return np.asarray(1 - np.trapezoid(apcer, bpcer, axis=0))


def _sort_scores(scores: ArrayLike, class_name: str) -> Array:
    sorted_scores = np.sort(np.asarray(scores, np.float64), axis=None)
    if not len(sorted_scores):
        raise GrlError(f"no {class_name} scores; the metrics need both classes")
    if np.isnan(sorted_scores[-1]):
        raise GrlError(f"a {class_name} score is NaN")
    return sorted_scores
