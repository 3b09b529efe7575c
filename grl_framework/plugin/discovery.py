"""Builds the registries from the `grl.plugins` entry points."""

import configparser
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs
import entrypoints
import pluggy

from grl_framework.plugin import hooks
from grl_framework.plugin.components import API_VERSION, Component
from grl_framework.plugin.registry import BrokenPlugin, Registries

ENTRY_POINT_GROUP = "grl.plugins"


def discover(event_listeners: Iterable[object] = ()) -> Registries:
    """Load every installed plugin. One that fails is recorded in `broken_plugins`, and the others still work.

    `event_listeners` are further objects that implement the `grl_run_event` hook, such as a progress display.
    """
    manager = _create_plugin_manager()
    components: list[Component] = []
    broken_plugins: list[BrokenPlugin] = []
    for distribution_name, path in _find_entry_point_files():
        try:
            targets = _read_entry_points(path)
        except (configparser.Error, UnicodeDecodeError) as error:
            broken_plugins.append(BrokenPlugin(distribution_name, str(error)))
            continue
        for name, target in targets.items():
            provider = f"{distribution_name}:{name}"
            try:
                plugin = entrypoints.EntryPoint.from_string(target, name).load()
                plugin_components = _collect_components(plugin, provider)
                manager.register(plugin, provider)
            except (Exception, SystemExit) as error:
                broken_plugins.append(BrokenPlugin(provider, f"{type(error).__name__}: {error}"))
            else:
                components += plugin_components
    for listener in event_listeners:
        manager.register(listener)
    return Registries(
        components=tuple(components),
        broken_plugins=tuple(broken_plugins),
        emit_event=lambda event: manager.hook.grl_run_event(event=event),
    )


def _find_entry_point_files() -> Iterator[tuple[str, Path]]:
    """Yield (distribution name, entry_points.txt) for each distribution that declares the group.

    `entrypoints.get_group_all` is not used: it parses the file of every installed distribution, and raises if
    any is malformed, so an unrelated package could disable all plugins.
    """
    visited = set()  # the first distribution of a name on sys.path shadows later ones
    for directory in sys.path:
        for path in sorted(Path(directory).glob("*-info/entry_points.txt")):
            name = path.parent.stem.partition("-")[0]
            if name.lower() not in visited and f"[{ENTRY_POINT_GROUP}]".encode() in path.read_bytes():
                yield name, path
            visited.add(name.lower())


def _read_entry_points(path: Path) -> dict[str, str]:
    """Return the target of each entry point in the group, by name."""
    parser = configparser.ConfigParser(interpolation=None, delimiters=("=",))
    parser.optionxform = str  # type: ignore[assignment, method-assign]  # names are case-sensitive
    parser.read(path, encoding="utf-8")
    return dict(parser[ENTRY_POINT_GROUP]) if ENTRY_POINT_GROUP in parser else {}


def _create_plugin_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("grl")
    manager.add_hookspecs(hooks)
    return manager


def _collect_components(plugin: Any, provider: str) -> list[Component]:
    """Validate the hooks of `plugin`, and return its components with `provider` set."""
    # A separate manager attributes each component and each error to this plugin.
    manager = _create_plugin_manager()
    manager.register(plugin, provider)
    manager.check_pending()
    for name in dir(plugin):
        has_hook_name = name.startswith("grl_") and callable(getattr(plugin, name))
        if has_hook_name and manager.parse_hookimpl_opts(plugin, name) is None:
            raise TypeError(f"{name} lacks the @hookimpl decorator")
    if not manager.get_hookcallers(plugin):
        raise TypeError("the plugin implements no grl hook")
    components = [component for result in manager.hook.grl_components() for component in result]
    for component in components:
        if component.api_version != API_VERSION:
            raise TypeError(
                f"{component.name!r} needs plugin API {component.api_version}, and this grl has {API_VERSION}"
            )
        if not attrs.has(component.options):
            raise TypeError(f"the options of {component.name!r} are not an attrs class")
    return [attrs.evolve(component, provider=provider) for component in components]
