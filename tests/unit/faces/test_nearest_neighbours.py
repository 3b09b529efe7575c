import numpy as np
import pytest

from grl_framework.faces.nearest_neighbours import find_nearest_impostors


@pytest.mark.parametrize("count", [1, 5, 100])
def test_find_nearest_impostors_matches_a_full_sort(count):
    rng = np.random.default_rng(0)
    embeddings, subject_ids = rng.normal(size=(40, 6)), list(map(str, rng.integers(12, size=40)))
    for row, actual in enumerate(find_nearest_impostors(embeddings, subject_ids, count)):
        order = np.linalg.norm(embeddings - embeddings[row], axis=1).argsort()
        assert actual == [index for index in order if subject_ids[index] != subject_ids[row]][:count]
