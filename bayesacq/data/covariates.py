"""Columns in no view. They are carried along for prices, weights and a model's groups."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from bayesacq.data.cells import int_if_whole
from bayesacq.data.notation import Notation
from bayesacq.data.spelling import find_groups, group_positions, whole_codes


def read_covariates(df: pd.DataFrame, notations: Mapping[Any, Notation]) -> pd.DataFrame:
    """A copy of `df` in which each column's notation is applied."""
    read = df.copy()
    for name, cells in df.items():
        if name in notations and (meant := notations[name].read_unused(name, cells)) is not cells:
            read[name] = meant.infer_objects()
    return read


def with_groups(
    covariates: pd.DataFrame, codes: Collection[Any]
) -> tuple[pd.DataFrame, tuple[Any, ...]]:
    """The covariates with the `codes` made categorical, and the names of all categorical ones."""
    grouped = covariates.copy()
    for name, cells in covariates.items():
        if name in codes:
            grouped[name] = _as_groups(whole_codes(name, cells))
    return grouped, tuple(name for name in grouped if grouped[name].dtype == "category")


def appended(covariates: pd.DataFrame, new: pd.DataFrame, groups: Sequence[Any]) -> pd.DataFrame:
    """Both frames' rows. In the `groups` columns, new categories follow the earlier ones."""
    both = pd.concat([covariates, new])
    for name in groups:
        earlier = covariates[name].cat
        grown = _as_groups(both[name], list(earlier.categories))
        both[name] = grown.as_ordered() if earlier.ordered else grown
    return both


def _as_groups(cells: pd.Series, earlier: Sequence[Any] = ()) -> pd.Categorical:
    """The cells as a categorical whose first categories are the `earlier` ones."""
    if isinstance(cells.dtype, pd.CategoricalDtype) and not earlier:
        return cells.array
    new = find_groups(cells[group_positions(earlier, cells) < 0].astype(object))
    groups = [*earlier, *map(int_if_whole, new)]
    return pd.Categorical.from_codes(group_positions(groups, cells), groups)
