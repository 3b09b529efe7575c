"""Loads and validates a recipe, a study variant, or a single table."""

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import tomli_w
from attrs import evolve

from grl_framework.errors import GrlError
from grl_framework.plugin import Component
from grl_framework.plugin.discovery import discover
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.files import RecipeLayer, find_recipe, read_recipe_layers
from grl_framework.recipe.overrides import Tables, add_inherited_overrides, apply_layer, parse_overrides
from grl_framework.recipe.parser import KeyPath, RecipeParser, to_tables
from grl_framework.recipe.schema import Recipe
from grl_framework.recipe.validation import find_conflicts

_OVERRIDE_ORIGIN = "--set"


def load_recipe(
    recipe: str | Path, overrides: Sequence[str] = (), registries: Registries | None = None
) -> Recipe:
    """Load a recipe file or a bundled recipe's name. `overrides` are `key=value` texts, as for `--set`.

    Raises one `GrlError` with a line for each validation error.
    """
    override_tables = parse_overrides(overrides)
    base_path = find_recipe(str(override_tables.pop("extends"))) if "extends" in override_tables else None
    layers = [
        *read_recipe_layers(find_recipe(recipe), base_path),
        RecipeLayer(_OVERRIDE_ORIGIN, override_tables),
    ]
    return _parse_layers(layers, registries or discover())


def build_variant_recipe(recipe: Recipe, variant: str, seed: int, registries: Registries) -> Recipe:
    """Return the recipe of one run of a study: `recipe` with the overrides of `variant`, and `seed`."""
    layers = [
        RecipeLayer("recipe", to_tables(recipe) | {"seed": seed, "study": {}}),
        RecipeLayer(f"study.variants.{variant}", parse_overrides(recipe.study.variants[variant])),
    ]
    return _parse_layers(layers, registries)


def dump_recipe(recipe: Recipe) -> str:
    """Return the recipe as TOML, with every default written out."""
    return tomli_w.dumps(to_tables(recipe))


def parse_options(
    component: Component, texts: Sequence[str], registries: Registries, given: Mapping[str, Any] | None = None
) -> Any:
    """Return the options of `component` from the table `given`, updated by the `key=value` `texts`."""
    table = {**(given or {}), **parse_overrides(texts, "--option")}
    return parse_table(table, component.options, registries, f"--option for {component.name}")


def parse_table(table: Tables, expected: type, registries: Registries, origin: str) -> Any:
    """Return `table` as the attrs class `expected`. Raises a `GrlError` whose lines start with `origin`."""
    parser = RecipeParser(registries)
    result = parser.parse(table, expected)
    if parser.errors:
        raise GrlError("\n".join(": ".join([origin, *key, message]) for key, message in parser.errors))
    return result


def _parse_layers(layers: Sequence[RecipeLayer], registries: Registries) -> Recipe:
    tables: Tables = reduce(apply_layer, (layer.tables for layer in layers), {})
    parser = RecipeParser(registries)
    recipe: Recipe | None = parser.parse(tables, Recipe)
    errors = list(parser.errors)
    invalid_names = {key[0] for key, _ in errors}
    if recipe is None:  # the valid tables are still checked for conflicts, so that one error lists everything
        recipe = parser.parse({name: tables[name] for name in tables.keys() - invalid_names}, Recipe)
    if recipe is not None:
        errors += [
            (key, text) for key, text in find_conflicts(recipe, registries) if key[0] not in invalid_names
        ]
    if recipe is None or errors:
        raise GrlError(
            "\n".join(f"{_find_key_origin(layers, key)}: {'.'.join(key)}: {text}" for key, text in errors)
        )
    variants = {name: add_inherited_overrides(texts, tables) for name, texts in recipe.study.variants.items()}
    recipe = evolve(recipe, study=evolve(recipe.study, variants=variants))
    _validate_variants(recipe, layers, registries)
    return recipe


def _validate_variants(recipe: Recipe, layers: Sequence[RecipeLayer], registries: Registries) -> None:
    lines = []
    for variant in recipe.study.variants:
        try:
            build_variant_recipe(recipe, variant, recipe.seed, registries)
        except GrlError as error:
            origin = _find_key_origin(layers, ("study", "variants", variant))
            lines += [f"{origin}: {line}" for line in str(error).splitlines()]
    if lines:
        raise GrlError("\n".join(lines))


def _find_key_origin(layers: Sequence[RecipeLayer], key: KeyPath) -> str:
    """Return the origin of the last layer that sets `key`, or else that of the recipe file."""
    for layer in layers[::-1]:
        value: Any = layer.tables
        for name in key:
            value = value.get(name) if isinstance(value, dict) else None
        if value is not None:
            return layer.origin
    return next(layer.origin for layer in layers[::-1] if layer.origin != _OVERRIDE_ORIGIN)
