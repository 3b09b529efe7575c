"""Caches every photo's aligned frame and landmarks on disk."""

import json
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from attrs import define, field, frozen

from grl_framework.errors import GrlError
from grl_framework.faces.alignment import compute_eye_distance, estimate_frame_transform, find_face
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.faces.landmarks import LandmarkDetector
from grl_framework.faces.pipeline import FacePipeline
from grl_framework.faces.quality import QUALITY_LIMITS
from grl_framework.faces.single_face import find_only_face
from grl_framework.faces.status import TRANSIENT_STATUSES, Status, UnusablePhotoError
from grl_framework.fileio.cache import Arrays, CacheEntry
from grl_framework.fileio.hashing import get_file_signature
from grl_framework.plugin import Context, Sample
from grl_framework.plugin.geometry import five_points, transform_points
from grl_framework.plugin.interfaces import Face, Pixels, Points
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.loader import parse_table
from grl_framework.recipe.parser import to_tables
from grl_framework.recipe.schema import FacesConfig

_CACHE_VERSION = 4  # increment when a code change alters the stored values
_NO_LANDMARKS = np.zeros((0, 2), np.float32)


@frozen
class CachedFace:
    """A sample, its status and the path of its cached frame."""

    sample: Sample
    cache_path: Path
    status: str = Status.OK.value
    eye_distance: float = 0.0  # in the photo's pixels

    @property
    def is_usable(self) -> bool:
        return self.status == Status.OK

    def load_face(self) -> Face:
        """Return the frame and its (68, 2) landmarks, which are (0, 2) unless they were requested."""
        arrays = CacheEntry.from_path(self.cache_path).read_arrays()
        if not arrays:
            raise GrlError(f"the cache entry {self.cache_path} was deleted; run the command again")
        return Face(arrays["frame"], arrays["landmarks"])


@frozen
class ImageTransform:
    """A change to a photo before face detection."""

    cache_key: str  # equal keys must mean equal functions
    apply: Callable[[Pixels], Pixels]


@define
class FaceCache:
    """Stores entries under `context.personal_cache`. Safe across threads and processes."""

    faces: FacesConfig
    _registries: Registries
    _context: Context
    aligner_networks: Mapping[str, bytes] | None = None
    pipeline: FacePipeline = field(init=False)
    _landmarker: LandmarkDetector | None = field(init=False, default=None)
    _settings_key: str = field(init=False)
    _landmarker_lock = threading.Lock()

    def __attrs_post_init__(self) -> None:
        self.pipeline = FacePipeline(self.faces, self._registries, self._context, self.aligner_networks)
        # Frames do not depend on the network's input size.
        self._settings_key = json.dumps([_CACHE_VERSION, to_tables(self.faces) | {"size": 0}])

    def get_entry(self, *key: object) -> CacheEntry:
        """Return the cache entry for `key` under this cache's alignment settings."""
        return CacheEntry.from_key(self._context.personal_cache / "faces", self._settings_key, key)

    def get_entry_path(self, *key: object) -> Path:
        """Return the path of `get_entry(*key)`."""
        return self.get_entry(*key).path

    def get_sample_entry(self, sample: Sample, *key: object) -> CacheEntry:
        """Return the entry for `key` and the current state of the sample's files."""
        file_signatures = [get_file_signature(path) for path in (sample.path, sample.landmarks) if path]
        return self.get_entry(file_signatures, *key)

    def locate_face(self, sample: Sample, image: Pixels) -> "Points | None":
        """Return the five points of the face in the sample's decoded `image`, or None if it is unusable."""
        if sample.landmarks:
            return five_points(read_landmarks(sample.landmarks))

        def detect_points() -> Arrays:
            for find_points in (find_face, find_only_face):  # the latter accepts several copies of one photo
                try:
                    return {"points": find_points(image, self.pipeline.get_aligner())}
                except UnusablePhotoError as error:
                    if error.status != Status.SEVERAL_FACES:
                        break
            return {}  # cached too, because an unsuccessful search is the slowest

        return self.get_sample_entry(sample, "points").load_or_compute(detect_points).get("points")

    def prepare_face(
        self, sample: Sample, landmarks: bool = False, image_transform: ImageTransform | None = None
    ) -> CachedFace:
        """Cache the frame for training, morphing or recognition, with 68 landmarks if `landmarks` is true."""
        return self._load_or_compute(sample, landmarks, image_transform, for_scoring=False)

    def prepare_scorable_face(
        self, sample: Sample, image_transform: ImageTransform | None = None
    ) -> CachedFace:
        """Cache the frame, with the status that a detector would give the photo."""
        return self._load_or_compute(sample, False, image_transform, for_scoring=True)

    def _load_or_compute(
        self, sample: Sample, with_landmarks: bool, image_transform: ImageTransform | None, for_scoring: bool
    ) -> CachedFace:
        transform_key = image_transform and image_transform.cache_key
        entry = self.get_sample_entry(sample, with_landmarks, transform_key, for_scoring and QUALITY_LIMITS)
        if cached_face := load_cached_face(sample, entry.path):
            return cached_face
        try:
            face, eye_distance = self._extract_face(sample, with_landmarks, image_transform, for_scoring)
        except UnusablePhotoError as error:
            raise_if_out_of_memory(error, sample.path)
            unusable_face = CachedFace(sample, entry.path, error.status)
            return unusable_face if error.status in TRANSIENT_STATUSES else _write_entry(unusable_face, {})
        return store_face(CachedFace(sample, entry.path, eye_distance=eye_distance), face)

    def _extract_face(
        self, sample: Sample, with_landmarks: bool, image_transform: ImageTransform | None, for_scoring: bool
    ) -> tuple[Face, float]:
        image = decode_photo(sample.path)
        photo_landmarks = read_landmarks(sample.landmarks) if sample.landmarks else None
        if image_transform:
            original_width = image.shape[1]
            image = image_transform.apply(image)
            if photo_landmarks is not None:
                photo_landmarks = (photo_landmarks + 0.5) * image.shape[1] / original_width - 0.5
        align_face = self.pipeline.align_scorable_face if for_scoring else self.pipeline.align_face
        face = align_face(image, None if photo_landmarks is None else five_points(photo_landmarks))
        frame_landmarks: Points = _NO_LANDMARKS
        if with_landmarks and photo_landmarks is not None:
            frame_transform = estimate_frame_transform(face.points, self.faces)
            frame_landmarks = transform_points(photo_landmarks, frame_transform)
        elif with_landmarks:
            frame_landmarks = self._get_landmarker()(face.frame, self.faces)
        return Face(face.frame, frame_landmarks), compute_eye_distance(face.points)

    def _get_landmarker(self) -> LandmarkDetector:
        with self._landmarker_lock:
            self._landmarker = self._landmarker or LandmarkDetector(self._context)
            return self._landmarker


def raise_if_out_of_memory(error: UnusablePhotoError, path: Path) -> None:
    """Raise `GrlError` for `out_of_memory`, so that a dataset's contents never depend on free memory."""
    if error.status == Status.OUT_OF_MEMORY:
        raise GrlError(
            f"{path}: out of memory while decoding; free memory and run the command again"
        ) from error


def read_landmarks(path: Path) -> Points:
    """Read a .npy file of (68, 2) points. Raises `GrlError`."""
    try:
        return np.asarray(np.load(path, allow_pickle=False))
    except (OSError, ValueError, EOFError) as error:
        raise GrlError(f"{path}: not a .npy file of 68 points") from error


def load_cached_face(sample: Sample, cache_path: Path) -> CachedFace | None:
    """Return the entry's status without loading its frame, or None if the entry is absent or corrupt."""
    if metadata := CacheEntry.from_path(cache_path).read_metadata():
        return CachedFace(sample, cache_path, metadata["status"], float(metadata["eye_distance"]))
    return None


def store_face(cached_face: CachedFace, face: Face) -> CachedFace:
    """Write `face` to `cached_face.cache_path`, and return `cached_face`."""
    return _write_entry(cached_face, {"frame": face.image, "landmarks": face.landmarks})


def _write_entry(cached_face: CachedFace, arrays: Arrays) -> CachedFace:
    metadata = {"status": cached_face.status, "eye_distance": repr(cached_face.eye_distance)}
    CacheEntry.from_path(cached_face.cache_path).write(arrays, metadata)
    return cached_face


def create_default_face_cache(registries: Registries, context: Context) -> FaceCache:
    """Return a cache with the default `[faces]` settings."""
    return FaceCache(parse_table({}, FacesConfig, registries, "faces"), registries, context)
