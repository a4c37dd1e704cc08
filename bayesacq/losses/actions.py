"""Losses of a few actions, each a function of the label."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesacq.arguments import check_type, read_amount
from bayesacq.data.columns import find_level
from bayesacq.data.table import Table
from bayesacq.losses.loss import Loss, NumericLoss
from bayesacq.losses.matrix import LossMatrix

POINTS_IN_CELL = 8


class FiniteActions(NumericLoss):
    """The statistics are 1, the least loss of any action, and the loss of each."""

    @property
    @abstractmethod
    def names(self) -> tuple[Any, ...]: ...

    @abstractmethod
    def losses(self, labels: np.ndarray) -> np.ndarray:
        """Of each action, along a new last axis."""

    def for_table(self, table: Table) -> Loss:
        """For classes or grades it is a matrix."""
        if not table.classes:
            return self
        return LossMatrix(self.losses(np.array(table.classes, object)).T, self.names)

    def basis(self, labels: np.ndarray) -> np.ndarray:
        losses = self.losses(labels)
        least = losses.min(-1, keepdims=True)
        return np.concatenate([np.ones(least.shape), least, losses], -1)

    def expect(self, values: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """A node stands for its cell, so that a step in a loss counts where it lies."""
        if values.shape[-1] < 2:
            return super().expect(values, chances)
        offsets = (np.arange(POINTS_IN_CELL) + 0.5) / POINTS_IN_CELL - 0.5
        steps = np.diff(values, prepend=values[..., :1], append=values[..., -1:])[..., None]
        points = values[..., None] + offsets * np.where(
            offsets < 0, steps[..., :-1, :], steps[..., 1:, :]
        )
        points = points.round() if (values % 1 == 0).all() else points
        return self.basis(points).mean(-2).astype(chances.dtype).mT @ chances

    def penalties(self, mean: np.ndarray) -> np.ndarray:
        return self.matrix.penalties(mean)

    def decide(self, mean: np.ndarray) -> np.ndarray:
        return self.matrix.decide(mean)

    def describe(self, decisions: np.ndarray, table: Table) -> list[Any]:
        return [self.names[decision] for decision in decisions]

    def avoidable_risk(self, mean: np.ndarray) -> np.ndarray:
        return self.risk(mean) - mean[..., 1]

    def mistakes(self, mean: np.ndarray, labels: np.ndarray, table: Table) -> np.ndarray:
        return self.incurred(mean, labels, table) > self.losses(labels).min(-1)

    def regret(self, now: np.ndarray, joint: np.ndarray) -> np.ndarray:
        return self.matrix.regret(now, joint)

    def loss_differences(self, statistics: np.ndarray) -> np.ndarray:
        return self.matrix.loss_differences(statistics)

    def leading(self, differences: np.ndarray, most: int) -> np.ndarray:
        return self.matrix.leading(differences, most)

    def can_change_decision(self, differences: np.ndarray) -> np.ndarray:
        return self.matrix.can_change_decision(differences)

    def regret_by_draw(self, differences: np.ndarray) -> np.ndarray:
        return self.matrix.regret_by_draw(differences)

    def total_regret(self, *arguments: Any, **named: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.matrix.total_regret(*arguments, **named)

    @property
    def matrix(self) -> LossMatrix:
        """The same loss, with the statistics in the place of classes."""
        return LossMatrix(np.eye(len(self.names), len(self.names) + 2, 2))


@dataclass(frozen=True)
class Actions(FiniteActions):
    """What each action loses, in money, as a function of the true label.

    Parameters
    ----------
    actions : mapping
        Name to a function, a number, or a pair (fixed, for each unit of the label). Functions
        that take arrays are much faster. A journal holds no functions, so `Study.load` then
        needs the criterion again.

    Examples
    --------
    >>> loss = ba.Actions({"treat": 500, "wait": lambda crp: 80 * crp})
    >>> assays = ba.Table(df, label="crp", outcome="positive")
    >>> sorted(set(ba.Study(assays, criterion=ba.RiskReduction(loss)).decide()["decision"]))
    ['treat', 'wait']
    """

    actions: Mapping[Any, Callable[[Any], Any] | float | tuple[float, float]]

    def __post_init__(self) -> None:
        check_type("actions", self.actions or (), Mapping, "a mapping from name to function")
        if len(self.actions) < 2:
            raise ValueError("`Actions` needs two or more actions to choose between.")

    @property
    def names(self) -> tuple[Any, ...]:
        return tuple(self.actions)

    def losses(self, labels: np.ndarray) -> np.ndarray:
        losses = np.empty((*labels.shape, len(self.actions)))
        for at, (name, loss) in enumerate(self.actions.items()):
            if not callable(loss):
                losses[..., at] = (
                    np.polyval(np.ravel(loss)[::-1], labels) if np.ndim(loss) else loss
                )
                continue
            try:
                losses[..., at] = loss(labels)
            except (TypeError, ValueError):  # written for one number, as with `if` or `max`
                losses[..., at] = np.vectorize(loss, [float])(labels)
            if len(bad := labels[~np.isfinite(losses[..., at])]):
                raise ValueError(f"The loss of {name!r} is not finite at a label of {bad[0]!r}.")
        return losses


@dataclass(frozen=True)
class Threshold(FiniteActions):
    """The decision is whether the label is "above" a limit, or "below" (or at) it.

    Parameters
    ----------
    limit : float, or a grade
    miss : float
        The loss of saying "below" when the label is above.
    false_alarm : float
        The loss of saying "above" when it is not.

    Examples
    --------
    >>> criterion = ba.RiskReduction(ba.Threshold(5, miss=1000, false_alarm=200))
    >>> assays = ba.Table(df, label="crp", outcome="positive")
    >>> sorted(set(ba.Study(assays, criterion=criterion).decide()["decision"]))
    ['above', 'below']
    """

    limit: Any
    miss: float = 1.0
    false_alarm: float = 1.0

    def __post_init__(self) -> None:
        for name in ("miss", "false_alarm"):
            if not read_amount(getattr(self, name), f"`{name}`"):
                raise ValueError(f"`{name}` must be above zero, or there is nothing to decide.")

    @property
    def names(self) -> tuple[Any, ...]:
        return "below", "above"

    def for_table(self, table: Table) -> Loss:
        if not table.classes:
            if not isinstance(self.limit, int | float | np.number) or np.isnan(self.limit):
                raise ValueError(f"`limit` must be a number, not {self.limit!r}.")
            return self
        if (at := find_level(table.classes, self.limit)) is None:
            raise ValueError(f"`limit` must be one of {list(table.classes)}, not {self.limit!r}.")
        return LossMatrix(self._losses(np.arange(len(table.classes)) > at).T, self.names)

    def losses(self, labels: np.ndarray) -> np.ndarray:
        return self._losses(labels > self.limit)

    def _losses(self, above: np.ndarray) -> np.ndarray:
        return np.stack([self.miss * above, self.false_alarm * ~above], -1).astype(float)
