"""The Python entry of BOEP's differential benchmark. A submission's `dmad_detect.py` is one line:

from grl_framework.screening.boep import detect_morph_differentially, initialize

Both functions report a failure as a return code, and log its cause.
"""

import logging
import os
from enum import IntEnum
from pathlib import Path

from grl_framework.errors import GrlError
from grl_framework.faces.status import Status
from grl_framework.screening.detector import Detector
from grl_framework.screening.results import DIFFERENT_PERSON, parse_pair_status

_LOCATION_STATUSES = {Status.MISSING, Status.UNREADABLE}
_DECODING_STATUSES = {
    Status.TRUNCATED,
    Status.EMPTY,
    Status.NOT_AN_IMAGE,
    Status.UNSUPPORTED,
    Status.TOO_LARGE,
    Status.FILE_TOO_LARGE,
    Status.SEVERAL_PAGES,
    Status.TOO_MANY_PAGES,
    Status.OUT_OF_MEMORY,
}
_logger = logging.getLogger(__name__)
_loaded_detectors: list[Detector] = []  # at most one


class ReturnCode(IntEnum):
    SUCCESS = 0
    UNKNOWN_ERROR = 1
    INPUT_LOCATION = 2
    FACE_DETECTION = 3


def initialize(folder: str | os.PathLike[str] = ".") -> int:
    """Load `detector.onnx` or `detector.safetensors` from the directory `folder`, or else `grl_open`.

    Returns 0 on success, 2 if `folder` is not a directory, and 1 if the detector cannot decide on pairs.
    """
    _loaded_detectors.clear()
    if not os.path.isdir(Path(folder)):  # noqa: PTH112 (Path.is_dir can raise PermissionError)
        _logger.error("folder %s is not a directory", folder)
        return ReturnCode.INPUT_LOCATION.value
    paths = (Path(folder, name) for name in ("detector.onnx", "detector.safetensors"))
    try:
        detector = Detector.load(next(filter(os.path.lexists, paths), "grl_open"))
        if not detector.get_pair_scorer().stage.threshold:
            raise GrlError(f"{detector.name} has no threshold for pairs; set one with grl calibrate --pairs")
    except (GrlError, OSError) as error:
        _logger.error("%s", error)
        return ReturnCode.UNKNOWN_ERROR.value
    _loaded_detectors.append(detector)
    return ReturnCode.SUCCESS.value


def detect_morph_differentially(
    suspect_path: str | os.PathLike[str], label: int, probe_path: str | os.PathLike[str]
) -> tuple[int, bool, float]:
    """Return (return code, is_morph, score in [0, 1]). `label`, which marks scanned photos, is ignored.

    Only the decision `bona_fide` gives is_morph=False. A failure, a probe that duplicates the suspect photo,
    and photos of two different people give is_morph=True and the score 1.
    """
    try:
        if not _loaded_detectors:
            raise GrlError("no detector is loaded; initialize must return 0 first")
        result = _loaded_detectors[0].score_pair(suspect_path, probe_path)
    except GrlError as error:
        _logger.error("%s", error)
        return ReturnCode.UNKNOWN_ERROR.value, True, 1.0
    if result.score is None:
        return _get_failure_code(result.status).value, True, 1.0
    score = 1.0 if result.decision == DIFFERENT_PERSON else result.score
    return ReturnCode.SUCCESS.value, result.decision != "bona_fide", score


def _get_failure_code(pair_status: str) -> ReturnCode:
    statuses = set(parse_pair_status(pair_status).values())
    if statuses & _LOCATION_STATUSES:
        return ReturnCode.INPUT_LOCATION
    return ReturnCode.FACE_DETECTION if statuses - _DECODING_STATUSES else ReturnCode.UNKNOWN_ERROR
