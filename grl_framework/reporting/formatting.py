"""Text formats that the terminal and the report share."""

import re
from collections.abc import Mapping

from grl_framework.recipe.conditions import MATCHED_CONDITION, ORIGINAL_CONDITION

_CONDITION_TITLES = {
    ORIGINAL_CONDITION: "Original",
    MATCHED_CONDITION: "Bona fide matched to each attack",
    "print_scan_simulated": "Print and scan (simulated)",
    "greyscale": "Greyscale",
    "jpeg2000_chip": "JPEG 2000 at chip size",
    "sharpened": "Sharpened",
    "sharpened_morphs": "Only morphs sharpened",
    "smoothed": "Smoothed",
}


def format_percent(fraction: float) -> str:
    """Return `fraction` as a percentage with two decimals, without the sign %."""
    return f"{100 * fraction:.2f}"


def format_percent_interval(interval: tuple[float, float] | None) -> str:
    """Return an interval of fractions as percentages, or "n/a"."""
    return "n/a" if interval is None else f"{100 * interval[0]:.1f}–{100 * interval[1]:.1f}"


def format_condition(condition: str) -> str:
    """Return the display title of a condition's name."""
    if jpeg := re.fullmatch(r"jpeg(\d+)", condition):
        return f"JPEG at {jpeg[1]} px"
    return _CONDITION_TITLES.get(condition, condition)


def format_unscored_counts(unscored: Mapping[str, Mapping[str, int]]) -> str:
    """Return counts by class and status as a comma-separated list."""
    return ", ".join(
        f"{count} {label.replace('_', ' ')} ({status})"
        for label, statuses in unscored.items()
        for status, count in statuses.items()
    )
