"""The ASGI application: its routes and error responses."""

import os
import uuid
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from grl_framework import __version__
from grl_framework.concurrency import get_cpu_count
from grl_framework.errors import GrlError
from grl_framework.screening.detector import Detector
from grl_framework.screening.heat_maps import get_legend_colours
from grl_framework.screening.service.decision_log import DecisionLog
from grl_framework.screening.service.metrics import ServiceMetrics
from grl_framework.screening.service.page_routes import create_page_router
from grl_framework.screening.service.queue import ScoringQueue
from grl_framework.screening.service.schemas import (
    ErrorResponse,
    HealthResponse,
    ImageOptions,
    PairScoreResponse,
    ScoreResponse,
)
from grl_framework.screening.service.scoring import score_pair_upload, score_upload
from grl_framework.screening.service.uploads import check_headers, discard_body, read_files

_REQUEST_ID_HEADER = "X-Request-ID"
_CLIENT_CLOSED_REQUEST = 499  # nginx's status code; it appears only in the metrics

_UPLOAD_FIELDS = {
    "photo": "The photo's file, in any format that grl score reads.",
    "reference": "A trusted photo of the same person, if the detector takes pairs.",
}
_ERROR_DESCRIPTIONS = {
    400: "The multipart body is malformed or incomplete.",
    408: "The upload timed out.",
    413: "The upload is too large.",
    415: "The body is not multipart/form-data.",
    422: "A field is missing, unknown, repeated or not a file.",
    500: "The detector failed, or the decision log cannot be written.",
    503: "The queue is full. Retry after Retry-After seconds.",
}


def create_app(
    detector: Detector,
    *,
    threads: int = 0,
    queue: int = 64,
    max_upload_mb: int = 32,
    decision_log: str | os.PathLike[str] | None = None,
) -> FastAPI:
    """Return the application that serves `detector`.

    `threads` requests are scored at once (0 for one per core), and `queue` more may wait. `decision_log` is
    a .jsonl file to which every result is appended before its response is sent.
    """
    for name, value, minimum in (
        ("threads", threads, 0),
        ("queue", queue, 0),
        ("max_upload_mb", max_upload_mb, 1),
    ):
        if value < minimum:
            raise GrlError(f"{name} must be at least {minimum}, not {value}")
    # The Swagger and ReDoc pages would load scripts from other hosts.
    app = FastAPI(title="grl", version=__version__, docs_url=None, redoc_url=None)
    health = _build_health_response(detector, max_upload_mb)
    scoring_queue = ScoringQueue(threads or get_cpu_count(), queue)
    metrics = ServiceMetrics(scoring_queue, health)
    log = None if decision_log is None else DecisionLog(Path(decision_log))

    def score_files(files: dict[str, bytes], options: ImageOptions, request_id: str) -> ScoreResponse:
        response = (
            score_pair_upload(detector, files["photo"], files["reference"], options, request_id)
            if "reference" in files
            else score_upload(detector, files["photo"], options, request_id)
        )
        if log:
            log.record_response(response, files)
        return response

    @app.post(
        "/score",
        operation_id="score_score_post",
        openapi_extra=_build_upload_schema(),
        responses={
            status_code: {"model": ErrorResponse, "description": description}
            for status_code, description in _ERROR_DESCRIPTIONS.items()
        },
    )
    async def score_request(
        request: Request, http_response: Response, options: Annotated[ImageOptions, Query()]
    ) -> PairScoreResponse | ScoreResponse:
        """Score a photo or a pair. An unusable photo also gets 200, with the cause in `status`."""
        # FastAPI's form parameters would read the body before these checks, and spool large files to disk.
        check_headers(request, max_upload_mb)
        if scoring_queue.is_full:
            await discard_body(request, max_upload_mb)
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "the queue is full", {"Retry-After": "1"})
        request_id = str(uuid.uuid4())
        with scoring_queue.reserve_slot():
            files = await read_files(request, max_upload_mb, list(_UPLOAD_FIELDS))
            _check_fields(files, health.takes_pairs)
            with metrics.latency.time():
                response = await scoring_queue.run_job(
                    request, partial(score_files, files, options, request_id)
                )
        metrics.record_response(response)
        http_response.headers.update({"Cache-Control": "no-store", _REQUEST_ID_HEADER: request_id})
        return response

    @app.get("/health", operation_id="health_health_get")
    async def get_health() -> HealthResponse:
        """Describe the detector and the limits, without waiting in the queue."""
        return health

    @app.get("/metrics", operation_id="metrics_metrics_get", response_class=Response)
    async def get_metrics() -> Response:
        """Return the metrics in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def handle_error(request: Request, error: Exception) -> Response:
        http_error, request_id = _to_http_exception(error), str(uuid.uuid4())
        error.add_note(f"request_id: {request_id}")  # for the traceback in the server's log
        if request.scope.get("endpoint") is score_request:
            metrics.record_request(http_error.status_code)
        return JSONResponse(
            ErrorResponse(detail=http_error.detail, request_id=request_id).model_dump(),
            http_error.status_code,
            {**(http_error.headers or {}), _REQUEST_ID_HEADER: request_id},
        )

    app.include_router(create_page_router())
    # After the handler for Exception has responded, Starlette raises the error again and the server logs it.
    for error_type in (HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(error_type, handle_error)
    return app


def _build_health_response(detector: Detector, max_upload_mb: int) -> HealthResponse:
    threshold, pair_stage = detector.threshold, detector.pair_stage
    pair_threshold = pair_stage.threshold if pair_stage else None
    return HealthResponse(
        detector=Path(detector.name).name,
        detector_sha256=detector.sha256,
        threshold=threshold.value if threshold else None,
        bpcer=threshold.bpcer if threshold else None,
        takes_pairs=bool(pair_stage),
        pair_sha256=detector.pair_sha256 if pair_stage else None,
        pair_threshold=pair_threshold.value if pair_threshold else None,
        pair_bpcer=pair_threshold.bpcer if pair_threshold else None,
        max_upload_mb=max_upload_mb,
        heat_map_colours=get_legend_colours(),
    )


def _check_fields(files: dict[str, bytes], takes_pairs: bool) -> None:
    if "photo" not in files:
        raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, "the field photo is missing")
    if "reference" in files and not takes_pairs:
        raise HTTPException(
            HTTPStatus.UNPROCESSABLE_ENTITY, "this detector scores single photos only; send no reference"
        )


def _to_http_exception(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RequestValidationError):
        messages = (f"{entry['loc'][-1]}: {entry['msg']}" for entry in error.errors())
        return HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, "; ".join(messages))
    if isinstance(error, ClientDisconnect):
        return HTTPException(_CLIENT_CLOSED_REQUEST, "the client disconnected")
    cause = str(error) if isinstance(error, GrlError) else "the detector failed; see the service's log"
    return HTTPException(HTTPStatus.INTERNAL_SERVER_ERROR, cause, {"Connection": "close"})


def _build_upload_schema() -> dict[str, Any]:
    properties = {
        name: {"type": "string", "format": "binary", "description": description}
        for name, description in _UPLOAD_FIELDS.items()
    }
    schema = {
        "type": "object",
        "properties": properties,
        "required": ["photo"],
        "additionalProperties": False,
    }
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}
