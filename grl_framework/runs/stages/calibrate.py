"""Stage 5: set the threshold on the bona fide validation photos of all training sets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from grl_framework.data.audit.fingerprints import find_known_photos
from grl_framework.faces.cache import CachedFace
from grl_framework.metrics.threshold import Threshold, TooFewPhotosError, compute_min_sample_count
from grl_framework.runs.context import RunContext
from grl_framework.runs.model_card import update_card
from grl_framework.runs.stages.audit import AuditedData
from grl_framework.runs.stages.prepare import PreparedData
from grl_framework.screening.artifact.model_card import CardGroupErrorRate
from grl_framework.screening.detector import Detector
from grl_framework.screening.results import Result


def calibrate_detector(
    run: RunContext, detector: Detector, audited: AuditedData, prepared: PreparedData
) -> Detector:
    """Return an unsaved copy with a threshold at `evaluation.bpcer`, if there are enough photos for one.

    Its card has the BPCER of each training set's validation photos at that threshold.
    """
    if not (bpcer := run.recipe.evaluation.bpcer):
        return detector
    paths = [photo.sample.path for photo in select_calibration_photos(detector, audited, prepared)]
    if excluded_count := len(prepared.data.calibration) - len(paths):
        run.progress.log_info(
            f"{excluded_count} validation photos have trained the network, and do not set the threshold."
        )
    dataset_names = {
        photo.sample.path: name for name, photos in prepared.faces.validation.items() for photo in photos
    }
    scores: dict[str, list[float]] = defaultdict(list)
    with run.progress.track_task("Calibrating", len(paths)) as update_progress:

        def record_score(photo: object, result: Result) -> None:
            if result.score is not None and isinstance(photo, Path):
                scores[dataset_names[photo]].append(result.score)
            update_progress(1)

        try:
            detector = detector.calibrate(paths, bpcer, record_score, check=False)
        except TooFewPhotosError:
            run.progress.log_info(
                f"A threshold at a BPCER of {100 * bpcer:g}% needs {compute_min_sample_count(bpcer)} "
                f"bona fide validation photos, and there are {sum(map(len, scores.values()))}. "
                "Set one with grl calibrate."
            )
            return detector
    assert detector.threshold is not None
    return update_card(
        detector, validation_error_rates=_compute_false_alarm_rates(scores, detector.threshold)
    )


def select_calibration_photos(
    detector: Detector, audited: AuditedData, prepared: PreparedData
) -> list[CachedFace]:
    """Return the bona fide validation photos that trained neither `detector` nor `training.start_from`."""
    photos = prepared.data.calibration
    paths = (photo.sample.path for photo in photos)
    trained_paths = set(find_known_photos(audited.audit.fingerprints, detector.provenance.trained_on, paths))
    return [photo for photo in photos if photo.sample.path not in trained_paths]


def _compute_false_alarm_rates(
    scores: Mapping[str, Sequence[float]], threshold: Threshold
) -> tuple[CardGroupErrorRate, ...]:
    return tuple(
        CardGroupErrorRate(
            dataset=name,
            group="",
            bona_fide_count=len(dataset_scores),
            morph_count=0,
            bpcer=sum(threshold.decide(score) == "morph" for score in dataset_scores) / len(dataset_scores),
            apcer=None,
        )
        for name, dataset_scores in sorted(scores.items())
    )
