"""`grl attack-potential`."""

import math
from collections.abc import Sequence
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from grl_framework.cli.component_options import (
    DatasetOption,
    DatasetSettingsOption,
    RecognisersOption,
    build_components,
)
from grl_framework.cli.options import OverwriteOption
from grl_framework.cli.output.console import create_console, print_message
from grl_framework.errors import GrlError
from grl_framework.plugin import Kind

app = typer.Typer()


@app.command()
def attack_potential(
    data: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help="A morph set, a known layout or a manifest.")
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="DIR", help="In place of DATA: score files and FRS_Info.json.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON, with rates as fractions.")] = False,
    recognisers: RecognisersOption = None,
    false_match_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help="At which thresholds are set. Default: 0.001.")
    ] = None,
    probes: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Other photos of the people. Default: those in DATA.")
    ] = None,
    probe_options: Annotated[
        list[str] | None,
        typer.Option("--probe-option", metavar="KEY=VALUE", help="As --option, for the probes."),
    ] = None,
    dataset: DatasetOption = None,
    options: DatasetSettingsOption = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the score files here.")] = None,
    overwrite: OverwriteOption = False,
    fnmr: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=RATE", help="With --scores: a false non-match rate, for RMMR."),
    ] = None,
) -> None:
    """Measure how often morphs pass for both people.

    Gives MMPMR, ProdAvg-MMPMR, RMMR and the MAP matrix of ISO/IEC 20059, per morphing tool.

    \b
    grl attack-potential morphs/
    grl attack-potential morphs/ --recogniser dlib --recogniser onnx,file=arcface.onnx,threshold=0.4
    grl attack-potential --scores scores/ --json
    """
    from grl_framework.cli.output.tables import print_tables
    from grl_framework.evaluation.attack_potential.metrics import compute_attack_potential
    from grl_framework.evaluation.attack_potential.score_files import (
        list_score_file_patterns,
        read_probe_scores,
        write_probe_scores,
    )
    from grl_framework.reporting.attack_potential_tables import build_attack_potential_tables

    if scores and not data:
        if any([recognisers, probes, probe_options, dataset, options, out, false_match_rate is not None]):
            raise GrlError("--scores takes only --fnmr and --json; the other options are for photos")
        probe_scores = read_probe_scores(scores, _parse_fnmr_options(fnmr or ()))
    elif data and not scores:
        from grl_framework.cli.output.progress import TerminalProgress
        from grl_framework.data.index import list_samples
        from grl_framework.evaluation.attack_potential.probes import (
            DEFAULT_FALSE_MATCH_RATE,
            compare_with_probes,
        )
        from grl_framework.faces.cache import create_default_face_cache
        from grl_framework.faces.cache_directories import use_temporary_cache
        from grl_framework.fileio.overwrite import check_output_directory
        from grl_framework.plugin.discovery import discover

        rate = DEFAULT_FALSE_MATCH_RATE if false_match_rate is None else false_match_rate
        if not 0 < rate < 1:
            raise GrlError(f"--false-match-rate must be above 0 and below 1, not {rate:g}")
        if fnmr or (probe_options and not probes):
            raise GrlError("--fnmr needs --scores" if fnmr else "--probe-option needs --probes")
        registries = discover()
        with use_temporary_cache() as context:
            samples = list_samples(data, dataset, options or (), registries, context)
            probe_samples = (
                list_samples(probes, None, probe_options or (), registries, context) if probes else None
            )
            components = build_components(Kind.RECOGNISER, recognisers or ["dlib"], registries, context)
            existing_paths = []
            if out:
                patterns, inputs = list_score_file_patterns(components), filter(None, [data, probes])
                existing_paths = check_output_directory(out, patterns, overwrite=overwrite, inputs=inputs)
            probe_scores = compare_with_probes(
                samples,
                probe_samples,
                {name: recogniser for name, (recogniser, _) in components.items()},
                rate,
                create_default_face_cache(registries, context),
                TerminalProgress(),
            )
        if out:
            # --scores would read an earlier output's files as further attacks.
            for stale_path in set(existing_paths) - set(write_probe_scores(out, probe_scores)):
                stale_path.unlink()
    else:
        raise GrlError("give either DATA, which contains photos, or --scores DIR")
    potential = compute_attack_potential(probe_scores)
    if json:
        print(dumps(potential.to_json(), indent=2))
    else:
        print_tables(build_attack_potential_tables(potential), create_console())
        for warning in potential.warnings:
            print_message(warning)


def _parse_fnmr_options(texts: Sequence[str]) -> dict[str, float]:
    rates = {}
    for text in texts:
        name, _, rate = text.rpartition("=")
        try:
            rates[name] = float(rate)
        except ValueError:
            rates[name] = math.nan
        if not (name and 0 <= rates[name] <= 1):
            raise GrlError(f"--fnmr {text}: expected NAME=RATE with a rate from 0 to 1, such as ArcFace=0.02")
    return rates
