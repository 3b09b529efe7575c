"""Prints a detector's model card."""

from collections.abc import Iterable, Iterator

from rich.console import Console

from grl_framework.cli.output.console import print_message
from grl_framework.cli.output.tables import print_tables
from grl_framework.faces.skin_tone import SKIN_TONE_CAPTION
from grl_framework.reporting.tables import ReportTable
from grl_framework.screening.artifact.contents import DetectorFile
from grl_framework.screening.artifact.model_card import CardErrorRate, CardGroupErrorRate, ModelCard

_TABLE_WIDTH = 200  # characters
_RATES_NOTE = "APCER (morphs missed) and BPCER (bona fide photos flagged) are at this file's threshold."


def print_model_card(name: str, file: DetectorFile) -> None:
    """Print the settings and the card of `file` on standard output, under the title `name`."""
    card = file.provenance.card
    _print_lines(f"{name}: {card.description}" if card.description else name, format_settings(file))
    if not card.recipe:
        print_message("This file has no card: its recipe and results are in its run directory.")
        return
    print_message("\n".join(format_software(card)))
    _print_lines("\nData", format_datasets(card))
    if not card.error_rates:
        print_message("\nError rates\n  Not measured on this file; see grl evaluate.")
    # A console as wide as the terminal would wrap these columns.
    print_tables(build_card_tables(card), Console(width=_TABLE_WIDTH))
    _print_lines("\nLimits", (f"  - {limitation}" for limitation in card.limitations))


def build_card_tables(card: ModelCard) -> list[ReportTable]:
    """Return a table for each kind of error rate that `card` has."""
    tables = (
        ("Error rates", _RATES_NOTE, map(_format_error_rate, card.error_rates)),
        (
            "Error rates by source, on validation photos",
            "",
            map(_format_group_rate, card.validation_error_rates),
        ),
        ("Error rates by skin tone", SKIN_TONE_CAPTION, map(_format_group_rate, card.skin_tone_error_rates)),
        ("Error rates on pairs", "", map(_format_error_rate, card.pair_error_rates)),
    )
    return [ReportTable("card", title, note, rows) for title, note, cells in tables if (rows := list(cells))]


def format_settings(file: DetectorFile) -> Iterator[str]:
    """Yield the lines on the network, the face alignment and the thresholds."""
    network, faces, sha256 = file.network, file.faces, file.network.compute_sha256()
    backbone = network.backbone.get("model", network.backbone.get("use"))
    yield f"Network:   {backbone}, {network.precision}, {faces.size} px, SHA-256 {sha256[:16]}"
    if texture := network.texture:
        yield f"Texture:   an expert on {texture.blocks} blocks of DINOv2-S, {texture.size} px"
    yield f"Faces:     {faces.aligner.use}, eye distance {faces.eye_distance:g} of the crop's width"
    yield f"Decisions: {file.threshold.describe() if file.threshold else 'none; see grl calibrate'}"
    if stage := file.pair_stage:
        threshold = (
            stage.threshold.describe() if stage.threshold else "no threshold; see grl calibrate --pairs"
        )
        pair_sha256 = stage.compute_sha256(sha256)[:16]
        yield f"Pairs:     {stage.settings.recogniser_name} recogniser, SHA-256 {pair_sha256}; {threshold}"


def format_software(card: ModelCard) -> Iterator[str]:
    """Yield the lines on the packages, plugins and weights that were used in training."""
    yield f"Versions:  {', '.join(f'{package} {version}' for package, version in card.versions.items())}"
    for plugin in card.plugins:
        yield (
            f"Plugin:    {plugin.name} ({plugin.kind}) from {plugin.package} {plugin.version}, "
            f"source SHA-256 {plugin.source_sha256[:16]}"
        )
    for file_name, sha256 in card.weights.items():
        yield f"Weights:   {file_name}, SHA-256 {sha256[:16]}"
    yield "Recipe:    see grl info --json"


def format_datasets(card: ModelCard) -> Iterator[str]:
    """Yield the indented lines on each dataset's credit and terms."""
    for dataset in card.datasets:
        credit = dataset.credit or "no credit stated"
        yield f"  {dataset.name} ({dataset.role}, {dataset.photo_count} photos): {credit}"
        if dataset.terms or dataset.source:
            yield f"    Terms: {dataset.terms or 'not stated'}. Source: {dataset.source or 'not stated'}"


def _format_error_rate(rate: CardErrorRate) -> dict[str, str]:
    interval = " ({:.1%} to {:.1%})".format(*rate.eer_interval) if rate.eer_interval else ""
    return {
        "Test set": rate.test_set,
        "Condition": rate.condition,
        "Attack": rate.attack,
        "Bona fide": str(rate.bona_fide_count),
        "Morphs": str(rate.morph_count),
        "D-EER (95%)": f"{rate.eer:.1%}{interval}",
        "AUC": f"{rate.auc:.3f}",
        "APCER": _format_fraction(rate.apcer),
        "BPCER": _format_fraction(rate.bpcer),
    }


def _format_group_rate(rate: CardGroupErrorRate) -> dict[str, str]:
    return {
        "Dataset": rate.dataset or "all",
        "Group": rate.group or "all",
        "Bona fide": str(rate.bona_fide_count),
        "Morphs": str(rate.morph_count),
        "APCER": _format_fraction(rate.apcer),
        "BPCER": _format_fraction(rate.bpcer),
    }


def _format_fraction(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def _print_lines(title: str, lines: Iterable[str]) -> None:
    print_message("\n".join([title, *lines]))
