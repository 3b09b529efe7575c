from pathlib import Path

import numpy as np
import pytest

from grl_framework.faces.cache import CachedFace
from grl_framework.plugin import Label, Sample
from grl_framework.training.data import parents
from grl_framework.training.data.parents import ParentSampler
from tests.support.training_probes import build_minimal_session


def create_photo(subject_id, name):
    path = Path(f"{subject_id}-{name}")
    return CachedFace(Sample(path, Label.BONA_FIDE, subject=subject_id), path)


@pytest.fixture
def sampler():
    studio = [create_photo(subject_id, name) for subject_id in "abc" for name in ("studio1", "studio2")]
    return ParentSampler({"studio": studio, "web": [create_photo(subject_id, "web") for subject_id in "ad"]})


def sample_names(sample_photo, photo):
    rng = np.random.default_rng(0)
    return {sample_photo(photo, rng).cache_path.name for _ in range(60)}


def test_sample_impostor_returns_other_subjects_of_the_same_set(sampler):
    studio_names = sample_names(sampler.sample_impostor, sampler.sets["studio"][0])
    assert studio_names == {"b-studio1", "b-studio2", "c-studio1", "c-studio2"}
    assert sample_names(sampler.sample_impostor, sampler.sets["web"][0]) == {"d-web"}


def test_sample_mated_photo_returns_another_photo_of_the_same_set_or_else_itself(sampler):
    assert sample_names(sampler.sample_mated_photo, sampler.sets["studio"][0]) == {"a-studio2"}
    assert sample_names(sampler.sample_mated_photo, sampler.sets["web"][0]) == {"a-web"}


def test_sample_impostor_prefers_nearest_neighbours(sampler, monkeypatch):
    monkeypatch.setattr(parents, "NEIGHBOUR_COUNT", 2)
    embeddings = {"a": [0.0], "b": [5.0], "c": [1.0], "d": [2.0]}
    sampler.prefer_nearest_neighbours(
        1, lambda photos: np.array([embeddings[photo.sample.subject] for photo in photos])
    )
    assert sample_names(sampler.sample_impostor, sampler.sets["studio"][0]) == {"c-studio1", "c-studio2"}


def test_parent_samplers_of_training_and_validation_share_no_subject(registries):
    data = build_minimal_session(registries).data
    training_ids, validation_ids = (
        {photo.sample.subject for photo in planner.faces}
        | {subject_id for source in planner.morph_sources for subject_id in source.parents.by_subject}
        for planner in (data.pairs, data.validation)
    )
    assert (len(training_ids), len(validation_ids)) == (7, 3)
    assert training_ids.isdisjoint(validation_ids)
    assert validation_ids == {photo.sample.subject for photo in data.calibration}
