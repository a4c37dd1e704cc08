"""The loss of an `AbsoluteError` subclass with its own `losses`: a grid of estimates as actions."""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesacq.data.table import Table
from bayesacq.losses.actions import FiniteActions
from bayesacq.losses.loss import seen_labels

ESTIMATES = 41


@dataclass(frozen=True)
class OnGrid(FiniteActions):
    """Takes the estimates in `loss.grid` for actions, and their losses from `loss.losses`."""

    loss: Any  # with a `grid`

    @classmethod
    def of(cls, loss: Any, table: Table) -> Self:
        """Give a loss without a grid one of `ESTIMATES` points.

        It is the mean of the labels' quantiles and of an even grid that reaches past the labels.
        """
        if not loss.grid:
            seen, share = np.unique(seen_labels(table)), np.linspace(0, 1, ESTIMATES)
            even = seen[0] + np.ptp(seen) * (5 * share - 1) / 3
            grid = tuple(((np.quantile(seen, share) + even) / 2).tolist())
            vars(loss := copy(loss)).update(grid=grid)
        return cls(loss)

    @property
    def names(self) -> tuple[Any, ...]:
        return self.loss.grid

    @property
    def breaks(self) -> tuple[float, ...]:
        return self.loss.grid

    def losses(self, labels: np.ndarray) -> np.ndarray:
        return self.loss.losses(labels)
