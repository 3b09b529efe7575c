"""Skin tone of an aligned face, as the individual typology angle (ITA; Chardon et al. 1991) of its cheeks."""

import math

import cv2
import numpy as np

from grl_framework.faces.alignment import get_frame_eye_distance, get_frame_points
from grl_framework.plugin.interfaces import Pixels
from grl_framework.recipe.schema import FacesConfig

SKIN_TONE_COLUMN = "skin_tone"
SKIN_TONE_NOT_MEASURED = "not_measured"
# Lower ITA bound of each range, in degrees (Del Bino et al. 2006).
_LOWER_BOUNDS = {"very_light": 55, "light": 41, "intermediate": 28, "tan": 10, "brown": -30, "dark": -90}
SKIN_TONES = (*_LOWER_BOUNDS, SKIN_TONE_NOT_MEASURED)
SKIN_TONE_CAPTION = (
    "Skin tone is the individual typology angle of the cheeks' pixels. It depends on lighting, exposure and "
    "white balance, and is not ethnicity. It is not measured on greyscale photos."
)
# In eye distances: the cheek patches' offset below the eyes, which clears glasses and beards, and their size.
_CHEEK_OFFSET, _CHEEK_SIZE = 0.52, 0.24
_MIN_CHROMA = 3.0  # CIELAB units; greyscale photos are below it


def compute_typology_angle(frame: Pixels, faces: FacesConfig) -> float | None:
    """Return arctan((L* − 50) / b*) in degrees for the median cheek colour, or None if it has no chroma.

    `frame` is uint8 sRGB of shape (faces.frame_size, faces.frame_size, 3).
    """
    eye_distance = get_frame_eye_distance(faces)
    patch_size = max(1, round(_CHEEK_SIZE * eye_distance))
    patches = [
        cv2.getRectSubPix(frame, (patch_size, patch_size), (x, y + _CHEEK_OFFSET * eye_distance))
        for x, y in get_frame_points(faces)[:2].tolist()
    ]
    lab_pixels = cv2.cvtColor(np.concatenate(patches).astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    lightness, redness, yellowness = np.median(lab_pixels.reshape(-1, 3), axis=0).tolist()
    if math.hypot(redness, yellowness) < _MIN_CHROMA:
        return None
    # Under blue light b* can be negative, which would swap light and dark.
    return math.degrees(math.atan2(lightness - 50, max(yellowness, 0.0)))


def classify_skin_tone(frame: Pixels, faces: FacesConfig) -> str:
    """Return the name in `SKIN_TONES` of the range that contains the frame's typology angle."""
    angle = compute_typology_angle(frame, faces)
    if angle is None:
        return SKIN_TONE_NOT_MEASURED
    return next(name for name, lower_bound in _LOWER_BOUNDS.items() if angle >= lower_bound)
