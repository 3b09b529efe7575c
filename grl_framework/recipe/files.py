"""Finds recipe files, bundled ones included, and reads them with the files that they extend."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from grl_framework.errors import GrlError, suggest_name
from grl_framework.fileio.paths import expand_user_path
from grl_framework.fileio.reading import read_text
from grl_framework.fileio.text import casefold_text

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel has the recipes inside the package; a checkout has them next to it.
_BUNDLED_RECIPE_DIRECTORY = (
    _PACKAGE_DIRECTORY / "recipes"
    if (_PACKAGE_DIRECTORY / "recipes").is_dir()
    else _PACKAGE_DIRECTORY.parent / "recipes"
)


class RecipeLayer(NamedTuple):
    """The tables of one file or one set of overrides."""

    origin: str  # for error messages
    tables: dict[str, Any]


def list_bundled_recipes() -> dict[str, Path]:
    """Return the path of each bundled recipe, by name."""
    return {path.stem: path for path in sorted(_BUNDLED_RECIPE_DIRECTORY.glob("*.toml"))}


def read_recipe_description(path: Path) -> str:
    """Return the `description` key of a bundled recipe."""
    return str(_read_toml(path)["description"])


def find_recipe(name: str | Path, base_directory: Path = Path()) -> Path:
    """Return the file `name`, relative to `base_directory`, or else the bundled recipe of that name."""
    path = base_directory / expand_user_path(name)
    if path.is_file():
        return path
    bundled_paths = list_bundled_recipes()
    if bundled_path := bundled_paths.get(casefold_text(str(name))):
        return bundled_path
    raise GrlError(f"{name} is neither a file nor a bundled recipe; {suggest_name(path.stem, bundled_paths)}")


def read_recipe_layers(
    path: Path, base_path: Path | None = None, descendants: tuple[Path, ...] = ()
) -> Iterator[RecipeLayer]:
    """Yield the layers of `path` and its ancestors, base first. `base_path` overrides its `extends` key."""
    if path.resolve() in descendants:
        raise GrlError(f"{path}: extends: the recipe extends itself")
    tables = _read_toml(path)
    base_name = tables.pop("extends", None)
    if base_path is None and base_name is not None:
        try:
            base_path = find_recipe(str(base_name), path.parent)
        except GrlError as error:
            raise GrlError(f"{path}: extends: {error}") from error
    if base_path:
        yield from read_recipe_layers(base_path, descendants=(*descendants, path.resolve()))
    yield RecipeLayer(str(path), tables)


def _read_toml(path: Path) -> dict[str, Any]:
    lines = re.split(r"\r\n?|\n", read_text(path, limit_mb=1))
    try:
        return tomllib.loads("\n".join(lines))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        # `TOMLDecodeError.lineno` needs Python 3.14. The line is quoted in ASCII to reveal a no-break space.
        match = re.search(r"at line (\d+)", str(error))
        quoted_line = f": {lines[int(match[1]) - 1][:100]!a}" if match else ""
        raise GrlError(f"{path}: not valid TOML: {error}{quoted_line}") from error
