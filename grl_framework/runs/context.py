"""The objects that all stages of a run share. They are built here, once."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path

from attrs import frozen

from grl_framework.concurrency import limit_library_threads
from grl_framework.data.index import DatasetIndex, build_dataset_index
from grl_framework.errors import GrlError
from grl_framework.faces.cache import FaceCache
from grl_framework.model.device import choose_device
from grl_framework.plugin import Context
from grl_framework.plugin.discovery import discover
from grl_framework.plugin.interfaces import Recogniser
from grl_framework.plugin.registry import Registries
from grl_framework.progress import Progress
from grl_framework.recipe.schema import Recipe
from grl_framework.runs.checks import check_networks
from grl_framework.runs.directory import lock_run_directory
from grl_framework.screening.artifact.storage import DETECTOR_FILE
from grl_framework.training.compilation import should_compile
from grl_framework.training.distributed import DistributedContext, join_process_group


@frozen(kw_only=True)
class RunContext:
    """One recipe, its data and its locked run directory. Get one with `open_run`."""

    recipe: Recipe
    data_root: Path
    dataset_index: DatasetIndex
    directory: Path
    registries: Registries
    context: Context
    face_cache: FaceCache
    get_recogniser: Callable[[], Recogniser]  # builds it on the first call
    distributed: DistributedContext
    progress: Progress  # silent except in the main process
    variant: str
    overwrite: bool
    report_faces: bool

    @property
    def detector_path(self) -> Path:
        return self.directory / DETECTOR_FILE


@contextmanager
def open_run(
    recipe: Recipe,
    data_root: str | os.PathLike[str],
    directory: str | os.PathLike[str],
    registries: Registries | None = None,
    progress: Progress | None = None,
    *,
    variant: str = "",
    overwrite: bool = False,
    report_faces: bool = False,
) -> Iterator[RunContext]:
    """List the data, check the networks, join torchrun's processes and lock `directory`.

    The parameters are those of `run_recipe`. No photo is opened.
    """
    if recipe.study.variants:
        raise GrlError("the recipe has study.variants; run it with run_study")
    registries, data_root, directory = registries or discover(), Path(data_root), Path(directory)
    limit_library_threads()
    device = choose_device(recipe.runtime.device)
    context = recipe.runtime.create_context(str(device))
    dataset_index = build_dataset_index(recipe, data_root, registries, context)
    if not (directory / DETECTOR_FILE).exists():  # a trained run needs no pretrained weights
        check_networks(recipe, registries, context)
    with join_process_group(device) as distributed:
        should_compile(recipe.runtime.compile, device)  # raises before the data is prepared
        is_main_process = distributed.is_main_process
        with lock_run_directory(directory, recipe, registries) if is_main_process else nullcontext():
            yield RunContext(
                recipe=recipe,
                data_root=data_root,
                dataset_index=dataset_index,
                directory=directory,
                registries=registries,
                context=context,
                face_cache=FaceCache(recipe.faces, registries, context),
                get_recogniser=cache(partial(recipe.recogniser.build, registries, context)),
                distributed=distributed,
                progress=progress if progress and is_main_process else Progress(),
                variant=variant,
                overwrite=overwrite,
                report_faces=report_faces,
            )
