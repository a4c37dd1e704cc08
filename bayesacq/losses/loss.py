"""`Loss`, the interface for what a decision loses.

A loss reduces a predictive distribution to expectations, its `statistics`, in which the expected
loss of any decision is linear. A purchase is measured by regret: how much worse today's decision is
than the best one, once the outcome is known. Its mean over outcomes is the expected fall in risk,
it is never negative, and it is far less noisy than the difference of two risks.

`mean` is statistics averaged over draws, and `now` is today's `mean`. `joint` is P(outcome) ·
E[statistics | outcome], in parts that come from separate groups of draws.

The methods from `loss_differences` to `total_regret` compute the same regret for many targets at
once: the reweighting is one matrix product of `factors` and `loss_differences`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from bayesacq.compat.names import former_members
from bayesacq.data.table import Table
from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.outcome import Predictive

TINY = 1e-20


@former_members
class Loss(ABC):
    """A loss for classes, whose statistics are the class probabilities.

    A subclass needs only `penalties`; the other methods may be overridden for speed. Pass it as
    `RiskReduction(loss)`.

    Examples
    --------
    >>> class Brier(ba.Loss):
    ...     def penalties(self, mean):
    ...         return 1 - 2 * mean + (mean**2).sum(-1, keepdims=True)
    >>> Brier().risk(np.array([[0.5, 0.5]]))
    array([0.5])
    """

    numeric: ClassVar[bool] = False
    needs_nodes: ClassVar[bool] = True  # or only a predictive's moments, which take less room
    largest: ClassVar[float] = 1e35  # of a risk: gains are summed in single precision

    @property
    def breaks(self) -> tuple[float, ...]:
        """The numbers at which the loss jumps or bends. Integrals are split there."""
        return ()

    @abstractmethod
    def penalties(self, mean: np.ndarray) -> np.ndarray:
        """The loss of the decision that is best under `mean`, for each unit of each statistic.

        Both are shaped (…, statistic). For classes: what that decision loses if each is true.
        """

    def for_table(self, table: Table) -> "Loss":
        """This loss, adapted to the table's labels. Raises `ValueError` if it cannot be."""
        if self.numeric == bool(table.classes):
            needs, instead = ("numbers", "a matrix") if self.numeric else ("classes", "a number")
            raise ValueError(
                f"{type(self).__name__} is a loss for {needs}, which {table.label!r} does not "
                f"hold. Give {instead} as the loss, or change the table's `outcome`."
            )
        return self

    def doubts(self, table: Table) -> Iterator[str]:
        """Warnings, where the loss has a reading for this table that may not be what was meant."""
        return iter(())

    def statistics(self, predictive: Predictive) -> np.ndarray:
        """The statistics of a predictive under each draw: (row, statistic, draw)."""
        return self.expect(*predictive.split_at(self.breaks).nodes())

    def expect(self, values: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """Statistics (…, statistic, k) of labels (…, node) that have chances (…, node, k)."""
        return chances

    def of_histogram(self, histogram: Histogram) -> np.ndarray:
        """As `expect`, for a loss that may also need to know where the cells end."""
        return self.expect(histogram.values, histogram.chances)

    def certain(self, labels: np.ndarray, table: Table) -> np.ndarray:
        """The statistics (row, statistic) of labels that are known."""
        return np.eye(len(table.classes))[labels.astype(int)]

    def chance(self, joint: np.ndarray) -> np.ndarray:
        """P(outcome), from P(outcome) · E[statistics | outcome] along the last axis."""
        return joint.sum(-1, keepdims=True)

    def decide(self, mean: np.ndarray) -> np.ndarray:
        """The best decision for each row; by default, the position of the likeliest class."""
        return mean.argmax(1)

    def describe(self, decisions: np.ndarray, table: Table) -> list[Any]:
        """The results of `decide` in the user's terms: classes, actions or numbers."""
        return [table.classes[decision] for decision in decisions]

    def risk(self, mean: np.ndarray) -> np.ndarray:
        """The expected loss of the best decision: (row, statistic) to (row,)."""
        return (self.penalties(mean) * mean).sum(-1)

    def avoidable_risk(self, mean: np.ndarray) -> np.ndarray:
        """The part of the risk that knowing the label would remove."""
        return self.risk(mean) - mean @ self.risk(np.eye(mean.shape[-1]))

    def incurred(self, mean: np.ndarray, labels: np.ndarray, table: Table) -> np.ndarray:
        """What the decisions that are best under `mean` lose, if these are the true labels."""
        return (self.penalties(mean) * self.certain(labels, table)).sum(-1)

    def mistakes(self, mean: np.ndarray, labels: np.ndarray, table: Table) -> np.ndarray:
        """Whether the decisions that are best under `mean` are wrong for these labels."""
        return self.decide(mean) != labels

    def regret(self, now: np.ndarray, joint: np.ndarray) -> np.ndarray:
        """P(outcome) times the expected loss that deciding again after that outcome saves.

        `now` is (row, statistic), and `joint` is (row, outcome, statistic, group). The new decision
        is made on the sum over groups. The result is (row, outcome, group).
        """
        saving = self.penalties(now)[:, None] - self._penalties_after(joint.sum(-1))
        return np.einsum("nosg,nos->nog", joint, saving)

    def excess(self, now: np.ndarray, at: Any, later: np.ndarray, to: Any) -> np.ndarray:
        """The regret of the decisions made under `now[at]`, if `later[to]` is the true belief."""
        return ((self.penalties(now)[at] - self.penalties(later)[to]) * later[to]).sum(-1)

    def recentred(self, joint: np.ndarray, before: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Adjust `joint` so that its sum over outcomes is `wanted`, where it was `before`.

        `before` and `wanted` are shaped (row, statistic, group).
        """
        return joint * (wanted.clip(0) / before.clip(1e-30))[:, None]

    def loss_differences(self, statistics: np.ndarray) -> np.ndarray:
        """Reduce statistics to the linear functions of them that regret depends on.

        It takes (target, statistic, draw) to (target, difference, draw).
        """
        return statistics

    def leading(self, differences: np.ndarray, most: int) -> np.ndarray:
        """Keep each target's `most` important differences, if this loss can drop the others."""
        return differences

    def factors(self, update: np.ndarray, scores: np.ndarray | None) -> np.ndarray:
        """The left factor (row, outcome, draw) of the product that `total_regret` takes.

        `update` and `scores` are an `Experiment`'s `likelihood` and `scores`.
        """
        return update

    def can_change_decision(self, differences: np.ndarray) -> np.ndarray:
        """For each target, whether any reweighting of the draws could change its decision."""
        return np.ones(len(differences), bool)

    def regret_by_draw(self, differences: np.ndarray) -> np.ndarray:
        """The regret if each draw were the truth: (target, difference, draw) to (target, draw)."""
        return self.regret(differences.mean(-1), differences.mT[..., None])[..., 0]

    def total_regret(
        self,
        product: np.ndarray,
        now: np.ndarray,
        weights: np.ndarray,
        skip: tuple[np.ndarray, np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sum the regret over targets, from `product` (group, outcome, difference, target).

        `weights` is (set, target). The sum is returned twice: as (outcome, group), and as (outcome,
        set). `skip` holds each outcome's row and each target's row. A pair in which they are the
        same is left out, since a purchase's own row is valued apart.
        """
        saving = self.penalties(now) - self._penalties_after(product.sum(0).mT)
        saving *= is_other_row(*skip)[..., None]
        return sum_over_targets(np.einsum("gost,ots->got", product, saving), weights)

    def _penalties_after(self, joint: np.ndarray) -> np.ndarray:
        return self.penalties((joint + TINY) / self.chance(joint + TINY))


class NumericLoss(Loss):
    """A loss for numbers. A subclass writes `basis`, `penalties` and `decide`.

    Examples
    --------
    >>> class Squared(ba.NumericLoss):
    ...     def basis(self, labels):
    ...         return labels[..., None] ** np.arange(3)
    ...     def decide(self, mean):
    ...         return mean[..., 1]
    ...     def penalties(self, mean):
    ...         return self.basis(-self.decide(mean))[..., ::-1] * [1, 2, 1]
    >>> Squared().risk(np.array([[1, 2.0, 5.0]]))  # the variance
    array([1.])
    """

    numeric: ClassVar[bool] = True

    @abstractmethod
    def basis(self, labels: np.ndarray) -> np.ndarray:
        """The functions of a label whose means are the statistics, along a new last axis.

        The first is the constant 1.
        """

    @abstractmethod
    def decide(self, mean: np.ndarray) -> np.ndarray: ...

    def expect(self, values: np.ndarray, chances: np.ndarray) -> np.ndarray:
        return self.basis(values).mT @ chances

    def certain(self, labels: np.ndarray, table: Table) -> np.ndarray:
        return self.basis(labels)

    def chance(self, joint: np.ndarray) -> np.ndarray:
        return joint[..., :1]

    def describe(self, decisions: np.ndarray, table: Table) -> list[Any]:
        return decisions.tolist()

    def avoidable_risk(self, mean: np.ndarray) -> np.ndarray:
        return self.risk(mean)

    def mistakes(self, mean: np.ndarray, labels: np.ndarray, table: Table) -> np.ndarray:
        return self.decide(mean) != self.decide(self.certain(labels, table))

    def recentred(self, joint: np.ndarray, before: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        share = joint[:, :, :1] / before[:, None, :1]
        return joint + share * (wanted - before)[:, None]


def is_other_row(outcome_rows: np.ndarray, target_rows: np.ndarray) -> np.ndarray:
    """Whether the target is another row than the one that is bought: (outcome, target)."""
    return outcome_rows[:, None] != target_rows


def sum_over_targets(regret: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two results of `Loss.total_regret`, from the regret (group, outcome, target)."""
    return (regret @ weights.sum(0)).T, regret.sum(0) @ weights.T


def seen_labels(table: Table) -> np.ndarray:
    """Every number that was told of a label, by any source."""
    told = np.concatenate([table.columns[s].values for s in (table.label, *table.annotators)])
    return told[~np.isnan(told)]
