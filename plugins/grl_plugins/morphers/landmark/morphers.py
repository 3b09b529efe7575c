"""The `opencv` and `facemorpher` morphers.

`morph` makes one morph with OpenCV, for commands that run without torch. Training calls `sample_parameters`
and `apply`, whose pixel work is in `batched`.
"""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from grl_framework.plugin import Context
from grl_framework.plugin.interfaces import BatchParameters, Face, Parameters, Pixels, Points
from grl_framework.plugin.mesh import border_points, build_mesh, displace, mesh_displacements
from grl_plugins.morphers.landmark import FaceMorpherOptions, OpenCvOptions
from grl_plugins.morphers.landmark.cloning import (
    clone_feathered,
    clone_poisson,
    sample_feather_parameters,
    sample_poisson_parameters,
)
from grl_plugins.morphers.landmark.texture import restore_texture

if TYPE_CHECKING:
    from torch import Tensor

_FOREHEAD_ANGLES = np.linspace(0, np.pi, 10)[1:-1, None]
_FOREHEAD_HEIGHT = 0.7  # as a fraction of the distance from the temples' midpoint to the chin


class OpenCv:
    """Warps both frames to their mean shape, and blends them."""

    def __init__(self, options: OpenCvOptions, context: Context) -> None:
        self._keep_texture = options.keep_texture
        self.interpolation = options.interpolation
        self.batched = options.interpolation != "lanczos"  # torch has no such warp

    def morph(self, first: Face, second: Face, alpha: float, rng: np.random.Generator) -> Pixels:
        return self._blend_frames(first, second, alpha, rng)[0]

    def sample_parameters(
        self, first: Points, second: Points, size: int, alpha: float, rng: np.random.Generator
    ) -> Parameters:
        shapes = [self._get_mesh_points(landmarks, size) for landmarks in (first, second)]
        triangle_indices, coefficients = build_mesh((1 - alpha) * shapes[0] + alpha * shapes[1], shapes, size)
        padded = np.zeros((2 * len(shapes[0]), *coefficients.shape[1:]), np.float32)
        padded[: len(coefficients)] = coefficients / size
        parameters = {"alpha": float(alpha), "triangle_indices": triangle_indices, "coefficients": padded}
        return parameters | self._sample_texture(rng)

    def apply(self, first: "Tensor", second: "Tensor", parameters: BatchParameters) -> "Tensor":
        from grl_plugins.morphers.landmark.batched import morph_batch

        return morph_batch(first, second, parameters, self.interpolation)

    def _get_mesh_points(self, landmarks: Points, size: int) -> Points:
        return np.vstack([landmarks, border_points(size)])

    def _sample_texture(self, rng: np.random.Generator) -> dict[str, float]:
        return {"texture_amount": rng.uniform(0.8, 1.4)} if rng.random() < self._keep_texture else {}

    def _blend_frames(
        self, first: Face, second: Face, alpha: float, rng: np.random.Generator
    ) -> tuple[Pixels, Pixels]:
        """Return the blend, and the first parent in the blend's shape."""
        size = len(first.image)
        shapes = [self._get_mesh_points(face.landmarks, size) for face in (first, second)]
        fields = mesh_displacements((1 - alpha) * shapes[0] + alpha * shapes[1], shapes, size)
        warped_first = displace(first.image, fields[0], self.interpolation)
        warped_second = displace(second.image, fields[1], self.interpolation)
        blend = cv2.addWeighted(warped_first, 1 - alpha, warped_second, alpha, 0)
        if texture := self._sample_texture(rng):
            blend = restore_texture(blend, warped_first, warped_second, alpha, texture["texture_amount"])
        return blend, warped_first


class FaceMorpher(OpenCv):
    """Adds forehead points, and composites the blended face into the first parent."""

    def __init__(self, options: FaceMorpherOptions, context: Context) -> None:
        super().__init__(options, context)
        self._options = options

    def morph(self, first: Face, second: Face, alpha: float, rng: np.random.Generator) -> Pixels:
        blend, parent = self._blend_frames(first, second, alpha, rng)
        if self._options.surroundings == "blend":
            return blend
        outline = self._sample_outline((1 - alpha) * first.landmarks + alpha * second.landmarks, rng)
        inside, outside = (blend, parent) if self._options.keep == "surroundings" else (parent, blend)
        if self._options.surroundings == "poisson":
            return clone_poisson(inside, outside, outline)
        return clone_feathered(inside, outside, outline, rng)

    def sample_parameters(
        self, first: Points, second: Points, size: int, alpha: float, rng: np.random.Generator
    ) -> Parameters:
        parameters = super().sample_parameters(first, second, size, alpha, rng)
        if self._options.surroundings == "blend":
            return parameters
        outline = self._sample_outline((1 - alpha) * first + alpha * second, rng)
        if self._options.surroundings == "poisson":
            compositing = sample_poisson_parameters(outline, size)
        else:
            compositing = sample_feather_parameters(outline, size, rng)
        return {**parameters, **compositing, "keep_face": self._options.keep == "face"}

    def _get_mesh_points(self, landmarks: Points, size: int) -> Points:
        return np.vstack([add_forehead_points(landmarks), border_points(size)[:4]])

    def _sample_outline(self, landmarks: Points, rng: np.random.Generator) -> Points:
        """Return the face's outline. `vary_outline` may omit the forehead, and shrinks it by up to 12%."""
        outline = add_forehead_points(landmarks)
        if self._options.keep == "face" or not self._options.vary_outline:
            return outline
        points = landmarks if rng.random() < 0.5 else outline
        centre = points.mean(axis=0)
        return np.asarray(centre + (points - centre) * rng.uniform(0.88, 1))


def add_forehead_points(landmarks: Points) -> Points:
    """Return the 68 landmarks and 8 more, on a half ellipse from temple to temple."""
    centre, horizontal = (landmarks[0] + landmarks[16]) / 2, (landmarks[16] - landmarks[0]) / 2
    vertical = (centre - landmarks[8]) * _FOREHEAD_HEIGHT
    forehead = centre + horizontal * np.cos(_FOREHEAD_ANGLES) + vertical * np.sin(_FOREHEAD_ANGLES)
    return np.vstack([landmarks, forehead])
