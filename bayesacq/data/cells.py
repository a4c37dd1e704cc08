"""What one cell means: a gap, a number, or a category that may be written in several ways.

Texts are compared in one of these forms, from the closest to the loosest:

============  ================================================================================
`typed`       Invisible characters are dropped; curly quotes, dashes and wide letters are plain
`appearance`  `typed`, with single spaces
`gist`        `appearance`, in lower case and without a full stop after a word
============  ================================================================================

These apply to cells as they arrive. A `Column` matches its own levels by `fold`, which evens out
only case and spacing.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

GAP_WORDS = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"})
# Gaps among numbers only: elsewhere "-" or "none" may be a category.
NUMERIC_GAP_WORDS = frozenset({"-", "--", "–", "—", ".", "none", "missing"})
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0 ]+[!?]|#{3,}|Err:5\d\d")  # "#N/A" is a gap
_TRUTH = {"true": True, "false": False}
# Without width: they come along when text is copied from a page.
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"))
_WIDTHS = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF01, 0xFFA0)}
_AUTOCORRECTED = str.maketrans("‘’“”‐‑–−", "''\"\"----")
_TYPOGRAPHY = _INVISIBLE | _WIDTHS | _AUTOCORRECTED


def typed(text: str) -> str:
    """The text, undoing what copying, autocorrection and East Asian keyboards do to characters."""
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_TYPOGRAPHY))


def appearance(text: Any) -> str:
    """A key that is equal for texts that a reader could not tell apart."""
    return " ".join(typed(str(text)).split())


def gist(text: Any) -> str:
    """A key that also ignores case, and a full stop after a word."""
    folded = appearance(text).casefold()
    return folded.removesuffix(".") if folded[-3:-1].isalpha() and len(folded) > 2 else folded


def fold(value: Any) -> str:
    """The value as text in lower case, with single spaces."""
    return " ".join(str(value).split()).casefold()


def is_gap(value: Any) -> bool:
    return fold(value) in GAP_WORDS if isinstance(value, str) else pd.isna(value) is True


def is_punctuation(value: Any) -> bool:
    return isinstance(value, str) and not any(map(str.isalnum, value))


def is_text_or_number(cell: Any) -> bool:
    """False for booleans, NaN, dates and containers."""
    return isinstance(cell, str | Real) and not isinstance(cell, bool) and cell == cell


def refuse_error(name: Hashable, cell: Any) -> None:
    """Refuse a spreadsheet's error value, such as `#DIV/0!`."""
    if isinstance(cell, str) and SPREADSHEET_ERROR.fullmatch(cell):
        raise ValueError(
            f"Column {name!r} holds {cell!r}: a formula without a usable result. Mend it and save "
            "the file from a spreadsheet program, or empty the cell if it is a gap."
        )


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


def as_numbers(values: Iterable[Any]) -> np.ndarray:
    """The numbers that the values spell, with NaN for both gaps and words."""
    return np.array([as_number(value) for value in values], dtype=float)


def as_code(cell: Any) -> str:
    """A cell of a `categorical` column as text. The float 7.0 becomes "7"."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()


def int_if_whole(cell: Any) -> Any:
    """7 for 7.0, since gaps turn a column of integers into floats. Anything else stays."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def category_key(value: Any) -> Hashable:
    """A key that is equal for all spellings of a category: `Yes` and `yes `, `1` and `1.0`."""
    number = as_number(value)
    if number is not None and not np.isnan(number):
        return number
    return _TRUTH.get(fold(value), fold(value))


def find_level(levels: Sequence[Any], value: Any) -> int | None:
    """The position of `value` among the categories: as written, or else by `category_key`."""
    if value in levels:
        return levels.index(value)
    keys, key = [category_key(level) for level in levels], category_key(value)
    return keys.index(key) if key in keys else None


def sort_levels(levels: Sequence[Any]) -> list[Any]:
    """Categories of mixed types in order: numbers, then others such as intervals, then texts."""
    return sorted(
        levels, key=lambda level: (isinstance(level, str), not isinstance(level, Real), level)
    )


def count_cells(name: Hashable, cells: pd.Series) -> Counter:
    """How often each value occurs, leaving out None and NaN."""
    try:
        return Counter(compress(cells.tolist(), ~pd.isna(cells.array)))
    except TypeError:
        raise ValueError(f"Column {name!r} holds lists or the like, not single values.") from None


def distinct_cells(name: Hashable, cells: pd.Series) -> list[Any]:
    """The different values, the commonest first. Declared categories that no cell has come last."""
    counts = count_cells(name, cells)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        counts.update(dict.fromkeys(cells.cat.categories, 0))
    return sorted(counts, key=lambda cell: (-counts[cell], str(cell)))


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
