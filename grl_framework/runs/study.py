"""A study: one run for each variant and seed of a recipe, and one table and report of them all."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

from attrs import evolve, frozen

from grl_framework.data.index import build_dataset_index
from grl_framework.errors import GrlError
from grl_framework.evaluation.comparison import compare_detectors
from grl_framework.evaluation.scores.sources import ScoreSource, read_score_source
from grl_framework.evaluation.scores.table import REPORT_FILE
from grl_framework.fileio.overwrite import check_output_directory
from grl_framework.model.device import choose_device
from grl_framework.plugin import Context
from grl_framework.plugin.discovery import discover
from grl_framework.plugin.registry import Registries
from grl_framework.progress import Progress
from grl_framework.recipe.loader import build_variant_recipe
from grl_framework.recipe.schema import Recipe
from grl_framework.reporting.exports import export_comparison
from grl_framework.runs.completion import (
    compute_data_digest,
    describe_data_change,
    describe_settings_change,
    is_run_finished,
    mark_run_finished,
)
from grl_framework.runs.run import run_recipe
from grl_framework.runs.study_table import STUDY_TABLE_FILE, StudyRow, build_study_rows, write_study_table
from grl_framework.runs.versions import VERSIONS_FILE
from grl_framework.training.distributed import join_process_group


@frozen
class _PlannedRun:
    variant: str
    seed: int
    is_reused: bool

    def get_directory(self, study_directory: Path) -> Path:
        return study_directory / self.variant / f"seed-{self.seed}"


def run_study(
    recipe: Recipe,
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    registries: Registries | None = None,
    progress: Progress | None = None,
    *,
    overwrite: bool = False,
    report_faces: bool = False,
) -> list[StudyRow]:
    """Run or resume each variant and seed in `out/VARIANT/seed-N`, and return the rows of `study.csv`.

    Finished runs are reused, also those that `study.run` does not select. Before any run starts, raises
    `GrlError` if a selected one was trained with another recipe, plugin code or weights. The other
    parameters are those of `run_recipe`.
    """
    registries, data_root, study_directory = registries or discover(), Path(data), Path(out)
    with join_process_group(choose_device(recipe.runtime.device)) as distributed:
        is_main_process = distributed.is_main_process
        progress = progress if progress and is_main_process else Progress()
        planned_runs: list[_PlannedRun] = []
        if is_main_process:
            if not any(study_directory.glob(f"*/seed-*/{VERSIONS_FILE}")):  # otherwise it resumes
                check_output_directory(study_directory, ["[!.]*.*"], overwrite=overwrite)
            planned_runs = list(_plan_runs(recipe, data_root, study_directory, registries, progress))
        run_directories: dict[str, list[Path]] = {variant: [] for variant in recipe.study.variants}
        for planned in distributed.broadcast_object(planned_runs):
            directory = planned.get_directory(study_directory)
            run_directories[planned.variant].append(directory)
            if planned.is_reused:
                progress.log_info(f"{planned.variant}, seed {planned.seed}: reused from {directory}")
                continue
            progress.log_info(f"== {planned.variant}, seed {planned.seed} ==")
            run = build_variant_recipe(recipe, planned.variant, planned.seed, registries)
            digest = compute_data_digest(
                run, build_dataset_index(run, data_root, registries, Context()), data_root
            )
            run_recipe(
                run,
                data_root,
                directory,
                registries,
                progress,
                planned.variant,
                overwrite=overwrite,
                report_faces=report_faces,
            )
            if is_main_process:
                mark_run_finished(directory, digest)
        rows = distributed.broadcast_object(build_study_rows(run_directories) if is_main_process else [])
        if is_main_process:
            write_study_table(study_directory / STUDY_TABLE_FILE, rows)
            if rows:
                _write_report(study_directory, run_directories, progress)
    return rows


def _plan_runs(
    recipe: Recipe, data_root: Path, study_directory: Path, registries: Registries, progress: Progress
) -> Iterator[_PlannedRun]:
    """Yield the runs of the table. A selected run whose data has changed is passed to `run_recipe` again."""
    for seed, variant in product(recipe.study.seeds, recipe.study.variants):
        planned = _PlannedRun(variant, seed, is_reused=False)
        directory = planned.get_directory(study_directory)
        is_selected = variant in (recipe.study.run or recipe.study.variants)
        variant_recipe = build_variant_recipe(recipe, variant, seed, registries)
        if not is_run_finished(directory):
            if is_selected:
                yield planned
            continue
        change = describe_settings_change(directory, variant_recipe, registries)
        if change and is_selected:
            raise GrlError(
                f"{variant}, seed {seed} is stale: {change} since it finished. "
                f"Delete {directory} to train it again, or choose another --out"
            )
        dataset_index = build_dataset_index(variant_recipe, data_root, registries, Context())
        change = change or describe_data_change(directory, variant_recipe, dataset_index, data_root)
        if change and not is_selected:
            progress.log_info(f"{variant}, seed {seed} is left out of the table: {change} since it finished.")
        else:
            yield evolve(planned, is_reused=not change)


def _write_report(
    study_directory: Path, run_directories: Mapping[str, Sequence[Path]], progress: Progress
) -> None:
    """The runs and the table are stored by now, so a failed comparison is logged and not raised."""
    try:
        sources: dict[str, list[ScoreSource]] = defaultdict(list)
        for variant, directories in run_directories.items():
            for source in map(read_score_source, directories):
                detector_info = evolve(source.detector_info, variant=variant)
                sources[variant].append(evolve(source, detector_info=detector_info))
        export_comparison(
            study_directory, compare_detectors(sources), study_directory.resolve().name, overwrite=True
        )
    except GrlError as error:
        progress.log_info(f"No report of the whole study: {error}")
    else:
        progress.log_info(f"Report, with tables and figures beside it: {study_directory / REPORT_FILE}")
