"""The transformations that make the second face of a self-morph (Eq. 1)."""

import cv2
import numpy as np
from attrs import frozen
from torch import Tensor

from grl_framework.plugin.geometry import mirror_landmarks, transform_points
from grl_framework.plugin.image_ops import blur_images, warp_affine
from grl_framework.plugin.interfaces import BatchParameters, Parameters, Points
from grl_framework.training.transforms.base import read_noise, sample_noise_offset
from grl_framework.training.transforms.jpeg import compress_jpeg, get_quantisation_tables

PERTURBATIONS = ("colour", "noise", "blur", "contrast", "brightness", "shear", "shift", "compression")


@frozen
class SelfMorphPerturbation:
    """x̂ of Eq. 1: a face after one of the paper's eight transformations."""

    def sample_parameters(
        self, landmarks: Points, size: int, mirror: bool, rng: np.random.Generator
    ) -> tuple[Parameters, Points]:
        """Draw the parameters, and return the landmarks of the result with them.

        `mirror` derives a second photo for a subject who has only one. Its shape varies, so that symmetry
        does not indicate the label.
        """
        kind = PERTURBATIONS[rng.integers(len(PERTURBATIONS))]
        linear, shift, parameters = np.eye(2), np.zeros(2), _sample_photometric_parameters(kind, rng)
        if mirror:
            linear += rng.normal(0, 0.03, (2, 2))
        if kind == "shear":
            linear = np.array([[1, rng.uniform(-0.06, 0.06)], [0, 1]]) @ linear
        elif kind == "shift":
            shift = rng.uniform(-0.03, 0.03, 2) * size
        elif not mirror:
            return parameters, landmarks
        centre = np.full(2, (size - 1) / 2)
        matrix = np.c_[linear, centre - linear @ centre + shift]
        to_input = cv2.invertAffineTransform(matrix)
        if mirror:
            landmarks = mirror_landmarks(landmarks, size)
            to_input[0] = (0, 0, size - 1) - to_input[0]
        return {**parameters, "matrix": to_input}, transform_points(landmarks, matrix)

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        """Transform float32 RGB in [0, 1], (batch, 3, size, size)."""
        size = images.shape[-1]
        if "matrix" in parameters:
            images = warp_affine(images, parameters["matrix"], size)
        if "gains" in parameters:
            images = images * parameters["gains"] + parameters["offset"]
        if "noise_sigma" in parameters:
            images = images + read_noise(parameters["noise_offset"], 1, size) * parameters["noise_sigma"]
        if "blur_sigma" in parameters:
            images = blur_images(images, parameters["blur_sigma"], 3)
        if "tables" in parameters:
            images = compress_jpeg(images.clamp(0, 1), parameters["tables"])
        return images.clamp(0, 1)


def _sample_photometric_parameters(kind: str, rng: np.random.Generator) -> Parameters:
    match kind:
        case "colour":
            return {"gains": rng.normal(1, 0.05, (3, 1, 1)), "offset": 0.0}
        case "contrast":
            gain = rng.uniform(0.8, 1.2)
            return {"gains": np.full((3, 1, 1), gain), "offset": (1 - gain) * 128 / 255}
        case "brightness":
            return {"gains": np.full((3, 1, 1), rng.uniform(0.8, 1.15)), "offset": 0.0}
        case "noise":
            return {"noise_sigma": rng.uniform(1, 5) / 255, "noise_offset": sample_noise_offset(rng)}
        case "blur":
            return {"blur_sigma": rng.uniform(0.4, 1.2)}
        case "compression":
            return {"tables": get_quantisation_tables(int(rng.integers(40, 90)))}
    return {}
