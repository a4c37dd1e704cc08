"""What a frame must be to become a table: its ids, its views and its classes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, plain, require
from bayesacq.data import limits
from bayesacq.data.columns import (
    Column,
    find_level,
    is_gap,
    read_categories,
    sort_levels,
)


def check_frame(df: pd.DataFrame) -> None:
    if not isinstance(df, pd.DataFrame):
        raise ValueError(f"The table must be a pandas DataFrame, not {type(df).__name__}.")
    if len(df) == 0:
        raise ValueError("The table has no rows.")
    limits.refuse_above(limits.ROWS, len(df), "rows", "Use a sample of them.")
    for names, what in ((df.index, "Row id"), (df.columns, "Column")):
        if names.has_duplicates:
            repeated = plain(names[names.duplicated()][0])
            raise ValueError(f"{what} {repeated!r} is repeated; each must be unique.")
    if (missing := pd.isna(df.index.to_flat_index())).any():
        raise ValueError(f"Row number {missing.argmax() + 1} has no id.")


def check_width(columns: Iterable[Column]) -> None:
    limits.refuse_above(
        limits.FEATURES,
        sum(column.width for column in columns),
        "features, counting each category",
        "Leave columns out of the views, or merge rare categories.",
    )


def read_views(
    df: pd.DataFrame, label: Hashable, views: Mapping[Any, Sequence[Any]] | None
) -> dict[Any, tuple[Any, ...]]:
    if views is None:
        views = {column: [column] for column in df.columns if column != label}
    if not isinstance(views, Mapping) or not views:
        raise ValueError("The table needs features: `views` maps each name to a list of columns.")
    for name, listed in views.items():
        check_type(f"views[{name!r}]", listed, Iterable, "a list of columns")
    read = {name: (cs,) if isinstance(cs, str) else tuple(cs) for name, cs in views.items()}
    check_width(Column(c, np.empty(0)) for columns in read.values() for c in columns)
    owner: dict[Any, Any] = {}
    for name, columns in read.items():
        if not columns:
            raise ValueError(f"View {name!r} has no columns.")
        if name == label or label in columns:
            raise ValueError(f"View {name!r} cannot hold, or be named as, the label {label!r}.")
        for column in columns:
            if not isinstance(column, Hashable) or column not in df.columns:
                require(column, df.columns, f"In view {name!r}, column", "in the table")
            if column in owner:
                raise ValueError(f"Column {column!r} is in views {owner[column]!r} and {name!r}.")
            owner[column] = name
    for name in read:
        if owner.get(name, name) != name:
            raise ValueError(f"View {name!r} has the name of a column in view {owner[name]!r}.")
    return read


def check_classes(name: Hashable, cells: pd.Series, classes: Sequence[Any]) -> None:
    for row, cell in cells.items():
        if np.ndim(cell) or not (is_gap(cell) or find_level(classes, cell) is not None):
            raise ValueError(
                f"{name!r} is {plain(cell)!r} in row {plain(row)!r}, which is not one of the "
                f"classes {list(classes)}."
            )


def read_labels(name: Hashable, cells: pd.Series, classes: Sequence[Any] | None) -> Column:
    advice = "The label must hold classes, not measurements or free text."
    distinct = cells.dropna().astype(object).drop_duplicates()
    if len(distinct) > limits.CATEGORIES:
        limits.refuse_above(limits.CLASSES, len(distinct), f"classes in {name!r}", advice)
    seen = read_categories(name, cells.astype(object))
    assert seen.levels is not None
    if classes is None:
        # Gaps turn a column of integers into floats; the classes stay integers.
        classes = sort_levels(
            [int(c) if isinstance(c, float) and c.is_integer() else c for c in seen.levels]
        )
        if len(classes) < 2:
            raise ValueError(
                f"The labels in {name!r} show only {classes}. Name all classes with `classes`."
            )
    classes = tuple(plain(c) for c in classes)
    limits.refuse_above(limits.CLASSES, len(classes), f"classes in {name!r}", advice)
    if len(set(classes)) < max(len(classes), 2) or any(pd.isna(c) for c in classes):
        raise ValueError(f"`classes` needs two or more different values, not {list(classes)}.")
    check_classes(name, distinct, classes)
    code = {cell: find_level(classes, cell) for cell in distinct}
    return Column(name, np.array([code.get(cell) for cell in cells], dtype=float), classes)
