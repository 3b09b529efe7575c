"""The labelled photos that a dataset yields."""

import re
from enum import IntEnum
from pathlib import Path

from attrs import frozen

from grl_framework.fileio.text import casefold_text


class Label(IntEnum):
    """The ground truth of a photo."""

    BONA_FIDE = 0
    MORPH = 1


_LABEL_ALIASES = {
    **dict.fromkeys(["0", "bonafide", "bonafides", "bf", "genuine", "real"], Label.BONA_FIDE),
    **dict.fromkeys(
        ["1", "morph", "morphs", "morphed", "morphing", "attack", "morphattack", "morphingattack", "fake"],
        Label.MORPH,
    ),
}


def parse_label(text: str) -> Label | None:
    """Return the label for any of its aliases, or None."""
    # Punctuation is removed only after letters: -1 and 0.1 are not labels.
    return _LABEL_ALIASES.get(re.sub(r"(?<=[a-z])[\W_]+|(?<=\d)[.,]0*$", "", casefold_text(text)))


@frozen
class Sample:
    """One photo. Equal `subject` or `group` strings mean the same subjects, across datasets too."""

    path: Path
    label: Label
    attack: str = ""  # the morphing tool
    subject: str = ""  # empty when unknown
    subject2: str = ""  # a morph's other parent
    group: str = ""  # subjects who must be in the same split, such as twins
    landmarks: Path | None = None  # a .npy file of 68 known (x, y) points; replaces detection
    subject_is_assumed: bool = False  # splits use the subject, but the audit does not rely on it
    extras: tuple[tuple[str, str], ...] = ()  # (column, value) pairs copied to scores.csv, such as age group

    @property
    def subject_ids(self) -> tuple[str, ...]:
        """The known subject IDs: at most one for a bona fide photo, two for a morph."""
        return tuple(filter(None, (self.subject, self.subject2)))
