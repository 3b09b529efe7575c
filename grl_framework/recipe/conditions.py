"""Resolves condition names to components and options."""

import re
from collections.abc import Iterable

import attrs

from grl_framework.errors import GrlError, suggest_name
from grl_framework.plugin import Component, Kind
from grl_framework.plugin.registry import Registries

# The evaluation protocol implements these two, so they are not in the registry.
ORIGINAL_CONDITION, MATCHED_CONDITION = "original", "matched"


def resolve_conditions(names: Iterable[str], registries: Registries) -> dict[str, tuple[Component, object]]:
    """Return (component, options) by name, omitting the protocol's conditions. Raises `GrlError`."""
    return {
        name: _resolve_condition(name, registries)
        for name in names
        if name not in (ORIGINAL_CONDITION, MATCHED_CONDITION)
    }


def _resolve_condition(name: str, registries: Registries) -> tuple[Component, object]:
    """A trailing N in a registered name matches an integer, which becomes the first option."""
    valid_names = {component.name for component in registries.list_components(Kind.CONDITION)}
    match = re.fullmatch(r"(.*\D)([1-9]\d{0,8})", name)
    arguments: list[int] = []
    if name in valid_names and not name.endswith("N"):
        component = registries.get(Kind.CONDITION, name)
    elif match and f"{match[1]}N" in valid_names:
        component, arguments = registries.get(Kind.CONDITION, f"{match[1]}N"), [int(match[2])]
    else:
        examples = {re.sub("N$", match[2] if match else "112", valid_name) for valid_name in valid_names}
        hint = suggest_name(name, {*examples, MATCHED_CONDITION})
        raise GrlError(f"unknown condition {name!r}; {hint}{registries.describe_broken_plugins()}")
    try:
        return component, component.options(*arguments)
    except (TypeError, ValueError) as error:
        option_name = f"the {attrs.fields(component.options)[0].name} " if arguments else ""
        suggestions = "".join(
            f"; did you mean {other!r}?" for other in sorted(valid_names) if other.startswith(f"{name}_")
        )
        raise GrlError(f"condition {name!r}: {option_name}{error}{suggestions}") from error
