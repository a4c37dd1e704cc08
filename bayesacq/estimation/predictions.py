"""A wave's predictions for the gaps of a column, and quadrature over them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesacq.data.columns import Column
from bayesacq.estimation.equation import Records, seen_values

MOMENTS = ("mean", "sd")
MAX_LEVELS = 6  # a number that takes no more values, such as a stage, is predicted as classes
MAX_COMPLETIONS = 256  # of one row
# Gauss and Hermite's three points, which match a normal's first five moments.
OFFSETS, OFFSET_CHANCES = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6


@dataclass(frozen=True, eq=False)
class Prediction:
    """For each row that the table then had: the chance of each of the `levels`, or two moments."""

    levels: tuple[Any, ...] | None  # in the user's terms; none at all if nothing was predicted
    parameters: np.ndarray  # (row, level or moment)
    gaps: np.ndarray  # the rows that then lacked the column

    @classmethod
    def read(cls, frame: pd.DataFrame, column: Column) -> "Prediction":
        names = tuple(frame.columns.tolist())
        levels = None if names == MOMENTS and not column.levels else names
        return cls(levels, frame.to_numpy(float), np.isnan(column.values))

    @classmethod
    def blank(cls, column: Column, gaps: np.ndarray) -> "Prediction":
        """The same for every row: even chances, or the column's mean and sd.

        A column without values is taken for 0 or 1.
        """
        known = column.values[~np.isnan(column.values)]
        levels = discrete_levels(column) or (None if known.size else (0.0, 1.0))
        each = np.full(len(levels), 1 / len(levels)) if levels else [known.mean(), known.std()]
        return cls(levels, np.tile(each, (len(gaps), 1)), gaps)

    def suited_to(self, column: Column) -> "Prediction":
        """Itself, or a blank one if it says nothing of the column as that is read today."""
        is_suited = not column.levels if self.levels is None else self.levels != ()
        if is_suited and not np.isnan(codes_of(column, self.levels or ())).any():
            return self
        return self.blank(column, self.gaps)

    def also_for(self, rows: np.ndarray) -> "Prediction":
        """The prediction as if the rows of this mask had lacked the column too."""
        return replace(self, gaps=self.gaps | rows)

    def doubted(self, share: float) -> "Prediction":
        """Move each row's chances, or its variance, this `share` of the way to their mean."""
        own = self.parameters
        if self.levels is not None:
            return replace(self, parameters=(1 - share) * own + share * own.mean(0))
        variance = (1 - share) * own[:, 1] ** 2 + share * (own[:, 1] ** 2).mean()
        return replace(self, parameters=np.column_stack([own[:, 0], np.sqrt(variance)]))

    def nodes(self, column: Column, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values and their chances, each (row, node). A cell that was known takes its value."""
        own = self.parameters[rows]
        if self.levels is None:
            values = own[:, :1] + own[:, 1:] * OFFSETS
            chances = np.broadcast_to(OFFSET_CHANCES, values.shape)
        else:
            values, chances = np.broadcast_to(codes_of(column, self.levels), own.shape), own
        told = column.values[rows, None]
        return np.where(self.gaps[rows, None] | np.isnan(told), values, told), chances


type Predictions = Mapping[Hashable, Prediction]


class Completions(NamedTuple):
    """Each row with every combination of its gaps' nodes, as if those were independent."""

    records: Records
    chances: np.ndarray  # (row, completion)

    @classmethod
    def of(
        cls, predictions: Predictions, columns: Sequence[Column], rows: np.ndarray
    ) -> "Completions":
        nodes = [predictions[column.name].nodes(column, rows) for column in columns]
        sizes = [values.shape[1] for values, _ in nodes]
        if prod(sizes) > MAX_COMPLETIONS:
            raise ValueError(
                f"The quantity has gaps in too many columns or categories: "
                f"{[c.name for c in columns]} can be filled in {prod(sizes):,} ways, and the "
                f"limit is {MAX_COMPLETIONS}."
            )
        picks = np.array(list(product(*map(range, sizes)))).T
        values = {c.name: own[0][:, at].ravel() for c, own, at in zip(columns, nodes, picks)}
        chances = np.prod([own[1][:, at] for own, at in zip(nodes, picks)], 0)
        return cls(Records(rows.repeat(prod(sizes)), values), chances)

    def mean(self, by_record: np.ndarray) -> np.ndarray:
        """The expectation over each row's completions, from (record, part) to (row, part)."""
        return np.einsum("rc,rcp->rp", self.chances, self.by_row(by_record))

    def by_row(self, by_record: np.ndarray) -> np.ndarray:
        return by_record.reshape(*self.chances.shape, by_record.shape[-1])


def discrete_levels(column: Column) -> tuple[Any, ...] | None:
    """Its categories, or the few whole numbers that it takes again and again."""
    seen, count = seen_values(column), np.count_nonzero(~np.isnan(column.values))
    if column.levels or not len(seen) or (seen % 1).any():
        return column.levels or None
    if np.isin(seen, (0, 1)).all():
        return 0.0, 1.0
    return tuple(seen.tolist()) if len(seen) <= min(MAX_LEVELS, count / 3) else None


def codes_of(column: Column, levels: Sequence[Any]) -> np.ndarray:
    """The `levels` as the numbers that the column stores; NaN for one that it cannot hold."""
    if column.levels:
        return np.array([column.find(level) for level in levels], float)
    return pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce").to_numpy(float)
