"""Extracts the landmarks and the embedding of each photo from which morphs are made."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from attrs import frozen

from grl_framework.concurrency import map_in_threads
from grl_framework.errors import GrlError
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.faces.landmarks import LandmarkDetector
from grl_framework.faces.pipeline import FacePipeline
from grl_framework.faces.status import UnusablePhotoError
from grl_framework.fileio.cache import CacheEntry
from grl_framework.fileio.hashing import get_file_signature
from grl_framework.morphing.portraits import Portrait
from grl_framework.morphing.workers import map_in_processes
from grl_framework.plugin import Context, Sample
from grl_framework.plugin.discovery import discover
from grl_framework.plugin.interfaces import Embedding, Points, Recogniser
from grl_framework.plugin.networks import GraphRecogniser
from grl_framework.plugin.registry import Registries
from grl_framework.progress import Progress
from grl_framework.recipe.loader import parse_table
from grl_framework.recipe.schema import FacesConfig

_MAX_LOGGED_PHOTOS = 10


@frozen(eq=False)
class SourceFace:
    """A usable photo, without its pixels."""

    sample: Sample
    landmarks: Points  # (68, 2), in the photo's pixels
    embedding: Embedding

    def load_portrait(self) -> Portrait:
        """Decode the photo again."""
        try:
            return Portrait(decode_photo(self.sample.path), self.landmarks)
        except UnusablePhotoError as error:
            raise GrlError(f"{self.sample.path}: {error.status}") from error


@frozen
class _UnusablePhoto:
    sample: Sample
    status: str


class FaceExtractor:
    """Locates faces in whole photos with the default aligner. Thread-safe and picklable."""

    def __init__(self, registries: Registries, context: Context) -> None:
        self._context = context
        self._pipeline = FacePipeline(parse_table({}, FacesConfig, registries, "faces"), registries, context)
        self._landmark_detector = LandmarkDetector(context)

    def __reduce__(self) -> tuple[Any, ...]:
        return _create_face_extractor, (self._context,)

    def extract_portrait(self, path: Path) -> Portrait:
        """Return the photo and its landmarks. Raises `GrlError` with the status if it is unusable."""
        try:
            return self._detect_face(path)[0]
        except UnusablePhotoError as error:
            raise GrlError(f"{path}: {error.status}") from error

    def extract_source_faces(
        self, samples: Sequence[Sample], recogniser: Recogniser, progress: Progress
    ) -> list[SourceFace]:
        """Return the usable photos, in order, and log the others. Results are cached."""
        # Other recognisers need not be picklable.
        map_items = map_in_processes if isinstance(recogniser, GraphRecogniser) else map_in_threads
        results = []
        with progress.track_task("Finding faces", len(samples)) as update_progress:
            for result in map_items(partial(self._extract_source_face, recogniser), samples):
                results.append(result)
                update_progress(1)
        _log_unusable_photos([result for result in results if isinstance(result, _UnusablePhoto)], progress)
        return [result for result in results if isinstance(result, SourceFace)]

    def _extract_source_face(self, recogniser: Recogniser, sample: Sample) -> SourceFace | _UnusablePhoto:
        entry = CacheEntry.from_key(
            self._context.personal_cache / "faces",
            "source_face",
            recogniser.identity,
            get_file_signature(sample.path),
        )
        if (arrays := entry.read_arrays()) is None:
            try:
                portrait, points = self._detect_face(sample.path)
            except UnusablePhotoError as error:
                return _UnusablePhoto(sample, error.status)
            arrays = {"landmarks": portrait.landmarks, "embedding": recogniser.embed(portrait.image, points)}
            entry.write(arrays)
        return SourceFace(sample, arrays["landmarks"], arrays["embedding"])

    def _detect_face(self, path: Path) -> tuple[Portrait, Points]:
        image = decode_photo(path)
        face = self._pipeline.align_face(image)
        return Portrait.from_aligned_face(
            image, face, self._pipeline.faces, self._landmark_detector
        ), face.points


def _create_face_extractor(context: Context) -> FaceExtractor:
    return FaceExtractor(discover(), context)


def _log_unusable_photos(photos: Sequence[_UnusablePhoto], progress: Progress) -> None:
    for photo in photos[:_MAX_LOGGED_PHOTOS]:
        progress.log_info(f"Skipped {photo.sample.path}: {photo.status}")
    if len(photos) > _MAX_LOGGED_PHOTOS:
        counts = Counter(photo.status for photo in photos)
        progress.log_info(
            f"Skipped in total: {', '.join(f'{count} {status}' for status, count in counts.items())}"
        )
