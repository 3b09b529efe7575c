"""The hooks that a plugin may implement."""

from collections.abc import Iterable

import pluggy

from grl_framework.plugin.components import Component
from grl_framework.plugin.events import RunEvent

hookspec = pluggy.HookspecMarker("grl")
hookimpl = pluggy.HookimplMarker("grl")


@hookspec
def grl_components() -> Iterable[Component]:
    """Return the plugin's components. Every command calls this, so it must not import torch."""
    raise NotImplementedError


@hookspec
def grl_run_event(event: RunEvent) -> None:
    """Handle an event of a training run. An exception stops the run."""
