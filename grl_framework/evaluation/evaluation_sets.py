"""Labelled sets of single photos or of pairs."""

from collections.abc import Sequence
from pathlib import Path

from attrs import evolve, frozen

from grl_framework.data.index import list_labelled_samples
from grl_framework.errors import GrlError
from grl_framework.fileio.csv_header import normalise_identifier
from grl_framework.plugin import Context, Label, Sample
from grl_framework.plugin.attack_names import normalise_attack_name
from grl_framework.plugin.registry import Registries
from grl_framework.screening.differential.pair_list import PairRecord, read_pair_list

REFERENCE_COLUMN, ATTEMPT_COLUMN = "reference", "attempt"
_ATTEMPT_SEPARATOR = ", "


@frozen
class EvaluationSet:
    """One test set. For pairs, `samples[i]` is a document and `references[i]` is its reference."""

    name: str
    samples: Sequence[Sample]  # for pairs, a morph's attack name is "TOOL, ATTEMPT"
    references: Sequence[Path] = ()
    is_synthetic: bool = False  # it shows no real person, so a report may embed its faces

    def list_photos(self) -> list[Sample]:
        """Return the samples. For pairs, return each document once, with only the tool as its attack name."""
        if not self.references:
            return list(self.samples)
        documents: dict[Path, Sample] = {}
        for sample in self.samples:
            documents.setdefault(sample.path, evolve(sample, attack=get_morphing_tool(sample)))
        return list(documents.values())


def read_photo_set(
    path: Path, registries: Registries, context: Context, dataset: str | None = None
) -> EvaluationSet:
    """Read a known layout, class directories or a manifest, with the dataset plugin `dataset` if given."""
    samples = list_labelled_samples(path, registries, context, dataset)
    _check_both_classes(path, samples)
    return EvaluationSet(path.resolve().stem, samples)


def read_pair_set(path: Path) -> EvaluationSet:
    """Read a labelled pair list. A repeated pair counts once, and conflicting rows raise `GrlError`."""
    samples: dict[tuple[Path, Path], Sample] = {}
    labels: dict[Path, Label] = {}
    for record in read_pair_list(path):
        sample = _build_pair_sample(record, path)
        first_sample = samples.setdefault((record.document, record.reference), sample)
        if labels.setdefault(record.document, sample.label) != sample.label:
            raise GrlError(f"{record.location}: {record.cells['path']} is listed before with another label")
        if evolve(first_sample, extras=sample.extras) != sample:
            raise GrlError(
                f"{record.location}: this pair is listed before with another attack, attempt or subject"
            )
    _check_both_classes(path, list(samples.values()))
    return EvaluationSet(path.resolve().stem, list(samples.values()), [reference for _, reference in samples])


def get_morphing_tool(pair_sample: Sample) -> str:
    """Return the attack name of a sample of `read_pair_set`, without its attempt."""
    attempt = dict(pair_sample.extras)[ATTEMPT_COLUMN]
    return pair_sample.attack.removesuffix(attempt).removesuffix(_ATTEMPT_SEPARATOR)


def _build_pair_sample(record: PairRecord, path: Path) -> Sample:
    if (label := record.label) is None:
        raise GrlError(f"{path}: no 'label' column; error rates need bona_fide or morph for each pair")
    cells, is_morph = record.cells, label == Label.MORPH
    tool = normalise_attack_name(cells.get("attack", "")) if is_morph else ""
    attempt = normalise_attack_name(cells.get(ATTEMPT_COLUMN, "")) if is_morph else ""
    pair_cells = {REFERENCE_COLUMN: str(record.reference), ATTEMPT_COLUMN: attempt}
    return Sample(
        path=record.document,
        label=label,
        attack=_ATTEMPT_SEPARATOR.join(filter(None, (tool, attempt))),
        subject=normalise_identifier(cells.get("subject", "")),
        subject2=normalise_identifier(cells.get("subject2", "")) if is_morph else "",
        group=normalise_identifier(cells.get("group", "")),
        extras=(*pair_cells.items(), *record.extra_cells.items()),
    )


def _check_both_classes(path: Path, samples: Sequence[Sample]) -> None:
    if missing_labels := set(Label) - {sample.label for sample in samples}:
        class_name = min(missing_labels).name.lower().replace("_", " ")
        raise GrlError(f"{path} has no {class_name} photos; error rates need both classes")
