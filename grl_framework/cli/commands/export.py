"""`grl export`."""

from pathlib import Path
from typing import Annotated

import typer

from grl_framework.cli.options import ModelArgument, OverwriteOption, check_output_suffix
from grl_framework.cli.output.console import print_message
from grl_framework.fileio.overwrite import check_output_directory, check_output_file

app = typer.Typer()


@app.command()
def export(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The ONNX file; with --hub, a directory.")],
    int8: Annotated[
        bool,
        typer.Option("--int8", help="Quantise to int8, for a smaller, faster file. Needs recalibration."),
    ] = False,
    hub: Annotated[
        bool, typer.Option("--hub", help="Write detector.onnx and README.md, to upload to Hugging Face.")
    ] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Write the complete detector as one ONNX file."""
    from grl_framework.cli.output.hub_directory import HUB_FILES, write_hub_directory
    from grl_framework.screening.artifact.storage import find_detector, write_detector
    from grl_framework.screening.detector import Detector

    if hub:
        check_output_directory(out, HUB_FILES, overwrite=overwrite, inputs=[find_detector(model)])
    else:
        check_output_suffix(out, ".onnx")
        check_output_file(out, overwrite=overwrite, inputs=[find_detector(model)])
    detector_file = Detector.load(model, "cpu").to_file(with_graph=True)
    notice = ""
    if int8 and detector_file.network.precision != "int8":
        from grl_framework.model.quantisation import quantise_detector

        detector_file = quantise_detector(detector_file)
        notice = ". Its scores differ slightly, so it has no threshold: set one with grl calibrate."
    (write_hub_directory if hub else write_detector)(out, detector_file)
    print_message(f"Wrote {out}{notice}")
