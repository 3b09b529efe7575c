"""Renders a synthetic subject."""

from __future__ import annotations

import cv2
import numpy as np
from attrs import frozen

from grl_framework.plugin.geometry import transform_points
from grl_framework.plugin.interfaces import Pixels, Points
from grl_plugins.datasets.face_parameters import FaceParameters

_SUBPIXEL_BITS = 4
_NOISE_GRID_SIZE = 112  # across the four eye distances around the face


@frozen(eq=False)
class SceneParameters:
    """The parameters that vary between photos of one subject."""

    size: int
    pose: Points  # 2×3, from the face's coordinates to pixels
    background: Points
    light: Points  # a gain per colour channel
    light_slope: Points  # how the gain changes along x and y


def sample_scene(size: int, rng: np.random.Generator) -> SceneParameters:
    """Return a random pose and lighting for an image of `size` pixels."""
    rotation = 0.25 * size * rng.uniform(0.95, 1.05) * np.exp(1j * np.radians(rng.uniform(-7, 7)))
    x, y = size * (np.array([0.5, 0.46]) + rng.uniform(-0.02, 0.02, 2))
    return SceneParameters(
        size,
        pose=np.array([[rotation.real, -rotation.imag, x], [rotation.imag, rotation.real, y]]),
        background=rng.uniform(140, 225) + rng.uniform(-22, 22, 3),
        light=rng.uniform(0.9, 1.04) + rng.uniform(-0.03, 0.03, 3),
        light_slope=rng.uniform(-0.15, 0.15, 2),
    )


class _Canvas:
    """Anti-aliased drawing in the face's coordinates, straight into the posed frame."""

    def __init__(self, scene: SceneParameters, colour: Points | float) -> None:
        self.pixels = np.full((scene.size, scene.size, *np.shape(colour)), colour).astype(np.uint8)
        self._pose = scene.pose
        self.scale = float(np.hypot(*scene.pose[:, 0]))

    def fill(self, outline: Points, colour: Points | float) -> None:
        cv2.fillPoly(
            self.pixels,
            [self._to_fixed_point(outline)],
            _to_opencv_colour(colour),
            cv2.LINE_AA,
            _SUBPIXEL_BITS,
        )

    def stroke(self, lines: Points, colour: Points | float, width: float) -> None:
        """Draw one line, (points, 2), or several, (lines, points, 2)."""
        polylines = list(self._to_fixed_point(lines).reshape(-1, lines.shape[-2], 2))
        thickness = max(1, round(width * self.scale))
        cv2.polylines(
            self.pixels, polylines, False, _to_opencv_colour(colour), thickness, cv2.LINE_AA, _SUBPIXEL_BITS
        )

    def _to_fixed_point(self, points: Points) -> Points:
        return np.asarray(np.round(transform_points(points, self._pose) * 2**_SUBPIXEL_BITS), np.int32)


def render_face(subject: FaceParameters, shape: Points, scene: SceneParameters) -> Pixels:
    """Render `subject`, (size, size, 3), with the 68 landmarks `shape`, which may be a morph's."""
    rng = np.random.default_rng([subject.subject_index, 1])  # every photo shows the same freckles and strands
    canvas = _Canvas(scene, scene.background)
    half_width = shape[16, 0]
    head = np.vstack([shape[:17], _compute_arc_points((0, 0), (half_width, 1.4), 0, -np.pi)])
    _draw_long_hair(canvas, subject, half_width, rng)
    canvas.fill(_compute_arc_points((0, 2.9), (2.1, 1.0)), subject.shirt)
    canvas.fill(_compute_arc_points((0, 1.5), (0.7, 0.95)), subject.skin * 0.72)
    for sign in (-1, 1):
        canvas.fill(_compute_arc_points((sign * half_width, 0.3), (0.13, 0.3)), subject.skin * 0.8)
    canvas.fill(head, subject.skin)
    _draw_freckles(canvas, subject, shape, rng)
    _draw_features(canvas, subject, shape, rng)
    canvas.pixels = _apply_gain(canvas.pixels, _compute_shading(head, shape, scene, rng)[..., None])
    _draw_top_hair(canvas, subject, half_width, rng)
    ramp = np.linspace(-1, 1, scene.size, dtype=np.float32)
    x_slope, y_slope = scene.light_slope.tolist()
    gain = 1 + x_slope * ramp + y_slope * ramp[:, None]
    return _apply_gain(canvas.pixels, cv2.merge([gain * channel for channel in scene.light.tolist()]))


def _draw_freckles(canvas: _Canvas, subject: FaceParameters, shape: Points, rng: np.random.Generator) -> None:
    spots = np.sqrt(rng.random(120)) * np.exp(2j * np.pi * rng.random(120))
    centres = np.c_[spots.real * shape[16, 0] * 0.88, 0.2 + spots.imag * shape[8, 1] * 0.76]
    dots = np.stack([centres, centres + 0.01], axis=1)
    canvas.stroke(dots[:35], subject.skin * (0.62, 0.52, 0.46), 0.04)
    canvas.stroke(dots[35:], subject.skin * (0.5, 0.42, 0.38), 0.02)


def _draw_features(canvas: _Canvas, subject: FaceParameters, shape: Points, rng: np.random.Generator) -> None:
    brow_width = rng.uniform(0.04, 0.08)
    for brow, eye in ((shape[17:22], shape[36:42]), (shape[22:27], shape[42:48])):
        canvas.stroke(brow, subject.hair * 0.55, brow_width)
        centre, radius = eye.mean(axis=0), np.ptp(eye[:, 1]) / 2
        canvas.fill(eye, np.array([232, 226, 222]))
        canvas.fill(_compute_arc_points(centre, (0.09, radius)), subject.iris)
        canvas.fill(_compute_arc_points(centre, (0.035, 0.035)), np.array([12, 10, 10]))
        canvas.stroke(eye[:4], subject.skin * 0.18, 0.035)
        canvas.stroke(eye[[3, 4, 5, 0]], subject.skin * 0.6, 0.01)
    for nostril in (shape[31:33], shape[34:36]):
        canvas.fill(_compute_arc_points(nostril.mean(axis=0) - (0, 0.02), (0.05, 0.022)), subject.skin * 0.35)
    canvas.fill(shape[48:60], subject.lips)
    canvas.stroke(shape[[48, *range(60, 65), 54]], subject.lips * 0.4, 0.02)


def _compute_shading(head: Points, shape: Points, scene: SceneParameters, rng: np.random.Generator) -> Points:
    """Return a gain per pixel: the soft shadows that face detectors rely on, and the skin texture."""
    shade = _Canvas(scene, 200)
    shade.stroke(head[:17], 155, 0.16)
    for eye in (shape[36:42], shape[42:48]):
        shade.fill(_compute_arc_points(eye.mean(axis=0) - (0, 0.05), (0.33, 0.17)), 155)
        shade.fill(_compute_arc_points(eye.mean(axis=0) * 1.15 + (0, 0.5), (0.22, 0.2)), 212)
    for wing, corner in ((shape[31], shape[48]), (shape[35], shape[54])):
        shade.stroke(np.array([shape[28] + (wing[0] * 0.7, 0), wing * (1.2, 0.92)]), 160, 0.06)
        shade.stroke(np.array([wing * (1.4, 1), corner * (1.25, 1)]), 176, 0.04)
    shade.stroke(shape[27:31], 224, 0.1)
    shade.stroke(shape[31:36], 130, 0.07)
    shade.stroke(shape[56:59] + np.array([0, 0.11]), 155, 0.08)
    shadows = cv2.GaussianBlur(shade.pixels, (0, 0), 0.06 * shade.scale).astype(np.float32) / 200

    skin = _Canvas(scene, 0)
    skin.fill(head, 255)
    cells = rng.standard_normal((_NOISE_GRID_SIZE, _NOISE_GRID_SIZE), np.float32)
    to_frame = np.c_[scene.pose[:, :2] * 4 / _NOISE_GRID_SIZE, scene.pose @ (-2, -2, 1)]
    grain = cv2.warpAffine(cells, to_frame, (scene.size, scene.size))
    return np.asarray(shadows * (1 + grain * skin.pixels * (0.07 / 255)))


def _draw_long_hair(
    canvas: _Canvas, subject: FaceParameters, half_width: float, rng: np.random.Generator
) -> None:
    edge, top, end = half_width + subject.hair_volume, -0.3, subject.hair_length
    canvas.fill(np.array([[-edge, top], [edge, top], [edge, end], [-edge, end]]), subject.hair * 0.8)
    for brightness in (0.45, 1.35):
        x = rng.uniform(0.7, edge, 24) * rng.choice([-1, 1], 24)
        roots = np.c_[x, rng.uniform(top, (top + end) / 2, 24)]
        tips = np.c_[x + rng.normal(0, 0.05, 24), end + rng.uniform(-0.2, 0.1, 24)]
        canvas.stroke(np.stack([roots, tips], axis=1), subject.hair * brightness, 0.015)


def _draw_top_hair(
    canvas: _Canvas, subject: FaceParameters, half_width: float, rng: np.random.Generator
) -> None:
    outer = _compute_arc_points(
        (0, -0.1), (half_width + subject.hair_volume, 1.35 + subject.hair_volume), 0, -np.pi
    )
    inner = _compute_arc_points((0, -0.1), (half_width - 0.03, subject.hairline - 0.1), 0, -np.pi)
    inner[:, 1] *= 1 + subject.parting * inner[:, 0]
    canvas.fill(np.vstack([outer, inner[::-1]]), subject.hair)
    for brightness in (0.45, 1.45):
        arc_indices = rng.integers(0, len(outer) - 3, (45, 1)) + np.arange(4)
        depth = np.linspace(rng.uniform(-0.1, 1, 45), rng.uniform(-0.1, 1, 45), 4).T[..., None]
        canvas.stroke(
            inner[arc_indices] + depth * (outer - inner)[arc_indices], subject.hair * brightness, 0.015
        )


def _compute_arc_points(
    centre: Points | tuple[float, float], radii: tuple[float, float], start: float = 0, end: float = 2 * np.pi
) -> Points:
    angles = np.linspace(start, end, 24)
    return np.asarray(np.column_stack([np.cos(angles), np.sin(angles)]) * radii + centre)


def _to_opencv_colour(colour: Points | float) -> list[float]:
    return [float(channel) for channel in np.atleast_1d(colour)]


def _apply_gain(pixels: Pixels, gain: Points) -> Pixels:
    return cv2.convertScaleAbs(pixels * gain)
