"""Sets a threshold on bona fide photos or pairs. Nothing is written to disk."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from attrs import frozen

from grl_framework.concurrency import map_in_threads
from grl_framework.errors import GrlError
from grl_framework.faces.decoding.decoder import Page, Photo, split_pages
from grl_framework.faces.digest import compute_photo_digest
from grl_framework.faces.duplicates import PhotoIdentity, PhotoSet
from grl_framework.faces.pipeline import FacePipeline
from grl_framework.metrics.threshold import (
    Threshold,
    TooFewPhotosError,
    calibrate_threshold,
    compute_min_sample_count,
)
from grl_framework.screening.calibration_check import CalibrationCheck, InputScore, TrialSample
from grl_framework.screening.differential.pair_scorer import PhotoPair
from grl_framework.screening.located_face import FaceOrError, LocatedFace, locate_face
from grl_framework.screening.results import (
    DIFFERENT_PERSON,
    DOCUMENT_ROLE,
    REFERENCE_ROLE,
    PairResult,
    Result,
)


@frozen(eq=False)
class _NamedPhoto:
    photo: Photo
    name: str  # for error messages
    digest: bytes  # of its file; empty for decoded pixels


@frozen(eq=False)
class CalibrationInput:
    """One photo, or one document with its reference."""

    source: Photo | PhotoPair  # what `on_result` receives
    photos: tuple[_NamedPhoto, ...]  # the document first

    @property
    def document_key(self) -> object:
        """A key that is equal for byte-identical copies of a document."""
        document = self.photos[0]
        page_number = document.photo.number if isinstance(document.photo, Page) else None
        return (document.digest, page_number) if document.digest else document.name


@frozen
class Calibration:
    threshold: Threshold
    calibrated_on: PhotoSet
    check: CalibrationCheck | None  # None if it was turned off


def iterate_photo_inputs(photos: Iterable[Photo]) -> Iterator[CalibrationInput]:
    """Yield one input for each page of each photo."""
    for number, photo in enumerate(photos, 1):
        pages, name = split_pages(photo), _get_photo_name(photo, f"photo {number}")
        digest = compute_photo_digest(pages[0])
        for page in pages:
            page_name = f"{name} (page {page.number})" if isinstance(page, Page) else name
            yield CalibrationInput(page, (_NamedPhoto(page, page_name, digest),))


def iterate_pair_inputs(pairs: Iterable[PhotoPair]) -> Iterator[CalibrationInput]:
    """Yield one input for each pair. A file of several pages is not split, and gets `several_pages`."""

    def read_photo(photo: Photo, default_name: str) -> _NamedPhoto:
        first, *others = split_pages(photo)  # reads a stream into bytes
        buffered = first.file if others and isinstance(first, Page) else first
        return _NamedPhoto(buffered, _get_photo_name(photo, default_name), compute_photo_digest(first))

    for number, pair in enumerate(pairs, 1):
        names = (f"the {role} of pair {number}" for role in (DOCUMENT_ROLE, REFERENCE_ROLE))
        yield CalibrationInput(pair, tuple(map(read_photo, pair, names)))


def get_exclusion_reason(result: Result | PairResult) -> str:
    """Return the status or decision that excludes `result` from calibration, or "" if it counts."""
    if result.decision == DIFFERENT_PERSON:  # a wrong row, whose high score would raise the threshold
        return DIFFERENT_PERSON
    return result.status if result.score is None else ""


def run_calibration(
    inputs: Iterable[CalibrationInput],
    bpcer: float,
    *,
    pipeline: FacePipeline,
    score_located: Callable[..., Result | PairResult],
    trained_on: PhotoSet,
    input_noun: str,
    on_result: Callable[[Any, Any], None] | None,
    trial_sample: TrialSample | None,
) -> Calibration:
    """Score `inputs` and compute the threshold for the fraction `bpcer`. Each document counts once.

    `score_located` takes the located faces of one input. `input_noun` is "photos" or "pairs", for messages.
    `on_result` receives each input's source and result. Without a `trial_sample`, there is no check.
    Raises `GrlError` if a photo is in `trained_on`, if too few inputs count, or if the check fails.
    """
    required_count = compute_min_sample_count(bpcer)

    def score_input(
        item: CalibrationInput,
    ) -> tuple[CalibrationInput, list[FaceOrError], PhotoSet, Result | PairResult]:
        roles = (DOCUMENT_ROLE, REFERENCE_ROLE)[: len(item.photos)]
        faces, identities = [], []
        for named_photo, role in zip(item.photos, roles, strict=True):
            face = locate_face(pipeline, named_photo.photo, role, with_detail=True)
            identity = PhotoIdentity(
                named_photo.digest, face.detail if isinstance(face, LocatedFace) else None
            )
            if identity in trained_on:
                raise GrlError(f"{named_photo.name} trained this detector; use photos of other people")
            faces.append(face)
            identities.append(identity)
        return item, faces, PhotoSet.from_identities(identities), score_located(*faces)

    digests: set[bytes] = set()
    signatures: set[bytes] = set()
    scores: dict[object, float] = {}
    for item, faces, photo_set, result in map_in_threads(score_input, inputs):
        digests |= photo_set.digests
        signatures |= photo_set.signatures
        if on_result:
            on_result(item.source, result)
        if result.score is not None and not get_exclusion_reason(result) and item.document_key not in scores:
            scores[item.document_key] = result.score
            if trial_sample:
                network_score = result.network_score if isinstance(result, PairResult) else result.score
                assert network_score is not None and isinstance(faces[0], LocatedFace)
                trial_sample.add_input(
                    InputScore(item.photos[0].name, result.score, network_score), faces[0].frame
                )
    if len(scores) < required_count:
        raise TooFewPhotosError(
            f"a threshold at a BPCER of {100 * bpcer:g}% needs at least {required_count} scored bona fide "
            f"{input_noun}, not {len(scores)}; copies of a file count once"
        )
    threshold = calibrate_threshold(list(scores.values()), bpcer)
    check = trial_sample.check_threshold(threshold, input_noun) if trial_sample else None
    return Calibration(threshold, PhotoSet(frozenset(digests), frozenset(signatures)), check)


def _get_photo_name(photo: Photo, default: str) -> str:
    return os.fsdecode(photo) if isinstance(photo, str | os.PathLike) else default
