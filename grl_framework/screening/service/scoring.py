"""Scores uploaded files and builds the responses. Runs in the scoring threads."""

from datetime import UTC, datetime
from typing import Any

from grl_framework.faces.decoding.decoder import Photo, split_pages
from grl_framework.faces.status import Status
from grl_framework.metrics.threshold import Threshold
from grl_framework.screening.detector import Detector
from grl_framework.screening.results import PairResult, Result
from grl_framework.screening.service.descriptions import describe_pair_result, describe_result
from grl_framework.screening.service.images import encode_crop, encode_heat_map, encode_preview
from grl_framework.screening.service.schemas import (
    ImageOptions,
    PageResponse,
    PairScoreResponse,
    ScoreResponse,
)


def score_upload(detector: Detector, photo: bytes, options: ImageOptions, request_id: str) -> ScoreResponse:
    """Score every page of the file `photo`."""
    pages = []
    for page in split_pages(photo):
        result = detector.score(page)
        meaning = describe_result(result, detector.threshold)
        pages.append(_build_page_response(detector, page, result, meaning, options))
    audit_fields = _build_audit_fields(request_id, detector.sha256, detector.threshold)
    if len(pages) == 1:
        return ScoreResponse(**dict(pages[0]), **audit_fields)
    # The file gets no decision, so that a client that ignores `pages` cannot accept a morph on page 2.
    meaning = f"The file has {len(pages)} pages, which are scored separately."
    return ScoreResponse(
        score=None, decision=None, status=Status.SEVERAL_PAGES, meaning=meaning, pages=pages, **audit_fields
    )


def score_pair_upload(
    detector: Detector, photo: bytes, reference: bytes, options: ImageOptions, request_id: str
) -> PairScoreResponse:
    """Score the document `photo` against `reference`."""
    result = detector.score_pair(photo, reference)
    pair_threshold = detector.get_pair_scorer().stage.threshold
    network_decision = None
    if detector.threshold and result.network_score is not None:
        network_decision = detector.threshold.decide(result.network_score)
    meaning = describe_pair_result(result, pair_threshold, network_decision)
    return PairScoreResponse(
        **dict(_build_page_response(detector, photo, result, meaning, options)),
        **_build_audit_fields(request_id, detector.pair_sha256, pair_threshold),
        network_score=result.network_score,
        network_decision=network_decision,
        network_threshold=detector.threshold.value if detector.threshold else None,
        identity_score=result.identity_score,
        distance=result.distance,
        same_photo=result.same_photo,
        reference_face_box=result.reference_face_box,
        reference_face=encode_crop(result.reference_face) if options.face else None,
        reference_preview=encode_preview(reference) if options.preview else None,
    )


def _build_page_response(
    detector: Detector, photo: Photo, result: Result | PairResult, meaning: str, options: ImageOptions
) -> PageResponse:
    return PageResponse(
        score=result.score,
        decision=result.decision,
        status=result.status,
        meaning=meaning,
        face_box=result.face_box,
        face=encode_crop(result.face) if options.face else None,
        heat_map=encode_heat_map(detector, result) if options.heat_map else None,
        preview=encode_preview(photo) if options.preview else None,
    )


def _build_audit_fields(request_id: str, detector_sha256: str, threshold: Threshold | None) -> dict[str, Any]:
    return {
        "request_id": request_id,
        "scored_at": datetime.now(UTC),
        "detector_sha256": detector_sha256,
        "threshold": threshold.value if threshold else None,
    }
