"""The seam for quantities: each is the root of a sum over the table's rows."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesacq.arguments import require
from bayesacq.data.columns import Column
from bayesacq.data.table import Table


class Records(NamedTuple):
    """Rows of the table, which may repeat, with values for the columns that have gaps."""

    rows: np.ndarray  # positions
    values: Mapping[Hashable, np.ndarray]  # as a `Column` holds them

    @classmethod
    def joined(cls, *parts: "Records") -> "Records":
        values = {c: np.concatenate([p.values[c] for p in parts]) for c in parts[0].values}
        return cls(np.concatenate([p.rows for p in parts]), values)

    def of(self, column: Column) -> np.ndarray:
        return self.values[column.name] if column.name in self.values else column.values[self.rows]


class Terms(NamedTuple):
    """What each record puts into an equation: its regressors or group `x`, and its response."""

    x: np.ndarray
    y: np.ndarray
    is_defined: np.ndarray  # a predicted value may not be, as under a logarithm; it counts nothing

    def part(self, at: slice) -> "Terms":
        return Terms(self.x[at], self.y[at], self.is_defined[at])


class Equation(ABC):
    """A quantity on one table. It may have several parts, such as a mean for each group."""

    parts: pd.Index
    subject: str  # what it is of, with the class that counts and the category that is compared
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @abstractmethod
    def terms(self, records: Records) -> Terms:
        """What `solve` and `influence` need of the records, whatever their weights."""

    @abstractmethod
    def solve(self, terms: Terms, weights: np.ndarray) -> np.ndarray:
        """The value of each part under weights of either sign; NaN where there is none."""

    @abstractmethod
    def influence(self, terms: Terms, weights: np.ndarray) -> np.ndarray:
        """The slope of each part in each record's weight: (record, part)."""


class Quantity(ABC):
    """A number that the table would give with every gap filled."""

    @property
    @abstractmethod
    def columns(self) -> tuple[Hashable, ...]: ...

    @property
    @abstractmethod
    def title(self) -> str:
        """In words, such as "the mean of age"."""

    @abstractmethod
    def equation(self, table: Table) -> Equation: ...

    def lacking(self, table: Table) -> tuple[Hashable, ...]:
        """Its columns that have gaps, the label last."""
        names = [c.name for c in self.read(table).values() if np.isnan(c.values).any()]
        return tuple(sorted(names, key=lambda name: name == table.label))

    def read(self, table: Table) -> dict[Hashable, Column]:
        """Its `columns` in the table, by name. They may be in no view, if they have no gaps."""
        return {name: _column(table, name) for name in self.columns}


def _column(table: Table, name: Any) -> Column:
    if table.censoring and name in table.label_columns:
        raise ValueError(
            f"A quantity cannot be of {name!r}: censored labels would leave it unknown, however "
            "many were bought. `predict(above=)` gives the model's chances."
        )
    require(name, [table.label, *table.features, *table.covariates], "Column", "in the table")
    if name in table.columns:
        return table.columns[name]
    cells = table.covariates[name]
    if cells.isna().any():
        raise ValueError(
            f"Column {name!r} has gaps and is in no view, so nothing can say what they hold. Put "
            "it in a view, or fill them."
        )
    if pd.api.types.is_numeric_dtype(cells):
        return Column(name, cells.to_numpy(float))
    codes, levels = pd.factorize(cells, sort=True)
    return Column(name, codes.astype(float), tuple(levels), verbatim=True)


def seen_values(column: Column) -> np.ndarray:
    """The distinct values, or the positions of all levels."""
    if column.levels:
        return np.arange(len(column.levels), dtype=float)
    return np.unique(column.values[~np.isnan(column.values)])


def is_share(column: Column) -> bool:
    """Whether its values say yes or no."""
    seen = seen_values(column)
    return bool(len(seen)) and bool(np.isin(seen, (0, 1)).all())


def ranks(column: Column, values: np.ndarray) -> np.ndarray:
    """Turn positions in the column's `levels` into positions in its `in_order`."""
    places = np.array([column.in_order.index(level) for level in column.levels or ()])
    return places[values.astype(int).clip(max=len(places) - 1)]


def counted_class(column: Column) -> Any:
    """The class that a share counts, in a column of at most two: the last in order."""
    return True if column.in_order == (False,) else column.in_order[-1]


def as_numbers(column: Column, values: np.ndarray) -> np.ndarray:
    """Numbers as they are, and of two classes 1 for the one that counts."""
    if not column.levels:
        return values
    return 1.0 * (values == column.find(counted_class(column)))
