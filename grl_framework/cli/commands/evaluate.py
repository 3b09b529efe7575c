"""`grl evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from grl_framework.cli.component_options import RecognisersOption, build_components
from grl_framework.cli.options import DeviceOption, GroupByOption, ModelArgument, OverwriteOption
from grl_framework.cli.output.console import create_console, print_message
from grl_framework.errors import GrlError
from grl_framework.plugin import Context, Kind
from grl_framework.plugin.registry import Registries

if TYPE_CHECKING:
    from grl_framework.evaluation.results import EvaluationResults
    from grl_framework.evaluation.target import EvaluationTarget

app = typer.Typer()


@app.command()
def evaluate(
    model: ModelArgument,
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A known layout, class directories, a manifest or a pair list."),
    ],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For scores, metrics and a report.")] = None,
    overwrite: OverwriteOption = False,
    report_faces: Annotated[
        bool, typer.Option("--report-faces", help="Embed the hardest photos' faces in the report.")
    ] = False,
    conditions: Annotated[
        list[str] | None,
        typer.Option(
            "--condition", metavar="NAME", help="Also test under matched, or a condition of grl list-plugins."
        ),
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read DATA with this dataset, if several fit.")
    ] = None,
    options: Annotated[
        list[str] | None,
        typer.Option("--option", metavar="KEY=VALUE", help="For another team's ONNX file, or a scorer."),
    ] = None,
    by: GroupByOption = None,
    recognisers: RecognisersOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Measure a detector's error rates on labelled photos or pairs.

    MODEL may also be another team's ONNX file, described with --option, or a scorer plugin's name.
    """
    from grl_framework.cli.output.progress import TerminalProgress
    from grl_framework.cli.output.results import print_results
    from grl_framework.evaluation.evaluate import evaluate_target
    from grl_framework.evaluation.evaluation_sets import read_pair_set, read_photo_set
    from grl_framework.evaluation.scores.table import REPORT_FILE
    from grl_framework.faces.cache_directories import use_temporary_cache
    from grl_framework.fileio.overwrite import check_output_directory
    from grl_framework.plugin.discovery import discover
    from grl_framework.reporting.report import EVALUATION_FILES, write_evaluation
    from grl_framework.screening.differential.pair_list import is_pair_list

    if out:
        check_output_directory(out, EVALUATION_FILES, overwrite=overwrite, inputs=[data])
    elif report_faces:
        raise GrlError("--report-faces needs --out, the directory of the report")
    has_pairs = not dataset and is_pair_list(data)
    if has_pairs and recognisers:
        raise GrlError(
            f"--recogniser is for single photos; the pairs in {data} use the detector's recogniser"
        )
    registries = discover()
    target, is_external = _load_target(model, options or (), device, has_pairs, registries)
    with use_temporary_cache() as context:
        evaluation_set = (
            read_pair_set(data) if has_pairs else read_photo_set(data, registries, context, dataset)
        )
        components = build_components(Kind.RECOGNISER, recognisers or (), registries, _create_context(device))
        evaluation = evaluate_target(
            target,
            [evaluation_set],
            registries,
            context,
            TerminalProgress(),
            conditions=conditions or (),
            group_by=by or (),
            recognisers={name: recogniser for name, (recogniser, _) in components.items()},
        )
        if out:
            write_evaluation(out, evaluation, title=evaluation_set.name, include_faces=report_faces)
    results = evaluation.results
    if not results.test_sets:
        reasons = (f"{name}: not evaluated: {reason}" for name, reason in results.not_evaluated.items())
        raise GrlError("; ".join(reasons))
    print_results(results, create_console())
    if is_external:
        _print_polarity_warnings(model, results)
    if out:
        print_message(f"Report: {out / REPORT_FILE}")


def _create_context(device: str) -> Context:
    return Context("cpu" if device == "auto" else device)


def _load_target(
    model: str, options: Sequence[str], device: str, has_pairs: bool, registries: Registries
) -> tuple["EvaluationTarget", bool]:
    """Return the target, and whether it is an external detector."""
    from grl_framework.evaluation.protocol.external_detector import load_external_detector
    from grl_framework.evaluation.results import DetectorInfo
    from grl_framework.evaluation.target import EvaluationTarget
    from grl_framework.screening.detector import Detector

    if external := load_external_detector(Path(model), options, registries, _create_context(device)):
        if not has_pairs:
            return EvaluationTarget(DetectorInfo(external.name), external.faces, external.score_faces), True
    else:
        detector = Detector.load(model, device, registries)
        if not has_pairs:
            return EvaluationTarget.from_detector(detector), False
        if detector.pair_stage:
            return EvaluationTarget.from_pair_stage(detector), False
    raise GrlError(
        f"DATA lists pairs, and {model} scores single photos only; use a detector whose recipe has "
        "[differential], or add --dataset manifest to test the documents alone"
    )


def _print_polarity_warnings(model: str, results: "EvaluationResults") -> None:
    from grl_framework.evaluation.scores.polarity import list_polarity_warnings
    from grl_framework.recipe.conditions import ORIGINAL_CONDITION

    advice = "invert them; for an ONNX file, with --option morph_class=0"
    for conditions in results.test_sets.values():
        if pooled := conditions[ORIGINAL_CONDITION].pooled:
            for warning in list_polarity_warnings(model, pooled.metrics.auc, pooled.eer_interval, advice):
                print_message(warning)
