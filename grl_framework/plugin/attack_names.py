"""Canonical attack names."""

import unicodedata

from grl_framework.fileio.csv_header import normalise_identifier

UNNAMED_ATTACK = "morph"  # the name under which morphs without an attack name are reported


def normalise_attack_name(name: str) -> str:
    """Return `name` in NFKC and lower case, without trailing full stops. `N/A` and the like give ""."""
    return unicodedata.normalize("NFKC", normalise_identifier(name)).lower().rstrip(".")
