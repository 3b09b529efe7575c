"""Stage 7: evaluate the detector on the test sets, and write the results, the report and the card's rates."""

import json

from attrs import evolve

from grl_framework.data.audit.checks import CheckStatus
from grl_framework.evaluation.evaluate import evaluate_target
from grl_framework.evaluation.evaluation_sets import EvaluationSet, read_pair_set
from grl_framework.evaluation.results import EvaluationResults
from grl_framework.evaluation.scores.table import REPORT_FILE
from grl_framework.evaluation.statistics.groups import GroupErrorRate
from grl_framework.evaluation.target import EvaluationTarget
from grl_framework.faces.skin_tone import SKIN_TONE_COLUMN
from grl_framework.reporting.report import TrainingSummary, write_evaluation
from grl_framework.runs.context import RunContext
from grl_framework.runs.directory import PAIR_RESULTS_DIRECTORY, record_test_digests
from grl_framework.runs.model_card import add_test_results, build_card_error_rates, update_card
from grl_framework.runs.stages.audit import AuditedData
from grl_framework.runs.stages.prepare import PreparedData
from grl_framework.screening.detector import Detector
from grl_framework.training.loop import TRAINING_LOG_FILE

_MAX_LISTED_UNUSABLE_PHOTOS = 50


def evaluate_pair_stage(run: RunContext, detector: Detector, audited: AuditedData) -> Detector:
    """Evaluate `differential.test` into `pairs/`, and save and return the detector with those error rates."""
    if detector.pair_stage and detector.pair_stage.threshold:
        run.progress.log_info(detector.pair_stage.threshold.describe())
    if not (audited.pair_list and run.distributed.is_main_process):
        return detector
    directory = run.directory / PAIR_RESULTS_DIRECTORY
    pair_set = read_pair_set(audited.pair_list)
    evaluation = evaluate_target(
        EvaluationTarget.from_pair_stage(detector, run.variant),
        [pair_set],
        run.registries,
        run.context,
        run.progress,
        conditions=run.recipe.evaluation.conditions,
    )
    write_evaluation(directory, evaluation, title=pair_set.name, include_faces=run.report_faces)
    error_rates, card = build_card_error_rates(evaluation.results), detector.provenance.card
    for rate in error_rates:
        run.progress.log_info(f"Pairs, {rate.condition}, {rate.attack}: D-EER {rate.eer:.1%}")
    run.progress.log_info(f"Report on pairs: {directory / REPORT_FILE}")
    if card.recipe and (run.overwrite or not card.pair_error_rates):
        detector = update_card(detector, pair_error_rates=error_rates)
        detector.save(run.detector_path)
    return detector


def evaluate_detector(
    run: RunContext, detector: Detector, audited: AuditedData, prepared: PreparedData
) -> EvaluationResults:
    """Evaluate the test sets into the run directory, and save the detector with its error rates.

    Every process calls this, and gets the results.
    """
    recipe, distributed = run.recipe, run.distributed
    _log_threshold(run, detector)
    test_sets = [
        EvaluationSet(name, samples, is_synthetic=not recipe.data.test[name].path)
        for name, samples in audited.audit.split.test.items()
    ]
    has_real_photos = not all(test_set.is_synthetic for test_set in test_sets)
    evaluation = evaluate_target(
        EvaluationTarget.from_detector(detector, run.variant),
        test_sets,
        run.registries,
        run.context,
        run.progress,
        conditions=recipe.evaluation.conditions,
        group_by=[SKIN_TONE_COLUMN] if detector.threshold and has_real_photos else [],
        not_evaluated=run.dataset_index.not_evaluated,
        audit=False,
        processes=distributed,
    )
    results = evolve(evaluation.results, validation=_get_validation_rates(detector))
    if distributed.is_main_process:
        _save_card_results(run, detector, audited, results)
        training = TrainingSummary(
            details=_build_run_details(run, audited, prepared),
            log=_read_training_log(run),
            example_pairs=prepared.session.render_example_pairs(),
            is_synthetic=not (
                audited.audit.style_paths or any(dataset.path for dataset in recipe.data.train.values())
            ),
        )
        write_evaluation(
            run.directory,
            evolve(evaluation, results=results),
            title=detector.name,
            include_faces=run.report_faces,
            notes=_list_notes(audited, prepared),
            training=training,
        )
        record_test_digests(run.directory, audited.test_digests)
    return distributed.broadcast_object(results)  # other processes return once the files exist


def _log_threshold(run: RunContext, detector: Detector) -> None:
    threshold = detector.threshold
    run.progress.log_info(threshold.describe() if threshold else "No threshold: scores, but no decisions.")


def _get_validation_rates(detector: Detector) -> dict[str, GroupErrorRate]:
    """The calibration stage stores them on the card, and a later calibration removes them."""
    return {
        rate.dataset: GroupErrorRate(
            error_count=round((rate.bpcer or 0) * rate.bona_fide_count),
            sample_count=rate.bona_fide_count,
            effective_sample_count=rate.bona_fide_count,
            min_sample_count=rate.bona_fide_count,
        )
        for rate in detector.provenance.card.validation_error_rates
    }


def _save_card_results(
    run: RunContext, detector: Detector, audited: AuditedData, results: EvaluationResults
) -> None:
    """The file is rewritten only if its card lacks a test set, or with `run.overwrite`."""
    card = detector.provenance.card
    is_incomplete = results.test_sets.keys() - {rate.test_set for rate in card.error_rates}
    if card.recipe and (is_incomplete or run.overwrite):
        add_test_results(detector, audited.audit, results).save(run.detector_path)


def _build_run_details(run: RunContext, audited: AuditedData, prepared: PreparedData) -> dict[str, str]:
    passed = [result.name for result in audited.audit.check_results if result.status == CheckStatus.PASSED]
    return {
        "Recipe": run.recipe.description,
        "Seed": str(run.recipe.seed),
        "Training data": prepared.data.describe(),
        "Audit checks passed": "; ".join(passed) or "none",
    }


def _list_notes(audited: AuditedData, prepared: PreparedData) -> list[str]:
    unusable = prepared.data.unusable[:_MAX_LISTED_UNUSABLE_PHOTOS]
    return [
        *audited.list_warnings(),
        *(f"Not used in training: {photo.sample.path} ({photo.status})" for photo in unusable),
    ]


def _read_training_log(run: RunContext) -> list[dict[str, float]]:
    path = run.directory / TRAINING_LOG_FILE
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []
