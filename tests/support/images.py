"""Test images, and measurements on them. Images are uint8 RGB, (size, size, 3)."""

import cv2
import numpy as np

from grl_framework.plugin.image_ops import apply_on_host


def generate_textured_image(size=96, seed=0):
    """Return noise with a photo's spectrum: equal amplitude in each octave, and most of it in the luma."""
    rng = np.random.default_rng(seed)
    image = np.full((size, size, 3), (150.0, 125.0, 110.0))
    for octave in range(5):
        cell_count = max(2, size >> octave)
        noise = rng.normal(0, 4 + 3 * octave, (cell_count, cell_count, 1))
        noise = noise + rng.normal(0, 2 * octave, (cell_count, cell_count, 3))
        image += cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC)
    return image.clip(0, 255).astype(np.uint8)


def apply_transform(transform, image, seed=0):
    """Apply `transform` with the parameters that it draws from a generator with this `seed`."""
    parameters = transform.sample_parameters(len(image), np.random.default_rng(seed))
    return image if parameters is None else apply_on_host(transform, parameters, image)


def compute_mean_difference(first, second):
    """Return the mean absolute difference, in 8-bit levels."""
    return np.abs(first.astype(float) - second).mean()


def compute_sharpness(image):
    """Return the mean absolute horizontal gradient, in 8-bit levels."""
    return np.abs(np.diff(image.astype(float), axis=1)).mean()
