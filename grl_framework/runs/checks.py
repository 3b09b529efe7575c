"""Builds a recipe's components on the CPU, to find what would stop a run before any photo is processed."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import torch
from attrs import evolve

from grl_framework.errors import GrlError
from grl_framework.faces.landmarks import LandmarkDetector
from grl_framework.model.device import choose_device
from grl_framework.model.texture import TextureExpert
from grl_framework.plugin import Context
from grl_framework.plugin.interfaces import LoadsWeightsLazily
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.loader import build_variant_recipe
from grl_framework.recipe.schema import ComponentConfig, Recipe

# A recipe key, the settings that determine the result, and a function that raises GrlError on failure.
_Check = tuple[str, object, Callable[[], object]]


def check_networks(recipe: Recipe, registries: Registries, context: Context) -> None:
    """Raise `GrlError` for the networks that a run would otherwise first load after preparing its data."""
    if errors := _run_checks(_list_network_checks(recipe, registries, evolve(context, device="cpu"))):
        raise GrlError("\n".join(errors))


def find_component_errors(recipe: Recipe, registries: Registries) -> list[str]:
    """Return one `key: message` per failing component, over all variants that a study would run.

    Missing weights are downloaded to the cache, unless GRL_OFFLINE forbids it.
    """
    variant_names = recipe.study.run or recipe.study.variants
    recipes = {name: build_variant_recipe(recipe, name, recipe.seed, registries) for name in variant_names}
    return _run_checks(
        (f"{key} (variant {name})" if name else key, (key, settings), check)
        for name, variant in (recipes or {"": recipe}).items()
        for list_checks in (_list_network_checks, _list_preparation_checks)
        for key, settings, check in list_checks(variant, registries, variant.runtime.create_context())
    )


def _run_checks(checks: Iterable[_Check]) -> list[str]:
    errors: dict[str, str] = {}  # by message, because several morphers can lack the same file
    visited: list[object] = []  # a list, because a plugin's options need not be hashable
    for key, settings, check in checks:
        if settings not in visited:
            visited.append(settings)
            try:
                check()
            except GrlError as error:
                errors.setdefault(str(error), f"{key}: {error}")
    return list(errors.values())


def _list_network_checks(recipe: Recipe, registries: Registries, context: Context) -> Iterator[_Check]:
    backbone_context = evolve(context, pretrained=not recipe.training.start_from)
    yield (
        "backbone",
        (recipe.backbone, recipe.faces.size, recipe.runtime, backbone_context),
        partial(_check_backbone, recipe, registries, backbone_context),
    )
    if recipe.uses_style_mixup:
        yield "style", (recipe.style, context), partial(_load_component, recipe.style, registries, context)
    if recipe.texture.enabled and recipe.texture.views:
        yield "texture", (recipe.texture, context), partial(TextureExpert, recipe.texture, context)


def _list_preparation_checks(recipe: Recipe, registries: Registries, context: Context) -> Iterator[_Check]:
    yield "runtime.device", recipe.runtime.device, partial(choose_device, recipe.runtime.device)
    configs: dict[str, ComponentConfig] = {f"morphs.{name}": config for name, config in recipe.morphs.items()}
    if recipe.uses_self_morphs:
        configs |= {f"self_morphs.{name}": config for name, config in recipe.self_morphs.items()}
    if configs and any(dataset.path for dataset in recipe.data.train.values()):  # drawn faces have landmarks
        yield "landmarks", context, partial(LandmarkDetector, context)
    configs["faces.aligner"] = recipe.faces.aligner
    # Otherwise the recogniser serves only the audit and the attack potential, which a run can omit.
    if recipe.differential.enabled or (recipe.morphs and recipe.pairs.look_alikes):
        configs["recogniser"] = recipe.recogniser
    for key, config in configs.items():
        yield key, (config, context), partial(_load_component, config, registries, context)


def _load_component(config: ComponentConfig, registries: Registries, context: Context) -> None:
    component = config.build(registries, context)
    if isinstance(component, LoadsWeightsLazily):
        component.load_weights()


def _check_backbone(recipe: Recipe, registries: Registries, context: Context) -> None:
    """Checks the architecture before the weights, so that an invalid `faces.size` causes no download."""
    backbone, size = recipe.backbone.build(registries, evolve(context, pretrained=False)), recipe.faces.size
    try:
        with torch.no_grad():
            backbone.eval()(torch.zeros(1, 3, size, size))
    except (AssertionError, RuntimeError) as error:
        raise GrlError(f"it does not take faces.size = {size}: {error}") from error
    if recipe.runtime.grad_checkpointing:
        backbone.set_grad_checkpointing()
    if context.pretrained:
        recipe.backbone.build(registries, context)
