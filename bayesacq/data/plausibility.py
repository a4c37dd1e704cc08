"""Warnings about readings that are possible, but unlikely to be what the user meant.

The thresholds here only decide whether to warn or to refuse. They never change a value.
"""

import math
import re
import warnings
from collections.abc import Hashable, Sequence
from difflib import SequenceMatcher
from itertools import pairwise, product, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import plain
from bayesacq.data import limits
from bayesacq.data.cells import as_number, as_numbers, fold, is_gap, is_punctuation
from bayesacq.data.columns import Column

MANY_LEVELS = 12
FEWEST_FOR_RANGE = 5  # values, before their range says what is far
_QUANTITY = re.compile(r"(?:\W*|[A-Z]{3} )\d")  # 3 days, 120/80, 2024-01-31, ¥500, EUR 12
# A far label lies this many ranges of the others away from them, plainly and by ratio. Of tables
# with lognormal or Student's t labels, at most about one in a hundred has one.
FAR_RANGES, FAR_LOG_RANGES = 5, 1.25
MOST_FAR = 2  # different values at either end; more are a cluster
NEAR = 0.8  # difflib's ratio for one slip in a word of five letters
# Both are compared without punctuation. Only labels are checked for the second set, since a feature
# may well have such a category.
_GAP_WORDS = frozenset({"na", "nan", "nat", "null", "blank"})
_UNKNOWN_WORDS = frozenset(
    {"missing", "unknown", "unlabelled", "unlabeled", "pending", "tbd", "nd", "notavailable"}
)
_ESCAPE = re.compile(r"[#\\]\D.*|\.[a-z]")  # a spreadsheet's #NV, a database's \N, Stata's .a
_SIGNS = frozenset("+-–—−±/")
_UNKNOWN_CODE = re.compile(r"-1|-9|-?9+[89]")
_PACKAGE = str(Path(__file__).parents[1])


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """A warning that points at the user's own line."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))


def look_like_quantities(levels: Sequence[Any]) -> bool:
    return sum(bool(_QUANTITY.match(str(level))) for level in levels) > len(levels) / 2


def check_categories(column: Column) -> None:
    """Question undeclared categories that look like quantities, dates, ids, notes or gaps."""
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
    elif marks := evident_marks(levels):
        warn(
            f"{marks[0]!r} is taken for a category of {column.name!r}. If it marks a gap, list it "
            "in `missing`. If it is a category, list the column in `categorical`."
        )


def warn_if_misspelt(column: Column, ids: pd.Index, argument: str) -> None:
    """Warn of a category of one or two cells that is one typing slip from a common category."""
    if not (levels := column.levels):
        return
    counts = np.bincount(column.values[~np.isnan(column.values)].astype(int), minlength=len(levels))
    for rare in np.flatnonzero((counts > 0) & (counts <= 2)):
        for common in np.flatnonzero(counts >= 4 * counts[rare]):
            if _is_slip(str(levels[rare]), str(levels[common])):
                warn(
                    f"{column.name!r} is {levels[rare]!r} in row "
                    f"{plain(ids[(column.values == rare).argmax()])!r}, which is kept apart from "
                    f"{levels[common]!r}. Mend it if it is a slip, or else use `{argument}`."
                )
                return


def _is_slip(rare: str, common: str) -> bool:
    """Whether the texts differ by one misspelt word.

    `group A` and `group B` do not, nor `type1` and `type2`, nor `typical` and `atypical`.
    """
    words = list(zip_longest(fold(rare).split(), fold(common).split(), fillvalue=""))
    differing = [pair for pair in words if pair[0] != pair[1]]
    if len(differing) != 1:
        return False
    [(slip, word)] = differing
    is_word = len(word) > 3 and (slip + word).isalpha() and slip[:1] == word[:1]
    return is_word and SequenceMatcher(None, slip, word).ratio() >= NEAR


def check_declared_categories(column: Column, ordered: bool) -> None:
    """Warn if a `category` dtype holds marks for gaps or a quantity, as from Stata or SPSS."""
    levels = column.levels or ()
    keep = "If they are all categories, list the column in `categorical`."
    if marks := evident_marks(levels):
        warn(
            f"Column {column.name!r} has the `category` dtype, so {marks[0]!r} is one of its "
            f"categories. If it marks a gap, list it in `missing`. {keep}"
        )
    words = [level for level in levels if as_number(level) is None]
    numbers = as_numbers(levels)
    is_mostly_numbers = len(levels) - len(words) > max(MANY_LEVELS, 3 * len(words))
    if is_mostly_numbers and (words or ordered or (numbers % 1 > 0).any()):
        beside = f", beside {words[0]!r}" if words else ""
        warn(
            f"Column {column.name!r} has {len(levels) - len(words)} categories that are numbers"
            f'{beside}. If it is a quantity, give it the transform "linear", and say in '
            f"`substitutes` or `missing` what any words mean. {keep}"
        )


def warn_if_marks(name: Hashable, classes: Sequence[Any], is_scale: bool) -> None:
    """Warn of found classes that may mean "no label", or of a grade that a scale skips."""
    numbers = as_numbers(classes)
    if marks := possible_marks(classes, is_scale):
        warn_of_marks(name, marks)
    elif is_scale and (numbers % 1 == 0).all():
        grades = [int(number) for number in np.sort(numbers)]
        step = math.gcd(*(high - low for low, high in pairwise(grades)))
        if skipped := [low + step for low, high in pairwise(grades) if high - low > step]:
            warn(
                f"The grades in {name!r} are {grades}, so the scale has no {skipped[0]}, and "
                "such a label would be refused. List all its grades in `classes`."
            )


def warn_of_marks(name: Hashable, marks: Sequence[Any]) -> None:
    if marks:
        warn(
            f"{marks[0]!r} is taken for a class of {name!r}. If it marks rows without a label, "
            f"pass `missing={list(marks)!r}`. If it is a class, list the `classes`."
        )


def evident_marks(levels: Sequence[Any]) -> list[Any]:
    """The categories that are written as programs write gaps: `N.A`, `(blank)`, `#NV` or `..`.

    Symbols count only if at most half of the categories are such, and signs never beside a plus.
    """
    texts = {level: fold(level) for level in levels if isinstance(level, str)}
    signs = _SIGNS if any("+" in text for text in texts.values()) else frozenset()
    symbols = [
        level
        for level, text in texts.items()
        if _ESCAPE.fullmatch(text) or (is_punctuation(text) and not signs.issuperset(text))
    ]
    odd = symbols if 2 * len(symbols) <= len(levels) else []
    return [c for c in texts if c in odd or is_gap(c) or _bare(c) in _GAP_WORDS]


def _bare(label: Any) -> str:
    """The label in lower case, without punctuation other than the plus of `Na+`."""
    return re.sub(r"[^\w+]|_", "", fold(label))


def possible_marks(classes: Sequence[Any], is_scale: bool = False) -> list[Any]:
    """The classes that may mean "no label".

    These are the `evident_marks`, and the likes of 99 or "unknown" if two other classes remain.
    """
    if len(classes) > limits.CLASSES:
        return []
    marks = evident_marks(classes)
    rest = [c for c in classes if c not in marks]
    return marks + [c for c in rest if len(rest) > 2 and _may_be_mark(c, rest, is_scale)]


def _may_be_mark(label: Any, classes: Sequence[Any], is_scale: bool) -> bool:
    others = [other for other in classes if other is not label]
    numbers = as_numbers(others)
    text, number = fold(label), as_number(label)
    if number is not None and _UNKNOWN_CODE.fullmatch(f"{number:g}"):
        if number < 0:
            return not (numbers < 0).any() and not (is_scale and number + 1 in numbers)
        return not (numbers > number / 2).any()
    if not np.isnan(numbers).any():  # a word among numbers, unlike `3+`
        return not any(map(str.isdigit, text))
    if text == "none":  # as `astype(str)` writes a gap, or else a grade
        return label == "None" and not any(str(other)[:1].isupper() for other in others)
    return _bare(label) in _UNKNOWN_WORDS


def warn_of_far_labels(column: Column, ids: pd.Index, is_skewed: bool) -> None:
    """Warn of a few labels far from all others, which may be codes for "no label".

    Zero never counts as far. If the outcome `is_skewed`, a label must be far on the log scale too.
    """
    values = column.values
    distinct = np.unique(values[~np.isnan(values)])
    for below, above in sorted(product(range(MOST_FAR + 1), repeat=2), key=sum, reverse=True):
        rest = distinct[below : max(len(distinct) - above, 0)]
        if not below + above or len(rest) < 3:
            continue
        is_far = (values < rest[0]) | (values > rest[-1])
        count, far = np.count_nonzero(~np.isnan(values) & ~is_far), values[is_far]
        slack = 1 + _understatement(count)
        are_far = (far != 0) & (_ranges_away(far, rest) > FAR_RANGES * slack)
        if is_skewed:
            shift = float(distinct[0] == 0)
            ratios = _ranges_away(np.log(far + shift), np.log(rest + shift))
            are_far &= ratios > FAR_LOG_RANGES * slack
        if count >= FEWEST_FOR_RANGE and are_far.all():
            others = f" (and {len(far) - 1:,} more)" if len(far) > 1 else ""
            warn(
                f"{column.name!r} is {far[0]:g} in row {plain(ids[is_far.argmax()])!r}{others}, "
                f"far from the other labels, {rest[0]:g} to {rest[-1]:g}. If it has the wrong "
                "unit, mend it. If it marks rows without a label, write None there, as "
                f"`missing=[{far[0]:.15g}]` does for a `Table`."
            )
            return


def _understatement(count: int | np.integer) -> float:
    """An allowance for how far the range of a few values falls short of their population's."""
    return 10 / count


def _ranges_away(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """Each value's distance beyond the range of `ascending`, in units of that range."""
    low, high = ascending[0], ascending[-1]
    return np.maximum(low - values, values - high) / max(high - low, 1e-150)


def check_found_classes(name: Hashable, classes: Sequence[Any], labelled: int) -> None:
    """Question found classes that look like measurements: warn at two signs, refuse at three."""
    numbers = as_numbers(classes)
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
    """Warn of told `values` several ranges outside the column's, as a wrong unit puts them."""
    seen = column.values[~np.isnan(column.values)]
    if column.levels is not None or len(seen) < FEWEST_FOR_RANGE or not np.ptp(seen):
        return
    low, high, slack = seen.min(), seen.max(), _understatement(len(seen))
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
