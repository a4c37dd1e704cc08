"""The one path by which cells reach a table that exists: told, added, or predicted from.

A cell goes through three steps. `as_meant` applies the column's `Notation`. `read_cells` also
brings it to the column's spelling, and a journal keeps that result. `for_storage` checks it against
the outcome as it is written, also when a journal is replayed.
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesacq.arguments import require
from bayesacq.data.annotators import UNSURE, says_unsure
from bayesacq.data.censoring import Censoring, parted
from bayesacq.data.columns import Column
from bayesacq.data.covariates import read_covariates
from bayesacq.data.labels import check_classes, is_numeric, read_measurements
from bayesacq.data.notation import Notation, notation_of
from bayesacq.data.spelling import spell_features, spell_labels

type Cell = tuple[Hashable, Hashable]  # a row's id, and a column or an annotator


def by_column(cells: Mapping[Cell, Any]) -> dict[Any, pd.Series]:
    """The cells as one Series for each column, indexed by row id."""
    grouped: dict[Any, dict[Any, Any]] = {}
    for (row, name), value in cells.items():
        grouped.setdefault(name, {})[row] = value
    return {
        name: pd.Series(
            list(own.values()), pd.Index(list(own), object, tupleize_cols=False), object
        )
        for name, own in grouped.items()
    }


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads cells as one table's own were read. The fields are those of that `Table`."""

    label: Hashable
    outcome: Any
    columns: Mapping[Any, Column]
    covariates: pd.DataFrame
    annotators: Collection[Any]
    notations: Mapping[Any, Notation]
    censoring: Censoring | None

    def notation(self, name: Hashable) -> Notation:
        return notation_of(name, self.notations, self.label, self.annotators)

    def as_meant(
        self, name: Hashable, cells: pd.Series, notation: Notation | None = None
    ) -> pd.Series:
        """A column's cells, with its missing codes, substitutes and decimal mark applied."""
        notation = notation or self.notation(name)
        if self._is_censored(name):
            return notation.read_bounds(name, cells)
        if (column := self.columns.get(name)) is None:
            return notation.read_unused(name, cells)
        return notation.read(name, cells, column.levels or (), column.verbatim)

    def read_cells(
        self, name: Hashable, cells: pd.Series, notation: Notation | None = None
    ) -> pd.Series:
        """A column's cells `as_meant`, and spelt as the column spells its categories."""
        cells = self.as_meant(name, cells, notation)
        if (column := self.columns.get(name)) is None:
            return cells
        if name in self.annotators and (unsure := says_unsure(cells, column.levels or ())).any():
            others = spell_labels(column, cells.astype(object).mask(unsure), self.outcome)
            return others.astype(object).mask(unsure, UNSURE)
        if self._holds_labels(name):
            return spell_labels(column, cells, self.outcome)
        return spell_features(column, cells)

    def read_rows(self, df: pd.DataFrame) -> pd.DataFrame:
        """`read_cells` for each modelled column of a frame, with any status joined to its label."""
        read = df.copy()
        for name, cells in df.items():
            if name in self.columns:
                read[name] = self.read_cells(name, cells)
        if self.censoring:
            return with_joined_labels(read, self.label, self.censoring, self.notations)
        return read

    def read_told(
        self, cells: Mapping[Cell, Any], label_of: Callable[[Hashable], Any]
    ) -> dict[Cell, Any]:
        """`read_cells` for cells by (row, column), with any status joined to its label.

        `label_of(row)` gives the label that the table holds, for a status that arrives alone.
        """
        names = [*self.columns, self.censoring.column] if self.censoring else self.columns
        read: dict[Cell, Any] = {}
        for name, told in by_column(cells).items():
            require(name, names, "Column", "the label or a feature")
            read |= {(row, name): value for row, value in self.read_cells(name, told).items()}
        read = {cell: read[cell] for cell in cells}  # in the order given
        return self.censoring.joined_cells(self.label, read, label_of) if self.censoring else read

    def read_features(self, df: pd.DataFrame) -> dict[Any, Column]:
        """The feature columns of rows that are not in the table."""
        features = {}
        for name, column in self.columns.items():
            if self._holds_labels(name):
                continue
            if name not in df:
                raise ValueError(f"The new rows lack column {name!r}. It may be all gaps.")
            features[name] = column.without_rows().holding(self.read_cells(name, df[name]))
        return features

    def read_covariates(self, df: pd.DataFrame) -> pd.DataFrame:
        """The covariates of rows that are not in the table. One that `df` lacks is all gaps."""
        return read_covariates(df.reindex(columns=self.covariates.columns), self.notations)

    def for_storage(self, name: Hashable, cells: pd.Series) -> tuple[pd.Series, tuple[Any, ...]]:
        """Cells for `Column.with_cells`, and the rows whose answer is "unsure" and stays a gap.

        A label that the outcome does not allow is refused.
        """
        require(name, self.columns, "Column", "the label or a feature")
        if self._is_censored(name):  # no notation: a bound is stored as text, with a decimal point
            read_measurements(name, parted(cells)[0], self.outcome)
            return cells, ()
        cells, unsure = self.as_meant(name, cells), ()
        if not self._holds_labels(name):
            return cells, ()
        classes = self.columns[name].levels or ()
        if name in self.annotators and (is_unsure := says_unsure(cells, classes)).any():
            cells, unsure = cells.mask(is_unsure), tuple(cells.index[is_unsure])
        if is_numeric(self.outcome):
            return pd.Series(read_measurements(name, cells, self.outcome), cells.index), unsure
        check_classes(name, cells, classes)
        return cells, unsure

    def _holds_labels(self, name: Hashable) -> bool:
        return name == self.label or name in self.annotators

    def _is_censored(self, name: Hashable) -> bool:
        return self.censoring is not None and name == self.label


def with_joined_labels(
    df: pd.DataFrame, label: Hashable, censoring: Censoring, notations: Mapping[Any, Notation]
) -> pd.DataFrame:
    """`df` without its column of statuses, and with each censored label written as ">4500"."""
    joined = df.drop(columns=(name := censoring.column), errors="ignore")
    if label in df:
        cells = notations.get(label, Notation()).read_bounds(label, df[label])
        notation = notations.get(name, Notation())
        statuses = notation.read_unused(name, df[name]) if name in df else None
        strict = censoring.needs_statuses(cells, statuses)
        joined[label] = censoring.joined(label, cells, statuses, strict)
    return joined
