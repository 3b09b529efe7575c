"""Command groups whose help does not truncate summaries. The root group adds plugins' commands."""

from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperGroup

from grl_framework.fileio.text import escape_unprintable
from grl_framework.plugin import Context, Kind


class CommandGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, rows in self.list_help_sections():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def list_help_sections(self) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        """Yield (section title, [(command name, summary)])."""
        visible = {name: command for name, command in self.commands.items() if not command.hidden}
        yield "Commands", [(name, (command.help or "").split("\n\n")[0]) for name, command in visible.items()]


class RootCommandGroup(CommandGroup):
    """Built-in commands take priority, and run without plugin discovery."""

    def list_help_sections(self) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        from grl_framework.plugin.discovery import discover

        yield from super().list_help_sections()
        components = discover().list_components(Kind.COMMAND)
        yield (
            "Commands from plugins",
            [
                (escape_unprintable(component.name), escape_unprintable(component.summary))
                for component in components
                if component.name not in self.commands
            ],
        )

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        from grl_framework.plugin.discovery import discover

        registries = discover()
        if not registries.broken_plugins and all(
            component.name != cmd_name for component in registries.list_components(Kind.COMMAND)
        ):
            return None
        component = registries.get(Kind.COMMAND, cmd_name, extra_names=self.commands)
        command = component.build(component.options(), Context())
        parent_app = typer.Typer(add_completion=False, rich_markup_mode=None)
        if isinstance(command, typer.Typer):
            parent_app.add_typer(command, name=cmd_name, cls=CommandGroup, help=component.summary)
        else:
            parent_app.command(cmd_name)(command)
        return typer.main.get_group(parent_app).commands[cmd_name]
