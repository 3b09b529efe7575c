"""Checks evaluation sets against a detector's provenance, and for file properties that predict the label."""

from collections.abc import Sequence

from grl_framework.data.audit.checks import CheckResult, CheckStatus, check_shortcuts
from grl_framework.data.audit.fingerprints import compute_fingerprints, find_known_photos
from grl_framework.errors import GrlError
from grl_framework.evaluation.evaluation_sets import EvaluationSet
from grl_framework.evaluation.target import EvaluationTarget
from grl_framework.faces.cache import FaceCache
from grl_framework.metrics.threshold import Threshold
from grl_framework.progress import Progress


def audit_evaluation_sets(
    target: EvaluationTarget, evaluation_sets: Sequence[EvaluationSet], cache: FaceCache, progress: Progress
) -> tuple[Threshold | None, list[str]]:
    """Return the threshold to evaluate, and a note for each check that did not pass.

    The threshold is None if one of the photos calibrated it. Raises `GrlError` if one trained the detector.
    """
    provenance, threshold = target.provenance, target.threshold
    samples = [sample for evaluation_set in evaluation_sets for sample in evaluation_set.list_photos()]
    references = [path for evaluation_set in evaluation_sets for path in evaluation_set.references]
    fingerprints = compute_fingerprints([*samples, *references], cache, progress)
    training_paths = find_known_photos(fingerprints, provenance.trained_on)
    calibration_paths = find_known_photos(fingerprints, provenance.calibrated_on)
    if training_paths:
        raise GrlError(
            f"{len(training_paths)} of these photos trained the detector, such as {training_paths[0]}"
        )
    subject_detail = (
        "A detector records its training photos, but not their subjects."
        if provenance.trained_on
        else f"The training photos of {target.detector_info.name} are unknown."
    )
    checks = [CheckResult("People", CheckStatus.NOT_CHECKED, subject_detail)]
    for evaluation_set in evaluation_sets:
        checks += check_shortcuts(evaluation_set.name, evaluation_set.list_photos(), fingerprints)
    if calibration_paths:
        detail = (
            f"{len(calibration_paths)} of these photos set it, such as {calibration_paths[0]}, so decisions "
            "and error rates at the threshold are omitted."
        )
        checks.append(CheckResult("The threshold", CheckStatus.WARNING, detail))
        threshold = None
    for check in checks:
        if check.status == CheckStatus.WARNING:
            progress.log_info(str(check))
    return threshold, [str(check) for check in checks if check.status != CheckStatus.PASSED]
