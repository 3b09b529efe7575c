"""The input of the contract checks: random pixels with plausible landmarks."""

import numpy as np

from grl_framework.plugin.interfaces import Face, Points


def create_synthetic_face(seed: int, size: int = 128) -> Face:
    """Return uint8 noise of shape (size, size, 3) with 68 landmarks. Equal arguments give equal faces."""
    rng = np.random.default_rng(seed)
    jaw_angles = np.linspace(0, np.pi, 17)
    landmarks = np.vstack(
        [
            np.c_[0.5 - 0.28 * np.cos(jaw_angles), 0.45 + 0.38 * np.sin(jaw_angles)],
            np.c_[np.linspace(0.28, 0.72, 10), np.full(10, 0.36)],
            np.c_[np.full(4, 0.5), np.linspace(0.44, 0.57, 4)],
            np.c_[np.linspace(0.44, 0.56, 5), np.full(5, 0.61)],
            *(_sample_ellipse(x, 0.44, 0.05, 0.02, 6) for x in (0.37, 0.63)),
            _sample_ellipse(0.5, 0.71, 0.11, 0.04, 12),
            _sample_ellipse(0.5, 0.71, 0.08, 0.015, 8),
        ]
    )
    image = rng.integers(0, 256, (size, size, 3), np.uint8)
    return Face(image, (landmarks * size + rng.normal(0, 0.5, (68, 2))).astype(np.float32))


def is_unmodified(face: Face, seed: int) -> bool:
    """Return whether `face` still equals `create_synthetic_face(seed)`."""
    original = create_synthetic_face(seed)
    return np.array_equal(face.image, original.image) and np.array_equal(face.landmarks, original.landmarks)


def _sample_ellipse(x: float, y: float, x_radius: float, y_radius: float, point_count: int) -> Points:
    angles = np.arange(point_count) * 2 * np.pi / point_count
    return np.asarray(np.c_[x - x_radius * np.cos(angles), y - y_radius * np.sin(angles)])
