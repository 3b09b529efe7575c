import numpy as np
import pytest
from scipy.stats import multivariate_t

from grl_framework.metrics.detection import compute_metrics
from grl_framework.screening.differential.identity import DEGREES_OF_FREEDOM
from grl_framework.screening.scorer import logit_to_score
from grl_framework.training.differential.fitting import (
    EmbeddingSet,
    cross_validate_log_ratios,
    estimate_pair_threshold,
    fit_identity_model,
)


def simulate_embeddings(seed, subject_count=300, width=16):
    """The between-subject variance decreases along the axes. The within-subject variance is isotropic."""
    rng, photo_count = np.random.default_rng(seed), 2 * subject_count
    subjects = rng.normal(size=(subject_count, width)) * np.geomspace(2, 0.2, width)
    photos = subjects.repeat(2, axis=0) + rng.normal(size=(photo_count, width)) * 0.7
    first_rows = rng.integers(photo_count, size=1000)
    parents = np.c_[first_rows, (first_rows + rng.integers(2, photo_count - 2, size=1000)) % photo_count]
    return EmbeddingSet(
        photos=photos,
        subject_indices=np.arange(subject_count).repeat(2),
        mated_pairs=np.arange(photo_count).reshape(-1, 2),
        morphs=photos[parents].mean(axis=1),
        parents=parents,
    )


def test_identity_model_log_ratio_matches_scipy_densities():
    embeddings = simulate_embeddings(0)
    model = fit_identity_model(embeddings)
    document, reference = (embeddings.photos[:2] - model.centre) @ model.basis
    densities = []
    for slope, shift, whitening in zip(
        model.slopes, model.shifts, model.whitening.astype(float), strict=True
    ):
        scale_matrix = np.linalg.inv(whitening @ whitening.T)
        densities.append(
            multivariate_t(reference @ slope + shift, scale_matrix, DEGREES_OF_FREEDOM).pdf(document)
        )
    [actual] = model.compute_log_ratio(embeddings.photos[:1], embeddings.photos[1:2])
    assert actual == pytest.approx(np.log(np.mean(densities[1:]) / densities[0]), abs=1e-4)


def test_identity_model_outperforms_the_distance_and_cross_validation_predicts_its_auc():
    training, test = simulate_embeddings(0), simulate_embeddings(1)
    model, references = fit_identity_model(training), test.photos[test.parents[:, 0] ^ 1]
    pairs_by_class = [(test.photos[::2], test.photos[1::2]), (test.morphs, references)]
    model_auc = compute_metrics(*(model.compute_log_ratio(*pairs) for pairs in pairs_by_class)).auc
    distance_auc = compute_metrics(
        *(np.linalg.norm(np.subtract(*pairs), axis=1) for pairs in pairs_by_class)
    ).auc
    assert model_auc > distance_auc + 0.05
    assert compute_metrics(*cross_validate_log_ratios(training)).auc == pytest.approx(model_auc, abs=0.03)


def test_exclude_subjects_removes_their_morphs_and_mated_pairs():
    embeddings = simulate_embeddings(0, subject_count=20)
    subset = embeddings.exclude_subjects(np.arange(5))
    assert (subset.subject_indices[subset.mated_pairs] == np.arange(5, 20)[:, None]).all()
    assert len(subset.morphs) == (embeddings.parents >= 10).all(axis=1).sum()
    assert np.allclose(subset.photos[subset.parents].mean(axis=1), subset.morphs)


def test_estimate_pair_threshold_has_its_bpcer_and_interval_coverage():
    rng = np.random.default_rng(0)

    def sample_logits(count):
        return rng.standard_t(5, count) - 2, rng.gamma(2, size=count) - 4

    scores = logit_to_score(np.add(*sample_logits(100_000)))
    thresholds = [estimate_pair_threshold(*sample_logits(100), 100, 0.05) for _ in range(200)]
    rates = np.array([np.mean(scores > threshold.value) for threshold in thresholds])
    assert 0.04 < rates.mean() < 0.056
    assert np.mean((thresholds[0].low < rates) & (rates < thresholds[0].high)) > 0.93
    assert "estimated" in thresholds[0].describe()
    assert "photos" not in thresholds[0].describe()
