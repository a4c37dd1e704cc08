"""The loss that decisions really incur, measured on true labels that may be censored."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from bayesacq.data.censoring import LEFT, RIGHT, redistributed, sides_of
from bayesacq.data.columns import Column
from bayesacq.data.plausibility import warn
from bayesacq.data.table import Table
from bayesacq.losses.loss import Loss

UNSEEN = 0.05  # the share of labels beyond all bounds that is worth a warning
BEYOND = {LEFT: "below", RIGHT: "above"}


class Scored(NamedTuple):
    """Labels, with weights under which a sum over them stands for the sum over the true ones.

    A censored label counts as it is if the loss is the same all the way beyond its bound. Otherwise
    it has no weight, and the labels beyond it make up for that (Graf and others, 1999). The
    farthest bound stands for its labels, since nothing says where they lie.
    """

    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, column: Column, rows: np.ndarray, loss: Loss, table: Table) -> Self:
        """Weight the labels of `rows`, each of which must have one."""
        labels, sides, weights = column.values[rows], sides_of(column)[rows], np.ones(len(rows))
        for side, shares, unseen in by_side(labels, sides, loss, table):
            weights *= len(rows) * shares
            if unseen > UNSEEN:
                warn(
                    f"Many labels lie {BEYOND[side]} the farthest bound, where this loss still "
                    "changes. The bound stands for them, so a loss that is measured by the labels "
                    "is off. A Threshold within the bounds avoids that."
                )
        nudged = np.nextafter(labels, np.where(sides == LEFT, -np.inf, np.inf))
        return cls(np.where(sides == 0, labels, nudged), weights)

    def losses(self, loss: Loss, statistics: np.ndarray, table: Table) -> np.ndarray:
        """Each row's weighted loss, for the decision that is best under its `statistics`."""
        return self.weights * loss.incurred(statistics, self.labels, table)


def by_side(
    labels: np.ndarray, sides: np.ndarray, loss: Loss, table: Table
) -> Iterator[tuple[int, np.ndarray, float]]:
    """Yield `(side, shares, unseen)` for each side on which some label is censored.

    `shares` are the labels' Kaplan–Meier weights, which sum to one. `unseen` is the share that is
    left on censored labels beyond whose bound the loss still changes.
    """
    for side in np.intersect1d([LEFT, RIGHT], sides):
        reach = np.minimum(side * labels, horizon := _flat_beyond(loss, table, side))
        is_cut = (sides == side) & (reach < reach.max())
        order = np.lexsort((is_cut, reach))
        shares = np.empty(len(labels))
        shares[order] = redistributed(is_cut[order])
        yield side, shares, shares[(sides == side) & (reach < horizon)].sum()


def _flat_beyond(loss: Loss, table: Table, side: int) -> float:
    """`side` times the label beyond which the loss is constant; infinite if there is none."""
    if not loss.breaks:
        return np.inf
    last = side * max(side * each for each in loss.breaks)
    near, far = loss.certain(last + side * (abs(last) or 1) * np.array([0.01, 0.9]), table)
    return side * last if np.allclose(near, far) else np.inf
