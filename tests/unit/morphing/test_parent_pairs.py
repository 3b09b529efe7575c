from itertools import islice

import numpy as np
import pytest

from grl_framework.morphing.parent_pairs import ParentPairSampler


@pytest.mark.parametrize("use_nearest_neighbours", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_sampler_pairs_impostors_round_robin(seed, use_nearest_neighbours):
    rng = np.random.default_rng(seed)
    identities = rng.integers(110, size=150)
    embeddings = np.float32(rng.normal(size=(110, 32))[identities] + rng.normal(0, 0.1, (150, 32)))
    subject_ids = [f"{identity}/{rng.integers(2)}" for identity in identities]
    sampler = ParentPairSampler(embeddings, subject_ids, 2.0)
    assert len(set(sampler.identity_indices)) == len(set(identities))
    pairs = list(islice(sampler.iterate_parent_pairs(use_nearest_neighbours, rng), 300))
    assert all(identities[first] != identities[second] for first, second in pairs)
    assert len({(first, identities[second]) for first, second in pairs}) == 300
    assert (np.bincount([first for first, _ in pairs]) == 2).all()
    distances = np.linalg.norm(embeddings[:, None] - embeddings, axis=2)
    distances[identities[:, None] == identities] = np.inf
    nearest_fraction = np.mean([second == distances[first].argmin() for first, second in pairs[:150]])
    assert nearest_fraction == 1 if use_nearest_neighbours else nearest_fraction < 0.1


def test_sampler_does_not_merge_a_dense_cluster_into_one_identity():
    embeddings = np.random.default_rng(0).normal(0, 0.1, (500, 32)).astype(np.float32)
    assert len(set(ParentPairSampler(embeddings, list(map(str, range(500))), 0.75).identity_indices)) > 490
