"""`grl list-plugins` and `grl plugin`."""

import shlex
from json import dumps
from pathlib import Path
from typing import Annotated

import attrs
import typer

from grl_framework.cli.options import OverwriteOption
from grl_framework.cli.output.console import create_console, print_message
from grl_framework.errors import GrlError
from grl_framework.fileio.text import escape_unprintable
from grl_framework.plugin import Kind

app = typer.Typer()
plugin_app = typer.Typer(help="Write a plugin of your own.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def list_plugins(
    context: typer.Context, json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """Show every component, its provider, and any plugin that failed to load."""
    from rich.table import Table

    from grl_framework.plugin.discovery import discover

    registries, builtin_commands = discover(), _list_builtin_commands(context)
    conflicts = registries.list_conflicts() + [
        f"{command.provider} registers the command {command.name!r}, but the built-in one is used"
        for command in registries.list_components(Kind.COMMAND)
        if command.name in builtin_commands
    ]
    if json:
        components_by_kind = {
            kind.value: [
                {
                    "name": component.name,
                    "provider": component.provider,
                    "summary": component.summary,
                    "options": list(attrs.fields_dict(component.options)),
                }
                for component in registries.list_components(kind)
            ]
            for kind in Kind
        }
        broken = [attrs.asdict(plugin) for plugin in registries.broken_plugins]
        print(dumps({**components_by_kind, "broken": broken, "conflicts": conflicts}, indent=2))
        return
    table = Table("Registry", "Name", "Provider", "Summary", box=None, pad_edge=False)
    for column in table.columns[:3]:
        column.no_wrap = True
    for kind in Kind:
        for index, component in enumerate(registries.list_components(kind)):
            cells = (component.name, component.provider, component.summary)
            table.add_row("" if index else kind.value, *map(escape_unprintable, cells))
    create_console().print(table)
    for plugin in registries.broken_plugins:
        print_message(f"broken: {plugin.provider}: {plugin.error}")
    for conflict in conflicts:
        print_message(f"conflict: {conflict}")


@plugin_app.command()
def new(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name that recipes and commands will use.")],
    kind: Annotated[
        str, typer.Option("--kind", metavar="KIND", help=f"{', '.join(kind.name.lower() for kind in Kind)}.")
    ],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: NAME.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write an installable package with a small working component and its contract test."""
    from grl_framework.cli.scaffold import parse_kind, write_plugin
    from grl_framework.plugin.discovery import discover
    from grl_framework.recipe.conditions import MATCHED_CONDITION, ORIGINAL_CONDITION

    plugin_kind, directory = parse_kind(kind), out or Path(name)
    reserved_names = {
        Kind.COMMAND: _list_builtin_commands(context),
        Kind.CONDITION: [MATCHED_CONDITION, ORIGINAL_CONDITION],
    }.get(plugin_kind, [])
    if name in [*reserved_names, *(component.name for component in discover().list_components(plugin_kind))]:
        raise GrlError(f"the {plugin_kind} already have {name!r}; choose another name")
    usage_command = write_plugin(name, plugin_kind, directory, overwrite)
    # pip would treat a bare name as a package to download.
    path = shlex.quote(str(directory) if directory.is_absolute() else f"./{directory}")
    print_message(f"Wrote {directory}. Next:\n  pip install -e {path}\n  pytest {path}\n  {usage_command}")


def _list_builtin_commands(context: typer.Context) -> list[str]:
    return list(getattr(context.find_root().command, "commands", ()))
