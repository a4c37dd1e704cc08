"""Differences that come from floating-point arithmetic, and not from measurement."""

from typing import Any

import numpy as np

DOUBLE_ERROR = 1e-13  # relative: the 15 digits that spreadsheets keep, after a long sum
SINGLE_ERROR = 4 * float(np.finfo(np.float32).eps)  # the same for a column stored as float32
MOST_ERROR = 1e-3  # of a whole number, however large: more is a fraction that was meant


def whole_if_near(values: Any) -> np.ndarray:
    """The values, with whole numbers for those that miss one only by rounding, as 0.7 / 0.1."""
    whole = np.round(values := np.asarray(values, float)) + 0.0  # not -0.0
    allowed = np.clip(SINGLE_ERROR * np.abs(whole), 1e-9, MOST_ERROR)
    with np.errstate(invalid="ignore"):  # infinity is refused elsewhere
        return np.where(np.abs(values - whole) <= allowed, whole, values)


def without_rounding_error(ascending: np.ndarray) -> np.ndarray:
    """Sorted values, in which those that differ only by rounding are made equal."""
    values = np.where(_is_cancelled(ascending), 0.0, ascending)
    with np.errstate(over="ignore"):
        is_single = (values.astype(np.float32) == values).all()
    if (values % 1 == 0).all():  # counts and clock times are exact, however large
        return values
    allowed = np.abs(values) * (SINGLE_ERROR if is_single else DOUBLE_ERROR)
    first = np.flatnonzero(np.diff(values, prepend=-np.inf) > allowed)
    counts = np.diff(first, append=len(values))
    # A dense run of real measurements has small steps too, but it is wide.
    is_narrow = values[first + counts - 1] - values[first] <= 2 * allowed[first]
    return np.where(is_narrow.repeat(counts), values[first].repeat(counts), values)


def _is_cancelled(values: np.ndarray) -> np.ndarray:
    """Which values are residues of cancellation, like `0.1 + 0.2 - 0.3`.

    Those are tiny and, unlike a tiny measurement, have at most 12 significant bits.
    """
    return (np.abs(values) < 1e-10) & (np.frexp(values)[0] * 2**12 % 1 == 0)
