"""The reasons why a photo cannot be used."""

from enum import StrEnum

from grl_framework.errors import GrlError


class Status(StrEnum):
    """The `status` column of a result. Only `OK` has a score."""

    OK = "ok"
    NO_FACE = "no_face"
    SEVERAL_FACES = "several_faces"
    FACE_TOO_SMALL = "face_too_small"
    FACE_TURNED = "face_turned"
    FACE_CUT_OFF = "face_cut_off"
    FACE_COVERED = "face_covered"
    TOO_DARK = "too_dark"
    TOO_BRIGHT = "too_bright"
    TOO_FEW_TONES = "too_few_tones"
    TOO_BLURRED = "too_blurred"
    TOO_NOISY = "too_noisy"
    TRUNCATED = "truncated"
    EMPTY = "empty_file"
    NOT_AN_IMAGE = "not_an_image"
    UNSUPPORTED = "unsupported_format"
    TOO_LARGE = "too_many_pixels"
    FILE_TOO_LARGE = "file_too_large"
    SEVERAL_PAGES = "several_pages"
    TOO_MANY_PAGES = "too_many_pages"
    MISSING = "missing_file"
    UNREADABLE = "unreadable_file"
    OUT_OF_MEMORY = "out_of_memory"


# These can change although the file does not, so they must not be cached. Some C decoders report a failed
# allocation as corrupt data, which gives TRUNCATED.
TRANSIENT_STATUSES = frozenset({Status.MISSING, Status.UNREADABLE, Status.OUT_OF_MEMORY, Status.TRUNCATED})


class UnusablePhotoError(GrlError):
    """One photo cannot be used; the rest of its batch can. `status` is "<Status>" or "<Status>:<detail>"."""

    def __init__(self, status: str, detail: str = "") -> None:
        self.status = f"{status}:{detail}" if detail else str(status)
        super().__init__(self.status)
