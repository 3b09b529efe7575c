"""The `retouched` morpher: a landmark morph with its ghosting removed, as after manual retouching."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from grl_framework.plugin import Context
from grl_framework.plugin.image_ops import (
    apply_on_host,
    blur_images,
    compute_luma,
    displace_images,
    resize_images,
)
from grl_framework.plugin.interfaces import BatchParameters, Face, Parameters, Pixels, Points
from grl_plugins.morphers.landmark import RetouchedOptions
from grl_plugins.morphers.landmark.batched import blend_parents, composite_face, evaluate_mesh, feather_region
from grl_plugins.morphers.landmark.cloning import draw_convex_mask
from grl_plugins.morphers.landmark.morphers import FaceMorpher

# The landmarks of the eyes, nostrils and mouth, and the margin of each as a fraction of its width.
_FEATURES = (((slice(36, 42), slice(42, 48)), 0.25), ((slice(30, 36),), 0.2), ((slice(48, 60),), 0.08))
_FEATURE_GRID_SIZE = 96
_SQUARE_CORNERS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])[:, None]
_FLOW_SIGMAS = (3.5, 2.5, 2.0)  # the window of each iteration, in cells of the mesh's grid
_FLOW_REGULARISER = 0.01


class RetouchedMorpher(FaceMorpher):
    """Aligns the parents by optical flow after the mesh warp, and takes some features from one parent.

    On half of the morphs, the shape has an alpha of its own, between 0 and 0.6.
    """

    def __init__(self, options: RetouchedOptions, context: Context) -> None:
        super().__init__(options, context)
        self._refine_probability = options.refine_alignment
        self._feature_probability = options.keep_features

    def morph(self, first: Face, second: Face, alpha: float, rng: np.random.Generator) -> Pixels:
        # A caller derives the morph's landmarks from `alpha`, so the shape follows it here.
        parameters = self._sample_with_shape(first.landmarks, second.landmarks, len(first.image), alpha, rng)
        return apply_on_host(self, parameters, first.image, second.image)

    def sample_parameters(
        self, first: Points, second: Points, size: int, alpha: float, rng: np.random.Generator
    ) -> Parameters:
        shape_alpha = rng.uniform(0, 0.6) if rng.random() < 0.5 else alpha
        return {**self._sample_with_shape(first, second, size, shape_alpha, rng), "alpha": float(alpha)}

    def apply(self, first: Tensor, second: Tensor, parameters: BatchParameters) -> Tensor:
        first_field, second_field = evaluate_mesh(parameters)
        if parameters["refine_alignment"]:
            second_field = _refine_field(first, second, first_field, second_field)
        first = displace_images(first, first_field, self.interpolation)
        second = displace_images(second, second_field, self.interpolation)
        blend = blend_parents(first, second, parameters)
        donor = first.lerp(second, parameters["donor_index"])
        blend = feather_region(donor, blend, parameters["feature_mask"].float(), 1.0)
        return composite_face(blend, first, parameters)

    def _sample_with_shape(
        self, first: Points, second: Points, size: int, alpha: float, rng: np.random.Generator
    ) -> Parameters:
        landmarks = ((1 - alpha) * first + alpha * second + 0.5) * _FEATURE_GRID_SIZE / size - 0.5
        mask = np.zeros((1, _FEATURE_GRID_SIZE, _FEATURE_GRID_SIZE), np.uint8)
        for regions, margin in _FEATURES:
            for region in regions if rng.random() < self._feature_probability else ():
                points = landmarks[region]
                outline = points + _SQUARE_CORNERS * margin * np.ptp(points[:, 0])
                mask |= draw_convex_mask(outline.reshape(-1, 2), _FEATURE_GRID_SIZE, _FEATURE_GRID_SIZE)
        return {
            **super().sample_parameters(first, second, size, alpha, rng),
            "refine_alignment": bool(rng.random() < self._refine_probability),
            "feature_mask": mask,
            "donor_index": float(rng.integers(2)),
        }


def _refine_field(first: Tensor, second: Tensor, first_field: Tensor, second_field: Tensor) -> Tensor:
    """Move the second parent's edges onto the first's, by dense Lucas–Kanade flow on the fields' grid."""
    grid_size = first_field.shape[-1]
    target = displace_images(_normalise_contrast(first, grid_size), first_field, "bilinear")
    source = _normalise_contrast(second, grid_size)
    for sigma in _FLOW_SIGMAS:
        warped = displace_images(source, second_field, "bilinear")
        mean = functional.pad((warped + target) / 4, (1, 1, 1, 1), "replicate")
        dx, dy = mean[..., 1:-1, 2:] - mean[..., 1:-1, :-2], mean[..., 2:, 1:-1] - mean[..., :-2, 1:-1]
        error = target - warped
        products = torch.cat([dx * dx, dx * dy, dy * dy, dx * error, dy * error], dim=1)
        xx, xy, yy, x_error, y_error = blur_images(products, sigma, 8).split(1, dim=1)
        xx, yy = xx + _FLOW_REGULARISER, yy + _FLOW_REGULARISER
        flow = torch.cat([yy * x_error - xy * y_error, xx * y_error - xy * x_error], dim=1) / (
            xx * yy - xy * xy
        )
        second_field = second_field + blur_images(flow.clamp_(-1, 1), 1.5, 4) / grid_size
    return second_field


def _normalise_contrast(images: Tensor, size: int) -> Tensor:
    """Return high-pass luma at `size`, with a local contrast of about 1 at edges, for any lighting."""
    luma = resize_images(compute_luma(images), size)
    detail = luma - blur_images(luma, 3.0, 8)
    return detail / (blur_images(detail.square(), 4.0, 10).sqrt_() + 0.02)
