"""The absolute error of an estimate, whose best decision is the median."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesacq.arguments import read_amount
from bayesacq.data.table import Table
from bayesacq.losses.actions import FiniteActions
from bayesacq.losses.loss import Loss, NumericLoss, seen_labels
from bayesacq.losses.matrix import LossMatrix

ESTIMATES = 41
NEIGHBOURS = np.array([-5, -3, -2, -1, 1, 2, 3, 5])  # another row's news moves a median little


@dataclass(frozen=True)
class AbsoluteError(FiniteActions):
    """`per_unit` for each unit by which an estimate misses, in money. For grades, each grade.

    Gains treat a grid of estimates as the actions. The decision is interpolated between them.

    Examples
    --------
    >>> assays = ba.Table(df, label="xray", outcome="continuous")
    >>> decided = ba.Study(assays, criterion=ba.RiskReduction(ba.AbsoluteError(10))).decide()
    >>> decided.loc[0].round(2).tolist() == [df.loc[0, "xray"], 0]
    True
    """

    per_unit: float = 1.0
    grid: tuple[float, ...] = field(default=(), kw_only=True)  # by default, around the labels

    def __post_init__(self) -> None:
        if not read_amount(self.per_unit, "`per_unit`"):
            raise ValueError("`per_unit` must be above zero, or nothing is worth buying.")

    @property
    def names(self) -> tuple[Any, ...]:
        return self.grid

    def for_table(self, table: Table) -> Loss:
        if table.classes:
            grades = np.arange(len(table.classes), dtype=float)
            return LossMatrix(self.per_unit * np.abs(grades[:, None] - grades))
        if self.grid:
            return self
        if len(seen := np.unique(seen_labels(table))) < 2:
            raise ValueError("AbsoluteError needs two different labels, or a `grid` of estimates.")
        # Half by the labels' quantiles, and half evenly to well past their range.
        share, margin = np.linspace(0, 1, ESTIMATES), np.ptp(seen) / 3
        even = np.linspace(seen[0] - margin, seen[-1] + margin, ESTIMATES)
        return replace(self, grid=tuple(((np.quantile(seen, share) + even) / 2).tolist()))

    def losses(self, labels: np.ndarray) -> np.ndarray:
        return self.per_unit * np.abs(labels[..., None] - np.array(self.grid))

    def basis(self, labels: np.ndarray) -> np.ndarray:
        """1, z, the losses and z², where z is the label in units of the grid."""
        z = ((labels - self.grid[0]) / np.ptp(self.grid))[..., None]
        return np.concatenate([np.ones(z.shape), z, self.losses(labels), z**2], -1)

    def expect(self, values: np.ndarray, chances: np.ndarray) -> np.ndarray:
        return NumericLoss.expect(self, values, chances)

    def decide(self, mean: np.ndarray) -> np.ndarray:
        """Where the loss's slope is zero. A median is within a deviation of the mean."""
        grid, (centre, sd) = np.array(self.grid), self._moments(mean)
        slopes = np.maximum.accumulate(np.diff(mean[:, 2:-1]) / np.diff(grid), 1)
        medians = [np.interp(0, own, (grid[1:] + grid[:-1]) / 2) for own in slopes]
        return np.clip(medians, centre - sd, centre + sd)

    def describe(self, decisions: np.ndarray, table: Table) -> list[Any]:
        return decisions.tolist()

    def risk(self, mean: np.ndarray) -> np.ndarray:
        return np.minimum(mean[..., 2:-1].min(-1), self.per_unit * self._moments(mean)[1])

    def avoidable_risk(self, mean: np.ndarray) -> np.ndarray:
        return self.risk(mean)

    def incurred(self, mean: np.ndarray, labels: np.ndarray, table: Table) -> np.ndarray:
        return self.per_unit * np.abs(self.decide(mean) - labels)

    def loss_differences(self, statistics: np.ndarray) -> np.ndarray:
        losses = statistics[:, 2:-1]
        best = losses.mean(-1).argmin(1)[:, None, None]
        others = (best + NEIGHBOURS[:, None]).clip(0, len(self.grid) - 1)
        return np.take_along_axis(losses, best, 1) - np.take_along_axis(losses, others, 1)

    @property
    def matrix(self) -> LossMatrix:
        return LossMatrix(np.eye(len(self.grid), len(self.grid) + 3, 2))

    def _moments(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z, span = mean[..., 1], np.ptp(self.grid)
        return self.grid[0] + span * z, span * np.sqrt((mean[..., -1] - z**2).clip(0))
