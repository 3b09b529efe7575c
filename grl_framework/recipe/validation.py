"""Validation that involves several keys, or the registries."""

import re
from collections.abc import Iterator

from grl_framework.errors import GrlError, suggest_name
from grl_framework.plugin.components import is_device_name
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.conditions import resolve_conditions
from grl_framework.recipe.parser import KeyPath
from grl_framework.recipe.schema import DataConfig, Recipe, StudyConfig

type _Errors = Iterator[tuple[KeyPath, str]]


def find_conflicts(recipe: Recipe, registries: Registries) -> _Errors:
    """Yield (key, message) for each validation error in a parsed recipe."""
    yield from _validate_data(recipe.data)
    pairs = recipe.pairs
    if pairs.self_morph + pairs.other_tool > 1:
        terms = f"pairs.self_morph ({pairs.self_morph:g}) + pairs.other_tool ({pairs.other_tool:g})"
        yield ("pairs", "other_tool"), f"{terms} must be at most 1"
    for name, morpher in recipe.self_morphs.items():
        if morpher.whole_photo:
            yield ("self_morphs", name, "whole_photo"), "is for [morphs] tables"
    for name in recipe.evaluation.conditions:
        try:
            resolve_conditions([name], registries)
        except GrlError as error:
            yield ("evaluation", "conditions"), str(error)
    yield from _validate_study(recipe.study)
    if not is_device_name(recipe.runtime.device):
        yield ("runtime", "device"), f"must be auto, cpu, cuda or cuda:N, not {recipe.runtime.device!r}"


def _validate_data(data: DataConfig) -> _Errors:
    if not data.train:
        yield ("data", "train"), 'needs a set, such as [data.train.mine] with use = "folder" and a path'
    if data.validation + data.held_out >= 1:
        terms = f"data.validation ({data.validation:g}) + data.held_out ({data.held_out:g})"
        yield ("data", "held_out"), f"{terms} must be less than 1"
    for name, dataset in data.train.items():
        if dataset.held_out:
            yield ("data", "train", name, "held_out"), "is for test sets"
    for name, dataset in data.test.items():
        if dataset.repeats > 1:
            yield ("data", "test", name, "repeats"), "is for training sets"
        if dataset.held_out and not data.held_out:
            yield ("data", "test", name, "held_out"), "needs data.held_out above 0"


def _validate_study(study: StudyConfig) -> _Errors:
    for name in study.run:
        if name not in study.variants:
            yield ("study", "run"), f"no variant {name!r}; {suggest_name(name, study.variants)}"
    for name in study.variants:
        if not re.fullmatch(r"[\w+-]+", name):
            yield ("study", "variants", name), "is a directory name; use only letters, digits, _, + and -"
    if not study.seeds or len(set(study.seeds)) < len(study.seeds) or min(study.seeds) < 0:
        yield (
            ("study", "seeds"),
            f"must be one or more distinct non-negative integers, not {list(study.seeds)}",
        )
