"""Readings that are possible but unlikely to be what the user meant."""

import re
import warnings
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bayesacq.data.columns import Column, as_number

MANY_LEVELS = 12
FEWEST_FOR_RANGE = 5
_QUANTITY = re.compile(r"(?:\W*|[A-Z]{3} )\d")  # 3 days, 120/80, 2024-01-31, ¥500, EUR 12
_PACKAGE = str(Path(__file__).parents[1])


def warn(message: str) -> None:
    """A warning that points at the user's own line."""
    warnings.warn(message, skip_file_prefixes=(_PACKAGE,))


def look_like_quantities(levels: Sequence[Any]) -> bool:
    return sum(bool(_QUANTITY.match(str(level))) for level in levels) > len(levels) / 2


def check_categories(column: Column) -> None:
    """Text that nobody declared as categories may be a quantity, a date, an id or a note."""
    levels, cells = column.levels or (), np.count_nonzero(~np.isnan(column.values))
    is_quantity = len(levels) > MANY_LEVELS and look_like_quantities(levels)
    is_rarely_repeated = len(levels) > max(0.75 * cells, 4)
    if is_quantity or is_rarely_repeated:
        message = (
            f"Column {column.name!r} has {len(levels)} different texts in {cells} cells, such as "
            f"{levels[0]!r}, and each would be a category. Convert a quantity or a date to plain "
            "numbers, leave an id out of the views, or list the column in `categorical`."
        )
        if is_quantity and len(levels) > cells / 2:
            raise ValueError(message)
        warn(message)


def check_found_classes(name: Hashable, classes: Sequence[Any], labelled: int) -> None:
    """Labels that nobody declared as classes may be measurements."""
    numbers = np.array([as_number(c) for c in classes], dtype=float)
    is_many = len(classes) > MANY_LEVELS
    is_rarely_repeated = len(classes) > max(labelled / 2, 3)
    is_fractional = bool((numbers % 1 > 0).any())
    if np.isnan(numbers).any():
        is_scattered = look_like_quantities(classes)
    else:
        is_scattered = is_fractional or bool(np.ptp(numbers) > 2 * len(classes))
    signs = is_many + is_rarely_repeated + is_fractional + is_scattered
    looks_numeric = is_scattered or not np.isnan(numbers).any()
    if looks_numeric and (is_many or is_rarely_repeated) and signs >= 2:
        message = (
            f"The {labelled} labels in {name!r} have {len(classes)} different values, such as "
            f'{classes[0]!r}. If they are measurements, set `outcome` to "continuous", "positive" '
            'or "count". If they are classes, list them in `classes`.'
        )
        if signs > 2:
            raise ValueError(message)
        warn(message)


def warn_if_far(column: Column, rows: Sequence[Any], values: np.ndarray) -> None:
    """Numbers that lie several ranges outside the column's, as a wrong unit would put them."""
    seen = column.values[~np.isnan(column.values)]
    if column.levels is not None or len(seen) < FEWEST_FOR_RANGE or not np.ptp(seen):
        return
    low, high, slack = seen.min(), seen.max(), 10 / len(seen)  # a few values understate the range
    is_far = np.maximum(low - values, values - high) > (2 + slack) * (high - low)
    if low > 0:  # a unit that is too large leaves a value near zero: far only by its ratio
        is_far |= (values > 0) & (values < low * (low / high) ** (1 + slack))
    if is_far.any():
        at, others = is_far.argmax(), is_far.sum() - 1
        warn(
            f"{column.name!r} is {values[at]:g} in row {rows[at]!r}, far outside the range so far, "
            f"{low:g} to {high:g}{f', as are {others} more' if others else ''}. If it has the "
            "wrong unit or is a missing code, mend it with `Study.correct`."
        )
