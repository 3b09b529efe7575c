"""Whole-photo morphs: made at the photo's resolution, saved with its JPEG tables, and then aligned."""

import io

import cv2
import numpy as np
from attrs import Factory, define
from PIL import Image

from grl_framework.faces.alignment import estimate_frame_transform, find_face, warp_to_frame
from grl_framework.faces.cache import CachedFace
from grl_framework.faces.decoding.decoder import decode_photo, read_jpeg_settings
from grl_framework.faces.pipeline import FacePipeline
from grl_framework.morphing.portraits import Portrait, morph_portraits
from grl_framework.plugin.geometry import five_points, transform_points
from grl_framework.plugin.interfaces import Morpher, Pixels, Points


@define
class PhotoMorpher:
    """Can be called from several threads."""

    morpher: Morpher
    pipeline: FacePipeline
    _points: dict[CachedFace, Points] = Factory(dict)

    def morph_photos(
        self, first: CachedFace, second: CachedFace, alpha: float, rng: np.random.Generator
    ) -> Pixels:
        """Return the frame of a morph into `first`, aligned as `first` is."""
        image = morph_portraits(
            self._load_portrait(first), self._load_portrait(second), self.morpher, alpha, rng
        )
        if settings := read_jpeg_settings(first.sample.path):
            buffer = io.BytesIO()
            Image.fromarray(image).save(buffer, "JPEG", **settings)
            image = np.asarray(Image.open(buffer))
        return warp_to_frame(image, self._points[first], self.pipeline.faces)

    def _load_portrait(self, photo: CachedFace) -> Portrait:
        image, landmarks_path = decode_photo(photo.sample.path), photo.sample.landmarks
        if photo not in self._points:
            self._points[photo] = (
                five_points(np.load(landmarks_path, allow_pickle=False))
                if landmarks_path
                else find_face(image, self.pipeline.get_aligner())
            )
        to_photo = cv2.invertAffineTransform(
            estimate_frame_transform(self._points[photo], self.pipeline.faces)
        )
        return Portrait(image, transform_points(photo.load_face().landmarks, to_photo))
