"""Scores a document photo against a reference photo."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
from attrs import evolve, frozen

from grl_framework.concurrency import map_in_threads
from grl_framework.errors import GrlError
from grl_framework.faces.alignment import extract_network_input, get_frame_points
from grl_framework.faces.decoding.decoder import Photo, is_photo
from grl_framework.faces.duplicates import FaceDetail, extract_face_detail, is_duplicate_face
from grl_framework.faces.pipeline import FacePipeline
from grl_framework.faces.status import Status, UnusablePhotoError
from grl_framework.plugin.interfaces import Embedding, Pixels
from grl_framework.screening.differential.fusion import score_to_logit
from grl_framework.screening.differential.identity import embed_with_flip
from grl_framework.screening.differential.stage import PairStage
from grl_framework.screening.located_face import FaceOrError, locate_face
from grl_framework.screening.results import (
    DIFFERENT_PERSON,
    DOCUMENT_ROLE,
    REFERENCE_ROLE,
    SAME_PHOTO,
    FaceBox,
    PairResult,
)
from grl_framework.screening.scorer import LogitScorer, logit_to_score, score_batch

type PhotoPair = tuple[Photo, Photo]  # document, reference
_FEATURE_CACHE_SIZE = 512  # (path, role) entries


@frozen(eq=False)
class PhotoFeatures:
    """What scoring a pair needs from one usable photo."""

    crop: Pixels
    embedding: Embedding
    detail: FaceDetail
    network_score: float | None  # None for a reference
    box: FaceBox | None = None


type FeaturesOrError = PhotoFeatures | UnusablePhotoError


@frozen(eq=False)
class PairScorer:
    """The counterpart of `PhotoScorer` for pairs. Thread-safe."""

    pipeline: FacePipeline
    scorer: LogitScorer
    stage: PairStage

    def score(self, document: Photo, reference: Photo) -> PairResult:
        """Score one pair on the calling thread."""
        return self.score_features(
            self._extract_photo_features(document, DOCUMENT_ROLE),
            self._extract_photo_features(reference, REFERENCE_ROLE),
        )

    def score_many(self, pairs: Iterable[PhotoPair]) -> Iterator[PairResult]:
        """Yield one result per pair, in order, using every core. The features of recent paths are reused."""

        @lru_cache(_FEATURE_CACHE_SIZE)
        def get_file_features(path: Path, role: str) -> FeaturesOrError:
            return self._extract_photo_features(path, role)

        def get_features(photo: Photo, role: str) -> FeaturesOrError:
            if isinstance(photo, str | os.PathLike):
                return get_file_features(Path(photo), role)
            return self._extract_photo_features(photo, role)

        def score_pair(pair: PhotoPair) -> PairResult:
            return self.score_features(*map(get_features, pair, (DOCUMENT_ROLE, REFERENCE_ROLE)))

        return map_in_threads(score_pair, validate_pairs(pairs))

    def score_located(self, document: FaceOrError, reference: FaceOrError) -> PairResult:
        """Score two outputs of `locate_face`."""
        return self.score_features(
            self._extract_located_features(document, DOCUMENT_ROLE),
            self._extract_located_features(reference, REFERENCE_ROLE),
        )

    def extract_features(self, frame: Pixels, role: str, crop: Pixels | None = None) -> PhotoFeatures:
        """Return the features of an aligned frame. `crop` replaces its centre as the network's input."""
        faces = self.pipeline.faces
        crop = extract_network_input(frame, faces) if crop is None else crop
        return PhotoFeatures(
            crop=crop,
            embedding=embed_with_flip(self.stage.recogniser, frame, get_frame_points(faces)),
            detail=extract_face_detail(frame, faces),
            network_score=score_batch(self.scorer, [crop])[0] if role == DOCUMENT_ROLE else None,
        )

    def score_features(self, document: FeaturesOrError, reference: FeaturesOrError) -> PairResult:
        """Add the log-likelihood ratios of the network and the identity model, and decide on the sum."""
        if isinstance(document, UnusablePhotoError) or isinstance(reference, UnusablePhotoError):
            statuses = [
                f"{role}_{features.status}"
                for role, features in ((DOCUMENT_ROLE, document), (REFERENCE_ROLE, reference))
                if isinstance(features, UnusablePhotoError)
            ]
            return PairResult(None, None, "+".join(statuses))
        assert document.network_score is not None
        distance = float(np.linalg.norm(document.embedding - reference.embedding))
        unscored = PairResult(
            score=None,
            decision=None,
            status=Status.OK.value,
            network_score=document.network_score,
            distance=distance,
            face=document.crop,
            reference_face=reference.crop,
            face_box=document.box,
            reference_face_box=reference.box,
        )
        # If reference duplicates document, the embedding distance is near 0 even for a morph.
        if is_duplicate_face(document.detail, reference.detail):
            return evolve(unscored, status=SAME_PHOTO, same_photo=True)

        settings, threshold = self.stage.settings, self.stage.threshold
        network_logit = float(settings.network_scale(score_to_logit(document.network_score)))
        log_ratio = self.stage.identity.compute_log_ratio(document.embedding[None], reference.embedding[None])
        identity_logit = float(settings.identity_scale(log_ratio[0]))
        score = float(logit_to_score(network_logit + identity_logit))
        decision = threshold.decide(score) if threshold else None
        limits = settings.distances
        if distance >= (limits.min_morph_impostor if network_logit > 0 else limits.min_impostor):
            decision = DIFFERENT_PERSON
        identity_score = float(logit_to_score(identity_logit))
        return evolve(unscored, score=score, decision=decision, identity_score=identity_score)

    def _extract_photo_features(self, photo: Photo, role: str) -> FeaturesOrError:
        return self._extract_located_features(locate_face(self.pipeline, photo, role), role)

    def _extract_located_features(self, face: FaceOrError, role: str) -> FeaturesOrError:
        if isinstance(face, UnusablePhotoError):
            return face
        return evolve(self.extract_features(face.frame, role), box=face.box)


def validate_pairs(pairs: Iterable[PhotoPair]) -> Iterator[PhotoPair]:
    """Yield the items of `pairs` as tuples. Raises `GrlError` unless it is an iterable of pairs."""

    def validate_pair(pair: object) -> PhotoPair:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise GrlError("pairs must be a list of (document, reference) pairs; use score_pair for one")
        return pair[0], pair[1]

    if is_photo(pairs) or not isinstance(pairs, Iterable):
        raise GrlError(f"pairs must be a list of (document, reference) pairs, not {type(pairs).__name__}")
    return map(validate_pair, pairs)
