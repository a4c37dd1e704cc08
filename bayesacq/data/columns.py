"""One column as users write it, read as numbers or as categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import plain
from bayesacq.data import limits

GAP_WORDS = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"})
# Gaps among numbers only: elsewhere "-" or "none" may be a category.
NUMERIC_GAP_WORDS = frozenset({"-", "--", "–", "—", ".", "none", "missing"})
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0 ]+[!?]|#{3,}|Err:5\d\d")  # "#N/A" is a gap
TRANSFORMS = ("linear", "log")
_TRUTH = {"true": True, "false": False}
# Without width: they come along when text is copied from a page.
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"))
_WIDTHS = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF01, 0xFFA0)}
_AUTOCORRECTED = str.maketrans("‘’“”‐‑–−", "''\"\"----")
_TYPOGRAPHY = _INVISIBLE | _WIDTHS | _AUTOCORRECTED


def typed(text: str) -> str:
    """Without what copying, autocorrection and East Asian keyboards make of plain characters."""
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_TYPOGRAPHY))


def fold(value: Any) -> str:
    """Text without the differences of case and spacing that typing brings."""
    return " ".join(str(value).split()).casefold()


def is_gap(value: Any) -> bool:
    return fold(value) in GAP_WORDS if isinstance(value, str) else pd.isna(value) is True


def is_punctuation(value: Any) -> bool:
    return isinstance(value, str) and not any(map(str.isalnum, value))


def as_number(value: Any) -> float | None:
    """The number that a value spells, NaN for a gap, or None if it is neither."""
    if is_gap(value) or fold(value) in NUMERIC_GAP_WORDS:
        return np.nan
    if not isinstance(value, str | Real | Decimal | np.bool_) or "_" in str(value):
        return None
    try:
        return float(typed(value) if isinstance(value, str) else value)
    except ValueError:
        return None
    except OverflowError:  # a whole number of hundreds of digits
        return np.inf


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


def is_text_or_number(cell: Any) -> bool:
    return isinstance(cell, str | Real) and not isinstance(cell, bool) and cell == cell


def recode(cells: pd.Series, meant: Mapping[Any, Any]) -> pd.Series:
    """The cells with these texts and numbers replaced. Declared categories keep their order."""
    if all(new is old for old, new in meant.items()):
        return cells
    read = [meant.get(cell, cell) if is_text_or_number(cell) else cell for cell in cells]
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        return pd.Series(read, cells.index, object)
    kept = pd.Series([meant.get(level, level) for level in cells.cat.categories], dtype=object)
    levels = kept.dropna().infer_objects().unique()
    return pd.Series(read, cells.index, pd.CategoricalDtype(levels, cells.cat.ordered))


def sort_levels(levels: Sequence[Any]) -> list[Any]:
    return sorted(
        levels, key=lambda level: (isinstance(level, str), not isinstance(level, Real), level)
    )


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, or positions in `levels`; NaN is a gap."""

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
        same = [level for level in levels if _spelling(level) == _spelling(cell)]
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
        """All that `holding` needs. With no levels, the cells will tell the column's type."""
        is_open = np.isnan(self.values).all() and not (self.transform or self.verbatim)
        return replace(self, values=np.empty(0), levels=() if is_open else self.levels)

    def lengthened(self, count: int) -> "Column":
        """With so many more gaps."""
        return replace(self, values=np.append(self.values, np.full(count, np.nan)))

    def holding(self, cells: pd.Series) -> "Column":
        """Other rows' cells, read as this column's are."""
        blank = replace(self, values=np.full(len(cells), np.nan))
        return _filled(_typed_by(blank, cells) if self.levels == () else blank, slice(None), cells)

    def with_cells(self, positions: Sequence[int], cells: pd.Series) -> "Column":
        """A copy that holds `cells` (indexed by id) at `positions`. New categories are welcome."""
        column = _typed_by(self, cells) if np.isnan(self.values).all() else self
        return _filled(column, positions, cells)


def _typed_by(column: Column, cells: pd.Series) -> Column:
    """Nobody has this column, so its first values tell its type."""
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
    """Numbers if the column has a transform or mostly holds numbers, otherwise categories."""
    if transform:
        return Column(name, read_numbers(name, cells, transform), transform=transform)
    if isinstance(cells.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(cells):
        return read_categories(name, cells)
    if not pd.api.types.is_numeric_dtype(cells):
        seen = {cell: n for cell, n in count_cells(name, cells).items() if not is_gap(cell)}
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
    counts = {cell: n for cell, n in count_cells(name, cells).items() if not is_gap(cell)}
    commonest: dict[Hashable, Any] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], str(cell))):
        _check_category(name, cell)
        refuse_error(name, cell)
        level = cell.strip() if isinstance(cell, str) else plain(cell)
        commonest.setdefault(_spelling(cell), level)
    levels = tuple(sort_levels(list(commonest.values())))
    position = {_spelling(level): index for index, level in enumerate(levels)}
    code = {cell: position[_spelling(cell)] for cell in counts}
    return _categorical(name, np.array([code.get(c, np.nan) for c in cells], dtype=float), levels)


def read_codes(name: Hashable, cells: pd.Series) -> Column:
    """Categories as written, even if they are numbers."""
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        spelled: dict[str, str] = {}
        code = {}
        for cell in (cell for cell in count_cells(name, cells) if not is_gap(cell)):
            refuse_error(name, cell)
            code[cell] = spelled.setdefault(fold(as_code(cell)), as_code(cell))
        cells = pd.Series([code.get(cell) for cell in cells], dtype="category")
    return replace(read_categories(name, cells), verbatim=True)


def as_code(cell: Any) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()


def _categorical(name: Hashable, values: np.ndarray, levels: tuple[Any, ...]) -> Column:
    _check_level_count(name, len(levels))
    return Column(name, values, levels)


def _check_level_count(name: Hashable, count: int) -> None:
    advice = "If it is free text or an id, leave it out of the views."
    limits.refuse_above(limits.CATEGORIES, count, f"different values in column {name!r}", advice)


def refuse_error(name: Hashable, cell: Any) -> None:
    if isinstance(cell, str) and SPREADSHEET_ERROR.fullmatch(cell):
        raise ValueError(
            f"Column {name!r} holds {cell!r}: a formula without a usable result. Mend it and save "
            "the file from a spreadsheet program, or empty the cell if it is a gap."
        )


def count_cells(name: Hashable, cells: pd.Series) -> Counter:
    try:
        return Counter(compress(cells.tolist(), ~pd.isna(cells.array)))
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
