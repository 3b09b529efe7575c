"""Writes the directory to upload to a Hugging Face repository: a detector and its Markdown card."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from grl_framework.cli.output.model_card import (
    build_card_tables,
    format_datasets,
    format_settings,
    format_software,
)
from grl_framework.fileio.atomic import replacing
from grl_framework.reporting.tables import escape_markdown, format_markdown
from grl_framework.screening.artifact.contents import DetectorFile
from grl_framework.screening.artifact.hub import HUB_DETECTOR_FILE
from grl_framework.screening.artifact.storage import write_detector

HUB_CARD_FILE = "README.md"
HUB_FILES = (HUB_DETECTOR_FILE, HUB_CARD_FILE)

_FRONT_MATTER = """---
library_name: grl
pipeline_tag: image-classification
tags: [onnx, face-morphing, morphing-attack-detection]
---"""
_USAGE = """## Use

With grl installed, and this repository's name in place of `OWNER/REPO`:

```sh
grl score hf://OWNER/REPO photo.jpg
```

A score runs from 0 to 1, where 1 means morph. Set the threshold on your own photos with `grl calibrate`."""


def write_hub_directory(directory: Path, file: DetectorFile) -> None:
    """Write or replace `HUB_FILES` in `directory`. `file` must have an ONNX graph."""
    write_detector(directory / HUB_DETECTOR_FILE, file)
    with replacing(directory / HUB_CARD_FILE) as temporary_path:
        temporary_path.write_text(format_hub_card(file), encoding="utf-8")


def format_hub_card(file: DetectorFile) -> str:
    """Return the content of `grl info` as Markdown, with the Hub's YAML front matter."""
    return "\n\n".join(block.strip("\n") for block in _iterate_blocks(file) if block) + "\n"


def _iterate_blocks(file: DetectorFile) -> Iterator[str]:
    card = file.provenance.card
    yield _FRONT_MATTER
    yield "# Face morphing attack detector"
    yield escape_markdown(card.description)
    yield _USAGE
    yield _format_section(
        "Detector", [*format_settings(file), *(format_software(card) if card.recipe else [])]
    )
    yield _format_section("Data", format_datasets(card))
    if not card.error_rates:
        yield "## Error rates\n\nNot measured on this file; see `grl evaluate`."
    yield format_markdown(build_card_tables(card))
    yield _format_section("Limits", card.limitations)


def _format_section(title: str, lines: Iterable[str]) -> str:
    """Return a heading and a list. An indented line becomes a nested item."""
    items = [
        f"{'  ' if line.startswith('    ') else ''}- {escape_markdown(' '.join(line.split()))}"
        for line in lines
    ]
    return "\n".join([f"## {title}", "", *items]) if items else ""
