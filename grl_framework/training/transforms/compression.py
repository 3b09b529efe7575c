"""Random lossy compression."""

import numpy as np
from attrs import frozen
from torch import Tensor

from grl_framework.plugin.image_ops import resize_images
from grl_framework.plugin.interfaces import BatchParameters, Parameters
from grl_framework.recipe.schema import Range
from grl_framework.training.transforms.base import SizeBuckets
from grl_framework.training.transforms.jpeg import compress_jpeg, get_quantisation_tables
from grl_framework.training.transforms.jpeg2000 import compress_jpeg2000


def _sample_jpeg(size: int, quality_range: tuple[int, int], rng: np.random.Generator) -> Parameters:
    return {"size": size, "tables": get_quantisation_tables(int(rng.integers(*quality_range, endpoint=True)))}


def _apply_jpeg(images: Tensor, parameters: BatchParameters) -> Tensor:
    return compress_jpeg(resize_images(images, parameters["size"]), parameters["tables"])


@frozen
class RandomCompression:
    """JPEG 2000 or, if that is not drawn, JPEG after a rescaling."""

    jpeg2000_probability: float
    jpeg_probability: float
    quality_range: tuple[int, int]
    scale_range: Range
    buckets: SizeBuckets

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        if rng.random() < self.jpeg2000_probability:
            return {"ratio": rng.uniform(10, 40), "colour_transform": bool(rng.random() < 0.3)}
        if rng.random() < self.jpeg_probability:
            jpeg_size = self.buckets.round_size(size * rng.uniform(*self.scale_range))
            return _sample_jpeg(jpeg_size, self.quality_range, rng)
        return None

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        if "ratio" in parameters:
            return compress_jpeg2000(images, parameters["ratio"], parameters["colour_transform"])
        return _apply_jpeg(images, parameters)


@frozen
class RandomThumbnail:
    """JPEG at a small size."""

    probability: float
    size_range: tuple[int, int]
    buckets: SizeBuckets

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        if rng.random() >= self.probability:
            return None
        return _sample_jpeg(self.buckets.round_size(rng.uniform(*self.size_range)), (60, 89), rng)

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        return _apply_jpeg(images, parameters)
