"""`grl recipe`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from grl_framework.cli.options import DataOption, OverwriteOption, RecipeArgument, SetOption
from grl_framework.cli.output.console import create_console, print_message
from grl_framework.errors import GrlError, suggest_name
from grl_framework.fileio.atomic import replacing
from grl_framework.fileio.overwrite import check_output_file
from grl_framework.plugin import Context

if TYPE_CHECKING:
    from grl_framework.data.index import DatasetIndex
    from grl_framework.plugin.registry import Registries
    from grl_framework.recipe.schema import Recipe

app = typer.Typer(help="Run, check, list and copy recipes.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def run(
    recipe: RecipeArgument,
    data: DataOption = Path("data"),
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run directory. Default: runs/RECIPE.")
    ] = None,
    overrides: SetOption = None,
    overwrite: OverwriteOption = False,
    report_faces: Annotated[
        bool, typer.Option("--report-faces", help="Embed real faces in the report.")
    ] = False,
) -> None:
    """Train, calibrate and evaluate. The same command resumes a stopped run."""
    from grl_framework.cli.output.progress import TerminalProgress
    from grl_framework.cli.output.training_display import TrainingDisplayListener
    from grl_framework.plugin.discovery import discover
    from grl_framework.recipe.loader import load_recipe

    registries = discover([TrainingDisplayListener(create_console(stderr=True))])
    config = load_recipe(recipe, overrides or (), registries)
    build_index_or_suggest_recipes(config, data, registries)  # fails before the slow torch import
    run_directory = out or Path("runs", Path(recipe).stem)
    is_main_process = os.environ.get("RANK", "0") == "0"
    if config.study.variants:
        from grl_framework.cli.output.study import print_study
        from grl_framework.runs.study import run_study
        from grl_framework.runs.study_table import STUDY_TABLE_FILE

        rows = run_study(
            config,
            data,
            run_directory,
            registries,
            TerminalProgress(),
            overwrite=overwrite,
            report_faces=report_faces,
        )
        if is_main_process:
            print_study(rows, create_console())
            print_message(f"Per attack: {run_directory / STUDY_TABLE_FILE}")
    else:
        from grl_framework.cli.output.results import print_results
        from grl_framework.runs.run import run_recipe

        results = run_recipe(
            config,
            data,
            run_directory,
            registries,
            TerminalProgress(),
            overwrite=overwrite,
            report_faces=report_faces,
        )
        if is_main_process:
            print_results(results, create_console())
            print_message(
                f"Detector: {run_directory / 'detector.safetensors'}\nReport: {run_directory / 'report.html'}"
            )


@app.command()
def check(
    recipe: RecipeArgument,
    data: Annotated[
        Path | None, typer.Option(metavar="ROOT", help="Also look for the recipe's data.")
    ] = None,
    overrides: SetOption = None,
) -> None:
    """Report what would stop a run: keys, components, weights, and with --data the data.

    Downloads missing weights into the cache.
    """
    from grl_framework.plugin.discovery import discover
    from grl_framework.recipe.loader import load_recipe

    registries = discover()
    config = load_recipe(recipe, overrides or (), registries)
    errors = []
    if data is not None:
        try:
            _print_dataset_index(build_index_or_suggest_recipes(config, data, registries))
        except GrlError as error:
            errors.append(str(error))
    from grl_framework.runs.checks import find_component_errors  # imports torch

    if errors := errors + find_component_errors(config, registries):
        raise GrlError("\n".join(errors))
    print_message(
        f"{recipe}: no problems" + ("; pass --data ROOT to check its data too" if data is None else "")
    )


def _print_dataset_index(dataset_index: "DatasetIndex") -> None:
    for split, datasets in (("train", dataset_index.train), ("test", dataset_index.test)):
        for name, samples in datasets.items():
            morph_count = sum(sample.label for sample in samples)
            print_message(
                f"data.{split}.{name}: {len(samples) - morph_count} bona fide photos, {morph_count} morphs"
            )
    for name, reason in dataset_index.not_evaluated.items():
        print_message(f"data.test.{name}: will not be evaluated: {reason}")


@app.command("list")
def list_recipes() -> None:
    """Show the bundled recipes."""
    from grl_framework.recipe.files import list_bundled_recipes, read_recipe_description

    for name, path in list_bundled_recipes().items():
        print_message(f"{name:14} {read_recipe_description(path)}")


@app.command()
def copy(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: NAME.toml.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Copy a bundled recipe here, to edit."""
    from grl_framework.recipe.files import list_bundled_recipes

    bundled = list_bundled_recipes()
    if name not in bundled:
        raise GrlError(f"no bundled recipe {name!r}; {suggest_name(name, bundled)}")
    target = out or Path(f"{name}.toml")
    check_output_file(target, overwrite=overwrite, inputs=bundled.values())
    with replacing(target) as temporary_path:
        temporary_path.write_bytes(bundled[name].read_bytes())
    print_message(f"Wrote {target}")


def build_index_or_suggest_recipes(recipe: "Recipe", data: Path, registries: "Registries") -> "DatasetIndex":
    """Return the dataset index. If data is missing, the error names the bundled recipes that can run."""
    from grl_framework.data.index import MissingDataError, build_dataset_index, has_training_data
    from grl_framework.recipe.files import list_bundled_recipes
    from grl_framework.recipe.loader import load_recipe

    try:
        return build_dataset_index(recipe, data, registries, Context())
    except MissingDataError as error:
        runnable = [
            name
            for name in list_bundled_recipes()
            if has_training_data(load_recipe(name, (), registries), data)
        ]
        hint = "" if "grl_open" in runnable else f"; grl_open after: grl data fetch training --data {data}"
        raise MissingDataError(f"{error}\nRecipes that run now: {', '.join(runnable)}{hint}") from error
