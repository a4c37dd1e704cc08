"""The label column, read as its outcome asks: classes, ordered classes or numbers."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import plain, require
from bayesacq.data import limits
from bayesacq.data.cells import as_numbers, find_level, int_if_whole, is_gap, sort_levels
from bayesacq.data.columns import Column, read_categories, read_numbers
from bayesacq.data.plausibility import check_found_classes
from bayesacq.data.rounding import whole_if_near

NUMERIC_OUTCOMES = ("continuous", "positive", "count")
OUTCOMES = ("classes", "ordinal", *NUMERIC_OUTCOMES)


def support_of(outcome: Any) -> str:
    """Which of `OUTCOMES` the labels are: the name itself, or an `Outcome`'s `support`."""
    require(
        support := getattr(outcome, "support", outcome), OUTCOMES, "The outcome", "a kind of label"
    )
    return support


def is_numeric(outcome: Any) -> bool:
    return support_of(outcome) in NUMERIC_OUTCOMES


def read_labels(
    name: Hashable, cells: pd.Series, classes: Sequence[Any] | None, outcome: Any, declared: bool
) -> Column:
    """The label column. Without `classes`, they are found among the cells.

    Found classes that look like measurements are questioned, unless `declared` as categories.
    """
    if is_numeric(outcome := support_of(outcome)):
        if classes is not None and len(tuple(classes)):
            raise ValueError(f"With the outcome {outcome!r} labels are numbers: omit `classes`.")
        return Column(name, read_measurements(name, cells, outcome))
    advice = 'If it holds measurements, set `outcome` to "continuous", "positive" or "count".'
    distinct = cells.dropna().astype(object).drop_duplicates()
    if len(distinct) > limits.CATEGORIES:
        limits.refuse_above(limits.CLASSES, len(distinct), f"classes in {name!r}", advice)
    if classes is None:
        classes = _find_classes(name, cells, outcome)
        if not declared and len(classes) <= limits.CLASSES:
            check_found_classes(name, classes, sum(not is_gap(cell) for cell in cells.dropna()))
    classes = tuple(plain(c) for c in classes)
    limits.refuse_above(limits.CLASSES, len(classes), f"classes in {name!r}", advice)
    if len(set(classes)) < max(len(classes), 2) or any(pd.isna(c) for c in classes):
        raise ValueError(f"`classes` needs two or more different values, not {list(classes)}.")
    check_classes(name, distinct, classes)
    code = {cell: find_level(classes, cell) for cell in distinct}
    values = np.array([code.get(cell) for cell in cells], dtype=float)
    return Column(name, values, classes, ordered=outcome == "ordinal" or is_ordered(cells))


def is_ordered(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.CategoricalDtype) and bool(cells.dtype.ordered)


def _find_classes(name: Hashable, cells: pd.Series, outcome: Any) -> list[Any]:
    if is_ordered(cells):
        return list(cells.cat.categories)
    seen = read_categories(name, cells.astype(object)).levels or ()
    classes = sort_levels([int_if_whole(level) for level in seen])
    if len(classes) < 2:
        raise ValueError(
            f"The labels in {name!r} show only {classes}. Name all classes with `classes`."
        )
    if outcome == "ordinal":
        numbers = as_numbers(classes)
        if np.isnan(numbers).any():
            raise ValueError(
                f"The labels in {name!r} are words, {classes}, whose order is not known. List "
                "them from lowest to highest in `classes`."
            )
        classes = [classes[at] for at in numbers.argsort()]
    return classes


def check_classes(name: Hashable, cells: pd.Series, classes: Sequence[Any]) -> None:
    for row, cell in cells.items():
        if np.ndim(cell) or not (is_gap(cell) or find_level(classes, cell) is not None):
            raise ValueError(
                f"{name!r} is {plain(cell)!r} in row {plain(row)!r}, which is not one of the "
                f"classes {list(classes)}."
            )


def read_measurements(name: Hashable, cells: pd.Series, outcome: Any) -> np.ndarray:
    """Numeric labels as floats. One outside the outcome's support is refused."""
    instead = 'use the outcome "continuous"'
    if hasattr(outcome, "event"):
        instead = "give a time of zero as half of its unit"
    values, outcome = read_numbers(name, cells), support_of(outcome)
    if outcome == "positive":
        wrong, allowed = values <= 0, "above zero"
    elif outcome == "count":
        values = whole_if_near(values)
        wrong, allowed = (values < 0) | (values % 1 > 0), "a whole number, zero or more"
    else:
        return values
    if wrong.any():
        at = wrong.argmax()
        raise ValueError(
            f"{name!r} is {values[at]:.15g} in row {plain(cells.index[at])!r}, but with the "
            f"outcome {outcome!r} it must be {allowed}. Mend it, or {instead}."
        )
    return values
