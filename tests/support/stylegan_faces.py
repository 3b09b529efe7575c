"""Frames and options for tests of the `stylegan` morpher."""

import attrs
import cv2
import numpy as np

from grl_framework.plugin.geometry import transform_points
from grl_framework.plugin.interfaces import Face
from grl_plugins.morphers.stylegan import StyleGanOptions, grl_components

MINIMAL_OPTIONS = StyleGanOptions(steps=2, batch_size=2, perceptual_model="test_resnet", perceptual_size=32)
FRAME_SIZE = 96


def build_morpher(context, **overrides):
    return grl_components()[0].build(attrs.evolve(MINIMAL_OPTIONS, **overrides), context)


def generate_face(seed, angle=0.0, eye_distance=0.25):
    """Return a smooth random image, with only the landmarks that alignment reads."""
    coarse = np.random.default_rng(seed).integers(40, 216, (5, 5, 3), np.uint8)
    points = np.zeros((68, 2))
    points[36:42], points[42:48], points[48], points[54] = (-0.5, 0), (0.5, 0), (-0.4, 1.1), (0.4, 1.1)
    matrix = cv2.getRotationMatrix2D((0, 0), angle, eye_distance * FRAME_SIZE)
    matrix[:, 2] = 0.5 * FRAME_SIZE, 0.4 * FRAME_SIZE
    image = cv2.resize(coarse, (FRAME_SIZE, FRAME_SIZE), interpolation=cv2.INTER_CUBIC)
    return Face(image, transform_points(points, matrix))


def compute_difference(actual, expected):
    """Return the absolute difference of two uint8 images, in grey levels."""
    return np.abs(actual.astype(float) - expected)
