"""The columns that a formula reads, in the user's units."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesacq.arguments import plain
from bayesacq.data.cells import as_number
from bayesacq.data.columns import read_column
from bayesacq.data.encoding import Encoder
from bayesacq.data.spelling import find_groups, group_positions
from bayesacq.data.table import Table


class Points(NamedTuple):
    """Rows, each with the same number of completions of its features."""

    x: np.ndarray  # (row, point, feature), encoded
    covariates: pd.DataFrame  # (row, column)
    within_range: bool = False  # whether numbers are moved into the range that was seen

    @property
    def size(self) -> int:
        return self.x.shape[0] * self.x.shape[1]


class Variable(ABC):
    """A column that the formula reads. Its values are numbers, or positions among its `levels`.

    `known` are the distinct values in the table. `filled` is the column with stand-ins in its gaps,
    from which `formulae` learns knots, scales and contrasts.
    """

    features: np.ndarray  # that encode it; none if it is in no view
    levels: tuple[Any, ...] | None

    def __init__(self, name: Hashable, values: np.ndarray) -> None:
        self.name, self.is_gap = name, np.isnan(values)
        self.known, self.filled = np.unique(values[~self.is_gap]), _filled(values)

    @property
    def is_in_view(self) -> bool:
        return bool(len(self.features))

    @abstractmethod
    def read(self, points: Points) -> np.ndarray:
        """The value at each point; NaN for a gap or an unknown category."""

    def values(self, points: Points) -> np.ndarray:
        """`read`, with an error for a NaN, and clipped if the points are `within_range`."""
        if np.isnan(values := self.read(points)).any():
            row = plain(points.covariates.index[np.isnan(values).argmax() // points.x.shape[1]])
            raise ValueError(
                f"The formula reads column {self.name!r}, which is empty or new in row {row!r}. "
                "Only columns in a view, and those that name groups, may have gaps."
            )
        return values.clip(self.known[0], self.known[-1]) if points.within_range else values

    def look_up(self, points: Points, by_known: np.ndarray) -> np.ndarray:
        """Rows of `by_known` (known value, column), interpolated for a value between two."""
        place = np.interp(self.values(points), self.known, np.arange(len(self.known)))
        below, share = np.divmod(place[:, None], 1)
        low, high = (by_known.take(below[:, 0].astype(int) + at, 0, mode="clip") for at in (0, 1))
        return low + share * (high - low)

    def groups(self, points: Points) -> np.ndarray:
        """Each point's position among the `known` values, or −1."""
        return pd.Index(self.known).get_indexer(self.read(points))

    def cells(self, values: np.ndarray) -> np.ndarray | pd.Categorical:
        """These values as a column of a data frame: numbers, or ordered categories."""
        if self.levels is None:
            return values
        return pd.Categorical.from_codes(values.astype(int), list(self.levels), ordered=True)

    @property
    def group_names(self) -> list[Any]:
        named = self.known.tolist() if self.levels is None else self.levels
        return [int(name) if type(name) is float and name.is_integer() else name for name in named]


class Number(Variable):
    levels = None

    def __init__(self, name: Hashable, table: Table, encoder: Encoder) -> None:
        self.features, self._encoder = encoder.positions(name), encoder
        cells = encoder.encode_column(name, table.columns[name].values)
        super().__init__(name, encoder.exact_values(name, cells[:, 0]))

    def read(self, points: Points) -> np.ndarray:
        return self._encoder.exact_values(self.name, points.x[..., self.features[0]].ravel())


class Category(Variable):
    def __init__(self, name: Hashable, table: Table, encoder: Encoder) -> None:
        column, seen = table.columns[name], encoder.levels(name) or ()
        self.features = encoder.positions(name)
        self.levels = tuple(level for level in column.in_order if level in seen)
        corners = encoder.encode_column(name, self.levels)
        self._to_shares = np.linalg.pinv(np.column_stack([corners, np.ones(len(corners))]))
        codes = pd.Index(self.levels, object).get_indexer(column.to_array().astype(object))
        super().__init__(name, np.where(codes < 0, np.nan, codes))

    def read(self, points: Points) -> np.ndarray:
        shares = self._shares(points)
        return np.where(np.isnan(shares[:, 0]), np.nan, shares.argmax(1))

    def look_up(self, points: Points, by_known: np.ndarray) -> np.ndarray:
        """Linear in the features, so that the mixture's moments are those of the result."""
        return self._shares(points) @ by_known

    def _shares(self, points: Points) -> np.ndarray:
        x = points.x[..., self.features].reshape(points.size, len(self.features))
        return x @ self._to_shares[:-1] + self._to_shares[-1]


class Covariate(Variable):
    """A column in no view. It holds numbers if a feature would, unless it only names groups."""

    features = np.empty(0, int)

    def __init__(self, name: Hashable, table: Table, names_groups: bool) -> None:
        cells, self.levels = table.covariates[name], None
        is_numbers = pd.api.types.is_numeric_dtype(cells)
        if not (is_numbers or names_groups or cells.dtype.kind in "mM"):
            is_numbers = read_column(name, cells).levels is None
        if not is_numbers:
            groups = find_groups(cells)
            used = np.unique(group_positions(groups, cells))
            self.levels = tuple(groups[at] for at in used[used >= 0])
        super().__init__(name, self._as_values(cells))

    def read(self, points: Points) -> np.ndarray:
        return self._as_values(points.covariates[self.name]).repeat(points.x.shape[1])

    def _as_values(self, cells: pd.Series) -> np.ndarray:
        if self.levels is None:
            if pd.api.types.is_numeric_dtype(cells):
                return cells.to_numpy(float, na_value=np.nan)
            return np.array([as_number(cell) for cell in cells], float)
        codes = group_positions(self.levels, cells)
        return np.where(codes < 0, np.nan, codes)


def variable(name: Hashable, table: Table, encoder: Encoder, names_groups: bool) -> Variable:
    if name not in table.features:
        return Covariate(name, table, names_groups)
    return (Category if encoder.levels(name) else Number)(name, table, encoder)


def _filled(values: np.ndarray) -> np.ndarray:
    """The values, with evenly spaced quantiles of the seen ones in the gaps.

    So the column keeps the distribution of its seen cells. The quantiles are shuffled, so
    that they do not follow the order of the rows.
    """
    is_gap, filled = np.isnan(values), values.copy()
    seen, count = np.sort(values[~is_gap]), is_gap.sum()
    levels = (np.random.default_rng(0).permutation(count) + 0.5) / count
    filled[is_gap] = seen[(levels * len(seen)).astype(int)] if len(seen) else 0
    return filled
