"""Estimates the pair stage's identity model and threshold from embeddings and scores."""

from typing import Self

import numpy as np
from attrs import asdict, evolve, frozen

from grl_framework.metrics.roc import Array
from grl_framework.metrics.threshold import calibrate_threshold
from grl_framework.plugin.interfaces import Embedding
from grl_framework.screening.differential.identity import DEGREES_OF_FREEDOM, IdentityModel
from grl_framework.screening.differential.stage import PairThreshold
from grl_framework.screening.scorer import logit_to_score

_FOLD_COUNT = 8
_EXPLAINED_VARIANCE = 0.999
_PHOTOS_PER_DIMENSION = 4
# About 100 subjects are too few to estimate the within-subject covariance. It is shrunk towards a diagonal
# prior that is proportional to each principal component's variance, raised to _PRIOR_POWER.
_PRIOR_WEIGHT, _PRIOR_POWER = 0.8, 0.35
_MAX_SCORE_COUNT = 1000  # of each term, in the outer sum that sets a threshold


@frozen(eq=False, kw_only=True)
class EmbeddingSet:
    """Embeddings of photos and of their morphs. `mated_pairs` and `parents` hold row indices of `photos`."""

    photos: Embedding  # (photo count, width)
    subject_indices: Array  # (photo count,)
    mated_pairs: Array  # (pair count, 2): two capture sessions of one subject
    morphs: Embedding  # (morph count, width)
    parents: Array  # (morph count, 2): first the parent that supplies the surroundings

    def exclude_subjects(self, subject_indices: Array) -> Self:
        """Return the set without these subjects' photos, mated pairs and morphs."""
        is_photo_selected = ~np.isin(self.subject_indices, subject_indices)
        is_morph_selected = is_photo_selected[self.parents].all(axis=1)
        new_rows = np.cumsum(is_photo_selected) - 1
        return evolve(
            self,
            photos=self.photos[is_photo_selected],
            subject_indices=self.subject_indices[is_photo_selected],
            mated_pairs=new_rows[self.mated_pairs[is_photo_selected[self.mated_pairs[:, 0]]]],
            morphs=self.morphs[is_morph_selected],
            parents=new_rows[self.parents[is_morph_selected]],
        )


def fit_identity_model(embeddings: EmbeddingSet) -> IdentityModel:
    """Regress a document's embedding on its reference's, for a bona fide pair and for each parent role.

    Only the within-subject covariance needs mated pairs. The regression of morphs uses all photos.
    """
    mean = embeddings.photos.mean(axis=0, dtype=np.float64)
    basis, variances = _compute_principal_components(embeddings.photos - mean)
    photos, morphs = (embeddings.photos - mean) @ basis, (embeddings.morphs - mean) @ basis
    within_covariance = _estimate_within_covariance(photos, embeddings.mated_pairs, variances)
    mated_slope = np.eye(len(variances)) - within_covariance / variances[:, None]
    mated_covariance = np.diag(variances) - mated_slope.T @ (variances[:, None] * mated_slope)

    slopes, shifts, covariances = [mated_slope], [np.zeros(len(variances))], [mated_covariance]
    for parents in photos[embeddings.parents.T]:
        centred = parents - parents.mean(axis=0)
        coefficients = (morphs * centred).sum(axis=0) / np.square(centred).sum(axis=0)
        residuals = morphs - parents * coefficients
        residual_covariance = np.atleast_2d(np.cov(residuals.T))
        slopes.append(mated_slope * coefficients)
        shifts.append(residuals.mean(axis=0))
        covariances.append(
            mated_covariance * np.outer(coefficients, coefficients)
            + (residual_covariance + np.diag(residual_covariance.diagonal())) / 2
        )
    scale_matrices = np.array(covariances) * (DEGREES_OF_FREEDOM - 2) / DEGREES_OF_FREEDOM
    whitening = np.linalg.cholesky(np.linalg.inv(scale_matrices))
    return IdentityModel(
        *(np.asarray(array, np.float32) for array in (mean, basis, slopes, shifts, whitening))
    )


def _compute_principal_components(centred: Array) -> tuple[Array, Array]:
    """Return the basis, (width, components), and the variance of each component."""
    _, singular_values, axes = np.linalg.svd(centred, full_matrices=False)
    variances = singular_values**2 / (len(centred) - 1)
    required_count = int(np.searchsorted(np.cumsum(variances), _EXPLAINED_VARIANCE * variances.sum())) + 1
    component_count = min(required_count, len(centred) // _PHOTOS_PER_DIMENSION)
    return axes[:component_count].T, variances[:component_count]


def _estimate_within_covariance(photos: Array, mated_pairs: Array, variances: Array) -> Array:
    differences = photos[mated_pairs[:, 0]] - photos[mated_pairs[:, 1]]
    empirical, prior = differences.T @ differences / (2 * len(differences)), variances**_PRIOR_POWER
    shrunk = (1 - _PRIOR_WEIGHT) * empirical + _PRIOR_WEIGHT * np.diag(
        prior
    ) * empirical.trace() / prior.sum()
    # In no direction can the within-subject variance exceed the total variance.
    scales = np.sqrt(np.outer(variances, variances))
    eigenvalues, eigenvectors = np.linalg.eigh(shrunk / scales)
    return np.asarray((eigenvectors * np.clip(eigenvalues, 1e-4, 1)) @ eigenvectors.T * scales)


def cross_validate_log_ratios(embeddings: EmbeddingSet) -> tuple[Array, Array]:
    """Return the log ratios of bona fide pairs and of morphs, from folds that are disjoint by subject."""
    photos = embeddings.photos
    ordered_pairs = np.vstack([embeddings.mated_pairs, embeddings.mated_pairs[:, ::-1]])
    reference_rows = np.full(len(photos), -1)
    reference_rows[ordered_pairs[:, 0]] = ordered_pairs[:, 1]
    mated_subjects = np.unique(embeddings.subject_indices[ordered_pairs])
    bona_fide_ratios, morph_ratios = [], []
    for fold in range(_FOLD_COUNT):
        held_out_subjects = mated_subjects[fold::_FOLD_COUNT]
        model = fit_identity_model(embeddings.exclude_subjects(held_out_subjects))
        is_held_out = np.isin(embeddings.subject_indices, held_out_subjects) & (reference_rows >= 0)
        bona_fide_ratios.append(
            model.compute_log_ratio(photos[is_held_out], photos[reference_rows[is_held_out]])
        )
        for parent_rows in embeddings.parents.T:
            is_selected = is_held_out[parent_rows]
            references = photos[reference_rows[parent_rows[is_selected]]]
            morph_ratios.append(model.compute_log_ratio(embeddings.morphs[is_selected], references))
    return np.concatenate(bona_fide_ratios), np.concatenate(morph_ratios)


def estimate_pair_threshold(
    network_logits: Array, identity_logits: Array, subject_count: int, bpcer: float
) -> PairThreshold:
    """Return the threshold at `bpcer`, from the two bona fide log-odds terms, assumed to be independent.

    Each sum of one value of either term is a simulated pair. For the margin and the confidence interval, the
    sample size is `subject_count`. Raises `TooFewPhotosError`.
    """
    network_logits, identity_logits = (
        _compute_quantiles(logits, _MAX_SCORE_COUNT) if len(logits) > _MAX_SCORE_COUNT else logits
        for logits in (network_logits, identity_logits)
    )
    scores = logit_to_score(_compute_quantiles(np.add.outer(network_logits, identity_logits), subject_count))
    return PairThreshold(**asdict(calibrate_threshold(scores.tolist(), bpcer)), estimated=True)


def _compute_quantiles(values: Array, count: int) -> Array:
    """Return `count` evenly spaced quantiles, without the minimum and the maximum."""
    return np.asarray(np.quantile(values, np.arange(1, count + 1) / (count + 1)))
