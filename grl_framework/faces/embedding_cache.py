"""Caches face embeddings on disk."""

from attrs import frozen

from grl_framework.faces.alignment import get_frame_points
from grl_framework.faces.cache import CachedFace, FaceCache, raise_if_out_of_memory
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.faces.status import UnusablePhotoError
from grl_framework.fileio.cache import Arrays
from grl_framework.plugin import Sample
from grl_framework.plugin.interfaces import Embedding, Recogniser


@frozen
class EmbeddingCache:
    """Computes embeddings once and stores them in `face_cache`. Safe across threads and processes."""

    recogniser: Recogniser
    face_cache: FaceCache

    def embed_face(self, photo: CachedFace) -> Embedding:
        """Return the embedding of a usable frame that `face_cache` prepared."""
        points = get_frame_points(self.face_cache.faces)
        entry = self.face_cache.get_entry("embedding", self.recogniser.identity, photo.cache_path.name)
        return entry.load_or_compute(
            lambda: {"embedding": self.recogniser.embed(photo.load_face().image, points)}
        )["embedding"]

    def embed_file(self, sample: Sample) -> "Embedding | None":
        """Return the embedding of a photo without storing its frame, or None if it is unusable."""

        def compute_embedding() -> Arrays:
            image = decode_photo(sample.path)
            points = self.face_cache.locate_face(sample, image)
            return {} if points is None else {"embedding": self.recogniser.embed(image, points)}

        entry = self.face_cache.get_sample_entry(sample, "embedding", self.recogniser.identity)
        try:
            return entry.load_or_compute(compute_embedding).get("embedding")
        except UnusablePhotoError as error:
            raise_if_out_of_memory(error, sample.path)
            return None
