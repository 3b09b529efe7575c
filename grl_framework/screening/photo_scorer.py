"""Scores single photos."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, chain

from attrs import frozen

from grl_framework.concurrency import map_in_threads
from grl_framework.errors import GrlError
from grl_framework.faces.alignment import extract_network_input
from grl_framework.faces.decoding.decoder import Photo, is_photo
from grl_framework.faces.pipeline import FacePipeline
from grl_framework.faces.status import Status
from grl_framework.metrics.threshold import Threshold
from grl_framework.screening.located_face import FaceOrError, LocatedFace, locate_face
from grl_framework.screening.results import Result
from grl_framework.screening.scorer import LogitScorer, score_batch


@frozen(eq=False)
class PhotoScorer:
    """The counterpart of `PairScorer` for single photos. Thread-safe."""

    pipeline: FacePipeline
    scorer: LogitScorer
    threshold: Threshold | None

    def score(self, photo: Photo) -> Result:
        """Score one photo on the calling thread."""
        return self.score_located(locate_face(self.pipeline, photo))

    def score_many(self, photos: Iterable[Photo]) -> Iterator[Result]:
        """Yield one result per photo, in order, using every core."""
        photos = validate_photos(photos)
        if self.scorer.batch_size == 1:
            return map_in_threads(self.score, photos)
        faces = map_in_threads(partial(locate_face, self.pipeline), photos)
        return chain.from_iterable(map(self._score_batch, batched(faces, self.scorer.batch_size)))

    def score_located(self, face: FaceOrError) -> Result:
        """Score the output of `locate_face`."""
        return next(self._score_batch([face]))

    def _score_batch(self, faces: Sequence[FaceOrError]) -> Iterator[Result]:
        frames = [face.frame for face in faces if isinstance(face, LocatedFace)]
        crops = [extract_network_input(frame, self.pipeline.faces) for frame in frames]
        scored_crops = zip(score_batch(self.scorer, crops), crops, strict=True)
        for face in faces:
            if isinstance(face, LocatedFace):
                score, crop = next(scored_crops)
                decision = self.threshold.decide(score) if self.threshold else None
                yield Result(score, decision, Status.OK.value, face=crop, face_box=face.box)
            else:
                yield Result(None, None, face.status)


def validate_photos(photos: Iterable[Photo]) -> Iterable[Photo]:
    """Return `photos`. Raises `GrlError` if it is one photo, a path, or not iterable."""
    if is_photo(photos):
        raise GrlError("photos must be a list of photos, not one photo or a directory; use score for one")
    if not isinstance(photos, Iterable):
        raise GrlError(f"photos must be a list of photos, not {type(photos).__name__}")
    return photos
