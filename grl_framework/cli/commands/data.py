"""`grl data`."""

from pathlib import Path
from typing import Annotated

import typer

from grl_framework.cli.commands.morph import create_morph_set
from grl_framework.cli.commands.recipe import build_index_or_suggest_recipes
from grl_framework.cli.options import DataOption, RecipeArgument, SetOption
from grl_framework.cli.output.console import print_message

app = typer.Typer(
    help="Download open data, make a morph set, audit a recipe's data.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def fetch(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME...",
            help="training (every open training set, about 0.9 GB), frll (the bona fide photos of "
            "FRLL-Morphs), all, or one set such as brazil or ffhq.",
        ),
    ],
    data: DataOption = Path("data"),
) -> None:
    """Download open photo sets, with their credits and terms."""
    from grl_framework.cli.output.progress import TerminalProgress
    from grl_framework.data.download.fetch import fetch_photo_sets

    for photo_set in fetch_photo_sets(names, data, TerminalProgress()):
        print_message(f"{data / photo_set.directory}: {photo_set.credit}. Terms: {photo_set.terms}")


app.command("morph")(create_morph_set)


@app.command()
def audit(recipe: RecipeArgument, data: DataOption = Path("data"), changes: SetOption = None) -> None:
    """Check for subjects or photos in two splits, and for file properties that predict the label."""
    from grl_framework.cli.output.progress import TerminalProgress
    from grl_framework.data.audit.audited_split import split_and_audit
    from grl_framework.faces.cache import FaceCache
    from grl_framework.faces.cache_directories import use_temporary_cache
    from grl_framework.plugin.discovery import discover
    from grl_framework.recipe.loader import load_recipe

    registries = discover()
    loaded_recipe = load_recipe(recipe, changes or (), registries)
    dataset_index = build_index_or_suggest_recipes(loaded_recipe, data, registries)
    with use_temporary_cache(loaded_recipe.runtime.create_context()) as context:
        audited_split = split_and_audit(
            loaded_recipe,
            dataset_index,
            FaceCache(loaded_recipe.faces, registries, context),
            lambda: loaded_recipe.recogniser.build(registries, context),
            TerminalProgress(),
        )
    for result in audited_split.check_results:
        print_message(str(result))
    for name, reason in dataset_index.not_evaluated.items():
        print_message(f"{name}: not checked. {reason}")
    audited_split.raise_on_leaks()
