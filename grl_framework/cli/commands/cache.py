"""`grl cache`."""

from typing import TYPE_CHECKING, Annotated

import typer

from grl_framework.cli.output.console import print_message

if TYPE_CHECKING:
    from grl_framework.faces.cache_directories import CacheDirectory

app = typer.Typer(help="Show or clear the cached faces, embeddings and weights.", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def _show_by_default(typer_context: typer.Context) -> None:
    if typer_context.invoked_subcommand is None:
        show()


@app.command()
def show() -> None:
    """Show the cache's location (GRL_CACHE), contents and size."""
    from grl_framework.faces.cache_directories import list_cache_directories
    from grl_framework.plugin import Context

    cache = Context().cache
    directories = list_cache_directories(cache)
    print_message(f"Cache: {cache}" if directories else f"Cache: {cache} (empty)")
    _print_directories(directories)


@app.command()
def clear(
    weights: Annotated[bool, typer.Option("--weights", help="Also delete the downloaded weights.")] = False,
) -> None:
    """Delete the cached faces, embeddings and morphs. A run that is in progress fails, and can be resumed."""
    from grl_framework.faces.cache_directories import clear_cache
    from grl_framework.plugin import Context

    cache = Context().cache
    directories = clear_cache(cache, include_weights=weights)
    print_message(f"Deleted from {cache}:" if directories else f"Nothing to delete from {cache}")
    _print_directories(directories)


def _print_directories(directories: "list[CacheDirectory]") -> None:
    for directory in directories:
        usage = f"{directory.file_count:>8,} files {directory.byte_count / 1e6:>9,.1f} MB"
        print_message(f"  {directory.path.name:<12} {usage}  {directory.contents}")
