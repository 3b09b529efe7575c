"""Parsing of `key=value` overrides, and merging of recipe tables."""

import tomllib
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import tomli_w

from grl_framework.errors import GrlError
from grl_framework.recipe.parser import KeyPath, get_core_keys
from grl_framework.recipe.schema import (
    AlignerConfig,
    BackboneConfig,
    ComponentConfig,
    RecogniserConfig,
    StyleConfig,
)

type Tables = dict[str, Any]

_DEFAULT_COMPONENTS = {
    "aligner": AlignerConfig.default_use,
    "backbone": BackboneConfig.default_use,
    "recogniser": RecogniserConfig.default_use,
    "style": StyleConfig.default_use,
}


def parse_overrides(texts: Iterable[str], flag: str = "--set") -> Tables:
    """Return `key=value` texts as one layer of nested tables. `flag` names their source in error messages.

    Their order matters only if they set the same key.
    """
    return reduce(_merge_tables, (_parse_override(text, flag) for text in texts), {})


def apply_layer(base: Tables, layer: Tables, table_name: str = "") -> Tables:
    """Return `base` updated recursively by `layer`. A table that changes `use` drops the previous options."""
    current_use = base.get("use", _DEFAULT_COMPONENTS.get(table_name, table_name))
    if layer.get("use", current_use) != current_use:
        core_keys = frozenset().union(*map(get_core_keys, ComponentConfig.__subclasses__()))
        base = {key: value for key, value in base.items() if key in core_keys}
    return base | {
        key: apply_layer(base[key], value, key) if _are_tables(base.get(key), value) else value
        for key, value in layer.items()
    }


def add_inherited_overrides(overrides: Sequence[str], tables: Tables) -> tuple[str, ...]:
    """Prefix a variant's `overrides` with the settings in `tables` of each component that they enable.

    Parsing drops the settings of a disabled component, so the variant would otherwise get the defaults.
    """
    # An override without "=" is reported later, under the name of its variant.
    layer = parse_overrides(text for text in overrides if "=" in text.lstrip()[1:])
    return (*_iterate_inherited_overrides(tables, layer, ()), *overrides)


def _iterate_inherited_overrides(base: Tables, layer: Tables, key: KeyPath) -> Iterator[str]:
    if key and base.get("enabled") is False and layer.get("enabled") is True:
        for name, value in apply_layer(base, layer, key[-1]).items():
            if name not in layer:
                text = tomli_w.dumps({"value": value}).removeprefix("value = ")
                yield f"{'.'.join((*key, name))}={text.strip()}"
    for name, value in layer.items():
        if _are_tables(base.get(name), value):
            yield from _iterate_inherited_overrides(base[name], value, (*key, name))


def _parse_override(text: str, flag: str) -> Tables:
    key, separator, value_text = (part.strip() for part in text.partition("="))
    if not separator or not key:
        example = ", such as training.epochs=5" if flag == "--set" else ""
        raise GrlError(f"{flag} {text}: expected key=value{example}")
    try:
        value = tomllib.loads(f"value = {value_text}")["value"]
    except tomllib.TOMLDecodeError:  # a string whose quotes the shell removed
        value = {"true": True, "false": False}.get(value_text.lower(), value_text)
    for name in reversed(key.split(".")):
        value = {name: value}
    return dict(value)


def _merge_tables(base: Tables, layer: Tables) -> Tables:
    return base | {
        key: _merge_tables(base[key], value) if _are_tables(base.get(key), value) else value
        for key, value in layer.items()
    }


def _are_tables(first: object, second: object) -> bool:
    return isinstance(first, dict) and isinstance(second, dict)
