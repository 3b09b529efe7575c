"""The Prometheus metrics. No label value comes from a request."""

import re
from http import HTTPStatus

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from grl_framework.screening.service.queue import ScoringQueue
from grl_framework.screening.service.schemas import HealthResponse, PairScoreResponse, ScoreResponse

# Scores concentrate near 0 and 1, so the buckets are narrower there.
_SCORE_BUCKETS = (0.001, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 0.9999)
_STATUS_DETAIL = re.compile(r":[^+]*")


class ServiceMetrics:
    """The metrics of one application, in `registry`."""

    def __init__(self, queue: ScoringQueue, health: HealthResponse) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter("grl_requests", "Requests to /score.", ["code"], registry=registry)
        self._photos = Counter("grl_photos", "Photos and pages.", ["status", "decision"], registry=registry)
        self._scores = Histogram(
            "grl_score", "Scores of photos and pairs.", ["kind"], buckets=_SCORE_BUCKETS, registry=registry
        )
        self.latency = Histogram(
            "grl_answer_seconds", "From the end of an upload to its response.", registry=registry
        )
        queue_length = Gauge("grl_queue_length", "Active requests.", registry=registry)
        queue_length.set_function(lambda: queue.active_count)
        Gauge("grl_queue_capacity", "The queue length that gives 503.", registry=registry).set(queue.capacity)
        Info("grl_detector", "The loaded detector.", registry=registry).info(
            {"sha256": health.detector_sha256, "pair_sha256": health.pair_sha256 or ""}
        )
        thresholds = Gauge("grl_threshold", "A score above it is a morph.", ["kind"], registry=registry)
        for kind, threshold in (("photo", health.threshold), ("pair", health.pair_threshold)):
            if threshold is not None:
                thresholds.labels(kind).set(threshold)

    def record_request(self, status_code: int) -> None:
        """Count a request to /score."""
        self._requests.labels(int(status_code)).inc()

    def record_response(self, response: ScoreResponse) -> None:
        """Count a successful request, and the status, decision and score of each of its pages."""
        self.record_request(HTTPStatus.OK)
        kind = "pair" if isinstance(response, PairScoreResponse) else "photo"
        for page in response.pages or [response]:
            self._photos.labels(_STATUS_DETAIL.sub("", page.status), page.decision or "none").inc()
            if page.score is not None:
                self._scores.labels(kind).observe(page.score)
