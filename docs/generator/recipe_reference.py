"""Renders the recipe-key reference.

Keys, types, defaults and ranges come from the recipe schema and the bundled components' option classes.
Their descriptions come from `recipe_keys.toml`.
"""

import inspect
import json
import math
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import attrs

from docs.generator.markdown import format_table, join_blocks
from grl_framework.plugin import Component, Kind, between
from grl_framework.plugin.discovery import discover
from grl_framework.recipe.files import list_bundled_recipes, read_recipe_description
from grl_framework.recipe.schema import ComponentConfig, Recipe

_DESCRIPTIONS_PATH = Path(__file__).with_name("recipe_keys.toml")
_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_SHARED_COMPONENT_KEYS = attrs.fields_dict(ComponentConfig)


def render_recipe_reference() -> str:
    """Return the page. Raises `ValueError` unless the described keys are exactly those in the code."""
    descriptions = tomllib.loads(_DESCRIPTIONS_PATH.read_text("utf-8"))
    recipe_rows = (
        (f"`{name}`", read_recipe_description(path)) for name, path in list_bundled_recipes().items()
    )
    blocks = [descriptions["introduction"], format_table(["Recipe", "Description"], recipe_rows)]

    table_names: dict[type, list[str]] = {}
    for name, config_class in _iterate_tables(Recipe, ""):
        table_names.setdefault(config_class, []).append(name)
    for config_class, names in table_names.items():
        key_descriptions = descriptions["tables"].get(names[0], {})
        blocks += [
            "## " + (", ".join(f"`[{name}]`" for name in names if name) or "Top level"),
            key_descriptions.pop("_summary", ""),
            _describe_registry(config_class),
            render_key_table(config_class, key_descriptions, f'tables."{names[0]}"'),
        ]

    for kind in Kind:
        components = [entry for entry in discover().list_components(kind) if _is_bundled(entry)]
        if components:
            blocks.append(f"## Options of `{kind}`")
        for component in components:
            blocks += _render_component(component, descriptions[kind] if kind in descriptions else {})
    return join_blocks(blocks)


def render_key_table(config_class: type, descriptions: Mapping[str, str], section_name: str) -> str:
    """Return the table of the keys of `config_class`, or "" if it has none.

    Raises `ValueError`, which names `section_name`, if `descriptions` has other keys than the class.
    """
    annotations = get_type_hints(config_class)
    fields = {
        name: field
        for name, field in attrs.fields_dict(config_class).items()
        if not _get_table_class(annotations[name])
        and not (issubclass(config_class, ComponentConfig) and name in _SHARED_COMPONENT_KEYS)
    }
    if mismatched_keys := sorted(fields.keys() ^ descriptions.keys()):
        raise ValueError(f"{_DESCRIPTIONS_PATH.name}: add or remove {mismatched_keys} in [{section_name}]")
    rows = [
        (
            f"`{name}`",
            _format_type(annotations[name]) + _format_range(field.validator),
            _format_default(field.default),
            descriptions[name],
        )
        for name, field in fields.items()
    ]
    return format_table(["Key", "Values", "Default", "Meaning"], rows) if rows else ""


def _render_component(component: Component, kind_descriptions: Mapping[str, Any]) -> list[str]:
    """A component's `_extends` names another component, whose descriptions it inherits."""
    descriptions = dict(kind_descriptions.get(component.name, {}))
    while base_name := descriptions.pop("_extends", None):
        descriptions = kind_descriptions[base_name] | descriptions
    table = render_key_table(component.options, descriptions, f"{component.kind}.{component.name}")
    return [f"### `{component.name}`", f"{component.summary}.{'' if table else ' No options.'}", table]


def _is_bundled(component: Component) -> bool:
    return component.factory.startswith("grl_plugins.")


def _iterate_tables(config_class: type, name: str) -> Iterator[tuple[str, type]]:
    """Yield (dotted TOML name, class) for `config_class` and each table below it."""
    yield name, config_class
    annotations = get_type_hints(config_class)
    for key in attrs.fields_dict(config_class):
        if table_class := _get_table_class(annotations[key]):
            suffix = "" if table_class is annotations[key] else ".NAME"
            yield from _iterate_tables(table_class, f"{name}.{key}{suffix}".removeprefix("."))


def _get_table_class(annotation: Any) -> type | None:
    value_type = get_args(annotation)[1] if get_origin(annotation) is Mapping else annotation
    return value_type if isinstance(value_type, type) and attrs.has(value_type) else None


def _describe_registry(config_class: type) -> str:
    if not issubclass(config_class, ComponentConfig):
        return ""
    default = f"`{config_class.default_use}`" if config_class.default_use else "the table's name"
    sentence = f"`use` names one of the [`{config_class.kind}`](#options-of-{config_class.kind})"
    return f"{sentence} (default: {default})." + (
        " `enabled = false` disables it." if config_class.optional else ""
    )


def _format_type(annotation: Any) -> str:
    annotation = getattr(annotation, "__value__", annotation)  # of a `type` statement
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{value}`" for value in arguments)
    if origin is Mapping:
        return "table"
    if origin is tuple and arguments[-1] is Ellipsis:
        return f"list of {_format_type(arguments[0])}" + ("s" if arguments[0] in _TYPE_NAMES else "")
    return "[low, high]" if origin is tuple else _TYPE_NAMES[annotation]


def _format_range(validator: Any) -> str:
    """Return the limits of a `between` validator. The descriptions state those of other validators."""
    if getattr(validator, "__code__", None) is not between(0).__code__:
        return ""
    limits = inspect.getclosurevars(validator).nonlocals
    low, high = limits["low"], limits["high"]
    return f" ≥ {low}" if high == math.inf else f", {low} to {high}"


def _format_default(default: Any) -> str:
    if default is attrs.NOTHING:
        return "required"
    return f"`{json.dumps(default.factory() if isinstance(default, attrs.Factory) else default)}`"
