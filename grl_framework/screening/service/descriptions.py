"""The `meaning` of a response: explanations of results for an examiner."""

from grl_framework.faces.status import Status
from grl_framework.metrics.threshold import Threshold
from grl_framework.screening.results import DIFFERENT_PERSON, PairResult, Result, parse_pair_status

STATUS_DESCRIPTIONS: dict[str, str] = {
    Status.NO_FACE: "No face was found.",
    Status.SEVERAL_FACES: "The photo shows more than one face.",
    Status.FACE_TOO_SMALL: "The face has too few pixels.",
    Status.TRUNCATED: "The file is damaged or incomplete.",
    Status.EMPTY: "The file is empty.",
    Status.NOT_AN_IMAGE: "The file is not an image.",
    Status.UNSUPPORTED: "The file's format cannot be read.",
    Status.TOO_LARGE: "The image has too many pixels.",
    Status.FILE_TOO_LARGE: "The file is too large.",
    Status.TOO_MANY_PAGES: "The file has too many pages.",
    Status.FACE_TURNED: "The face is turned away from the camera.",
    Status.FACE_CUT_OFF: "The edge of the photo cuts off part of the face.",
    Status.FACE_COVERED: "The eyes or the mouth are covered.",
    Status.TOO_DARK: "The face is too dark.",
    Status.TOO_BRIGHT: "The face is overexposed or washed out.",
    Status.TOO_FEW_TONES: "The photo has too few tones, like a fax.",
    Status.TOO_BLURRED: "The face is blurred, or enlarged from a thumbnail.",
    Status.TOO_NOISY: "The photo is too grainy or dithered.",
    Status.SEVERAL_PAGES: "The file has several pages, and a pair takes one.",
    Status.OUT_OF_MEMORY: "The service ran out of memory while it decoded the file.",
}
_UNSCORED_ADVICE = "It is neither cleared nor flagged: get another photo, or have a person examine it."


def describe_result(result: Result | PairResult, threshold: Threshold | None) -> str:
    """Explain the status of `result`, or its decision at `threshold`."""
    if result.score is None:
        return f"{_describe_status(result.status)} {_UNSCORED_ADVICE}"
    if threshold is None:
        return (
            "This detector has no threshold, so it only ranks photos: the higher the score, the more like a "
            "morph. A score is not a probability. grl calibrate sets a threshold."
        )
    if result.decision == "morph":
        return (
            "The score is above the threshold, so a person should examine this photo. That is no proof: the "
            f"threshold is set to flag up to {100 * threshold.bpcer:g}% of genuine photos too, and may "
            "flag more from another camera or scanner."
        )
    return (
        "The score is not above the threshold. That is no proof that the photo is genuine: the detector "
        "misses some morphs, above all those unlike the ones that trained it."
    )


def describe_pair_result(
    result: PairResult, threshold: Threshold | None, network_decision: str | None
) -> str:
    """Explain a pair's result. `network_decision` is the decision on the document as a single photo."""
    if statuses := parse_pair_status(result.status):
        causes = (f"{role.capitalize()}: {_describe_status(status)}" for role, status in statuses.items())
        return " ".join([*causes, _UNSCORED_ADVICE])
    if result.same_photo:
        description = (
            "The reference is a copy of the document photo, so the comparison proves nothing. Check the "
            "document against another photo of the person."
        )
    elif result.decision == DIFFERENT_PERSON:
        description = (
            "The two photos seem to show different people. Check that the right photos were paired, or have "
            "a person examine them."
        )
    else:
        description = describe_result(result, threshold)
    if network_decision != "morph" or result.decision == "morph":
        return description
    if result.decision == "bona_fide":
        return f"{description} The document alone would be flagged, but the comparison outweighs that."
    return f"{description} As a single photo, the document looks morphed."


def _describe_status(status: str) -> str:
    name = status.partition(":")[0]
    return STATUS_DESCRIPTIONS.get(name, f"The detector cannot score this photo ({name.replace('_', ' ')}).")
