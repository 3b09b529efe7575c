import numpy as np
import pytest

from grl_framework.plugin.mesh import border_points, mesh_displacements


@pytest.mark.parametrize("seed", range(5))
def test_mesh_displacements_are_bounded_with_thin_triangles_and_outside_points(seed):
    rng = np.random.default_rng(seed)
    target = np.vstack([np.rint(rng.uniform(-20, 220, (68, 2)) / 8) * 8, border_points(200)])
    [field] = mesh_displacements(target, [target + rng.uniform(-3, 3, target.shape)], 200)
    assert np.abs(field).max() <= 3
