"""The generated reference pages."""

from typing import Literal

import pytest
from attrs import field, frozen

from docs.generator.pages import render_pages
from docs.generator.recipe_reference import render_key_table
from grl_framework.plugin import between


@frozen
class ExampleOptions:
    file: str
    scale: tuple[float, float] = field(default=(0.5, 1.0), validator=between(0, 2))
    mode: Literal["fast", "exact"] = "fast"


DESCRIPTIONS = {"file": "A | B", "scale": "The scale", "mode": "The mode"}


def test_generated_pages_are_up_to_date():
    for path, expected in render_pages().items():
        assert path.read_text("utf-8") == expected, f"{path.name} is outdated; run python -m docs.generator"


def test_render_key_table_shows_types_ranges_and_defaults():
    assert render_key_table(ExampleOptions, DESCRIPTIONS, "example").splitlines()[2:] == [
        r"| `file` | string | required | A \| B |",
        "| `scale` | [low, high], 0 to 2 | `[0.5, 1.0]` | The scale |",
        '| `mode` | `fast`, `exact` | `"fast"` | The mode |',
    ]


def test_render_key_table_rejects_missing_and_obsolete_descriptions():
    descriptions = {"file": "", "scale": "", "removed": ""}
    with pytest.raises(ValueError, match=r"\['mode', 'removed'\] in \[example\]"):
        render_key_table(ExampleOptions, descriptions, "example")
