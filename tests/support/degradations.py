"""Image degradations, with levels from mild to severe. Lengths are in eye distances, except `pixels`."""

import cv2
import numpy as np
from PIL import Image

from grl_framework.faces.alignment import FACE_TEMPLATE, compute_eye_distance
from grl_framework.plugin.geometry import resize_image, similarity, transform_points


def downscale_image(photo, points, pixels):
    scale = min(1, pixels / compute_eye_distance(points))
    return resize_image(photo, round(photo.shape[1] * scale), round(photo.shape[0] * scale))


def upscale_thumbnail(photo, points, pixels):
    return resize_image(downscale_image(photo, points, pixels), *photo.shape[1::-1])


def blur_image(photo, points, sigma):
    return cv2.GaussianBlur(photo, (0, 0), sigma * compute_eye_distance(points))


def darken_image(photo, points, gain):
    return cv2.convertScaleAbs(photo, alpha=gain)


def overexpose_image(photo, points, gain):
    return cv2.convertScaleAbs(photo, alpha=gain)


def reduce_contrast(photo, points, contrast):
    return cv2.convertScaleAbs(photo, alpha=contrast, beta=255 * (1 - contrast))


def posterise_image(photo, points, levels):
    step = 255 / (levels - 1)
    return np.rint(np.rint(photo / step) * step).astype(np.uint8)


def dither_image(photo, points, colours):
    image = Image.fromarray(photo)
    reduced = image.convert("1") if colours == 2 else image.quantize(palette=image.quantize(colours))
    return np.asarray(reduced.convert("RGB"))


def add_sensor_noise(photo, points, sigma):
    noise = np.random.default_rng(0).standard_normal((*photo.shape[:2], 1), np.float32)
    return np.clip(photo + sigma * noise, 0, 255).astype(np.uint8)


def _locate_template_points(points, *template_points):
    return transform_points(np.array(template_points), similarity(FACE_TEMPLATE, points))


def crop_vertically(photo, points, margin):
    """Leaves `margin` above the eyes and below the mouth."""
    top, bottom = (
        _locate_template_points(points, (0, -0.2 - margin), (0, 0.9 + margin))[:, 1].clip(0).astype(int)
    )
    return photo[top:bottom].copy()


def crop_horizontally(photo, points, margin):
    return photo[:, max(0, int(_locate_template_points(points, (-0.5 - margin, 0))[0, 0])) :].copy()


def occlude_face(photo, points, part):
    colour, corners = {
        "eyes": ((15, 15, 15), [(-1, -0.45), (1, -0.45), (1, 0.1), (-1, 0.1)]),
        "mouth": ((170, 200, 225), [(0, 0.1), (1, 0.35), (0.8, 1.2), (0, 1.65), (-0.8, 1.2), (-1, 0.35)]),
    }[part]
    return cv2.fillConvexPoly(
        photo.copy(), _locate_template_points(points, *corners).astype(np.int32), colour
    )


def simulate_yaw(photo, points, degrees):
    """Maps the photo onto an ellipsoid with a nose, and rotates that. No occluded surface becomes visible."""
    [(centre, middle)], unit = _locate_template_points(points, (0, 0.3)), compute_eye_distance(points)
    rows, columns = np.indices(photo.shape[:2], np.float32)
    x, y = (columns - centre) / unit, (rows - middle) / unit
    depth = 1.2 * np.sqrt(np.maximum(1 - (x / 1.25) ** 2 - (y / 2.2) ** 2, 0))
    depth += 0.35 * np.exp(-((x / 0.22) ** 2) - (y / np.where(y < 0, 0.45, 0.2)) ** 2)
    angle = np.radians(degrees)
    moved = np.maximum.accumulate(x * np.cos(angle) + (depth - 0.8) * np.sin(angle), axis=1)
    source = np.float32([np.interp(x[0], row, columns[0]) for row in moved])
    return cv2.remap(photo, source, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


DEGRADATIONS = {
    downscale_image: (40, 32, 28, 24, 21),
    upscale_thumbnail: (32, 24, 16),
    blur_image: (0.02, 0.03, 0.045, 0.07),
    crop_vertically: (0.7, 0.55, 0.4, 0.25),
    crop_horizontally: (0.5, 0.25),
    darken_image: (0.3, 0.15, 0.08),
    overexpose_image: (1.5, 2, 3),
    reduce_contrast: (0.3, 0.15),
    posterise_image: (16, 8, 4),
    dither_image: (64, 16, 2),
    add_sensor_noise: (8, 16, 32),
    occlude_face: ("eyes", "mouth"),
    simulate_yaw: (15, 30, 45),
}
