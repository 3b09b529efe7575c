"""`grl calibrate`."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from grl_framework.cli.options import (
    DeviceOption,
    ModelArgument,
    OverwriteOption,
    PairsOption,
    PhotosArgument,
    check_output_suffix,
    check_photos_or_pairs,
)
from grl_framework.cli.output.console import print_message
from grl_framework.cli.output.screening import describe_threshold, print_device_notice, print_skipped_files
from grl_framework.errors import GrlError
from grl_framework.fileio.overwrite import check_output_file

if TYPE_CHECKING:
    from grl_framework.screening.results import PairResult, Result

app = typer.Typer()


@app.command()
def calibrate(
    model: ModelArgument,
    bpcer: Annotated[float, typer.Option(metavar="RATE", help="The fraction of bona fide photos to flag.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The calibrated detector: .safetensors or .onnx.")
    ],
    paths: PhotosArgument = None,
    pairs: PairsOption = None,
    device: DeviceOption = "auto",
    check: Annotated[
        bool, typer.Option(help="Refuse a threshold that misses most morphs made from the photos.")
    ] = True,
    overwrite: OverwriteOption = False,
) -> None:
    """Set the decision threshold on bona fide photos, or pairs, that did not train the model."""
    check_photos_or_pairs(paths, pairs)
    check_output_suffix(out, ".safetensors", ".onnx")
    check_output_file(out, overwrite=overwrite)  # it may be `model`, whose network the output preserves

    from grl_framework.cli.output.progress import TerminalProgress
    from grl_framework.metrics.threshold import compute_min_sample_count
    from grl_framework.screening.calibration import get_exclusion_reason
    from grl_framework.screening.calibration_check import NotChecked
    from grl_framework.screening.detector import Detector

    required_count = compute_min_sample_count(bpcer)
    inputs, input_count = _list_pairs(pairs) if pairs else _list_photos(paths or [], required_count)
    if input_count < required_count:
        raise GrlError(
            f"--bpcer {bpcer:g} needs at least {required_count} bona fide {'pairs' if pairs else 'photos'}, "
            f"not {input_count}"
        )
    detector = Detector.load(model, device)
    print_device_notice(detector, device)
    with (
        TerminalProgress().track_task("Scoring", input_count) as update_progress,
        warnings.catch_warnings(action="ignore", category=NotChecked),  # morph_trial is printed below
    ):

        def on_result(source: Any, result: "Result | PairResult") -> None:
            if reason := get_exclusion_reason(result):
                name = f"{source[0]} with {source[1]}" if pairs else source
                print_message(f"excluded: {name}: {reason}", stderr=True)
            update_progress(1)

        calibrate_inputs = detector.calibrate_pairs if pairs else detector.calibrate
        calibrated = calibrate_inputs(inputs, bpcer, on_result, check=check)
    calibrated.save(out)
    print_message(f"Wrote {out}: {describe_threshold(calibrated, for_pairs=bool(pairs))}")
    if calibrated.morph_trial:
        print_message(calibrated.morph_trial.describe())


def _list_photos(paths: Sequence[Path], required_count: int) -> tuple[Sequence[Any], int]:
    """Return the files and their count. Pages are counted if there are fewer files than `required_count`."""
    from grl_framework.faces.decoding.decoder import split_pages
    from grl_framework.screening.photo_files import select_photo_files

    photo_paths, skipped_paths = select_photo_files(paths)
    print_skipped_files(skipped_paths)
    if len(photo_paths) >= required_count:
        return photo_paths, len(photo_paths)
    return photo_paths, sum(len(split_pages(path)) for path in photo_paths)


def _list_pairs(pair_list: Path) -> tuple[Sequence[Any], int]:
    """Return the (document, reference) paths of the rows that are not labelled morph, and their count."""
    from grl_framework.plugin import Label
    from grl_framework.screening.differential.pair_list import read_pair_list

    records = read_pair_list(pair_list)
    pairs = [(record.document, record.reference) for record in records if record.label != Label.MORPH]
    if morph_count := len(records) - len(pairs):
        print_message(f"excluded: {morph_count} pairs that are labelled morph", stderr=True)
    return pairs, len(pairs)
