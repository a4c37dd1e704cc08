"""The regret of today's decisions, after a linear update of the posterior.

In a future, the posterior mean of any function f of the draws becomes mean(f) + (f − mean(f)) ·
shift / √draws. `shifts` holds those vectors, shaped (draw, future).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.losses.loss import TINY, Loss

RIVALS = 3  # of a row's decision, that news may make the best


def shifted(by_draw: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """The posterior mean of `by_draw` (…, draw) in each future, clipped to the draws' range."""
    mean, count = by_draw.mean(-1, keepdims=True), by_draw.shape[-1]
    moves = (by_draw - mean).reshape(-1, count) @ shifts / np.float32(count**0.5)
    later = mean + moves.reshape(*by_draw.shape[:-1], shifts.shape[1])
    return later.clip(by_draw.min(-1, keepdims=True), by_draw.max(-1, keepdims=True), out=later)


@dataclass(frozen=True, eq=False)
class Prospects:
    """What other decisions than today's would save in some rows, under each draw."""

    loss: Loss
    differences: np.ndarray  # (row, difference, draw)

    @classmethod
    def of(cls, loss: Loss, statistics: np.ndarray) -> Self:
        """From the loss's `statistics` (row, statistic, draw), keeping `RIVALS` differences."""
        return cls(loss, loss.leading(loss.loss_differences(statistics), RIVALS))

    def regret(self, shifts: np.ndarray | None = None) -> np.ndarray:
        """The regret of today's decisions in each future: (row, future).

        Without `shifts` the futures are the draws, each known to be true.
        """
        later = self.differences if shifts is None else shifted(self.differences, shifts)
        return self.loss.regret_by_draw(later)

    @cached_property
    def variance(self) -> np.ndarray:
        """The posterior variance of each row's differences, summed over them."""
        return self.differences.var(-1, dtype=float).sum(1) + TINY

    def stakes(self, per_variance: np.ndarray) -> np.ndarray:
        """Q (draw, draw), such that a signal a is worth a Q aᵀ / (1 + a aᵀ).

        `per_variance` is what each row saves for each unit of its `variance` that is explained.
        """
        rows = np.flatnonzero(per_variance)
        differences, count = self.differences[rows], self.differences.shape[-1]
        centred = differences - differences.mean(-1, keepdims=True)
        weighted = centred * (per_variance[rows, None, None] / count)
        return weighted.reshape(-1, count).T @ centred.reshape(-1, count)


@dataclass(frozen=True, eq=False)
class Targets:
    """The rows whose decisions count, as they are today."""

    rows: np.ndarray
    weights: np.ndarray
    prospects: Prospects

    @classmethod
    def of(cls, risk: TargetRisk, draws: np.ndarray, rng: np.random.Generator) -> Self:
        rows = risk.evaluation_rows(rng)
        prospects = Prospects.of(risk.loss, risk.statistics(rows, draws))
        return cls(rows.positions, rows.weights.sum(0), prospects)

    def stakes(self) -> np.ndarray:
        """`Prospects.stakes`, if explaining all of a row's variance saves all of its regret."""
        ceiling = self.weights * self.prospects.regret().mean(-1)
        return self.prospects.stakes(ceiling / self.prospects.variance)
