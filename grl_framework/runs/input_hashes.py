"""`inputs.json`: the SHA-256 of the third-party source code and of the weights that produced a run.

`plugins` is keyed by the recipe key that selects a component. `weights` is keyed by file name for pretrained
weights, and by recipe key for `training.start_from` and for files that a component's options name.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import attrs

from grl_framework.fileio.hashing import compute_file_sha256
from grl_framework.fileio.json_records import read_record, write_record
from grl_framework.fileio.paths import expand_user_path
from grl_framework.plugin import Component, Context
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.conditions import resolve_conditions
from grl_framework.recipe.schema import ComponentConfig, Recipe
from grl_framework.runs.versions import get_installed_versions
from grl_framework.screening.artifact.model_card import CardPlugin
from grl_framework.screening.artifact.storage import find_detector, read_detector

INPUT_HASHES_FILE = "inputs.json"
_BUILT_IN_PACKAGE = "grl_plugins"  # its source is identified by grl's version
_EVALUATION_PREFIXES = ("evaluation.", "data.test.")


def record_input_hashes(directory: Path, recipe: Recipe, registries: Registries, context: Context) -> None:
    """Add the hashes of the recipe's plugins and files, and of the weights that `context` has loaded."""
    loaded = {name: compute_file_sha256(path) for name, path in context.loaded_weights.items()}
    weights = loaded | read_weight_hashes(directory) | _hash_recipe_files(recipe, registries)
    write_record(
        directory / INPUT_HASHES_FILE, {"plugins": _hash_plugins(recipe, registries), "weights": weights}
    )


def read_weight_hashes(directory: Path) -> dict[str, str]:
    """Return the recorded SHA-256 of each weights file. A run of grl 0.2.0 or earlier has none."""
    return dict(read_record(directory / INPUT_HASHES_FILE).get("weights", {}))


def list_changed_inputs(
    directory: Path, recipe: Recipe, registries: Registries, include_evaluation: bool = True
) -> list[str]:
    """Describe each plugin or weights file whose hash differs from the recorded one.

    An absent file is not a change. `include_evaluation` also compares conditions and test datasets.
    """
    if not (record := read_record(directory / INPUT_HASHES_FILE)):
        return []
    weights = _hash_recipe_files(recipe, registries)
    # A download is checked against a pinned hash, so only a file in the weights directory can change.
    if weights_directory := recipe.runtime.create_context().weights:
        paths = (weights_directory / name for name in record["weights"])
        weights |= {path.name: compute_file_sha256(path) for path in paths if path.is_file()}
    return [
        f"{description} {key}"
        for description, recorded, current in (
            ("the source code of", record["plugins"], _hash_plugins(recipe, registries)),
            ("the file", record["weights"], weights),
        )
        for key, sha256 in current.items()
        if recorded.get(key, sha256) != sha256
        and (include_evaluation or not key.startswith(_EVALUATION_PREFIXES))
    ]


def list_training_plugins(recipe: Recipe, registries: Registries) -> list[CardPlugin]:
    """Return the third-party components that `recipe` trains with."""
    plugins = []
    for key, component, _ in _iterate_components(recipe, registries):
        if _is_third_party(component) and not key.startswith(_EVALUATION_PREFIXES):
            package = component.provider.partition(":")[0]
            version = next(iter(get_installed_versions(filter(None, [package])).values()), "")
            source_sha256 = compute_source_sha256(component)
            plugins.append(CardPlugin(component.kind.value, component.name, package, version, source_sha256))
    return plugins


def compute_source_sha256(component: Component) -> str:
    """Hash the names and contents of all files in the top-level package of the component's factory."""
    spec = find_spec(_get_top_level_package(component))
    paths = [Path(spec.origin)] if spec and spec.origin and spec.has_location else []
    names = {path: path.name for path in paths}
    for root in map(Path, (spec and spec.submodule_search_locations) or ()):
        names |= {path: path.relative_to(root).as_posix() for path in root.rglob("[!.]*") if path.is_file()}
    entries = sorted(
        (name, compute_file_sha256(path))
        for path, name in names.items()
        if path.suffix != ".pyc" and not name.endswith("~")  # bytecode and editors' backups
    )
    return hashlib.sha256(repr(entries).encode()).hexdigest()


def _get_top_level_package(component: Component) -> str:
    return component.factory.partition(":")[0].partition(".")[0]


def _is_third_party(component: Component) -> bool:
    return _get_top_level_package(component) != _BUILT_IN_PACKAGE


def _iterate_components(recipe: Recipe, registries: Registries) -> Iterator[tuple[str, Component, object]]:
    """Yield (recipe key, component, options) for each component that `recipe` uses."""
    configs: dict[str, ComponentConfig] = {
        "backbone": recipe.backbone,
        "faces.aligner": recipe.faces.aligner,
        "recogniser": recipe.recogniser,
        **({"style": recipe.style} if recipe.uses_style_mixup else {}),
    }
    for prefix, tables in (
        ("data.train", recipe.data.train),
        ("data.test", recipe.data.test),
        ("morphs", recipe.morphs),
        ("self_morphs", recipe.self_morphs if recipe.uses_self_morphs else {}),
        ("losses", recipe.losses),
    ):
        configs |= {f"{prefix}.{name}": config for name, config in tables.items()}
    for key, config in configs.items():
        yield key, registries.get(config.kind, config.use), config.options
    for name, (component, options) in resolve_conditions(recipe.evaluation.conditions, registries).items():
        yield f"evaluation.conditions.{name}", component, options


def _hash_plugins(recipe: Recipe, registries: Registries) -> dict[str, str]:
    return {
        key: compute_source_sha256(component)
        for key, component, _ in _iterate_components(recipe, registries)
        if _is_third_party(component)
    }


def _hash_recipe_files(recipe: Recipe, registries: Registries) -> dict[str, str]:
    """Hash the network of `training.start_from`, and every file that a component's string option names."""
    hashes = {}
    for key, _, options in _iterate_components(recipe, registries):
        for name, value in attrs.asdict(options, recurse=False).items():  # type: ignore[arg-type]
            if isinstance(value, str):
                with suppress(OSError, ValueError):  # most strings are not the path of a file
                    hashes[f"{key}.{name}"] = compute_file_sha256(expand_user_path(value))
    if start_from := recipe.training.start_from:
        start = read_detector(find_detector(expand_user_path(start_from)), registries)
        hashes["training.start_from"] = start.network.compute_sha256()
    return hashes
