"""`grl info`."""

import json
from typing import Annotated

import typer

from grl_framework.cli.options import ModelArgument

app = typer.Typer()


@app.command()
def info(
    model: ModelArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the whole recipe.")] = False,
) -> None:
    """Show a detector's card: its data, threshold, error rates and limits."""
    from grl_framework.cli.output.model_card import print_model_card
    from grl_framework.plugin.discovery import discover
    from grl_framework.screening.artifact.storage import find_detector, read_detector

    file = read_detector(find_detector(model), discover())
    if as_json:
        typer.echo(json.dumps({"name": model, **file.describe()}, indent=2))
    else:
        print_model_card(model, file)
