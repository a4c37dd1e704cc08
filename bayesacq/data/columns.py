"""One column as users write it, read as numbers or as categories."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import plain
from bayesacq.data import limits
from bayesacq.data.cells import (
    NUMERIC_GAP_WORDS,
    SPREADSHEET_ERROR,
    as_code,
    as_number,
    category_key,
    count_cells,
    distinct_cells,
    find_level,
    fold,
    is_gap,
    refuse_error,
    sort_levels,
)

TRANSFORMS = ("linear", "log")
# A column that mixes words and numbers holds categories only if it has at most this many different
# values, and over this many words for each number. Otherwise its words are refused as slips.
_MOST_MIXED_VALUES, _WORDS_PER_NUMBER = 12, 3


@dataclass(frozen=True, eq=False)
class Column:
    """A table's column. `values` (row,) are numbers, or positions in `levels`; NaN is a gap."""

    name: Hashable
    values: np.ndarray
    levels: tuple[Any, ...] | None = None
    transform: str | None = None  # one of TRANSFORMS, in place of the default encoding
    verbatim: bool = False  # its categories are codes, so `250.1` and `250.10` are two
    ordered: bool = False
    later_levels: int = 0  # how many of the last `levels` came with values that were told

    @property
    def width(self) -> int:
        """How many encoded features the column becomes."""
        return len(self.levels) if self.levels and len(self.levels) > 2 else 1

    @property
    def in_order(self) -> tuple[Any, ...]:
        """The levels as they were declared, or else sorted. The order of arrival plays no part."""
        levels = list(self.levels or ())
        first, later = levels[: (count := len(levels) - self.later_levels)], levels[count:]
        is_declared = first != sort_levels(first)
        return (*first, *sort_levels(later)) if is_declared else tuple(sort_levels(levels))

    def value(self, position: int) -> Any:
        """A cell in the user's terms, or None."""
        value = self.values[position]
        if np.isnan(value):
            return None
        return float(value) if self.levels is None else self.levels[int(value)]

    def reads_as_gap(self, cell: Any) -> bool:
        if self.levels is None:
            return is_gap(cell) or fold(cell) in NUMERIC_GAP_WORDS
        return is_gap(cell) and not (isinstance(cell, str) and self.find(cell) is not None)

    def find(self, cell: Any) -> int | None:
        """The position of a cell among the levels."""
        levels = self.levels or ()
        if not self.verbatim:
            return find_level(levels, cell)
        if isinstance(cell, str):
            if cell in levels:
                return levels.index(cell)
            texts = [fold(level) for level in levels]
            spellings = fold(cell), re.sub(r"^(\d+)\.0$", r"\1", fold(cell))
            return next((texts.index(text) for text in spellings if text in texts), None)
        same = [level for level in levels if category_key(level) == category_key(cell)]
        if len(same) > 1:
            raise ValueError(
                f"In column {self.name!r}, the number {plain(cell)!r} may be any of the codes "
                f"{same}. Give it as text."
            )
        return levels.index(same[0]) if same else None

    def to_array(self) -> Any:
        if self.levels is None:
            return self.values.copy()
        codes = np.nan_to_num(self.values, nan=-1).astype(int)
        return pd.Categorical.from_codes(codes, list(self.levels), self.ordered)

    def without_rows(self) -> "Column":
        """An empty copy for `holding`. If this column is all gaps, its type is left open."""
        is_open = np.isnan(self.values).all() and not (self.transform or self.verbatim)
        return replace(self, values=np.empty(0), levels=() if is_open else self.levels)

    def lengthened(self, count: int) -> "Column":
        """A copy with `count` gaps appended."""
        return replace(self, values=np.append(self.values, np.full(count, np.nan)))

    def holding(self, cells: pd.Series) -> "Column":
        """A column of other rows' cells, with this one's type and categories."""
        blank = replace(self, values=np.full(len(cells), np.nan))
        return _filled(_typed_by(blank, cells) if self.levels == () else blank, slice(None), cells)

    def with_cells(self, positions: Sequence[int], cells: pd.Series) -> "Column":
        """A copy that holds `cells` (indexed by id) at `positions`, and any new categories."""
        column = _typed_by(self, cells) if np.isnan(self.values).all() else self
        return _filled(column, positions, cells)


def _typed_by(column: Column, cells: pd.Series) -> Column:
    """A column that is all gaps, made numeric or categorical to suit its first `cells`."""
    if column.transform or column.verbatim:
        return column
    if any(column.find(cell) is not None for cell in count_cells(column.name, cells)):
        return column
    first = read_column(column.name, cells)
    if first.levels:
        return replace(column, levels=column.levels or ())
    is_numbers = not np.isnan(first.values).all() and _only_words(column.levels or ())
    return replace(column, levels=None) if is_numbers else column


def _filled(column: Column, positions: Sequence[int] | slice, cells: pd.Series) -> Column:
    """A copy with `cells` at `positions`. Each unknown category is appended to the levels."""
    values = column.values.copy()
    if column.levels is None:
        values[positions] = read_numbers(column.name, cells, column.transform)
        return replace(column, values=values)
    code = {}
    for cell in count_cells(column.name, cells):
        if not column.reads_as_gap(cell):
            if column.find(cell) is None:
                column = _with_level(column, cell)
            code[cell] = column.find(cell)
    values[positions] = [code.get(cell, np.nan) for cell in cells]
    return replace(column, values=values)


def _with_level(column: Column, cell: Any) -> Column:
    levels = column.levels or ()
    _check_category(column.name, cell)
    if levels and not column.verbatim and _only_words(levels) and _looks_numeric(cell):
        raise ValueError(
            f"Column {column.name!r} holds words, such as {levels[0]!r}, so it cannot take the "
            f"number {plain(cell)!r}. If the words were slips, `correct` them to None."
        )
    level = as_code(cell) if column.verbatim or isinstance(cell, str) else plain(cell)
    _check_level_count(column.name, len(levels) + 1)
    return replace(column, levels=(*levels, level), later_levels=column.later_levels + 1)


def read_column(name: Hashable, cells: pd.Series, transform: str | None = None) -> Column:
    """A numeric column if it has a transform or holds numbers, otherwise a categorical one."""
    if transform:
        return Column(name, read_numbers(name, cells, transform), transform=transform)
    if isinstance(cells.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(cells):
        return read_categories(name, cells)
    if not pd.api.types.is_numeric_dtype(cells):
        seen = {cell: n for cell, n in count_cells(name, cells).items() if not is_gap(cell)}
        numbers = sum(n for cell, n in seen.items() if _looks_numeric(cell))
        words = sum(n for cell, n in seen.items() if as_number(cell) is None)
        is_mostly_words = words > _WORDS_PER_NUMBER * numbers and len(seen) <= _MOST_MIXED_VALUES
        if seen and (not numbers or is_mostly_words):
            return read_categories(name, cells)
    return Column(name, read_numbers(name, cells))


def read_categories(name: Hashable, cells: pd.Series) -> Column:
    """A categorical column, with its declared levels or else the commonest spelling of each."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes = cells.cat.codes.to_numpy(float)
        declared = tuple(plain(level) for level in cells.cat.categories)
        return _categorical(name, np.where(codes < 0, np.nan, codes), declared)
    distinct = [cell for cell in distinct_cells(name, cells) if not is_gap(cell)]
    commonest: dict[Hashable, Any] = {}
    for cell in distinct:
        _check_category(name, cell)
        refuse_error(name, cell)
        level = cell.strip() if isinstance(cell, str) else plain(cell)
        commonest.setdefault(category_key(cell), level)
    levels = tuple(sort_levels(list(commonest.values())))
    position = {category_key(level): index for index, level in enumerate(levels)}
    code = {cell: position[category_key(cell)] for cell in distinct}
    return _categorical(name, np.array([code.get(c, np.nan) for c in cells], dtype=float), levels)


def read_codes(name: Hashable, cells: pd.Series) -> Column:
    """A categorical column whose levels are the cells' texts, even if those are numbers."""
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        spelled: dict[str, str] = {}
        code = {}
        for cell in (cell for cell in count_cells(name, cells) if not is_gap(cell)):
            refuse_error(name, cell)
            code[cell] = spelled.setdefault(fold(as_code(cell)), as_code(cell))
        cells = pd.Series([code.get(cell) for cell in cells], dtype="category")
    return replace(read_categories(name, cells), verbatim=True)


def _categorical(name: Hashable, values: np.ndarray, levels: tuple[Any, ...]) -> Column:
    _check_level_count(name, len(levels))
    return Column(name, values, levels)


def _check_level_count(name: Hashable, count: int) -> None:
    advice = "If it is free text or an id, leave it out of the views."
    limits.refuse_above(limits.CATEGORIES, count, f"different values in column {name!r}", advice)


def _looks_numeric(cell: Any) -> bool:
    """Also true of `1,5` and `<12%`, which must be mended rather than taken for categories."""
    if isinstance(cell, bool | np.bool_):
        return False
    if isinstance(cell, str):
        cell = cell.translate(str.maketrans("", "", ",.' \u00a0\u202f%$€£<>≤≥~"))
    number = as_number(cell)
    return number is not None and not np.isnan(number)


def _only_words(levels: Sequence[Any]) -> bool:
    return not any(_looks_numeric(level) for level in levels)


def _check_category(name: Hashable, cell: Any) -> None:
    if not isinstance(cell, str | Real | np.bool_ | pd.Interval):
        raise ValueError(
            f"Column {name!r} holds {cell!r}, which is not a number, a boolean or text. "
            "Convert the column, or leave it out of the views."
        )
    if isinstance(cell, Real) and np.isinf(as_number(cell) or 0):
        raise ValueError(f"Column {name!r} holds infinity.")


def _advice(cell: Any) -> str:
    """What to do about a cell that is not a number."""
    text = str(cell).strip()
    if SPREADSHEET_ERROR.fullmatch(text):
        return "That is a formula without a usable result. Mend it in a spreadsheet program."
    if text.startswith(("<", ">", "≤", "≥")):
        return (
            "If it is a censored label, declare that by `censored` or `Survival`. In a feature, "
            f'say which number stands for it in `substitutes`, as in {{"{text}": ...}}.'
        )
    if re.fullmatch(r"[-\d.]*,[\d.,]+", text):
        return 'Mend the cell, or set `decimal` to "," or ".".'
    return (
        "Mend the cell, or say what it means in `missing` or `substitutes`. If the column holds "
        "categories, list it in `categorical`."
    )


def read_numbers(name: Hashable, cells: pd.Series, transform: str | None = None) -> np.ndarray:
    """The cells as floats, with NaN for gaps. Words and infinities are refused by their row."""
    if pd.api.types.is_complex_dtype(cells):
        raise ValueError(f"Column {name!r} holds complex numbers.")
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(dtype=float, na_value=np.nan, copy=True)
    else:
        parsed = [as_number(cell) for cell in cells]
        if None in parsed:
            at = parsed.index(None)
            raise ValueError(
                f"Column {name!r} holds numbers, but row {plain(cells.index[at])!r} has "
                f"{cells.iloc[at]!r}. {_advice(cells.iloc[at])}"
            )
        values = np.array(parsed, dtype=float)
    if np.isinf(values).any():
        row = plain(cells.index[np.isinf(values).argmax()])
        raise ValueError(f"Column {name!r} is infinite in row {row!r}. Mend it or leave it empty.")
    if transform == "log" and (values <= 0).any():
        at = (values <= 0).argmax()
        raise ValueError(
            f"Column {name!r} is {values[at]:g} in row {plain(cells.index[at])!r}, but with the "
            'transform "log" it must be above zero. Mend the cell, or change the transform.'
        )
    return values
