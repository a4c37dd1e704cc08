"""Labels far from the rest: which are slips to leave out, and which are the signal to predict.

A *slip* is a data-entry error, such as a lost decimal point or a code like 9999.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bayesacq.arguments import plain
from bayesacq.data.labels import support_of
from bayesacq.data.plausibility import warn
from bayesacq.data.table import Table

type Link = Callable[[np.ndarray], np.ndarray]

MIN_LABELS = 5  # fewer do not show how far labels usually lie
# A slip lies this many times further from the median than any ordinary label: in the label's units,
# and on the scale of the link, so that the long tail of a positive label or a count is none.
GAP, LINKED_GAP = 30, 2.5
ANSWER_GAP = 8  # a lost answer costs less than a lost label, and this sees a dropped decimal point
# Slips are a few labels, and codes such as 9999. Any more are a part of what the labels are.
MOST_SLIPS, MOST_SHARE = 3, 0.2
CODE = re.compile(r"(\d)\1+")
OUTLYING = 7.5  # median absolute deviations, which is five deviations of a normal
SIGNIFICANCE = 0.02  # for all features together, by Bonferroni's correction
TREND_SHARE = 1 / 3  # zeros flatten a line through counts, so it falls short of a real far one
LOPSIDED = 4  # more outliers on one side than on the other, as a fair coin seldom gives


class Reach(NamedTuple):
    """A label is a slip if it is outside `low` to `high`, and more than `linked` from `median`."""

    median: float = 1.0
    low: float = -np.inf
    high: float = np.inf
    linked: float = np.inf  # on the scale of the link

    def excludes(self, labels: np.ndarray, link: Link) -> np.ndarray:
        linked = np.abs(link(labels) - link(np.array(self.median)))
        return ((labels < self.low) | (labels > self.high)) & (linked > self.linked)


def reach_of_labels(
    table: Table, rows: np.ndarray, labels: np.ndarray, link: Link, scale: float, gap: float = GAP
) -> Reach:
    """The range outside which a label is a slip, given the `labels` of these `rows`.

    A slip is `gap` times further from the median than any ordinary label, and no feature predicts
    it. No label within `gap` times a stated `scale` is one. Nor is any where nearly all labels are
    equal, since the others are then all that there is to learn from.
    """
    median = float(np.median(labels))
    if len(labels) < MIN_LABELS or (differs := labels != median).sum() < MIN_LABELS - 1:
        return Reach()
    linked = np.abs(link(labels) - link(np.array(median)))

    def reach_beyond(bound: float) -> Reach:
        ordinary = labels[linked <= bound]
        reach = gap * np.abs(ordinary - median).max()
        low = ordinary.min() / gap if support_of(table.outcome) == "positive" else median - reach
        return Reach(median, low, median + reach, max(LINKED_GAP * bound, gap * scale))

    # The most slips first, since one may hide another.
    for bound in np.unique(linked)[-MOST_SLIPS - 1 : -1]:
        slips = linked > bound
        if (
            (~slips).sum() >= max(MIN_LABELS, (1 - MOST_SHARE) * len(labels))
            and (differs & ~slips).sum() >= MIN_LABELS - 1
            and sum(not _is_code(label) for label in labels[slips]) <= MOST_SLIPS
            and reach_beyond(bound).excludes(labels[slips], link).all()
            and not _are_extreme_in_a_feature(table, rows, slips)
            and not _follow_a_trend(table, rows, link(labels), slips)
        ):
            return reach_beyond(bound)
    return reach_beyond(linked.max())


def warn_of_slips(table: Table, ids: pd.Index, labels: np.ndarray) -> None:
    others = f", as are those of {len(ids) - 1} more rows" if len(ids) > 1 else ""
    warn(
        f"{table.label!r} is {labels[0]:g} in row {plain(ids[0])!r}, so far from the other labels "
        f"that it is left out of the fit{others}. Mend it (in a study, with `Study.correct`), or "
        "blank it if it marks no label. If it is real, give the outcome a `scale` that allows "
        "for it."
    )


def warn_of_slipped_answers(annotator: Any, ids: pd.Index, answers: np.ndarray) -> None:
    others = f", as are {len(ids) - 1} more" if len(ids) > 1 else ""
    warn(
        f"{annotator!r} has answered {answers[0]:g} in row {plain(ids[0])!r}, so far from their "
        f"other answers that it is left out{others}. Mend it (in a study, with `Study.correct`)."
    )


def warn_of_conflicts(table: Table, source: Any, ids: pd.Index) -> None:
    others = f" and {len(ids) - 1} more" if len(ids) > 1 else ""
    warn(
        f"In row {plain(ids[0])!r}{others}, {source!r} and another annotator differ about "
        f"{table.label!r} by far more than their stated errors. Their mean is used, and is too "
        "sure. Mend a slip with `Study.correct`, or restate `error`."
    )


def outliers_carry_signal(table: Table, rows: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the labels far from the rest are more than noise that is as likely up as down.

    That is so if most labels are equal, or if several far ones lie to one side, move the mean, or
    are foretold by a feature. A likelihood that discounts outliers would then miss the mean.
    """
    offsets = labels - np.median(labels)
    if not (typical := np.median(np.abs(offsets))):
        return True
    far = np.abs(offsets) > OUTLYING * typical
    is_lopsided = abs(np.sign(offsets[far]).sum()) >= max(LOPSIDED, 2 * np.sqrt(far.sum()))
    moves_mean = abs(offsets[far].sum()) > typical * len(labels)
    return bool(
        is_lopsided
        or (far.sum() > 1 and (moves_mean or _are_extreme_in_a_feature(table, rows, far)))
    )


def _is_code(label: float) -> bool:
    """Whether it repeats one digit, as 9999 and −99.9 do."""
    return CODE.fullmatch(f"{abs(label):.15g}".replace(".", "")) is not None


def _are_extreme_in_a_feature(table: Table, rows: np.ndarray, chosen: np.ndarray) -> bool:
    """Whether the `chosen` of these rows rank high or low in any feature, by Fisher's method."""
    p_values = []
    for values in _signed_columns(table, rows):
        seen, own = np.sort(values[~np.isnan(values)]), values[chosen & ~np.isnan(values)]
        if len(own):
            shares = seen.searchsorted(own, "right") / len(seen)
            p_values.append(stats.chi2.sf(-2 * np.log(shares).sum(), 2 * len(own)))
    return bool(p_values) and min(p_values) * len(p_values) < SIGNIFICANCE


def _follow_a_trend(table: Table, rows: np.ndarray, linked: np.ndarray, far: np.ndarray) -> bool:
    """Whether the other labels' regression on some feature goes `TREND_SHARE` of the way out."""
    offsets = linked - np.median(linked)
    for values in _signed_columns(table, rows):
        seen = ~np.isnan(values) & ~far
        if seen.sum() >= MIN_LABELS and np.ptp(values[seen]):
            line = stats.linregress(values[seen], offsets[seen])
            reached = (line.intercept + line.slope * values[far]) / offsets[far]
            if (reached > TREND_SHARE).any():
                return True
    return False


def _signed_columns(table: Table, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Columns in which a low rank is extreme: ± each number, and 1 − each level's indicator."""
    for name in table.features:
        values, levels = table.columns[name].values[rows], table.columns[name].levels
        if levels is None:
            yield from (values, -values)
        else:
            yield from (np.sign(np.abs(values - level)) for level in range(len(levels)))
