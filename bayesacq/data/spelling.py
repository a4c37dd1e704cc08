"""Cells as they arrive from a user, brought to the spellings that a column holds.

Every cell passes here once, on its way in. A journal keeps the result, and is replayed without
these rules, so a new rule here never alters or stops an earlier study.
"""

import re
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import plain
from bayesacq.data import limits
from bayesacq.data.cells import (
    NUMERIC_GAP_WORDS,
    appearance,
    as_code,
    as_number,
    count_cells,
    distinct_cells,
    find_level,
    fold,
    gist,
    is_gap,
    is_punctuation,
    recode,
    sort_levels,
)
from bayesacq.data.columns import Column
from bayesacq.data.labels import is_numeric, support_of
from bayesacq.data.plausibility import warn
from bayesacq.data.rounding import whole_if_near

DOT = "."  # a gap, as SAS and Stata write it
UNLABELLED = -1  # as scikit-learn writes it
_WHOLE_CODE = re.compile(r"(\d+)(\.0)?")


def spell_features(column: Column, cells: pd.Series) -> pd.Series:
    """A feature's cells in the column's spellings, with a check on the size of its numbers.

    A `category` dtype that gives a column its first levels keeps those that differ in case.
    """
    if not column.levels and not column.verbatim:
        excess = too_large(column.name, cells, limits.NUMBER, "a number")
        if excess and column.transform == "linear":
            raise ValueError(excess)
        if excess:  # the other scales are logarithmic out there, so the fit can take it
            warn(excess)
    if not column.levels and column.verbatim:
        cells = whole_codes(column.name, cells)
    is_declared = isinstance(cells.dtype, pd.CategoricalDtype) and not column.levels
    if not (is_declared or column.verbatim):
        cells = _without_dots(column, cells)
    return respell(column, cells, keep_case=is_declared)


def whole_codes(name: Hashable, cells: pd.Series) -> pd.Series:
    """Recode `7.0` to `7` if both occur, unless a code like `7.1` shows that decimals matter."""
    codes = {as_code(cell) for cell in distinct_cells(name, cells) if not is_gap(cell)}
    if not all(map(_WHOLE_CODE.fullmatch, codes)):
        return cells
    return recode(cells, {f"{code}.0": code for code in codes if f"{code}.0" in codes})


def _without_dots(column: Column, cells: pd.Series) -> pd.Series:
    """Recode "." to None, unless it is a level already or other levels are punctuation too."""
    if pd.api.types.is_numeric_dtype(cells) or DOT in (column.levels or ()):
        return cells
    found = distinct_cells(column.name, cells)
    if any(is_punctuation(c) and as_number(appearance(c)) is None for c in column.levels or found):
        return cells
    return recode(cells, {cell: None for cell in found if appearance(cell) == DOT})


def spell_labels(
    column: Column, cells: pd.Series, outcome: Any, is_declared: bool = False
) -> pd.Series:
    """Labels or an annotator's answers in the classes' spellings; None where there is no label."""
    cells = respell(column, cells if is_declared else _without_dots(column, cells))
    if is_numeric(outcome):
        is_count = support_of(outcome) == "count"
        limit, what = (limits.COUNT, "a count") if is_count else (limits.NUMBER, "a number")
        if excess := too_large(column.name, cells, limit, what):
            raise ValueError(excess)
        return cells
    classes = column.levels or ()
    strangers = [c for c in distinct_cells(column.name, cells) if c not in classes]
    nearly = {c: whole_if_near(c).item() for c in strangers if isinstance(c, float | np.floating)}
    cells = recode(cells, {cell: whole for cell, whole in nearly.items() if whole != cell})
    return recode(cells, dict.fromkeys(_marks_for_no_label(strangers, classes)))


def _marks_for_no_label(labels: Collection[Any], classes: Sequence[Any]) -> list[Any]:
    """The `labels` that mean "no label": gap words, -1 among words, and "-" among numbers.

    Whether the rest are words or numbers is judged by the `classes`, or else by the other labels.
    """
    among_numbers = {c for c in labels if fold(c) in NUMERIC_GAP_WORDS - {"none", DOT}}
    among_words = {c for c in labels if as_number(c) == UNLABELLED}
    marks = {c for c in labels if is_gap(c) or (classes and fold(c) == DOT)}
    others = classes or set(labels) - marks - among_numbers - among_words
    words = sum(pd.isna(as_number(other)) for other in others)
    if others and words == len(others):
        marks |= among_words
    elif len(others) > 1 and not words:
        marks |= among_numbers
    return [mark for mark in marks if find_level(classes, mark) is None]


def respell(column: Column, cells: pd.Series, keep_case: bool = False) -> pd.Series:
    """Recode each text to the level that looks the same, or else to the commonest such text."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    key = appearance if keep_case else gist
    levels = [level for level in column.levels or () if isinstance(level, str)]
    usual = {key(level): level for level in reversed(levels)}
    if column.verbatim:  # "7" is the level "7.0"; `Column.find` handles the reverse
        usual = {code[1]: code[0] for code in map(_WHOLE_CODE.fullmatch, levels) if code} | usual
    meant: dict[str, str | None] = {}
    for text in distinct_cells(column.name, cells):
        if not isinstance(text, str) or (levels and column.find(text) is not None):
            continue
        shown = appearance(text)
        if not shown or (is_gap(shown) and not is_gap(text)):
            meant[text] = None
        elif (same := usual.setdefault(key(text), text)) != text and (
            keep_case or fold(same) != fold(text)  # a column joins the rest itself
        ):
            meant[text] = same
    return recode(cells, meant)


def find_groups(cells: pd.Series) -> list[Any]:
    """The categories of a column in no view: as declared, or the commonest spelling of each."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return list(cells.cat.categories)
    usual: dict[Any, Any] = {}
    for cell in distinct_cells(cells.name, cells):
        usual.setdefault(gist(as_code(cell)), cell)
    return sort_levels(list(usual.values()))


def group_positions(groups: Sequence[Any], cells: pd.Series) -> np.ndarray:
    """Each cell's position among the `groups`, which are read as codes are; -1 if it has none."""
    codes, distinct = pd.factorize(cells)
    column = Column(cells.name, np.empty(0), tuple(groups), verbatim=True)
    found = pd.Index(groups, object, tupleize_cols=False).get_indexer(distinct.astype(object))
    if len(lacking := np.flatnonzero(found < 0)):
        spelt = respell(column, pd.Series(distinct[lacking], dtype=object))
        positions = [None if cell is None else column.find(cell) for cell in spelt]
        found[lacking] = [-1 if at is None else at for at in positions]
    return np.append(found, -1)[codes]


def too_large(name: Hashable, cells: pd.Series, limit: float, what: str) -> str | None:
    """A message about the first number whose size exceeds `limit`, or None if none does."""
    if pd.api.types.is_any_real_numeric_dtype(cells):
        values = cells.to_numpy(float, na_value=np.nan)
    else:
        numbers = {cell: as_number(cell) for cell in count_cells(name, cells)}
        values = np.array([numbers.get(cell) for cell in cells.tolist()], float)
    if not (is_past := np.isfinite(values) & (np.abs(values) > limit)).any():
        return None
    at = is_past.argmax()
    return (
        f"{name!r} is {values[at]:g} in row {plain(cells.index[at])!r}; the limit for {what} is "
        f"{limit:g}. Mend it, use a larger unit, or list it in `missing` if it marks a gap."
    )
