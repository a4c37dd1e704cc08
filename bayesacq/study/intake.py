"""What the user tells, checked against the purchase and the table before anything changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import plain
from bayesacq.data.annotators import says_unsure
from bayesacq.data.cells import as_number, refuse_error
from bayesacq.data.censoring import parted
from bayesacq.data.columns import Column
from bayesacq.data.frames import as_frame
from bayesacq.data.new_rows import nearest
from bayesacq.data.plausibility import look_like_quantities, warn, warn_if_far
from bayesacq.data.purchases import Purchase, cells_of
from bayesacq.data.reader import by_column
from bayesacq.data.structure import check_frame
from bayesacq.data.table import Cell, Table


def row_cells(row: Any, values: Any) -> dict[Cell, Any]:
    if not isinstance(values, Mapping | pd.Series):
        raise ValueError(f"The values must be a mapping from column to value, not {values!r}.")
    return {(row, column): cell for column, cell in values.items()}


def named_rows(table: Table, rows: Any) -> list[Any]:
    """One id or several as a list, without repeats, spelt as the table's are."""
    is_one = not pd.api.types.is_list_like(rows) or (isinstance(rows, tuple) and rows in table.ids)
    return table.ids[table.locate([rows] if is_one else rows)].unique().tolist()


def purchased_cells(
    table: Table, purchase: Purchase, values: Any, pending: bool
) -> dict[Cell, Any]:
    """The gaps of the purchase that `values` fill; none if all were told before.

    A value outside the purchase is refused, as is a pending purchase that gets none.
    """
    told, own = _as_cells(table, purchase, values), set(cells_of(purchase))
    if pending and told.keys() == own and (classes := _plain_classes(table, told)):
        return classes
    cells = unseen_cells(table, told)
    for row, column in cells:
        if (row, column) not in own:
            raise ValueError(
                f"Column {column!r} of row {row!r} is not part of {purchase}. Use `record` for "
                "values that arrived unasked."
            )
    if not cells and (pending or own.isdisjoint(_without_gaps(table, told))):
        raise ValueError(
            f"No value was given for the gaps in {list(purchase.columns)} of {purchase}. If it "
            "cannot be had, use `decline`."
        )
    _warn_of_slips(table, cells)
    return cells


def _plain_classes(table: Table, cells: Mapping[Cell, Any]) -> dict[Cell, Any] | None:
    """The cells, if all are labels spelt exactly as the table's classes, or else None.

    Such cells can skip the table's reader, which takes most of the time of a `tell`.
    """
    classes = {(type(own), own) for own in table.classes}
    told = {cell: plain(value) for cell, value in cells.items()}
    is_plain = all(
        name == table.label and isinstance(value, int | str) and (type(value), value) in classes
        for (_, name), value in told.items()
    )
    return told if is_plain and table.label not in table.notations else None


def _without_gaps(table: Table, cells: Mapping[Cell, Any]) -> dict[Cell, Any]:
    """The cells that are not gaps, as the table reads them."""
    read = table.read_told(cells)
    return {cell: v for cell, v in read.items() if not table.columns[cell[1]].reads_as_gap(v)}


def _warn_of_slips(table: Table, cells: Mapping[Cell, Any]) -> None:
    """Warn of far numbers and new categories among `cells`, which the table has read already."""
    for name, told in by_column(cells).items():
        column = table.columns[name]
        told = told[~says_unsure(told, table.classes)] if name in table.annotators else told
        told = parted(told)[0].map(as_number) if table.censoring and name == table.label else told
        texts = [value for value in told if isinstance(value, str) and column.find(value) is None]
        for text in texts:
            refuse_error(name, text)
        if column.levels is None and not texts:
            numbers = pd.to_numeric(told, errors="coerce").to_numpy(float)
            warn_if_far(column, told.index.tolist(), numbers)
        elif not column.levels and not column.verbatim and look_like_quantities(texts):
            warn(
                f"{texts[0]!r} makes {name!r} a column of categories. If it is a quantity, "
                "`correct` it to None, and then give a plain number."
            )
        elif column.levels:
            _warn_of_new_categories(column, told.dropna())


def _warn_of_new_categories(column: Column, told: pd.Series) -> None:
    for row, value in told.drop_duplicates().items():
        if column.find(value) is None:
            near = nearest(value, column.levels or ())
            slip = "a slip" if near is None else f"a slip for {near!r}"
            warn(
                f"{value!r} in row {plain(row)!r} is a new category of {column.name!r}. If it is "
                f"{slip}, mend it with `Study.correct`."
            )


def _as_cells(table: Table, purchase: Purchase, values: Any) -> dict[Cell, Any]:
    """A label, values by column, or a frame by row, as cells."""
    rows, columns = purchase.rows, purchase.columns[: 1 if purchase.kind == "label" else None]
    if isinstance(values, pd.DataFrame):
        if values.index.has_duplicates or values.columns.has_duplicates:
            raise ValueError("The values name a row or a column twice.")
        cells = {(row, column): cell for column in values for row, cell in values[column].items()}
    elif isinstance(values, Mapping | pd.Series):
        by_row = len(columns) == 1 and columns[0] not in values and set(values.keys()) <= set(rows)
        if by_row:
            cells = {(row, columns[0]): cell for row, cell in values.items()}
        elif len(rows) == 1:
            cells = row_cells(rows[0], values)
        else:
            raise ValueError(f"{purchase} needs a DataFrame with a row for each of its rows.")
    elif np.ndim(values) == 0 and len(rows) == len(columns) == 1:
        cells = {(rows[0], columns[0]): values}
    else:
        raise ValueError(f"{purchase} needs values by column name, for {list(columns)}.")
    if purchase.kind == "label":
        cells = {(r, purchase.item if c == table.label else c): v for (r, c), v in cells.items()}
    return cells


def sort_cells(table: Table, cells: Mapping[Cell, Any]) -> tuple[dict[Cell, Any], dict[Cell, Any]]:
    """The cells that fill a gap and those that differ from the table, as the table reads them."""
    new, differing = _compare(table, table.read_told(cells))
    _warn_of_slips(table, new | differing)
    return new, differing


def _compare(table: Table, cells: Mapping[Cell, Any]) -> tuple[dict[Cell, Any], dict[Cell, Any]]:
    """Split cells that are read already into those that fill a gap and those that differ."""
    after = table.with_cells(cells)
    new, differing = {}, {}
    for (_, column), at in zip(cells, table.locate(row for row, _ in cells)):
        was, now = table.value(at, column), after.value(at, column)
        cell = plain(table.ids[at]), column
        if was is None and now is not None:
            new[cell] = now
        # Spreadsheets keep 15 digits.
        elif was != now and not (
            type(was) is type(now) is float and np.isclose(was, now, 1e-14, 0)
        ):
            differing[cell] = now
    return new, differing


def new_cells(table: Table, cells: Mapping[Cell, Any]) -> dict[Cell, Any]:
    """The `unseen_cells`, with a warning for any that looks like a slip."""
    new = unseen_cells(table, cells)
    _warn_of_slips(table, new)
    return new


def check_rows(table: Table, given: Any) -> tuple[pd.DataFrame, Table]:
    """Rows to add, as the table reads them, and the table with them. A likely slip is warned of.

    Rows of a frame that has no index continue the table's row numbers.
    """
    df, count = as_frame(given, "New rows", table.ids.name), len(table.ids)
    is_numbered = table.ids.equals(pd.RangeIndex(count)) and df.index.name is None
    if is_numbered and not isinstance(given, pd.DataFrame):
        df = df.set_axis(pd.RangeIndex(count, count + len(df)))
    check_frame(df)
    after = table.with_rows(df := table.read_rows(df))
    added = list(enumerate(df.index, len(table.ids)))
    modelled = [after.columns[name] for name in df.columns if name in table.columns]
    _warn_of_slips(table, {(row, c.name): c.value(at) for c in modelled for at, row in added})
    return df, after


def unseen_cells(table: Table, cells: Mapping[Cell, Any]) -> dict[Cell, Any]:
    """The cells that fill a gap. Empty ones are passed over; a conflict is refused."""
    new, differing = _compare(table, _without_gaps(table, cells))
    for (row, column), value in differing.items():
        was = table.value(table.locate([row])[0], column)
        raise ValueError(
            f"Row {row!r} already has {column!r} = {was!r}, which conflicts with {value!r}. "
            "If the old value was wrong, use `correct`."
        )
    return new
