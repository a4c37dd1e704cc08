"""From a sheet's cells, which are mostly text, to a frame with row ids and column types."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from bayesacq.arguments import require
from bayesacq.data.cells import as_number, fold, is_gap, refuse_error
from bayesacq.data.plausibility import warn

_SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})


def warn_of_float_codes(name: str, cells: pd.Series) -> None:
    """Warn if all codes end in ".0": they may be versions, or integers saved as floats."""
    codes = [cell for cell in cells.dropna().unique() if not is_gap(cell)]
    if codes and all(isinstance(code, str) and re.fullmatch(r"\d+\.0", code) for code in codes):
        warn(
            f"Every code in {name!r} ends in .0, and is kept as written: {codes[0]!r}. If they "
            "are whole numbers, save them without the decimal."
        )


def with_ids(cells: pd.DataFrame, name: str, required: bool) -> pd.DataFrame:
    """The cells indexed by the column `name`, or numbered if it is absent and not `required`.

    Ids stay as written, unless all are plain whole numbers. A closing line of totals is refused.
    """
    named = required or name in cells
    for line, first in cells[name if name in cells else cells.columns[0]].tail(3).items():
        if fold(first).rstrip(":") in _SUMMARIES and (
            named or (cells.iloc[:, 0] == first).sum() == 1
        ):
            raise ValueError(f"Line {line} is a summary ({first!r}), not a row. Remove it.")
    if not named:
        return cells.reset_index(drop=True)
    require(name, cells.columns, "The setting `id`:", "a column")
    ids = cells.pop(name)
    for line, row in ids.items():
        refuse_error(name, row)
        if pd.isna(row):
            raise ValueError(f"Line {line} has no {name!r}. Give it one, or remove the line.")
    if len(cells) and cells.iloc[-1].isna().all():
        warn(f"The last row, {ids.iloc[-1]!r}, is empty. Is it a note?")
    if ids.dtype == object:
        whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", str(row)) for row in ids)
        ids = ids.map(int) if whole else ids.infer_objects()
    return cells.set_axis(pd.Index(ids, name=name))


def with_dtype(cells: pd.Series, classes: Sequence[Any] = ()) -> pd.Series:
    """The cells as numbers or booleans, if every one is. `Table` judges any other column."""
    if cells.dtype != object or any(isinstance(c, str) for c in classes):
        return cells
    if not all(map(pd.api.types.is_scalar, cells)):
        return cells
    distinct = [cell for cell in cells.dropna().unique() if not is_gap(cell)]
    if distinct and {fold(cell) for cell in distinct} <= {"true", "false"}:
        return cells.map({cell: fold(cell) == "true" for cell in distinct}).astype("boolean")
    numbers = {cell: as_number(cell) for cell in distinct}
    if None in numbers.values() or (distinct and pd.isna(list(numbers.values())).all()):
        return cells.where(cells.isin(distinct), None)
    return cells.map(numbers).astype(float)
