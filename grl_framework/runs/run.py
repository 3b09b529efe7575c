"""A run: audit → prepare → train → deploy → calibrate → fit the pair stage → evaluate."""

import os

from grl_framework.evaluation.results import EvaluationResults
from grl_framework.plugin.registry import Registries
from grl_framework.progress import Progress
from grl_framework.recipe.schema import Recipe
from grl_framework.runs.context import open_run
from grl_framework.runs.stages.audit import audit_data
from grl_framework.runs.stages.calibrate import calibrate_detector
from grl_framework.runs.stages.deploy import deploy_network, load_run_detector, share_detector
from grl_framework.runs.stages.evaluate import evaluate_detector, evaluate_pair_stage
from grl_framework.runs.stages.pairs import create_pair_trainer, fit_pair_stage
from grl_framework.runs.stages.prepare import prepare_data
from grl_framework.runs.stages.train import load_start_detector, train_network


def run_recipe(
    recipe: Recipe,
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    registries: Registries | None = None,
    progress: Progress | None = None,
    variant: str = "",
    *,
    overwrite: bool = False,
    report_faces: bool = False,
) -> EvaluationResults:
    """Run `recipe` on the datasets under `data`, in the run directory `out`, or resume it there.

    Under torchrun, every process calls this. `variant` labels the results in a study. `overwrite` allows
    replacing results whose test photos are now absent or different; a trained detector is never replaced.
    `report_faces` embeds real faces in the report.
    """
    with open_run(
        recipe,
        data,
        out,
        registries,
        progress,
        variant=variant,
        overwrite=overwrite,
        report_faces=report_faces,
    ) as run:
        audited = audit_data(run)
        detector = load_run_detector(run, audited)
        start = None if detector else load_start_detector(run, audited)
        prepared = prepare_data(run, audited)
        pair_trainer = create_pair_trainer(run, prepared, detector)  # rejects unsuitable data before training
        if detector is None:
            network = train_network(run, prepared, start)
            if run.distributed.is_main_process:
                detector = deploy_network(run, network, audited, start)
                detector = calibrate_detector(run, detector, audited, prepared)
                detector.save(run.detector_path)
            detector = share_detector(run, detector)
        if pair_trainer:
            detector = fit_pair_stage(run, detector, pair_trainer, audited, prepared)
            detector.save(run.detector_path)
        detector = evaluate_pair_stage(run, detector, audited)
        return evaluate_detector(run, detector, audited, prepared)
