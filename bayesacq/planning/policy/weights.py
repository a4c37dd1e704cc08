"""The factor on each case's loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import plain, read_amount, require
from bayesacq.criteria.criterion import Criterion
from bayesacq.data.columns import read_numbers
from bayesacq.data.new_rows import NewRows
from bayesacq.data.plausibility import warn


def case_weights(criterion: Criterion, cases: NewRows, given: Any) -> np.ndarray:
    """The factor on each case's loss: (case,).

    `given` is a number, a Series by case or a column's name. None takes the criterion's.
    """
    df = cases.frame
    if given is None:
        weights = criterion.weights_of(df.index) if cases.have_ids else np.ones(len(df))
        if (name := weight_column(criterion)) is not None and name in df:
            _warn_if_column_is_ignored(name, df, weights)
        elif (
            (weights != 1).any()
            and df.index.name is None
            and df.index.equals(pd.RangeIndex(len(df)))
        ):
            warn(
                "The cases are numbered from 0, so they take the `row_weights` of the history's "
                "rows with those ids. If they are new cases, pass `weights=`."
            )
        return weights
    if criterion.unit != "money":
        raise ValueError(f"`weights` scale a loss, and {type(criterion).__name__} has none.")
    if not isinstance(given, str):
        return amounts_by_case("`weights`", given, df.index)
    require(given, df.columns, "`weights`:", "a column of the cases")
    weights = read_numbers(given, cases.table.read_cells(given, df[given]))
    if (wrong := ~(weights >= 0)).any():
        raise ValueError(
            f"Case {plain(df.index[wrong.argmax()])!r} needs a weight, zero or more, in {given!r}."
        )
    return weights


def weight_column(criterion: Criterion) -> Any:
    """The name of the column that the criterion's `row_weights` were taken from, or None."""
    return getattr(getattr(criterion, "row_weights", None), "name", None)


def amounts_by_case(what: str, given: Any, ids: pd.Index) -> np.ndarray:
    """An amount for each of `ids`, from one number for all, or from a Series or mapping by id."""
    if not isinstance(given, pd.Series | Mapping):
        return np.full(len(ids), read_amount(given, what))
    by_case = pd.Series(given)
    by_case = by_case if by_case.index.equals(ids) else by_case.reindex(ids)
    return np.array([read_amount(amount, f"{what}, for each case,") for amount in by_case])


def _warn_if_column_is_ignored(name: Any, df: pd.DataFrame, weights: np.ndarray) -> None:
    stated = pd.to_numeric(df[name], errors="coerce").to_numpy(float, na_value=np.nan)
    if (differs := ~np.isnan(stated) & ~np.isclose(stated, weights)).any():
        at = differs.argmax()
        warn(
            f"Case {plain(df.index[at])!r} has {name!r} = {stated[at]:g}, but `row_weights` apply "
            f"by id, which gives it {weights[at]:g}. To use the column, pass `weights={name!r}`."
        )
