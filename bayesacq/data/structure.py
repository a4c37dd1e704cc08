"""What a frame must be to become a table: its ids and its views."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, plain, require
from bayesacq.data import limits
from bayesacq.data.columns import Column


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
