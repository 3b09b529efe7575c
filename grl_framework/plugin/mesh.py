"""Piecewise-affine warps over Delaunay triangles, as displacement fields and one remap."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from grl_framework.plugin.interfaces import Pixels, Points

# A field is linear inside each triangle, so enlarging it from a coarse grid is exact away from the edges.
_GRID_SIZE = 128
_SUBPIXEL_BITS = 4
INTERPOLATIONS = {
    "area": cv2.INTER_AREA,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "lanczos": cv2.INTER_LANCZOS4,
}


def border_points(size: int) -> Points:
    """Return the four corners of a frame of `size` pixels, then the midpoints of its edges, (8, 2)."""
    half_sizes = np.array([[0, 0], [2, 0], [0, 2], [2, 2], [1, 0], [0, 1], [2, 1], [1, 2]])
    return np.asarray(half_sizes * size / 2 - 0.5)


def build_mesh(target: Points, sources: Sequence[Points], size: int) -> tuple[Pixels, Points]:
    """Triangulate the points `target`, in a frame of `size` pixels.

    Returns the triangle index of each cell of a coarse grid, (grid, grid), and for each triangle the
    displacement to the sources in pixels, float32 (triangles, 5, 2 × sources): its slopes along the grid's
    x and y, its offset, its minimum and its maximum.
    """
    from scipy.spatial import Delaunay

    on_grid = (target.astype(np.float64) + 0.5) * _GRID_SIZE / size - 0.5
    triangles = Delaunay(on_grid).simplices
    corners = np.concatenate([on_grid[triangles], np.ones((len(triangles), 3, 1))], axis=2)
    has_area = np.abs(np.linalg.det(corners)) > 1e-6
    triangles, corners = triangles[has_area], corners[has_area]
    displacements = np.hstack([source - target for source in sources]).astype(np.float32)[triangles]
    # A thin triangle is rasterised wider than it is. The limits stop extrapolation of its steep plane.
    limits = [displacements.min(axis=1, keepdims=True), displacements.max(axis=1, keepdims=True)]
    coefficients = np.concatenate(
        [np.linalg.solve(corners, displacements), *limits], axis=1, dtype=np.float32
    )
    triangle_indices = np.zeros((_GRID_SIZE, _GRID_SIZE), np.uint8 if len(triangles) <= 256 else np.int32)
    for index, outline in enumerate(np.rint(corners[..., :2] * 2**_SUBPIXEL_BITS).astype(np.int32)):
        cv2.fillConvexPoly(triangle_indices, outline, (index,), cv2.LINE_8, _SUBPIXEL_BITS)
    return triangle_indices, coefficients


def mesh_displacements(target: Points, sources: Sequence[Points], size: int) -> list[Points]:
    """Return a coarse field for each source: the displacement in pixels from `target` to that source."""
    triangle_indices, coefficients = build_mesh(target, sources, size)
    along_x, along_y, offset, minimum, maximum = (
        values.take(triangle_indices, axis=0) for values in coefficients.swapaxes(0, 1)
    )
    grid = _build_pixel_grid(_GRID_SIZE)
    fields = np.minimum(
        np.maximum(along_x * grid[..., :1] + along_y * grid[..., 1:] + offset, minimum), maximum
    )
    return [np.ascontiguousarray(field) for field in np.split(fields, len(sources), axis=2)]


def displace(image: Pixels, field: Points, interpolation: str = "bilinear") -> Pixels:
    """Resample a square image through a field from `mesh_displacements`: bilinear, bicubic or lanczos."""
    size = len(image)
    positions = cv2.resize(field, (size, size))
    positions += _build_pixel_grid(size)
    return cv2.remap(image, positions, None, INTERPOLATIONS[interpolation], borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=8)
def _build_pixel_grid(size: int) -> Points:
    return np.dstack(np.meshgrid(np.arange(size), np.arange(size))).astype(np.float32)
