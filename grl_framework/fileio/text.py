"""Escaping of user-supplied text for terminals and spreadsheets, and case folding."""

import re
import unicodedata

# Control characters, text-direction overrides, and the surrogates that stand for undecodable file names.
_UNPRINTABLE_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Existing apostrophes are escaped too, so that `unescape_csv_cell` is an exact inverse.
_UNSAFE_START = re.compile(r"'*[=+\-@\s\uff1d\uff0b\uff0d\uff20]")
_UNSAFE_END = re.compile(r"\s'*\Z")


def escape_unprintable(text: str) -> str:
    """Replace control characters, direction overrides and surrogates with backslash escapes."""
    return _UNPRINTABLE_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_csv_cell(cell: str) -> str:
    """Add an apostrophe where a spreadsheet would see a formula, or a reader would strip spaces."""
    prefix = "'" if _UNSAFE_START.match(cell) else ""
    suffix = "'" if _UNSAFE_END.search(cell) else ""
    return prefix + cell + suffix


def unescape_csv_cell(cell: str) -> str:
    """Invert `escape_csv_cell`."""
    if _UNSAFE_START.match(cell):
        cell = cell.removeprefix("'")
    return cell.removesuffix("'") if _UNSAFE_END.search(cell) else cell


def casefold_text(text: str) -> str:
    """Return the NFKC-normalised, case-folded form, for case-insensitive comparison."""
    return unicodedata.normalize("NFKC", text).casefold()
