"""`grl morph` and `grl data morph`."""

import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from attrs import evolve

from grl_framework.cli.component_options import (
    COMPONENT_METAVAR,
    DatasetOption,
    DatasetSettingsOption,
    build_components,
)
from grl_framework.cli.options import DeviceOption, OverwriteOption, check_output_suffix
from grl_framework.cli.output.console import print_message
from grl_framework.errors import GrlError
from grl_framework.fileio.overwrite import check_output_file
from grl_framework.plugin import Context, Kind
from grl_framework.plugin.registry import Registries

app = typer.Typer()

_DEFAULT_MORPHER = "facemorpher"


class PairingStrategy(StrEnum):
    LOOK_ALIKE = "look-alike"
    RANDOM = "random"


@app.command()
def morph(
    first: Annotated[Path, typer.Argument(metavar="A")],
    second: Annotated[Path, typer.Argument(metavar="B")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png or .jpg file.")],
    morpher: Annotated[
        str, typer.Option("--with", metavar=COMPONENT_METAVAR, help="A morpher.")
    ] = _DEFAULT_MORPHER,
    alpha: Annotated[float, typer.Option(help="B's weight, from 0 to 1.")] = 0.5,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
) -> None:
    """Morph two photos. The result has A's size, hair and background."""
    import numpy as np

    from grl_framework.faces.cache_directories import use_temporary_cache
    from grl_framework.faces.decoding.decoder import read_jpeg_settings
    from grl_framework.morphing.photo_files import save_single_morph
    from grl_framework.morphing.portraits import morph_portraits
    from grl_framework.morphing.source_faces import FaceExtractor
    from grl_framework.plugin.discovery import discover

    check_output_suffix(out, ".png", ".jpg", ".jpeg")
    check_output_file(out, overwrite=overwrite, inputs=[first, second])
    if not 0 <= alpha <= 1:
        raise GrlError(f"--alpha must be between 0 and 1, not {alpha:g}")
    registries = discover()
    with use_temporary_cache() as context:
        [(instance, _)] = _build_morphers([morpher], device, registries, context).values()
        first_portrait, second_portrait = map(
            FaceExtractor(registries, context).extract_portrait, [first, second]
        )
        rng = np.random.default_rng(0)
        image = morph_portraits(first_portrait, second_portrait, instance, alpha, rng)
    save_single_morph(image, out, read_jpeg_settings(first))
    print_message(f"Wrote {out}")


def create_morph_set(
    source: Annotated[
        Path,
        typer.Argument(metavar="FOLDER", help="Bona fide photos: a directory, a known layout or a manifest."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new directory, or a set to resume or extend.")],
    morphers: Annotated[
        list[str] | None,
        typer.Option(
            "--with",
            metavar=COMPONENT_METAVAR,
            help=f"A morpher; repeatable. Default: {_DEFAULT_MORPHER}.",
        ),
    ] = None,
    count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Morphs per morpher. Default: one per photo.")
    ] = None,
    pairs: Annotated[
        PairingStrategy, typer.Option(help="How the second parent is chosen.")
    ] = PairingStrategy.LOOK_ALIKE,
    alpha: Annotated[float, typer.Option(help="The second parent's weight.")] = 0.5,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    recogniser: Annotated[
        str, typer.Option(metavar=COMPONENT_METAVAR, help="Ranks faces by similarity.")
    ] = "dlib",
    allow_matches: Annotated[
        bool, typer.Option("--allow-matches", help="Also pair subjects who match, such as twins.")
    ] = False,
    dataset: DatasetOption = None,
    options: DatasetSettingsOption = None,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
) -> None:
    """Make a morph set, with a manifest that any recipe reads.

    \b
    grl data morph portraits/ --out morphs/
    grl data morph people/ --option identity=folder --out morphs/ --with opencv --with autoencoder
    """
    from grl_framework.cli.output.progress import TerminalProgress
    from grl_framework.data.index import list_samples
    from grl_framework.morphing.morph_set import MorphSetConfig, generate_morph_set
    from grl_framework.morphing.set_directory import MorphSetDirectory
    from grl_framework.morphing.source_faces import FaceExtractor
    from grl_framework.plugin.discovery import discover

    if not 0 < alpha < 1:
        raise GrlError(f"--alpha must be above 0 and below 1, not {alpha:g}")
    config = MorphSetConfig(
        count=count,
        use_nearest_neighbours=pairs == PairingStrategy.LOOK_ALIKE,
        alpha=alpha,
        seed=seed,
        allow_matches=allow_matches,
    )
    registries, directory = discover(), MorphSetDirectory(out, overwrite)
    samples = list_samples(source, dataset, options or (), registries, Context())
    directory.check_output(source, (sample.path for sample in samples))
    with directory.use_cache(Context()) as context:
        [(recogniser_instance, _)] = build_components(
            Kind.RECOGNISER, [recogniser], registries, context
        ).values()
        summary = generate_morph_set(
            samples=samples,
            directory=directory,
            morphers=_build_morphers(morphers or [_DEFAULT_MORPHER], device, registries, context),
            recogniser=recogniser_instance,
            extractor=FaceExtractor(registries, context),
            config=config,
            progress=TerminalProgress(),
        )
    existing = f" ({summary.existing_count} already existed)" if summary.existing_count else ""
    print_message(
        f"Wrote {summary.manifest_path}: {summary.bona_fide_count} bona fide photos "
        f"and {summary.morph_count} morphs{existing}"
    )


def _build_morphers(
    specifications: Sequence[str], device: str, registries: Registries, context: Context
) -> dict[str, tuple[Any, Any]]:
    """Return (morpher, options) by name. Selecting a device imports torch, so do it only if a morpher has."""
    if device in ("auto", "cpu"):
        morphers = build_components(Kind.MORPHER, specifications, registries, context)
        if device == "cpu" or "torch" not in sys.modules:
            return morphers
    from grl_framework.model.device import choose_device

    return build_components(
        Kind.MORPHER, specifications, registries, evolve(context, device=str(choose_device(device)))
    )
