"""Operations on object arrays of strings that scale to a million rows."""

import numpy as np

from grl_framework.metrics.roc import Array


def factorise_column(column: Array) -> tuple[list[str], Array]:
    """Return the distinct values in order of first appearance, and each row's index into them."""
    # A column with one value is stored as a broadcast, and needs no pass over its rows.
    if column.strides == (0,):
        return column[:1].tolist(), np.zeros(len(column), np.intp)
    cells = column.tolist()
    indices = {value: index for index, value in enumerate(dict.fromkeys(cells))}
    return list(indices), np.fromiter(map(indices.__getitem__, cells), np.intp, len(cells))


def take_rows(column: Array, rows: Array) -> Array:
    """Return `column[rows]`, as a broadcast if `column` is one."""
    return np.broadcast_to(column[:1], len(rows)) if column.strides == (0,) and len(column) else column[rows]


def group_rows(column: Array, rows: Array, default_name: str = "") -> dict[str, Array]:
    """Group the indices `rows` by their value in `column`. Empty values get `default_name`."""
    values, codes = factorise_column(take_rows(column, rows))
    group_names, group_codes = factorise_column(np.array([value or default_name for value in values], object))
    if len(group_names) < 2:
        return dict.fromkeys(group_names, rows)
    codes = group_codes[codes]
    groups = np.split(rows[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum()[:-1])
    return dict(zip(group_names, groups, strict=True))


def is_blank_column(column: Array) -> bool:
    """Return whether every value is empty."""
    return not any(column[:1] if column.strides == (0,) else column)
