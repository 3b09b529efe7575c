"""Aligns a photo's face to a template in a square frame, and crops the network's input from the frame."""

import numpy as np

from grl_framework.faces.status import Status, UnusablePhotoError
from grl_framework.plugin.geometry import resize_image, similarity, warp
from grl_framework.plugin.interfaces import Aligner, Detection, Pixels, Points
from grl_framework.recipe.schema import FacesConfig

MIN_EYE_DISTANCE = 20  # in pixels, for any use of a face; scoring requires more
_AMBIGUOUS_FACE_SIZE_RATIO = 0.6  # width of a second face relative to the largest
# The eyes, nose tip and mouth corners of a mean face, in eye distances from the frame's centre.
FACE_TEMPLATE = np.array([[-0.5, -0.2], [0.5, -0.2], [0, 0.38], [-0.41, 0.9], [0.41, 0.9]])


def find_face(image: Pixels, aligner: Aligner) -> Points:
    """Return the five points, (5, 2) in pixels, of the largest face.

    Raises `UnusablePhotoError` if there is none, if it is too small, or if another has a comparable size.
    """
    detections = aligner.locate(image)
    if len(detections) > 1 and has_comparable_size(detections[1], detections[0]):
        raise UnusablePhotoError(Status.SEVERAL_FACES)
    return get_largest_face(detections).points


def get_largest_face(detections: list[Detection]) -> Detection:
    """Return an aligner's first detection. Raises `UnusablePhotoError` if it is absent or too small."""
    if not detections:
        raise UnusablePhotoError(Status.NO_FACE)
    if compute_eye_distance(detections[0].points) < MIN_EYE_DISTANCE:
        raise UnusablePhotoError(Status.FACE_TOO_SMALL)
    return detections[0]


def has_comparable_size(face: Detection, largest_face: Detection) -> bool:
    """Return whether `face` is large enough to make the photo's subject ambiguous."""
    return face.size >= _AMBIGUOUS_FACE_SIZE_RATIO * largest_face.size


def compute_eye_distance(points: Points) -> float:
    """Return the distance between the first two of five points, in their unit."""
    return float(np.linalg.norm(points[1] - points[0]))


def get_frame_eye_distance(faces: FacesConfig) -> float:
    """Return the template's eye distance in frame pixels."""
    return faces.eye_distance * faces.crop_size


def get_frame_points(faces: FacesConfig) -> Points:
    """Return the template's five points, (5, 2), in frame pixels."""
    return np.asarray(FACE_TEMPLATE * get_frame_eye_distance(faces) + (faces.frame_size - 1) / 2)


def get_input_points(faces: FacesConfig) -> Points:
    """Return the template's five points, (5, 2), in pixels of the network's input."""
    margin = (faces.frame_size - faces.crop_size) // 2
    return np.asarray((get_frame_points(faces) - margin + 0.5) * faces.size / faces.crop_size - 0.5)


def estimate_frame_transform(points: Points, faces: FacesConfig) -> Points:
    """Return the (2, 3) similarity transform from a photo with these five points to its frame."""
    return similarity(points, get_frame_points(faces))


def warp_to_frame(image: Pixels, points: Points, faces: FacesConfig) -> Pixels:
    """Return the frame, (frame_size, frame_size, 3), of the face at `points`."""
    return warp(image, estimate_frame_transform(points, faces), faces.frame_size)


def crop_frame(frame: Pixels, faces: FacesConfig) -> Pixels:
    """Return the frame's central (crop_size, crop_size, 3) view."""
    start = (faces.frame_size - faces.crop_size) // 2
    return frame[start : start + faces.crop_size, start : start + faces.crop_size]


def extract_network_input(frame: Pixels, faces: FacesConfig) -> Pixels:
    """Return the frame's crop, resized to (size, size, 3)."""
    return resize_image(crop_frame(frame, faces), faces.size)
