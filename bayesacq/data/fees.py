"""Fees that several purchases share, and that are paid once."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesacq.data.prices import column_masks
from bayesacq.data.table import Cell, Table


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
    def of(cls, table: Table, owed: Collection[Cell] = (), set_up: Collection[Any] = ()) -> Self:
        """The fees due in `table`. The `owed` cells and the `set_up` sources are paid for."""
        due = np.zeros((len(table.ids), len(table.fees)))
        for at, (name, columns) in enumerate(table.fees.items()):
            due[:, at] = np.nan_to_num(table.row_prices(name)) * table.gaps(columns).all(1)
            due[table.locate(row for row, column in owed if column in columns), at] = 0
        sources = {table.label, *table.annotators}.difference(set_up)
        setups = {item: price for item, price in table.setup_prices.items() if item in sources}
        return cls(column_masks(table.features, table.fees.values()), due, setups)

    def for_gaps(self, rows: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The fees incurred in each of these rows by buying its `gaps` (row, column)."""
        return (self.due[rows] * (gaps @ self.covers.T)).sum(1)

    def after(self, rows: np.ndarray, gaps: np.ndarray, source: Any = None) -> Self:
        """The fees still due once these gaps, and any label from `source`, are bought."""
        due = self.due.copy()
        due[rows] *= ~(gaps @ self.covers.T)
        setups = {item: price for item, price in self.setups.items() if item != source}
        return replace(self, due=due, setups=setups)
