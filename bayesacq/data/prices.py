"""Prices as labs set them: by row, for panels, and fees that several purchases share."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, plain, read_amount, require
from bayesacq.data.columns import read_numbers

if TYPE_CHECKING:
    from bayesacq.data.table import Cell, Table


def read_groups(
    argument: str, groups: Any, views: Mapping[Any, tuple[Any, ...]], taken: Collection[Any]
) -> dict[Any, tuple[Any, ...]]:
    """`panels` or `fees`: each name, to the columns of the views and columns that it lists."""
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


def read_price(item: Hashable, price: Any, table: "Table") -> Any:
    """A number, NaN for no price, a Series by row, or the name of a column that holds prices."""
    what = f"The price of {item!r}"
    if isinstance(price, str):
        if price not in table.covariates:
            raise ValueError(
                f"{what} must be a finite number, zero or more, or the name of a column that is "
                f"in no view, not {price!r}."
            )
        column_prices(table.covariates, price)
        return price
    if not isinstance(price, pd.Series | Mapping):
        return np.nan if pd.isna(price) is True else read_amount(price, what)
    given = pd.Series(price).dropna()
    table.locate(given.index)
    if given.index.has_duplicates:
        raise ValueError(f"{what} names a row twice.")
    for value in given.unique():
        read_amount(value, what)
    return given.astype(float)


def column_prices(rows: pd.DataFrame, name: str) -> np.ndarray:
    """The prices that a column holds; an empty cell means that the row cannot have the item."""
    if name not in rows:
        raise ValueError(f"The rows lack column {name!r}, which holds a price.")
    prices = read_numbers(name, rows[name])
    if (negative := prices < 0).any():
        row = plain(rows.index[negative.argmax()])
        raise ValueError(f"Column {name!r} holds prices, but is below zero in row {row!r}.")
    return prices


def column_masks(table: "Table", groups: Iterable[Collection[Any]]) -> np.ndarray:
    """Which of `table.features` each group of columns holds: (group, column)."""
    features = table.features
    masks = [[column in group for column in features] for group in map(set, groups)]
    return np.array(masks, dtype=bool).reshape(-1, len(features))


@dataclass(frozen=True, eq=False)
class Fees:
    """What is still to pay once, with whichever purchase needs it first.

    A shared fee is due in a row until one of its columns has a value there, or is paid for. A
    set-up price for labels is due until the study has bought a label from that source.
    """

    covers: np.ndarray  # (fee, column)
    due: np.ndarray  # (row, fee)
    setups: Mapping[Any, float]

    @classmethod
    def of(
        cls, table: "Table", owed: Collection["Cell"] = (), set_up: Collection[Any] = ()
    ) -> Self:
        due = np.zeros((len(table.ids), len(table.fees)))
        for at, (name, columns) in enumerate(table.fees.items()):
            due[:, at] = np.nan_to_num(table.row_prices(name)) * table.gaps(columns).all(1)
            due[table.locate(row for row, column in owed if column in columns), at] = 0
        sources = {table.label, *table.annotators}.difference(set_up)
        setups = {item: price for item, price in table.setup_prices.items() if item in sources}
        return cls(column_masks(table, table.fees.values()), due, setups)

    def for_gaps(self, rows: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The fees that buying `gaps` (row, column) brings in each of these rows."""
        return (self.due[rows] * (gaps @ self.covers.T)).sum(1)

    def after(self, rows: np.ndarray, gaps: np.ndarray, source: Any = None) -> Self:
        """Once these gaps, and a label from `source` if there is one, are bought."""
        due = self.due.copy()
        due[rows] *= ~(gaps @ self.covers.T)
        setups = {item: price for item, price in self.setups.items() if item != source}
        return replace(self, due=due, setups=setups)
