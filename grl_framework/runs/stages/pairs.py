"""Stage 6: fit the stage that scores pairs, if the recipe has `[differential]`."""

from attrs import evolve

from grl_framework.data.audit.fingerprints import build_photo_set
from grl_framework.runs.context import RunContext
from grl_framework.runs.model_card import PAIR_LIMITATION, dump_card_recipe, update_card
from grl_framework.runs.stages.audit import AuditedData
from grl_framework.runs.stages.calibrate import select_calibration_photos
from grl_framework.runs.stages.prepare import PreparedData
from grl_framework.screening.detector import Detector
from grl_framework.training.differential.session import PairStageTrainer


def create_pair_trainer(
    run: RunContext, prepared: PreparedData, detector: Detector | None = None
) -> PairStageTrainer | None:
    """Return None without `[differential]`, outside the main process, or if `detector` has a pair stage.

    Raises `GrlError` if the data cannot fit a pair stage.
    """
    is_needed = run.recipe.differential.enabled and not (detector and detector.pair_stage)
    if not (is_needed and run.distributed.is_main_process):
        return None
    trainer = PairStageTrainer(
        run.recipe,
        prepared.faces,
        prepared.data,
        run.get_recogniser,
        run.registries,
        run.context,
        run.progress,
    )
    run.progress.log_info(f"Photographed twice: {trainer.describe()}")
    return trainer


def fit_pair_stage(
    run: RunContext,
    detector: Detector,
    trainer: PairStageTrainer,
    audited: AuditedData,
    prepared: PreparedData,
) -> Detector:
    """Return an unsaved copy of `detector` with a new pair stage, fitted on training and validation data."""
    fingerprints = audited.audit.fingerprints
    photos = {
        fingerprints[photo.sample.path].identity.digest: photo
        for photo in select_calibration_photos(detector, audited, prepared)
    }
    calibrated_on = build_photo_set(fingerprints, (photo.sample.path for photo in photos.values()))
    stage = evolve(trainer.fit(detector.scorer, list(photos.values())), calibrated_on=calibrated_on)
    detector, card = evolve(detector, pair_stage=stage), detector.provenance.card
    if not card.recipe:  # a detector from grl 0.1.0 has no card
        return detector
    return update_card(
        detector,
        recipe=dump_card_recipe(run.recipe),
        limitations=tuple(dict.fromkeys([*card.limitations, PAIR_LIMITATION])),
        pair_error_rates=(),
    )
