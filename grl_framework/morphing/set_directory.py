"""The directory of a morph set: its images, its manifest, and the settings with which it is resumed."""

import csv
import io
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from grl_framework.data.index import MANIFEST_FILE
from grl_framework.errors import GrlError
from grl_framework.fileio.atomic import replacing
from grl_framework.fileio.overwrite import OutputExistsError, check_output_directory
from grl_framework.fileio.text import escape_csv_cell
from grl_framework.plugin import Context

SETTINGS_FILE = "morph-set.json"
_CACHE_DIRECTORY = ".morph-set-cache"
_OUTPUT_NAMES = (MANIFEST_FILE, SETTINGS_FILE, "bona_fide", "morph")
_IMAGE_PATTERNS = (f"bona_fide/{'[0-9]' * 5}*-*", f"morph/*/{'[0-9]' * 5}*-*+*")


@frozen
class MorphSetDirectory:
    """With `overwrite`, an existing set is replaced. Without it, a set with the same settings is resumed."""

    path: Path
    overwrite: bool = False

    def check_output(self, source: Path, photo_paths: Iterable[Path]) -> None:
        """Apply the overwrite policy. `photo_paths` are the photos that `source` lists."""
        if source.is_dir() and self.path.resolve().is_relative_to(source.resolve()):
            raise GrlError(
                f"--out {self.path} is inside {source}, so its morphs would be read as input photos"
            )
        may_replace = self.overwrite or (self.path / SETTINGS_FILE).exists()
        check_output_directory(self.path, _OUTPUT_NAMES, overwrite=may_replace, inputs=[source, *photo_paths])

    @contextmanager
    def use_cache(self, context: Context) -> Iterator[Context]:
        """Yield `context` with its `personal_cache` in this directory, kept only for an unfinished set."""
        existed = self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            yield evolve(context, personal_cache=self.path / _CACHE_DIRECTORY)
        finally:
            if (self.path / MANIFEST_FILE).exists() or not (self.path / SETTINGS_FILE).exists():
                shutil.rmtree(self.path / _CACHE_DIRECTORY, ignore_errors=True)
            if not existed:
                with suppress(OSError):  # not empty
                    self.path.rmdir()

    def check_settings(self, settings: Mapping[str, Any], default_options: Mapping[str, Any]) -> None:
        """Raise `OutputExistsError` unless the set can continue with `settings`.

        `settings` may omit any key but `morphers`. A set may gain morphers, and its `count` may increase.
        `default_options`, by morpher, supplies the options that were introduced after the set was started.
        """
        path = self.path / SETTINGS_FILE
        if self.overwrite or not path.exists():
            return
        current = json.loads(json.dumps(settings))
        try:
            stored = json.loads(path.read_bytes())
            differences = [
                key for key in current if key not in ("morphers", "count") and stored[key] != current[key]
            ]
            for name, options in stored["morphers"].items():
                defaults = json.loads(json.dumps(default_options.get(name, {})))
                if current["morphers"].get(name) != defaults | options:
                    differences.append(f"morpher {name}")
            if stored["count"] > current.get("count", stored["count"]):
                differences.append("count")
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise OutputExistsError(f"{path} is corrupt; pass --overwrite to replace the set") from error
        if differences:
            raise OutputExistsError(
                f"--out {self.path} contains a set that differs in its {', '.join(differences)}; "
                f"resume it with the settings in {SETTINGS_FILE}, or pass --overwrite to replace it"
            )

    def start_set(self, settings: Mapping[str, Any]) -> None:
        """Write the settings. With `overwrite`, first delete the previous set's files, and no others."""
        if self.overwrite:
            for pattern in (MANIFEST_FILE, *_IMAGE_PATTERNS):
                for path in list(self.path.glob(pattern)):
                    path.unlink()
        with replacing(self.path / SETTINGS_FILE) as temporary_path:
            temporary_path.write_text(json.dumps(settings, indent=2) + "\n")

    def has_image(self, relative_path: str) -> bool:
        """Return whether the image exists. An empty file, as after a power failure, does not count."""
        path = self.path / relative_path
        return path.is_file() and path.stat().st_size > 0

    def write_manifest(self, rows: Sequence[Mapping[str, str]]) -> Path:
        """Write the rows with the union of their columns, and return the manifest's path."""
        columns = list(dict.fromkeys(column for row in rows for column in row))
        text = io.StringIO()
        cell_rows = [columns, *([row.get(column, "") for column in columns] for row in rows)]
        csv.writer(text).writerows(map(escape_csv_cell, cells) for cells in cell_rows)
        with replacing(self.path / MANIFEST_FILE) as temporary_path:
            temporary_path.write_bytes(text.getvalue().encode(errors="backslashreplace"))
        return self.path / MANIFEST_FILE
