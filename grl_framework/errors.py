"""The base class of user-facing errors, and name suggestions for their messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class GrlError(Exception):
    """An error that the user can fix. The message names the cause."""

    exit_status = 1


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a hint that names the closest of `valid_names`, or lists them all if none is close."""
    choices = sorted(valid_names)
    nearest = get_close_matches(name.lower(), choices, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(choices) or 'none'}"
