"""The mean of a column, or the share of a class."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type
from bayesacq.data.columns import Column
from bayesacq.data.table import Table
from bayesacq.estimation.equation import (
    Equation,
    Quantity,
    Records,
    Terms,
    as_numbers,
    counted_class,
    ranks,
    seen_values,
)

MAX_PARTS = 100


@dataclass(frozen=True)
class Mean(Quantity):
    """The mean of a column over all rows of the table.

    Of two classes it is the share of the second, and of more the share of each. Their order is
    that of the table's `classes` or of a `pd.Categorical`, and otherwise the alphabet's.

    Parameters
    ----------
    column : str
    by : str, optional
        A column of groups, each of which gets its own mean.

    Examples
    --------
    >>> ba.Mean("diagnosis").title
    'the mean of diagnosis'
    """

    column: Hashable
    by: Hashable | None = None

    def __post_init__(self) -> None:
        for name in ("column", "by"):
            check_type(name, getattr(self, name), Hashable, "the name of one column")

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return tuple(dict.fromkeys([self.column, *([] if self.by is None else [self.by])]))

    @property
    def title(self) -> str:
        return f"the mean of {self.column}" + f" by {self.by}" * (self.by is not None)

    def equation(self, table: Table) -> Equation:
        columns = self.read(table)
        return _Means(columns[self.column], None if self.by is None else columns[self.by])


class _Means(Equation):
    """Weighted means by group. `Terms.x` is the group, and `y` (record, class) is averaged."""

    def __init__(self, column: Column, by: Column | None) -> None:
        self.column, self.by = column, by
        classes = column.in_order if len(column.levels or ()) > 2 else None
        self.classes = np.arange(len(classes)) if classes else None
        self.groups = np.zeros(1) if by is None or not len(seen_values(by)) else seen_values(by)
        axes = {} if by is None else {by.name: by.in_order or _whole(self.groups)}
        axes |= {column.name: classes} if classes else {}
        if (count := np.prod([len(own) for own in axes.values()])) > MAX_PARTS:
            raise ValueError(
                f"That would be {count:,} means, and the limit is {MAX_PARTS}. Use fewer groups "
                f"or classes in {' and '.join(map(repr, axes))}."
            )
        self.parts = pd.Index([None])
        if axes:
            parts = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
            self.parts = parts if len(axes) > 1 else parts.get_level_values(0)
        self.subject = f"mean of {column.name}"
        if column.levels:
            self.bounds, counted = (0.0, 1.0), "each" if classes else counted_class(column)
            self.subject = f"share of {column.name} = {counted}"

    def terms(self, records: Records) -> Terms:
        y, named = records.of(self.column)[:, None], np.zeros(len(records.rows))
        if self.by is not None:
            named = ranks(self.by, records.of(self.by)) if self.by.levels else records.of(self.by)
        group = np.searchsorted(self.groups, named).clip(max=len(self.groups) - 1)
        if self.classes is None:
            y = as_numbers(self.column, y)
        else:
            y = 1.0 * (ranks(self.column, y) == self.classes)
        return Terms(group, y, self.groups[group] == named)

    def solve(self, terms: Terms, weights: np.ndarray) -> np.ndarray:
        return self._means(terms, weights)[0].ravel()

    def influence(self, terms: Terms, weights: np.ndarray) -> np.ndarray:
        means, sizes = self._means(terms, weights)
        influence = np.zeros((len(terms.x), *means.shape))
        own = (terms.y - means[terms.x]) / sizes[terms.x, None]
        influence[np.arange(len(own)), terms.x] = own * terms.is_defined[:, None]
        return influence.reshape(len(own), means.size)

    def _means(self, terms: Terms, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means (group, class), and each group's total weight; NaN unless that is positive."""
        weights, count = weights * terms.is_defined, len(self.groups)
        sizes = np.bincount(terms.x, weights, count)
        sizes = np.where(sizes > 0, sizes, np.nan)
        sums = np.column_stack([np.bincount(terms.x, weights * y, count) for y in terms.y.T])
        return sums / sizes[:, None], sizes


def _whole(values: np.ndarray) -> list[float]:
    return [int(value) if value.is_integer() else value for value in values.tolist()]
