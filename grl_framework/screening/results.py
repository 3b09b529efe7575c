"""The results of scoring a photo or a pair."""

from typing import NamedTuple

from attrs import field, frozen

from grl_framework.plugin.interfaces import Pixels

DOCUMENT_ROLE, REFERENCE_ROLE = "document", "reference"
DIFFERENT_PERSON = "different_person"  # a decision on a pair
SAME_PHOTO = "same_photo"  # a status of a pair


class FaceBox(NamedTuple):
    """The bounding box of a face, as fractions in [0, 1] of the upright photo's width and height."""

    left: float
    top: float
    right: float
    bottom: float


@frozen
class Result:
    """The result for one photo. Every field except `status` is None unless `status` is "ok"."""

    score: float | None  # in [0, 1]; 1 means morph
    decision: str | None  # "morph" or "bona_fide"; None without a threshold
    status: str
    face: Pixels | None = field(default=None, repr=False, eq=False)  # the network's input, uint8 RGB
    face_box: FaceBox | None = field(default=None, repr=False, eq=False)


@frozen
class PairResult:
    """The result for a document and its reference. `score` and `decision` are None unless `status` is "ok".

    With the status "same_photo", `network_score`, `distance`, the crops and the boxes are still set.
    """

    score: float | None  # in [0, 1]; 1 means morph
    decision: str | None  # "morph", "bona_fide" or "different_person"; the first two need a threshold
    status: str  # "ok", "same_photo", or a photo's role and status, such as "reference_no_face"
    network_score: float | None = None  # of the document alone, as `Detector.score` returns it
    identity_score: float | None = None  # from the two embeddings alone
    distance: float | None = None  # Euclidean, between the two embeddings
    same_photo: bool = False  # whether `status` is "same_photo"
    face: Pixels | None = field(default=None, repr=False, eq=False)  # the document's crop, uint8 RGB
    reference_face: Pixels | None = field(default=None, repr=False, eq=False)
    face_box: FaceBox | None = field(default=None, repr=False, eq=False)
    reference_face_box: FaceBox | None = field(default=None, repr=False, eq=False)


def parse_pair_status(status: str) -> dict[str, str]:
    """Return the status of each unusable photo by role, without its ":detail" suffix."""
    parts = (part.partition(":")[0].partition("_") for part in status.split("+"))
    return {role: photo_status for role, _, photo_status in parts if role in (DOCUMENT_ROLE, REFERENCE_ROLE)}
