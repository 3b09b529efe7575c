"""The augmentations of grl 0.2.0, in OpenCV: the oracle and the speed baseline of the batched transforms.

Images are uint8 RGB, (size, size, 3). Where a function has `rng`, it draws the same values as its transform.
"""

import io

import cv2
import numpy as np
from PIL import Image

from grl_framework.plugin import filters
from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.mesh import displace

_LEVELS = np.linspace(0, 1, 256)[:, None]
_LUMA_WEIGHTS = np.array([[0.299, 0.587, 0.114]])
_MASK_SIZE = 32


def sample_training_view(frame, faces, augment, rng):
    """Apply the whole `[augment]` pipeline, and return an image of `faces.size` pixels."""
    image = apply_random_crop(frame, faces.crop_size, augment.geometry, augment.mirror, rng)
    if rng.random() < augment.rescale:
        image = resize_image(image, round(len(image) * rng.uniform(*augment.rescale_range)))
    image = apply_colour_jitter(apply_random_tone(image, augment, rng), augment.colour, rng)
    eye_distance = faces.eye_distance * len(image)
    if rng.random() < augment.retouch:
        sigma = (eye_distance / 64) ** 0.5 * rng.uniform(0.6, 2)
        if rng.random() < 0.6:
            edited = filters.apply_unsharp_mask(image, sigma, rng.uniform(0.3, 1.3))
        else:
            edited = cv2.bilateralFilter(image, 5, rng.uniform(8, 30), 2)
        image = blend_face_region(edited, image, eye_distance, rng.uniform(0.8, 1.15))
    image = apply_random_sharpness(image, eye_distance, augment.sharpen, augment.blur, rng)
    if rng.random() < augment.noise:
        image = add_noise(image, rng.uniform(1, 4), rng)
    if rng.random() < augment.greyscale:
        image = filters.convert_to_greyscale(image)
    return resize_image(_apply_random_compression(image, augment, rng), faces.size)


def apply_elastic_warp(frame, displacements):
    """`displacements` is float32 (6, 6, 2), in pixels."""
    return displace(frame, cv2.resize(displacements, (48, 48), interpolation=cv2.INTER_CUBIC))


def apply_random_crop(frame, size, strength, mirror_probability, rng):
    angle, zoom, stretch, *shift = rng.uniform(-1, 1, 5) * strength
    matrix = cv2.getRotationMatrix2D((0, 0), 4 * angle, 1 + 0.06 * zoom)
    matrix[:, 0] *= 1 + 0.04 * stretch
    translation = np.array(shift) * size * 0.03
    matrix[:, 2] = (size - 1) / 2 - matrix[:, :2].sum(axis=1) * (len(frame) - 1) / 2 + translation
    crop = cv2.warpAffine(frame, matrix, (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return cv2.flip(crop, 1) if rng.random() < mirror_probability else crop


def apply_random_tone(image, augment, rng):
    if rng.random() >= augment.tone:
        return image
    margin = len(image) // 3
    skin_level = max(float(np.mean(cv2.mean(image[margin:-margin, margin:-margin])[:3])), 5) / 255
    curve = rng.uniform(*augment.tone_brightness) * (_LEVELS / skin_level) ** rng.uniform(*augment.tone_gamma)
    image = _apply_curves(image, np.tanh(curve).repeat(3, axis=1))
    return cv2.transform(image, _build_saturation_matrix(rng.uniform(*augment.tone_saturation)))


def apply_colour_jitter(image, strength, rng):
    gains = rng.uniform(1 - 0.3 * strength, 1 + 0.1 * strength) * rng.normal(1, 0.05 * strength, 3)
    image = _apply_curves(image, gains * _LEVELS ** np.exp(rng.uniform(-0.3, 0.5) * strength))
    saturation = 1 + rng.uniform(-1, 0.3) * min(strength, 1)
    contrast = 1 + rng.uniform(-0.3, 0.3) * strength
    matrix = contrast * _build_saturation_matrix(saturation)
    return cv2.transform(image, np.c_[matrix, np.full(3, 128 * (1 - contrast))])


def apply_random_sharpness(image, eye_distance, sharpen_probability, blur_probability, rng):
    if rng.random() < sharpen_probability:
        sigma = (eye_distance / 64) ** 0.5 * rng.uniform(0.5, 2)
        return filters.apply_unsharp_mask(image, sigma, rng.uniform(0.2, 1.5))
    if rng.random() < blur_probability:
        return filters.apply_gaussian_blur(image, rng.uniform(0.4, 1.1))
    return image


def add_noise(image, sigma, rng):
    noise = np.rint(rng.standard_normal(image.shape[:2], np.float32) * sigma).astype(np.int8)
    return cv2.add(image, cv2.merge([noise] * 3), dtype=cv2.CV_8U)


def apply_jpeg2000(image, ratio, colour_transform):
    """Encode and decode with OpenJPEG."""
    return np.asarray(Image.open(io.BytesIO(filters.encode_jpeg2000(image, ratio, colour_transform))))


def blend_face_region(edited, image, eye_distance, extent):
    """Return `edited` within a soft ellipse around the face, and `image` outside it."""
    unit = eye_distance * _MASK_SIZE / len(image)
    mask = np.zeros((_MASK_SIZE, _MASK_SIZE), np.float32)
    width, height = np.array([1.9, 2.45]) * unit * extent
    cv2.ellipse(mask, ((_MASK_SIZE / 2, _MASK_SIZE / 2 + 0.2 * unit), (width, height), 0), (1,), -1)
    weight = cv2.resize(filters.apply_gaussian_blur(mask, 1.5), image.shape[:2])
    return cv2.blendLinear(edited, image, weight, 1 - weight)


def _apply_random_compression(image, augment, rng):
    if rng.random() < augment.jpeg2000:
        image = apply_jpeg2000(image, rng.uniform(10, 40), colour_transform=rng.random() < 0.3)
    elif rng.random() < augment.jpeg:
        image = resize_image(image, round(len(image) * rng.uniform(*augment.jpeg_scale)))
        image = filters.apply_jpeg(image, int(rng.integers(*augment.jpeg_quality, endpoint=True)))
    if rng.random() < augment.thumbnail:
        image = resize_image(image, int(rng.integers(*augment.thumbnail_size, endpoint=True)))
        image = filters.apply_jpeg(image, int(rng.integers(60, 90)))
    return image


def _build_saturation_matrix(saturation):
    return saturation * np.eye(3) + (1 - saturation) * _LUMA_WEIGHTS


def _apply_curves(image, curves):
    return cv2.LUT(image, np.rint(np.clip(curves, 0, 1) * 255).astype(np.uint8)[None])
