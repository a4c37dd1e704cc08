"""A table that takes many small changes without being copied for each."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.data.columns import Column
from bayesacq.data.table import Cell, Table
from bayesacq.models.declared import lacks_label_scale

# The share by which a column may grow before the reference table is renewed. Growth is then
# geometric, so n values cause O(log n) renewals.
REFERENCE_GROWTH = 0.25
# Labels may grow further, since the models' weights follow each one: on six tables, predictions
# are no worse after half as many more than after a quarter.
LABEL_GROWTH = 0.5
MIN_NEW_LABELS = 3  # so that the first few labels do not each start everything anew
_ANY_LABEL = object()


@dataclass
class _Coverage:
    """How far a column may fill up before what was learned from the reference table is stale."""

    room: float  # for further values
    values: set[Any] | None  # the only ones it may take; None for any number

    @classmethod
    def of(cls, now: Column, then: Column) -> "_Coverage":
        """For a feature, as it is `now` and as it was `then`, in the reference table."""
        seen = np.flatnonzero(~np.isnan(then.values))
        room = (1 + REFERENCE_GROWTH) * len(seen) - np.count_nonzero(~np.isnan(now.values))
        first = seen[np.unique(then.values[seen], return_index=True)[1]]
        is_discrete = then.levels or len(first) < 3
        return cls(room, {then.value(at) for at in first} if is_discrete else None)

    @classmethod
    def of_labels(cls, now: Table, then: Table) -> "_Coverage":
        """For labels and annotators' answers together. No room while numbers lack a scale."""
        if lacks_label_scale(then):
            return cls(0, None)
        said, before = ((~t.gaps([t.label, *t.annotators])).sum() for t in (now, then))
        growth = REFERENCE_GROWTH if now.learned else LABEL_GROWTH
        return cls(before + max(growth * before, MIN_NEW_LABELS) - said, None)

    @classmethod
    def of_true_labels(cls, now: Table, then: Table) -> "_Coverage":
        """For true labels beside learned annotators, since a few can overturn many answers."""
        known, before = ((~t.gaps([t.label])).sum() for t in (now, then))
        return cls(before + max(REFERENCE_GROWTH * before, 1) - known, None)

    def take(self, value: Any) -> bool:
        """Count one more value, and say whether it is still covered."""
        self.room -= 1
        return self.room >= 0 and (self.values is None or value in self.values)


class DraftTable:
    """Filled gaps are noted, and written into the table only when it is needed whole.

    The reference table moves up to the table when rows are added, a value is corrected, a column
    has grown by a quarter or the labels by half, or a discrete column shows a new value. Beside
    learned annotators, the answers and the true labels may each grow by a quarter. No other change
    can alter how a column is read, so writing the others late changes nothing.
    """

    def __init__(self, table: Table, reference: Table) -> None:
        self._table, self.reference = table, reference
        self._features = frozenset(table.features)
        self._unwritten: dict[Cell, Any] = {}
        self._coverage: dict[Hashable, _Coverage] = {}

    def whole(self) -> Table:
        if self._unwritten:
            self._table, self._unwritten = self._table.with_cells(self._unwritten), {}
        return self._table

    def is_gap(self, cell: Cell) -> bool:
        row, column = cell
        is_written = self._table.value(self._position(row), column) is not None
        return not (is_written or cell in self._unwritten)

    def is_undecided(self, row: Hashable) -> bool:
        """Whether the row is a target that has no label."""
        return self._table.is_target[self._position(row)] and self.is_gap((row, self._table.label))

    def is_labelled(self, row: Hashable) -> bool:
        """Whether anyone has said anything of its label."""
        return not all(
            self.is_gap((row, by)) for by in (self._table.label, *self._table.annotators)
        )

    def last_labels(self, count: int) -> tuple[Cell, ...]:
        """The cells that hold a label, in the last so many rows."""
        cells = ((row, self._table.label) for row in self._table.ids[::-1][:count])
        return tuple(cell for cell in cells if not self.is_gap(cell))

    def fill(self, cells: Mapping[Cell, Any]) -> None:
        """`cells` are gaps, with their values as the table reads them."""
        self._unwritten.update(cells)
        taken = (c.take(value) for (_, name), value in cells.items() for c in self._covering(name))
        if not all(taken):
            self._start_from(self.whole())

    def correct(self, cells: Mapping[Cell, Any]) -> None:
        self._start_from(self.whole().with_cells(cells))

    def add_rows(self, rows: pd.DataFrame, targets: list[Any] | None) -> None:
        self._start_from(self.whole().with_rows(rows, targets))

    def set_prices(self, prices: Mapping[Any, Any], setup_prices: Mapping[Any, float]) -> None:
        self._table = self._table.with_prices(prices, setup_prices)

    def drop_targets(self, rows: Iterable[Hashable]) -> None:
        self._table = self._table.without_targets(rows)

    def _start_from(self, table: Table) -> None:
        self._table, self.reference, self._coverage = table, table, {}

    def _covering(self, name: Hashable) -> list[_Coverage]:
        """The limits that a new value in this column counts against."""
        now, then = self._table, self.reference
        if (key := name if name in self._features else _ANY_LABEL) not in self._coverage:
            self._coverage[key] = (
                _Coverage.of(now.columns[name], then.columns[name])
                if name in self._features
                else _Coverage.of_labels(now, then)
            )
        if name != now.label or not now.learned:
            return [self._coverage[key]]
        if name not in self._coverage:
            self._coverage[name] = _Coverage.of_true_labels(now, then)
        return [self._coverage[key], self._coverage[name]]

    def _position(self, row: Hashable) -> int:
        return self._table.ids.get_loc(row)
