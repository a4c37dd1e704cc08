"""The squared error of an estimate, whose risk is the variance."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bayesacq.data.table import Table
from bayesacq.losses.loss import (
    TINY,
    Loss,
    NumericLoss,
    is_other_row,
    seen_labels,
    sum_over_targets,
)
from bayesacq.outcomes.outcome import Predictive


def compact(differences: np.ndarray) -> np.ndarray:
    """Cast to single precision, which is twice as fast, unless the squares would overflow."""
    return differences.astype("f4") if np.abs(differences).max(initial=0) < 1e15 else differences


class QuadraticRegret(NumericLoss):
    """A loss with one difference for each target, whose reweighted mean squared is the regret."""

    largest: ClassVar[float] = 1e150  # the square of a gain's error ends at 1e308

    def regret_by_draw(self, differences: np.ndarray) -> np.ndarray:
        return differences[:, 0] ** 2

    def factors(self, update: np.ndarray, scores: np.ndarray | None) -> np.ndarray:
        """The centred likelihood, scaled so that the regret is the sum of squared products.

        That sum is the same in any orthonormal functions of the outcome. A few smooth ones, the
        `scores`, hold nearly all of it. In a Gaussian model the first holds it all, and this is the
        linear Bayes update.
        """
        chance = update.mean(-1, keepdims=True)
        centred = update - chance
        return centred / np.sqrt(chance + TINY) if scores is None else scores @ centred

    def total_regret(
        self,
        product: np.ndarray,
        now: np.ndarray,
        weights: np.ndarray,
        skip: tuple[np.ndarray, np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Estimate the square by products of different groups, which noise does not bias."""
        parts, groups = product[:, :, 0], len(product)
        regret = parts * (parts.sum(0) - parts)
        regret *= is_other_row(*skip) * np.float32(groups / (groups - 1))
        by_group, by_set = sum_over_targets(regret, weights)
        # A group stands on both sides of the product, so it moves the sum by twice its part.
        return 2 * by_group - by_group.mean(1, keepdims=True), by_set


@dataclass(frozen=True)
class SquaredError(QuadraticRegret):
    """per_unit · (estimate − y)². The statistics are the means of 1, z and z².

    z = (y − centre) / scale. With the labels' median as the centre, a variance keeps its digits
    when it is taken from the mean of z².
    """

    per_unit: float = 1.0
    centre: float = 0.0
    scale: float = 1.0

    needs_nodes: ClassVar[bool] = False

    def for_table(self, table: Table) -> Loss:
        super().for_table(table)
        if not len(seen := seen_labels(table)):
            return self
        return replace(self, centre=float(np.median(seen)), scale=float(seen.std()) or 1.0)

    def statistics(self, predictive: Predictive) -> np.ndarray:
        mean, variance = predictive.moments()
        statistics = np.ones((len(mean), 3, mean.shape[1]))
        statistics[:, 1] = (mean - self.centre) / self.scale
        statistics[:, 2] = statistics[:, 1] ** 2 + variance / self.scale**2
        return statistics

    def basis(self, labels: np.ndarray) -> np.ndarray:
        return ((labels - self.centre) / self.scale)[..., None] ** np.arange(3)

    def penalties(self, mean: np.ndarray) -> np.ndarray:
        z = mean[..., 1]
        return self.per_unit * self.scale**2 * np.stack([z**2, -2 * z, np.ones_like(z)], axis=-1)

    def risk(self, mean: np.ndarray) -> np.ndarray:
        return super().risk(mean).clip(0)  # which rounding may take below zero

    def decide(self, mean: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * mean[..., 1]

    def loss_differences(self, statistics: np.ndarray) -> np.ndarray:
        """Each draw's mean less today's estimate, scaled so that its square is the regret."""
        z = statistics[:, 1:2]
        return compact((z - z.mean(-1, keepdims=True)) * (self.scale * self.per_unit**0.5))
