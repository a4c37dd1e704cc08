"""A table's prices, as they apply to cases that are not in it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, plain, require
from bayesacq.beliefs.belief import Cases
from bayesacq.data.prices import column_masks, column_prices
from bayesacq.data.table import Table
from bayesacq.planning.policy.states import Menu, States


@dataclass(frozen=True, eq=False)
class PriceList:
    """The items and fees of a policy. A price is a number, or names a column of the cases."""

    table: Table
    items: tuple[Any, ...]
    gaps: np.ndarray  # (item, column)
    column_of: np.ndarray  # (feature,)
    covers: np.ndarray  # (fee, column)
    prices: Mapping[Any, float | str]  # of items and fees

    @classmethod
    def of(cls, table: Table, kinds: Collection[str], column_of: np.ndarray) -> "PriceList":
        items = case_items(table, kinds)
        prices = {name: _one_price(table, name) for name in (*items, *table.fees)}
        groups = {name: columns for name, columns in items.items() if not pd.isna(prices[name])}
        if not groups:
            raise ValueError(
                "No view has a price, so a policy has nothing to advise. Give prices in the "
                'table, or to `policy(prices=)`. A column is sold alone if `kinds` has "cell".'
            )
        gaps, covers = (column_masks(table.features, of.values()) for of in (groups, table.fees))
        return cls(table, tuple(groups), gaps, column_of, covers, prices)

    @property
    def given_columns(self) -> np.ndarray:
        """Which columns no item holds, so that a case brings them along or goes without."""
        return ~self.gaps.any(0)

    def states(
        self,
        cases: Cases,
        known: np.ndarray,
        money: np.ndarray,
        weights: np.ndarray,
        unavailable: Any = None,
        lacking: np.ndarray | None = None,
    ) -> States:
        """The states from which the search starts.

        `known` and `lacking` (case, column) are what each case has, and what it cannot obtain.
        """
        df = cases.covariates
        prices, fees = self._by_case(df, self.items), self._by_case(df, self.table.fees)
        prices[np.isnan(prices)] = np.inf
        is_open = ~known if lacking is None else ~known & ~lacking
        for rows, names in _unavailable_by_group(unavailable, df.index):
            # Without a panel, its tests can still be had alone.
            panels = [name for name in names if name in self.table.panels]
            prices[np.ix_(rows, [item in panels for item in self.items])] = np.inf
            tests = named_columns(self.table, "unavailable", (n for n in names if n not in panels))
            is_open[rows] &= ~tests
        due = np.nan_to_num(fees) * ~(known @ self.covers.T)
        group = self._groups(df, np.column_stack([prices, np.nan_to_num(fees), weights]))
        menu = Menu(self.gaps, self.column_of, self.gaps @ self.covers.T, prices, weights, group)
        return States(menu, cases, is_open, due, money)

    def _by_case(self, df: pd.DataFrame, names: Collection[Any]) -> np.ndarray:
        prices = np.empty((len(df), len(names)))
        for at, name in enumerate(names):
            price = self.prices[name]
            prices[:, at] = column_prices(df, price) if isinstance(price, str) else price
        return prices

    def _groups(self, df: pd.DataFrame, amounts: np.ndarray) -> np.ndarray:
        """Number the cases, alike where their `amounts` (case, amount) and covariates are equal."""
        if len(df) < 2:
            return np.zeros(len(df), int)
        covariates = [pd.factorize(df[c].map(repr))[0] for c in self.table.covariates if c in df]
        described = np.column_stack([amounts, *covariates])
        return np.unique(described, axis=0, return_inverse=True)[1]


def case_items(table: Table, kinds: Collection[str]) -> dict[Any, tuple[Any, ...]]:
    """The columns of each item that `kinds` allows for a case, whether priced or not."""
    cells = {column: (column,) for column in table.features} if "cell" in kinds else {}
    return cells | ({**table.views, **table.panels} if "view" in kinds or not cells else {})


def named_columns(table: Table, argument: str, names: Any) -> np.ndarray:
    """A mask of the columns in these views, panels or columns."""
    check_type(argument, names, Iterable, "a list of views")
    groups = {**{column: (column,) for column in table.features}, **table.views, **table.panels}
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        require(name, groups, f"In `{argument}`,", "a view, a panel or a feature")
    return column_masks(table.features, (groups[name] for name in names)).any(0)


def unavailable_by_case(unavailable: Any, ids: pd.Index) -> dict[Any, list[Any]]:
    """The user's `unavailable`, in any of its forms, as a list of names for every case."""
    by_case: dict[Any, list[Any]] = {case: [] for case in ids}
    for rows, names in _unavailable_by_group(unavailable, ids):
        for case in ids[rows]:
            by_case[case] += names
    return by_case


def _one_price(table: Table, name: Any) -> float | str:
    price = table.prices.get(name, np.nan)
    if not isinstance(price, pd.Series):
        return price
    if price.nunique() > 1:
        raise ValueError(
            f"The price of {name!r} differs by row, so a new case's is not known. Pass "
            f"`policy(prices={{{name!r}: ...}})` with a number, or with the name of a column."
        )
    return float(price.max())


def _unavailable_by_group(unavailable: Any, ids: pd.Index) -> list[tuple[np.ndarray, list[Any]]]:
    """Pairs of some cases' positions and the names that those cases cannot have."""
    check_type("unavailable", unavailable, Iterable, "a list of views, or a list for each case")
    if unavailable is None:
        return []
    if not isinstance(unavailable, Mapping | pd.Series):
        return [(np.arange(len(ids)), _as_list(unavailable))]
    cases: dict[tuple[Any, ...], list[Any]] = {}
    for case, names in unavailable.items():
        if case not in ids:
            raise ValueError(f"`unavailable` names {plain(case)!r}, which is not one of the cases.")
        cases.setdefault(tuple(_as_list(names)), []).append(case)
    return [(np.flatnonzero(ids.isin(own)), list(names)) for names, own in cases.items()]


def _as_list(names: Any) -> list[Any]:
    if pd.api.types.is_list_like(names):
        return list(names)
    return [] if pd.isna(names) else [names]
