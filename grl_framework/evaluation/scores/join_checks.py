"""Checks that the rows which a join has matched describe the same photos."""

import numpy as np

from grl_framework.data.audit.source_digests import SOURCE_DIGEST_COLUMN
from grl_framework.errors import GrlError
from grl_framework.evaluation.scores.table import ScoreColumns
from grl_framework.fileio.text import casefold_text


def check_photo_metadata(first: ScoreColumns, second: ScoreColumns) -> None:
    """Raise `GrlError` if corresponding rows have different labels or different source digests."""
    is_conflict_by_name = {"labels": first.is_morph != second.is_morph}
    digests, other_digests = (columns.extras.get(SOURCE_DIGEST_COLUMN) for columns in (first, second))
    if digests is not None and other_digests is not None:
        has_digests = (digests != "") & (other_digests != "")
        is_conflict_by_name[f"values of `{SOURCE_DIGEST_COLUMN}`"] = has_digests & (digests != other_digests)
    for name, is_conflict in is_conflict_by_name.items():
        if is_conflict.any():
            raise GrlError(
                f"{is_conflict.sum()} photos have different {name}, "
                f"such as {_describe_row(first, int(is_conflict.argmax()))}"
            )


def check_subject_ids(first: ScoreColumns, second: ScoreColumns) -> None:
    """Raise `GrlError` if corresponding rows name different subjects. Either may omit a subject."""
    has_ids = [(columns.subject != "") | (columns.subject2 != "") for columns in (first, second)]
    is_unequal = (first.subject != second.subject) | (first.subject2 != second.subject2)
    for row in np.flatnonzero(is_unequal & has_ids[0] & has_ids[1]).tolist():
        subject_ids, other_ids = (
            {casefold_text(columns.subject[row]), casefold_text(columns.subject2[row])} - {""}
            for columns in (first, second)
        )
        if not (subject_ids <= other_ids or other_ids <= subject_ids):
            raise GrlError(
                f"{_describe_row(first, row)} and {_describe_row(second, row)} have different subjects, "
                f"{sorted(subject_ids)} and {sorted(other_ids)}; if they are the same photo, write the same "
                "paths or the same subject IDs in both files"
            )


def _describe_row(columns: ScoreColumns, row: int) -> str:
    return str(columns.path[row]) or f"row {row + 1}"
