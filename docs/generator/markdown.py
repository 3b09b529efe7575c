"""Markdown formatting."""

from collections.abc import Iterable, Sequence


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table, with the vertical bars in cells escaped."""
    lines = (
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
        for row in (header, ["---"] * len(header), *rows)
    )
    return "\n".join(lines)


def join_blocks(blocks: Iterable[str]) -> str:
    """Return the non-empty blocks, separated by blank lines."""
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"
