"""Renders the CLI reference from the Typer application."""

from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperArgument

from docs.generator.markdown import format_table, join_blocks
from grl_framework.cli import app

_INTRODUCTION = """
# Command line

`grl COMMAND --help` prints the same information. `grl --version` prints the version, and
`python -m grl_framework` is the same as `grl`. [Plugins](plugin-api.md#commands) can add commands.

| Exit status | Meaning |
|---|---|
| 0 | Success |
| 1 | An error; the message names the cause |
| 2 | Invalid arguments |
| 3 | `grl score` only: at least one photo has no score. Its [status](photos.md#statuses) gives the reason. |

**No command replaces an existing output without `--overwrite`, except to resume its own unfinished work.**
The check comes before any work. An empty file counts as absent. In an output directory, only the file names
that the command writes count. An input is never replaced, except that `grl calibrate --overwrite` may write
over its own `MODEL`.
"""


def render_cli_reference() -> str:
    """Return the page, with an index and one section per built-in command."""
    commands = dict(_iterate_commands(typer.main.get_command(app), "grl"))
    index_rows = (
        (f"[`{name}`](#{name.replace(' ', '-')})", _format_help(command)[0])
        for name, command in commands.items()
    )
    sections = (block for name, command in commands.items() for block in _render_command(name, command))
    return join_blocks([_INTRODUCTION, format_table(["Command", "Purpose"], index_rows), *sections])


def _iterate_commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield (full name, command) for each visible command that has no subcommands."""
    if subcommands := getattr(command, "commands", None):
        for subcommand_name, subcommand in subcommands.items():
            yield from _iterate_commands(subcommand, f"{name} {subcommand_name}")
    elif not command.hidden:
        yield name, command


def _render_command(name: str, command: Any) -> list[str]:
    parameters = [parameter for parameter in command.params if not parameter.hidden]
    usage = [name]
    for parameter in parameters:
        if parameter.required:
            usage.append(_format_parameter(parameter))
        elif isinstance(parameter, TyperArgument):
            usage.append(f"[{_format_parameter(parameter)}]")
    if any(not (parameter.required or isinstance(parameter, TyperArgument)) for parameter in parameters):
        usage.append("[OPTIONS]")
    rows = [
        (f"`{_format_parameter(parameter)}`", _format_default(parameter), parameter.help or "")
        for parameter in parameters
    ]
    table = format_table(["Parameter", "Default", "Meaning"], rows) if rows else ""
    return [f"## {name}", f"```text\n{' '.join(usage)}\n```", *_format_help(command), table]


def _format_help(command: Any) -> list[str]:
    """Return the help's paragraphs. One that starts with Click's no-wrap marker is a list of examples."""
    return [
        f"```sh{paragraph[1:]}\n```" if paragraph.startswith("\b") else " ".join(paragraph.split())
        for paragraph in command.help.split("\n\n")
    ]


def _format_parameter(parameter: Any) -> str:
    metavar: str = parameter.metavar or parameter.name.upper()
    if isinstance(parameter, TyperArgument):
        return metavar.removeprefix("[").removesuffix("]") if metavar.startswith("[") else metavar
    flags = " / ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {metavar}"


def _format_default(parameter: Any) -> str:
    if parameter.required:
        return "required"
    if parameter.multiple:
        return "repeatable"
    if parameter.secondary_opts:
        return f"`{(parameter.opts if parameter.default else parameter.secondary_opts)[0]}`"
    if parameter.default is None or parameter.default is False or parameter.default == "":
        return ""
    return f"`{parameter.default}`"
