"""The query parameters and JSON responses of the service. Field names are a released interface."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from grl_framework.screening.results import FaceBox


class ImageOptions(BaseModel):
    """The images to include in a response."""

    face: bool = Field(default=False, description="Also return the crop that was scored.")
    heat_map: bool = Field(default=False, description="Also return the crop with the evidence of a morph.")
    preview: bool = Field(default=False, description="Also return the decoded photo, downscaled.")


class PageResponse(BaseModel):
    """The result for one photo, or for one page of a file."""

    score: float | None = Field(description="From 0 to 1, where 1 means morph. Null unless the status is ok.")
    decision: str | None = Field(
        description="morph, bona_fide, or for a pair different_person. Null without a score or a threshold."
    )
    status: str = Field(description="ok, or why there is no score, as in grl score.")
    meaning: str = Field(description="An explanation for a person. Its wording may change.")
    face_box: FaceBox | None = Field(
        default=None, description="Left, top, right and bottom, as fractions of the upright photo's size."
    )
    face: str | None = Field(default=None, description="With ?face=true, the scored crop as a PNG data URL.")
    heat_map: str | None = Field(default=None, description="With ?heat_map=true, a JPEG data URL.")
    preview: str | None = Field(default=None, description="With ?preview=true, a JPEG data URL.")


class ScoreResponse(PageResponse):
    """The response for a request without a reference."""

    request_id: str = Field(description="A UUID, also in the X-Request-ID header and the decision log.")
    scored_at: datetime = Field(description="In UTC.")
    detector_sha256: str = Field(description="As in grl info: sha256, or for a pair pair_sha256.")
    threshold: float | None = Field(description="The threshold that was applied to score.")
    pages: list[PageResponse] | None = Field(
        default=None, description="In order, if the status is several_pages."
    )


class PairScoreResponse(ScoreResponse):
    """The response for a request with a reference."""

    network_score: float | None = Field(description="The document's score as a single photo.")
    network_decision: str | None = Field(description="The document's decision as a single photo.")
    network_threshold: float | None = Field(description="The threshold that was applied to network_score.")
    identity_score: float | None = Field(description="The score from the two face embeddings alone.")
    distance: float | None = Field(description="The Euclidean distance between the two face embeddings.")
    same_photo: bool = Field(description="The reference is a copy of the document, so there is no decision.")
    reference_face_box: FaceBox | None = Field(description="As face_box, for the reference.")
    reference_face: str | None = Field(description="As face, for the reference.")
    reference_preview: str | None = Field(description="As preview, for the reference.")


class HealthResponse(BaseModel):
    """The loaded detector and the limits of the service."""

    status: Literal["ok"] = "ok"
    detector: str
    detector_sha256: str
    threshold: float | None = Field(description="A score above it is a morph.")
    bpcer: float | None = Field(description="The target fraction of bona fide photos above the threshold.")
    takes_pairs: bool
    pair_sha256: str | None
    pair_threshold: float | None = Field(description="As threshold, for requests with a reference.")
    pair_bpcer: float | None
    max_upload_mb: int
    heat_map_colours: list[str] = Field(description="The legend, from no evidence to the strongest.")


class ErrorResponse(BaseModel):
    """The response for a rejected or failed request."""

    detail: str
    request_id: str
