"""The result of plugin discovery."""

from collections.abc import Callable, Iterable

from attrs import frozen

from grl_framework.errors import GrlError, suggest_name
from grl_framework.plugin.components import Component, Kind
from grl_framework.plugin.events import RunEvent


@frozen
class BrokenPlugin:
    """A plugin that failed to load. The field names are keys of `grl list-plugins --json`."""

    provider: str
    error: str


@frozen
class Registries:
    """The components of all installed plugins."""

    components: tuple[Component, ...]
    broken_plugins: tuple[BrokenPlugin, ...]
    emit_event: Callable[[RunEvent], object]  # calls every implementation of `grl_run_event`

    def list_components(self, kind: Kind) -> list[Component]:
        """Return the components of one registry, in discovery order."""
        return [component for component in self.components if component.kind == kind]

    def get(self, kind: Kind, name: str, extra_names: Iterable[str] = ()) -> Component:
        """Return the component `name`. Raises `GrlError` if it is unknown or registered twice.

        `extra_names` are further candidates for the suggestion in the error message.
        """
        components = self.list_components(kind)
        matches = [component for component in components if component.name == name]
        if len(matches) > 1:
            providers = " and ".join(component.provider for component in matches)
            raise GrlError(f"{name!r} is registered in {kind} by both {providers}; uninstall one")
        if not matches:
            hint = suggest_name(name, {*extra_names, *(component.name for component in components)})
            raise GrlError(f"no {name!r} among the {kind}; {hint}{self.describe_broken_plugins()}")
        return matches[0]

    def describe_broken_plugins(self) -> str:
        """Return a suffix for an unknown-name error, because a broken plugin may provide that name."""
        return "".join(f" ({plugin.provider} is broken: {plugin.error})" for plugin in self.broken_plugins)

    def list_conflicts(self) -> list[str]:
        """Return one message for each name that is registered twice."""
        messages = set()
        for component in self.components:
            try:
                self.get(component.kind, component.name)
            except GrlError as error:
                messages.add(str(error))
        return sorted(messages)
