"""Warps, crops and changes of resolution."""

import cv2
import numpy as np
from attrs import frozen
from torch import Tensor

from grl_framework.plugin.image_ops import displace_images, resize_images, upsample_field, warp_affine
from grl_framework.plugin.interfaces import BatchParameters, Parameters, Points
from grl_framework.recipe.schema import Range
from grl_framework.training.transforms.base import SizeBuckets

_CONTROL_POINTS, _FIELD_SIZE = 6, 48


@frozen
class ElasticWarp:
    """A smooth random warp. It resamples a stored frame once, as a morpher resamples the parents."""

    strength: float
    interpolation: str

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters:
        shape = (2, _CONTROL_POINTS, _CONTROL_POINTS)
        subpixel_shift = rng.random((2, 1, 1), np.float32) / size
        return {
            "displacements": rng.standard_normal(shape, np.float32) * (0.005 * self.strength) + subpixel_shift
        }

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        field = upsample_field(parameters["displacements"], _FIELD_SIZE, "bicubic")
        return displace_images(images, field, self.interpolation).clamp_(0, 1)


@frozen
class RandomCrop:
    """Cuts the crop from a frame, with a random rotation, zoom, aspect ratio, shift and mirroring."""

    crop_size: int
    strength: float
    mirror_probability: float

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters:
        angle, zoom, stretch, *shift = rng.uniform(-1, 1, 5) * self.strength
        matrix: Points = cv2.getRotationMatrix2D((0, 0), 4 * angle, 1 + 0.06 * zoom)
        matrix[:, 0] *= 1 + 0.04 * stretch
        translation = np.array(shift) * self.crop_size * 0.03
        if rng.random() < self.mirror_probability:
            matrix[0] *= -1
            translation[0] *= -1
        matrix[:, 2] = (self.crop_size - 1) / 2 - matrix[:, :2].sum(axis=1) * (size - 1) / 2 + translation
        return {"size": self.crop_size, "matrix": cv2.invertAffineTransform(matrix)}

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        return warp_affine(images, parameters["matrix"], self.crop_size).clamp_(0, 1)


@frozen
class RandomRescale:
    """Lowers the resolution, at which the following transforms then work."""

    probability: float
    scale_range: Range
    buckets: SizeBuckets

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        if rng.random() >= self.probability:
            return None
        return {"size": self.buckets.round_size(size * rng.uniform(*self.scale_range))}

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        return resize_images(images, parameters["size"])


@frozen
class Resize:
    """Resizes to `size`, and rounds to the 8-bit levels that a scored photo has."""

    size: int

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters:
        return {"size": self.size}

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        return resize_images(images, self.size).mul_(255).round_().div_(255).clamp_(0, 1)
