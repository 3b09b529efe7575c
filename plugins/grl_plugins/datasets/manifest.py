"""A CSV file that lists photos, with their labels and subject IDs."""

import os
from pathlib import Path

from attrs import evolve

from grl_framework.plugin import Context, GrlError, Label, Sample
from grl_framework.plugin.attack_names import normalise_attack_name
from grl_framework.plugin.tables import COLUMN_ALIASES, normalise_identifier, parse_labels, read_table
from grl_plugins.datasets import ManifestOptions
from grl_plugins.datasets.subject_ids import add_subject_prefix
from grl_plugins.datasets.traversal import build_layout_error

_REQUIRED_COLUMNS = {column: COLUMN_ALIASES[column] for column in ("path", "label")}
_OPTIONAL_COLUMNS = {column: COLUMN_ALIASES[column] for column in ("attack", "subject", "subject2", "group")}


def is_morph_set(path: Path) -> bool:
    """Return whether `grl data morph` wrote this directory. Only its manifest has the subject IDs."""
    return (path / "morph-set.json").is_file()


class ManifestDataset:
    """The `manifest` dataset."""

    layout = "a CSV file with the columns path and label, and optionally attack, subject, subject2 and group"

    def __init__(self, options: ManifestOptions, context: Context) -> None:
        self._prefix = options.prefix

    def recognises(self, path: Path) -> bool:
        return is_morph_set(path) or (path.suffix.lower() in (".csv", ".tsv", ".txt") and path.is_file())

    def samples(self, path: Path) -> list[Sample]:
        if is_morph_set(path):
            path /= "manifest.csv"
            if not path.exists():
                raise GrlError(f"{path.parent}: this morph set is unfinished; run its grl data morph again")
        if not path.is_file():
            raise build_layout_error(path, "not a file" if path.exists() else "no such file", self.layout)
        table = read_table(path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS)
        if not table.lines:
            raise build_layout_error(path, "lists no photos", self.layout)
        attacks, *id_columns = (
            map(normalise_identifier, table.cells(column)) for column in _OPTIONAL_COLUMNS
        )
        labels = map(Label, parse_labels(table).tolist())
        extra_table = table.others
        columns = [[(name, cell) for cell in extra_table.cells(name)] for name in extra_table.names]
        extras = zip(*columns, strict=True) if columns else [()] * len(table.lines)
        rows = zip(table.cells("path"), labels, extras, attacks, *id_columns, strict=True)
        directory = path.parent
        samples_by_path: dict[str, tuple[int, Sample]] = {}
        for row_index, (name, label, row_extras, attack, *identities) in enumerate(rows):
            if not name:
                raise table.error(row_index, "the path is empty")
            subject, subject2, group = (add_subject_prefix(self._prefix, identity) for identity in identities)
            photo_path = directory / name.replace("\\", "/")
            attack = normalise_attack_name(attack)
            if label == Label.BONA_FIDE:
                attack = subject2 = ""
            sample = Sample(photo_path, label, attack, subject, subject2, group, extras=row_extras)
            first_row_index, first_sample = samples_by_path.setdefault(
                os.path.normpath(photo_path), (row_index, sample)
            )
            if (
                first_row_index != row_index
                and evolve(first_sample, path=photo_path, extras=row_extras) != sample
            ):
                conflict = "label" if first_sample.label != label else "attack, subject or group"
                raise table.error(
                    row_index, f"{name} is on line {table.lines[first_row_index]} with another {conflict}"
                )
        return [sample for _, sample in samples_by_path.values()]
