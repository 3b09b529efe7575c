"""`grl serve`."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import typer

from grl_framework.cli.options import DeviceOption, ModelArgument
from grl_framework.cli.output.console import print_message
from grl_framework.cli.output.screening import describe_threshold, print_device_notice

app = typer.Typer()


@app.command()
def serve(
    model: ModelArgument,
    host: Annotated[str, typer.Option(help="0.0.0.0 opens the service to other machines.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    threads: Annotated[int, typer.Option(min=0, help="Photos scored at once; 0 for one per core.")] = 0,
    queue: Annotated[int, typer.Option(min=0, help="Requests that may wait; more get 503.")] = 64,
    max_upload_mb: Annotated[int, typer.Option(min=1, max=1024, help="Larger requests get 413.")] = 32,
    decision_log: Annotated[
        Path | None, typer.Option(metavar="FILE.jsonl", help="Append every result here, with no image.")
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Score photos over HTTP, and in a browser."""
    from grl_framework.screening.detector import Detector
    from grl_framework.screening.service import create_app, run_server

    detector = Detector.load(model, device)

    def print_startup_messages(address: str, bound_port: int) -> None:
        url_host = f"[{address}]" if ":" in address else address
        print_message(f"Serving {model} at http://{url_host}:{bound_port}", stderr=True)
        print_message(describe_threshold(detector), stderr=True)
        if detector.pair_stage:
            print_message(describe_threshold(detector, for_pairs=True), stderr=True)
        print_device_notice(detector, device)
        if not ip_address(address).is_loopback:
            print_message(
                "Other machines can reach this service. It has no login and no encryption.", stderr=True
            )

    application = create_app(
        detector, threads=threads, queue=queue, max_upload_mb=max_upload_mb, decision_log=decision_log
    )
    run_server(application, host, port, print_startup_messages)
