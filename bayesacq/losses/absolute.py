"""The absolute error of an estimate, whose best decision is the median.

No one grid of estimates suits every row, so each row's statistics bring their own: its quantiles,
and the chance F that the label is at or below each. From those, an estimate d loses

    E|y − d| = E|y − m| + 2 ∫ from m to d of (F(t) − ½) dt,   with m the middle quantile.

The statistics are 1, the mean of link(y), E|y − m|, the quantiles on the link's scale, and F.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr, ndtri

from bayesacq.arguments import read_amount
from bayesacq.data.labels import support_of
from bayesacq.data.table import Table
from bayesacq.losses.loss import TINY, Loss, is_other_row, sum_over_targets
from bayesacq.losses.matrix import LossMatrix
from bayesacq.losses.on_grid import OnGrid
from bayesacq.losses.order import class_ranks, doubts_of_order
from bayesacq.losses.squared import QuadraticRegret, compact
from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.outcome import Predictive

# Closer in the middle, where most moves of an estimate end.
LEVELS = ndtr(np.array([-2.5, -1.7, -1.1, -0.6, -0.25, 0, 0.25, 0.6, 1.1, 1.7, 2.5]))
MIDDLE = len(LEVELS) // 2
LINKED_MEAN, DEVIATION = 1, 2
QUANTILES, BELOW = slice(3, 3 + len(LEVELS)), slice(3 + len(LEVELS), None)
FAINT = 1e-3  # a chance, where a normal score would be too far out to interpolate by
STEPS = (np.arange(12) + 0.5) / 12  # along the integral; exact for counts 1, 2, 3, 4 or 6 apart


@dataclass(frozen=True)
class AbsoluteError(QuadraticRegret):
    """`per_unit` for each unit by which an estimate misses, in money. For grades, each grade.

    The decision is the median of the label's predictive distribution.

    Examples
    --------
    >>> assays = ba.Table(df, label="xray", outcome="continuous")
    >>> decided = ba.Study(assays, criterion=ba.RiskReduction(ba.AbsoluteError(10))).decide()
    >>> decided.loc[0].round(2).tolist() == [df.loc[0, "xray"], 0]
    True
    """

    per_unit: float = 1.0
    grid: tuple[float, ...] = field(default=(), kw_only=True)  # accepted for earlier programs

    def __post_init__(self) -> None:
        if not read_amount(self.per_unit, "`per_unit`"):
            raise ValueError("`per_unit` must be above zero, or nothing is worth buying.")
        object.__setattr__(self, "grid", tuple(np.ravel(self.grid).tolist()))
        if self.grid and type(self).losses is AbsoluteError.losses:
            message = "AbsoluteError finds each row's median without a `grid`. Leave it out."
            warnings.warn(message, stacklevel=3)

    @property
    def names(self) -> tuple[float, ...]:
        """The `grid`, under the name that earlier programs may read it by."""
        return self.grid

    def for_table(self, table: Table) -> Loss:
        if table.classes:
            grades = class_ranks(table, "AbsoluteError")
            return LossMatrix(self.per_unit * np.abs(1.0 * grades[:, None] - grades))
        kinds = {"positive": AbsoluteErrorOfPositive, "count": AbsoluteErrorOfCount}
        if type(self).losses is not AbsoluteError.losses:
            return OnGrid.of(self, table)
        return kind(self.per_unit) if (kind := kinds.get(support_of(table.outcome))) else self

    def losses(self, labels: np.ndarray) -> np.ndarray:
        """The loss of each estimate in `grid`, along a new last axis.

        A subclass that overrides this decides among the grid's estimates.
        """
        return self.per_unit * np.abs(labels[..., None] - np.array(self.grid))

    def doubts(self, table: Table) -> Iterator[str]:
        return doubts_of_order(table, "AbsoluteError")

    def statistics(self, predictive: Predictive) -> np.ndarray:
        """The statistics by draw, shifted so that their mean is that of the fine histogram.

        The differences between draws come from the coarser quadrature cells.
        """
        pooled = predictive.histogram()
        quantiles = self._quantiles(pooled)
        statistics = self._at(quantiles, predictive.cells())
        statistics += self._at(quantiles, pooled) - statistics.mean(-1, keepdims=True)
        return statistics

    def of_histogram(self, histogram: Histogram) -> np.ndarray:
        return self._at(self._quantiles(histogram), histogram)

    def expect(self, values: np.ndarray, chances: np.ndarray) -> np.ndarray:
        return self.of_histogram(Histogram(values, values, values, chances))

    def basis(self, labels: np.ndarray) -> np.ndarray:
        return self.of_histogram(Histogram.at(labels, np.ones((*labels.shape, 1))))[..., 0]

    def decide(self, mean: np.ndarray) -> np.ndarray:
        """The median, interpolated between the two quantiles around F = ½."""
        below, knots = mean[..., BELOW], _knots(mean)
        upper = (below[..., :-1] < 0.5).sum(-1, keepdims=True).clip(1)
        (low, high), (start, end) = (
            [np.take_along_axis(part, upper - at, -1)[..., 0] for at in (1, 0)]
            for part in (below, knots)
        )
        share = ((0.5 - low) / (high - low + TINY)).clip(0, 1)
        return self._estimate(start + share * (end - start))

    def penalties(self, mean: np.ndarray) -> np.ndarray:
        """The risk, as the coefficient of the statistic 1.

        It holds for `mean` alone, since another belief has other quantiles.
        """
        return self.risk(mean)[..., None] * np.eye(mean.shape[-1])[0]

    def risk(self, mean: np.ndarray) -> np.ndarray:
        middle = self._estimate(_knots(mean)[..., MIDDLE])
        saved = self._saving(mean[..., None], middle, self.decide(mean))[..., 0]
        return (self.per_unit * mean[..., DEVIATION] - saved).clip(0)

    def incurred(self, mean: np.ndarray, labels: np.ndarray, table: Table) -> np.ndarray:
        return self.per_unit * np.abs(self.decide(mean) - labels)

    def regret(self, now: np.ndarray, joint: np.ndarray) -> np.ndarray:
        later = joint.sum(-1)
        after = self.decide(later / (later[..., :1] + TINY))
        return self._saving(joint, self.decide(now)[:, None], after)

    def excess(self, now: np.ndarray, at: Any, later: np.ndarray, to: Any) -> np.ndarray:
        moves = self.decide(now)[at], self.decide(later)[to]
        return self._saving(later[to][..., None], *moves)[..., 0]

    def recentred(self, joint: np.ndarray, before: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Shift every outcome's quantiles by the drift in the mean, on the link's scale."""
        moved, at = joint.copy(), slice(LINKED_MEAN, LINKED_MEAN + 1)
        drift = wanted[:, at] / wanted[:, :1] - before[:, at] / before[:, :1]
        moved[:, :, QUANTILES] += joint[:, :, :1] * drift[:, None]
        return moved

    def loss_differences(self, statistics: np.ndarray) -> np.ndarray:
        """(½ − F) √(per_unit / density) at today's median, under each draw.

        If news moves F there by Δ, the regret is per_unit · Δ² / density, to second order.
        """
        below, scale = self._around_median(statistics, np.zeros(1))
        return compact((0.5 - below) * scale[:, None, None])

    # The scale on which the quantiles are kept, and the label is nearly normal.
    _link: ClassVar[Any] = np.positive
    _inverse_link: ClassVar[Any] = np.positive

    def _estimate(self, linked: np.ndarray) -> np.ndarray:
        return self._inverse_link(linked)

    def _quantiles(self, histogram: Histogram) -> np.ndarray:
        return histogram.quantiles(LEVELS)

    def _along(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The labels at which F is read between two estimates: (…, step)."""
        return start[..., None] + (end - start)[..., None] * STEPS

    def _at(self, quantiles: np.ndarray, histogram: Histogram) -> np.ndarray:
        """The statistics (…, statistic, k) of a histogram, for these quantiles (…, level)."""
        linked, values = self._link(quantiles), histogram.values
        distance = np.abs(values - self._estimate(linked[..., MIDDLE, None]))
        by_cell = np.stack(np.broadcast_arrays(1.0, self._link(values), distance), -2)
        chances = histogram.chances
        below = histogram.shares_below(quantiles).astype(chances.dtype, copy=False) @ chances
        statistics = np.empty((*below.shape[:-2], 3 + 2 * len(LEVELS), below.shape[-1]))
        statistics[..., :3, :] = by_cell @ chances.astype(float, copy=False)
        np.multiply(linked[..., None], statistics[..., :1, :], out=statistics[..., QUANTILES, :])
        statistics[..., BELOW, :] = below
        return statistics

    def _below(self, statistics: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The mean of F over labels (…, label), from statistics (…, statistic, k), as (…, k).

        Between two quantiles, F's normal score is taken to be linear on the link's scale.
        """
        pooled, linked, last = statistics.sum(-1), self._link(labels), len(LEVELS) - 1
        pooled = pooled / (pooled[..., :1] + TINY)
        knots, chances = pooled[..., QUANTILES], pooled[..., BELOW].clip(FAINT, 1 - FAINT)
        upper = (knots[..., None, :] <= linked[..., None]).sum(-1)
        ends = (upper - 1).clip(0, last), upper.clip(0, last)
        (start, end), (low, high), (z_low, z_high) = (
            [np.take_along_axis(part, at, -1) for at in ends]
            for part in (knots, chances, ndtri(chances))
        )
        along = (linked - start) / np.where(end > start, end - start, np.inf)
        between = (ndtr(z_low + along * (z_high - z_low)) - low) / (high - low + TINY)
        place = ends[0] + np.where(high - low > FAINT, between, along)
        weights = (1 - np.abs(place[..., None] - np.arange(last + 1))).clip(0)
        weights[(upper == 0) | (upper > last)] = 0  # F is 0 below the quantiles, and 1 above them
        inside = (weights.mean(-2)[..., None, :] @ statistics[..., BELOW, :])[..., 0, :]
        return inside + (upper > last).mean(-1)[..., None] * statistics[..., 0, :]

    def _saving(self, statistics: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The loss of the estimates `start` (…) less that of `end`: (…, k).

        `statistics` is shaped (…, statistic, k).
        """
        start, end = np.broadcast_arrays(start, end)
        below = self._below(statistics, self._along(start, end))
        return self.per_unit * (end - start)[..., None] * (statistics[..., 0, :] - 2 * below)

    def _around_median(
        self, statistics: np.ndarray, offsets: np.ndarray, reach: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's F at these offsets from today's estimate, and √(per_unit / density).

        The density is the mean between the quantiles that are `reach` places from the middle.
        """
        mean, sides = statistics.mean(-1), [MIDDLE - reach, MIDDLE + reach]
        width = np.diff(self._inverse_link(_knots(mean)[:, sides]))[:, 0]
        chance = np.diff(mean[:, BELOW][:, sides])[:, 0]
        estimate = self.decide(mean)[:, None]
        below = np.stack([self._below(statistics, estimate + offset) for offset in offsets], 1)
        return below, np.sqrt(self.per_unit * width.clip(0) / (chance.clip(0) + 1e-9))


def _knots(mean: np.ndarray) -> np.ndarray:
    """The quantiles on the link's scale, divided by the total chance.

    That total misses 1 by rounding, which would visibly move a label that is far from zero.
    """
    return mean[..., QUANTILES] / (mean[..., :1] + TINY)


class AbsoluteErrorOfPositive(AbsoluteError):
    """The absolute error of a positive label, whose quantiles are kept on the log scale."""

    _link, _inverse_link = np.log, np.exp


class AbsoluteErrorOfCount(AbsoluteError):
    """The absolute error of a count. Estimates are whole; F is kept at halves, so it is exact."""

    _link, _inverse_link = np.log1p, np.expm1

    def loss_differences(self, statistics: np.ndarray) -> np.ndarray:
        """By how much F passes a half above and below the estimate; the size of a step; and 1.

        With the first three in units of √(density / per_unit), a passing u has the regret
        u · max(2 step, step + u): that of one step, or of the several that it takes.
        """
        below, scale = self._around_median(statistics, np.array([0.5, -0.5]), reach=2)
        differences = np.ones((len(below), 4, below.shape[-1]))
        differences[:, :2] = (below - 0.5) * np.array([[-1], [1]]) * scale[:, None, None]
        differences[:, 2] = (self.per_unit / (scale + TINY) * (scale > 0))[:, None]
        return compact(differences)

    def can_change_decision(self, differences: np.ndarray) -> np.ndarray:
        return differences[:, :2].max((1, 2), initial=0) > 0

    def regret_by_draw(self, differences: np.ndarray) -> np.ndarray:
        passing, step = differences[:, :2].max(1).clip(0), differences[:, 2]
        return passing * (step + np.maximum(step, passing))

    def factors(self, update: np.ndarray, scores: np.ndarray | None) -> np.ndarray:
        return update

    def total_regret(
        self,
        product: np.ndarray,
        now: np.ndarray,
        weights: np.ndarray,
        skip: tuple[np.ndarray, np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each group counts by the regret's tangent at the sum over groups."""
        up, down, step, chance = np.moveaxis(product.sum(0), 1, 0)
        passing, step = (part / (chance + TINY) for part in (np.maximum(up, down), step))
        counts, is_far = (passing > 0) & is_other_row(*skip), passing > step
        slope = counts * (step + np.where(is_far, 2 * passing, step))
        regret = slope * np.where(up > down, product[:, :, 0], product[:, :, 1])
        regret -= (counts & is_far) * passing**2 * product[:, :, 3]
        return sum_over_targets(regret, weights)

    def _estimate(self, linked: np.ndarray) -> np.ndarray:
        return np.expm1(linked).round().clip(0)

    def _quantiles(self, histogram: Histogram) -> np.ndarray:
        """The median, the halves next to it, and further halves that are all different."""
        quantiles, places = histogram.quantiles(LEVELS), np.arange(MIDDLE)
        median, sides = quantiles[..., MIDDLE, None], []
        for sign, own in (
            (-1, quantiles[..., MIDDLE - 1 :: -1]),
            (1, quantiles[..., MIDDLE + 1 :]),
        ):
            beyond = (np.abs(own.round() - median.round()) - places).clip(0) * (places > 0)
            beyond = np.minimum.accumulate(beyond[..., ::-1], -1)[..., ::-1]
            sides.append((median.round() + sign * (0.5 + places + beyond)).clip(-0.5))
        return np.concatenate([sides[0][..., ::-1], median, sides[1]], -1)

    def _along(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return np.floor(super()._along(start, end)) + 0.5
