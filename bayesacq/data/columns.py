"""One column as users write it, read as numbers or as categories."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import plain
from bayesacq.data import limits

GAP_WORDS = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"})
# Gaps among numbers only: elsewhere "-" or "none" may be a category.
NUMERIC_GAP_WORDS = frozenset({"-", "--", "–", "—", ".", "none", "missing"})
TRANSFORMS = ("linear", "log")
_TRUTH = {"true": True, "false": False}


def fold(value: Any) -> str:
    """Text without the differences of case and spacing that typing brings."""
    return " ".join(str(value).split()).casefold()


def is_gap(value: Any) -> bool:
    return fold(value) in GAP_WORDS if isinstance(value, str) else pd.isna(value) is True


def as_number(value: Any) -> float | None:
    """The number that a value spells, NaN for a gap, or None if it is neither."""
    if is_gap(value) or fold(value) in NUMERIC_GAP_WORDS:
        return np.nan
    if not isinstance(value, str | Real | Decimal | np.bool_) or "_" in str(value):
        return None
    try:
        return float(value.replace("−", "-") if isinstance(value, str) else value)
    except ValueError:
        return None


def _spelling(value: Any) -> Hashable:
    """The same for every way of writing one category: `Yes` and `yes `, `1` and `1.0`."""
    number = as_number(value)
    if number is not None and not np.isnan(number):
        return number
    return _TRUTH.get(fold(value), fold(value))


def find_level(levels: Sequence[Any], value: Any) -> int | None:
    """The position of `value` among the categories, as written or else as meant."""
    if value in levels:
        return levels.index(value)
    spellings = [_spelling(level) for level in levels]
    return spellings.index(_spelling(value)) if _spelling(value) in spellings else None


def sort_levels(levels: Sequence[Any]) -> list[Any]:
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, or positions in `levels`; NaN is a gap."""

    name: Hashable
    values: np.ndarray
    levels: tuple[Any, ...] | None = None
    transform: str | None = None  # one of TRANSFORMS, in place of the default encoding

    @property
    def width(self) -> int:
        """How many encoded features the column becomes."""
        return len(self.levels) if self.levels and len(self.levels) > 2 else 1

    def value(self, position: int) -> Any:
        """A cell in the user's terms, or None."""
        value = self.values[position]
        if np.isnan(value):
            return None
        return float(value) if self.levels is None else self.levels[int(value)]

    def reads_as_gap(self, cell: Any) -> bool:
        if self.levels is None:
            return is_gap(cell) or fold(cell) in NUMERIC_GAP_WORDS
        return is_gap(cell) and not (isinstance(cell, str) and cell in self.levels)

    def to_array(self) -> Any:
        if self.levels is None:
            return self.values.copy()
        codes = np.nan_to_num(self.values, nan=-1).astype(int)
        return pd.Categorical.from_codes(codes, categories=list(self.levels))

    def blank(self, length: int) -> "Column":
        """A column of gaps that reads cells as this one does."""
        is_open = self.levels is None and np.isnan(self.values).all() and not self.transform
        return replace(self, values=np.full(length, np.nan), levels=() if is_open else self.levels)

    def holding(self, cells: pd.Series) -> "Column":
        """Other rows' cells, read as this column's are."""
        if self.levels is None:
            return replace(self, values=read_numbers(self.name, cells, self.transform))
        return self.blank(len(cells)).with_cells(list(range(len(cells))), cells)

    def with_cells(self, positions: Sequence[int], cells: pd.Series) -> "Column":
        """A copy that holds `cells` (indexed by id) at `positions`. New categories are welcome."""
        values = self.values.copy()
        levels = self.levels
        if (
            not self.transform
            and np.isnan(values).all()
            and not any(find_level(levels or (), c) is not None for c in cells.dropna())
        ):
            # Nobody has this column, so its first values tell its type.
            first = read_column(self.name, cells)
            if first.levels:
                levels = levels or ()
            elif not np.isnan(first.values).all() and _only_words(levels or ()):
                levels = None
        if levels is None:
            values[positions] = read_numbers(self.name, cells, self.transform)
            return replace(self, values=values, levels=None)
        for position, cell in zip(positions, cells):
            if is_gap(cell) and not (isinstance(cell, str) and cell in levels):
                values[position] = np.nan
                continue
            _check_category(self.name, cell)
            if find_level(levels, cell) is None:
                if levels and _only_words(levels) and _looks_numeric(cell):
                    raise ValueError(
                        f"Column {self.name!r} holds words, such as {levels[0]!r}, so it cannot "
                        f"take the number {plain(cell)!r}. If the words were slips, `correct` "
                        "them to None."
                    )
                levels = (*levels, cell.strip() if isinstance(cell, str) else plain(cell))
            values[position] = find_level(levels, cell)
        return _categorical(self.name, values, levels)


def read_column(name: Hashable, cells: pd.Series, transform: str | None = None) -> Column:
    """Numbers if the column has a transform or mostly holds numbers, otherwise categories."""
    if transform:
        return Column(name, read_numbers(name, cells, transform), transform=transform)
    if isinstance(cells.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(cells):
        return read_categories(name, cells)
    if not pd.api.types.is_numeric_dtype(cells):
        seen = {cell: n for cell, n in _count(name, cells).items() if not is_gap(cell)}
        numbers = sum(n for cell, n in seen.items() if _looks_numeric(cell))
        words = sum(n for cell, n in seen.items() if as_number(cell) is None)
        if seen and (not numbers or (words > 3 * numbers and len(seen) <= 12)):
            return read_categories(name, cells)
    return Column(name, read_numbers(name, cells))


def read_categories(name: Hashable, cells: pd.Series) -> Column:
    """Categories as declared, or else the commonest spelling of each one found."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes = cells.cat.codes.to_numpy(float)
        declared = tuple(plain(level) for level in cells.cat.categories)
        return _categorical(name, np.where(codes < 0, np.nan, codes), declared)
    counts = {cell: n for cell, n in _count(name, cells).items() if not is_gap(cell)}
    commonest: dict[Hashable, Any] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], str(cell))):
        _check_category(name, cell)
        level = cell.strip() if isinstance(cell, str) else plain(cell)
        commonest.setdefault(_spelling(cell), level)
    levels = tuple(sort_levels(list(commonest.values())))
    position = {_spelling(level): index for index, level in enumerate(levels)}
    code = {cell: position[_spelling(cell)] for cell in counts}
    return _categorical(name, np.array([code.get(c, np.nan) for c in cells], dtype=float), levels)


def _categorical(name: Hashable, values: np.ndarray, levels: tuple[Any, ...]) -> Column:
    limits.refuse_above(
        limits.CATEGORIES,
        len(levels),
        f"different values in column {name!r}",
        "If it is free text or an id, leave it out of the views.",
    )
    return Column(name, values, levels)


def _count(name: Hashable, cells: pd.Series) -> Counter:
    try:
        return Counter(cells.dropna())
    except TypeError:
        raise ValueError(f"Column {name!r} holds lists or the like, not single values.") from None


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
    if not isinstance(cell, str | Real | np.bool_):
        raise ValueError(
            f"Column {name!r} holds {cell!r}, which is not a number, a boolean or text. "
            "Convert the column, or leave it out of the views."
        )
    if isinstance(cell, Real) and np.isinf(float(cell)):
        raise ValueError(f"Column {name!r} holds infinity.")


def read_numbers(name: Hashable, cells: pd.Series, transform: str | None = None) -> np.ndarray:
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
                f"{cells.iloc[at]!r}. Mend the cell or leave it empty. If the column holds "
                "categories, give it the category dtype (in a settings file: `categorical`)."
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
