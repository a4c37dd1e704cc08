"""Prices as labs set them: by row, in a column, and for groups of tests."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, plain, read_amount, require
from bayesacq.data.columns import read_numbers


def read_groups(
    argument: str, groups: Any, views: Mapping[Any, tuple[Any, ...]], taken: Collection[Any]
) -> dict[Any, tuple[Any, ...]]:
    """The `panels` or `fees` argument as a mapping from name to columns, with views expanded."""
    check_type(argument, groups, Mapping, "a mapping from a name to views or columns")
    members = {column: (column,) for columns in views.values() for column in columns} | dict(views)
    read = {}
    for name, listed in (groups or {}).items():
        if name in taken:
            raise ValueError(f"In `{argument}`, the name {name!r} is taken. Choose another.")
        check_type(f"{argument}[{name!r}]", listed, Iterable, "a list of views or columns")
        parts = [listed] if isinstance(listed, str) else [] if listed is None else list(listed)
        if not parts:
            raise ValueError(f"In `{argument}`, {name!r} lists nothing.")
        for part in parts:
            require(part, members, f"In {argument}[{name!r}],", "a view or a feature")
        read[name] = tuple(dict.fromkeys(column for part in parts for column in members[part]))
    return read


def read_price(item: Hashable, price: Any, covariates: pd.DataFrame) -> Any:
    """A checked price: a number, NaN for none, a Series by row, or a covariate's name."""
    what = f"The price of {item!r}"
    if isinstance(price, str):
        if price not in covariates:
            raise ValueError(
                f"{what} must be a finite number, zero or more, or the name of a column that is "
                f"in no view, not {price!r}."
            )
        column_prices(covariates, price)
        return price
    if not isinstance(price, pd.Series | Mapping):
        return np.nan if pd.isna(price) is True else read_amount(price, what)
    given = pd.Series(price).dropna()
    if given.index.has_duplicates:
        raise ValueError(f"{what} names a row twice.")
    for value in given.unique():
        read_amount(value, what)
    return given.astype(float)


def read_setup_prices(
    given: Mapping[Any, Any] | None, items: Collection[Any], priced: Collection[Any]
) -> dict[Any, float]:
    """One-off prices. Each must be of one of the `items`, and that must also be `priced` by row."""
    check_type("setup_prices", given, Mapping | pd.Series, "a mapping by name")
    read = {}
    for item, price in dict({} if given is None else given).items():
        require(item, items, "The set-up price of", "a view or the label")
        if item not in priced:
            raise ValueError(f"{item!r} has a set-up price, so give it a price per row.")
        read[item] = read_amount(price, f"The set-up price of {item!r}")
    return read


def column_prices(rows: pd.DataFrame, name: str) -> np.ndarray:
    """The prices that a column holds; an empty cell means that the row cannot have the item."""
    if name not in rows:
        raise ValueError(f"The rows lack column {name!r}, which holds a price.")
    prices = read_numbers(name, rows[name])
    if (negative := prices < 0).any():
        row = plain(rows.index[negative.argmax()])
        raise ValueError(f"Column {name!r} holds prices, but is below zero in row {row!r}.")
    return prices


def column_masks(features: Sequence[Any], groups: Iterable[Collection[Any]]) -> np.ndarray:
    """Which of the `features` each group of columns holds: (group, column)."""
    position, groups = {column: at for at, column in enumerate(features)}, list(groups)
    masks = np.zeros((len(groups), len(features)), bool)
    for mask, group in zip(masks, groups):
        mask[[position[column] for column in group if column in position]] = True
    return masks
