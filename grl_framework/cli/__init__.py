"""The `grl` command. Commands import what they need when they run, to keep start-up fast."""

import io
import os
import sys
from typing import Annotated

import typer

from grl_framework import __version__
from grl_framework.cli.command_groups import CommandGroup, RootCommandGroup
from grl_framework.cli.commands import (
    attack_potential,
    cache,
    calibrate,
    data,
    evaluate,
    export,
    info,
    metrics,
    morph,
    plugins,
    recipe,
    score,
    serve,
)
from grl_framework.cli.output.console import print_error
from grl_framework.concurrency import limit_library_threads
from grl_framework.errors import GrlError

# \b stops click from rewrapping a paragraph.
_HELP = """Train, evaluate and deploy face morphing attack detectors.

\b
Start here:
  grl score grl_open photo.jpg      Is this photo a morph?
  grl recipe run demo               Train a toy detector, with no download
"""
_EXAMPLES = """\b
Examples:
  grl score grl_open photos/ --out scores.csv
  grl evaluate grl_open labelled/ --condition greyscale --out report/
  grl recipe copy grl_open --out mine.toml
  grl recipe run mine.toml --data data/
  grl data morph portraits/ --out morphs/
  grl plugin new my_morpher --kind morpher

grl COMMAND --help explains each command.
"""

app = typer.Typer(
    cls=RootCommandGroup,
    help=_HELP,
    epilog=_EXAMPLES,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _group in (score, serve, calibrate, export, info, evaluate, metrics, morph, attack_potential, plugins):
    app.add_typer(_group.app)
for _name, _app in (
    ("recipe", recipe.app),
    ("data", data.app),
    ("plugin", plugins.plugin_app),
    ("cache", cache.app),
):
    app.add_typer(_app, name=_name, cls=CommandGroup)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"grl {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments` (default: `sys.argv`), and convert expected errors to messages."""
    # Suppresses the hub's notices about tokens and mirrors, which public backbones do not need.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    limit_library_threads()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # an unencodable character must not raise
    try:
        app(arguments, prog_name="grl")
    except GrlError as error:
        print_error(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        print_error(
            f"{error.filename2 or error.filename}: {error.strerror}" if error.filename else str(error)
        )
        sys.exit(1)
    except ModuleNotFoundError as error:
        print_error(f"this needs {error.name}, which is in grl's full install: pip install . in a checkout")
        sys.exit(1)
    except (MemoryError, RuntimeError) as error:
        torch = sys.modules.get("torch")
        if not isinstance(error, (MemoryError, torch.OutOfMemoryError) if torch else MemoryError):
            raise
        print_error("out of memory; for a run, set runtime.micro_batch_size or runtime.grad_checkpointing")
        sys.exit(1)
