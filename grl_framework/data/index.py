"""Lists the samples of a recipe's datasets, or of a path on the command line."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from grl_framework.data.download.catalogue import describe_source
from grl_framework.errors import GrlError, suggest_name
from grl_framework.fileio.paths import expand_user_path
from grl_framework.plugin import Context, Kind, Label, Sample
from grl_framework.plugin.files import MissingPhotos, find_photos
from grl_framework.plugin.interfaces import Dataset
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.loader import parse_options
from grl_framework.recipe.schema import DatasetConfig, Recipe
from grl_framework.screening.artifact.storage import find_detector

MANIFEST_FILE = "manifest.csv"


class MissingDataError(GrlError):
    """Photos that training requires are not at the recipe's paths."""


@frozen
class DatasetIndex:
    """The samples of a recipe, by dataset name."""

    train: Mapping[str, list[Sample]]
    test: Mapping[str, list[Sample]]
    style_paths: list[Path]  # empty if the training photos are the styles
    not_evaluated: Mapping[str, str]  # the reason why each absent test set is skipped


def build_dataset_index(recipe: Recipe, root: Path, registries: Registries, context: Context) -> DatasetIndex:
    """List the recipe's samples under `root`, opening no photo. `MissingDataError` names all missing data."""
    train, missing_train = _list_datasets(recipe.data.train, root, registries, context)
    test, missing_test = _list_datasets(recipe.data.test, root, registries, context)
    errors = [f"data.train.{name}: {reason}" for name, reason in missing_train.items()]
    style_paths: list[Path] = []
    if recipe.uses_style_mixup and recipe.style.folder:
        style_directory = root / expand_user_path(recipe.style.folder)
        style_paths = list(find_photos(style_directory)) if style_directory.is_dir() else []
        if not style_paths:
            reason = f"no photos in {style_directory}; expected a directory of portraits, such as FFHQ"
            errors.append(f"style.folder: {_append_source(reason, recipe.style.folder)}")
    if errors:
        errors += [f"data.test.{name} (optional): {reason}" for name, reason in missing_test.items()]
        raise MissingDataError("\n".join([f"data is missing under {root} (--data):", *errors]))
    if not recipe.morphs and not any(sample.label for samples in train.values() for sample in samples):
        raise GrlError("the training sets have no morphs; add a table such as [morphs.opencv] to make some")
    if start_from := recipe.training.start_from:
        try:
            find_detector(expand_user_path(start_from))
        except GrlError as error:
            raise GrlError(f"training.start_from: {start_from} not found ({error})") from error
    return DatasetIndex(train, test, style_paths, missing_test)


def has_training_data(recipe: Recipe, root: Path) -> bool:
    """Return whether every path that the recipe trains on exists under `root`."""
    paths = [config.path for config in recipe.data.train.values()]
    paths += [recipe.style.folder] if recipe.uses_style_mixup else []
    return all((root / expand_user_path(path)).exists() for path in paths if path)


def list_labelled_samples(
    path: Path, registries: Registries, context: Context, dataset_name: str | None = None
) -> list[Sample]:
    """Return the samples at `path`, read by the named dataset or by the one that recognises its layout."""
    dataset_name = _choose_dataset(path, dataset_name, registries, context)
    if not dataset_name:
        raise GrlError(
            f"{path} is not a known layout, a directory with bonafide/ and morph/ inside, or a CSV manifest"
        )
    return _read_samples(path, dataset_name, (), registries, context)


def list_samples(
    path: Path, dataset: str | None, options: Sequence[str], registries: Registries, context: Context
) -> list[Sample]:
    """Like `list_labelled_samples`, with `options` (KEY=VALUE) for the dataset.

    A directory's manifest.csv takes precedence, and an unknown layout is read as bona fide photos.
    """
    if dataset in (None, "manifest") and (path / MANIFEST_FILE).is_file():
        path /= MANIFEST_FILE
    dataset_name = _choose_dataset(path, dataset, registries, context) or "folder"
    return _read_samples(path, dataset_name, options, registries, context)


def _choose_dataset(
    path: Path, dataset_name: str | None, registries: Registries, context: Context
) -> str | None:
    if not path.exists():
        raise GrlError(f"{path}: no such file or directory")
    if dataset_name:
        return dataset_name
    names = []
    for component in registries.list_components(Kind.DATASET):
        with suppress(GrlError, TypeError):  # the plugin is broken, or has required options
            if component.build(component.options(), context).recognises(path):
                names.append(component.name)
    if len(names) > 1:
        raise GrlError(f"{path} could be {' or '.join(names)}; choose one with --dataset")
    return names[0] if names else None


def _read_samples(
    path: Path, dataset_name: str, options: Sequence[str], registries: Registries, context: Context
) -> list[Sample]:
    component = registries.get(Kind.DATASET, dataset_name)
    return list(component.build(parse_options(component, options, registries), context).samples(path))


def _list_datasets(
    configs: Mapping[str, DatasetConfig], root: Path, registries: Registries, context: Context
) -> tuple[dict[str, list[Sample]], dict[str, str]]:
    """Return the samples of the present datasets, and the reason for every missing one."""
    datasets, reasons = {}, {}
    for name, config in configs.items():
        dataset: Dataset = config.build(registries, context)
        path = root / expand_user_path(config.path)
        if not config.path and getattr(dataset, "reads_path", True):
            raise GrlError(f"the set {name!r} needs a path, which should hold {dataset.layout}")
        if config.path and not path.exists():
            reasons[name] = f"{path} not found; expected {dataset.layout}"
        else:
            try:
                datasets[name] = _filter_by_attack(list(dataset.samples(path)), config.attacks, name)
            except MissingPhotos as error:
                reasons[name] = str(error)
    return datasets, {name: _append_source(reason, configs[name].path) for name, reason in reasons.items()}


def _append_source(reason: str, recipe_path: str) -> str:
    source = describe_source(recipe_path)
    return f"{reason.removesuffix('.')}. {source}" if source else reason


def _filter_by_attack(samples: list[Sample], attacks: tuple[str, ...], dataset_name: str) -> list[Sample]:
    if not attacks:
        return samples
    present_attacks = {sample.attack for sample in samples if sample.label == Label.MORPH}
    selected_attacks = {attack.lower() for attack in attacks}
    if not selected_attacks & present_attacks:
        suggestion = suggest_name(attacks[0], present_attacks)
        raise GrlError(f"the set {dataset_name!r} has no {' or '.join(attacks)} morphs; {suggestion}")
    return [
        sample for sample in samples if sample.label == Label.BONA_FIDE or sample.attack in selected_attacks
    ]
