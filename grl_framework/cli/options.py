"""Arguments and options that several commands share, and their validation."""

from pathlib import Path
from typing import Annotated

import typer

from grl_framework.errors import GrlError

RecipeArgument = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A TOML file, or a bundled recipe's name.")
]
ModelArgument = Annotated[
    str,  # a Path would reduce hf:// to hf:/
    typer.Argument(
        metavar="MODEL",
        help="A run directory, a detector's file, the bundled grl_open, or hf://OWNER/REPO[@REVISION].",
    ),
]
PhotosArgument = Annotated[
    list[Path] | None, typer.Argument(metavar="PATH...", help="Photos, and directories of them.")
]
PairsOption = Annotated[
    Path | None,
    typer.Option(
        metavar="PAIRS.csv", help="Instead of photos: a CSV file with the columns path and reference."
    ),
]
DataOption = Annotated[Path, typer.Option(metavar="ROOT", help="The base directory of the recipe's paths.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one recipe key.")
]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
GroupByOption = Annotated[
    list[str] | None,
    typer.Option("--by", metavar="COLUMN", help="Error rates per group in this column of the manifest."),
]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]


def check_photos_or_pairs(paths: list[Path] | None, pairs: Path | None) -> None:
    """Raise a usage error unless exactly one of `paths` and `pairs` is given."""
    if bool(paths) == bool(pairs):
        raise typer.BadParameter("give either photos or --pairs", param_hint="PATH...")


def check_output_suffix(path: Path, *suffixes: str) -> None:
    """Raise `GrlError` unless `path` has one of `suffixes`, so that `--out *.jpg` cannot name a photo."""
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise GrlError(f"--out {path}: expected a file name that ends in {' or '.join(suffixes)}")
