"""A loss for each action and each class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.data.cells import find_level
from bayesacq.data.table import Table
from bayesacq.losses.loss import Loss
from bayesacq.parallel import kernel


@dataclass(frozen=True, eq=False)
class LossMatrix(Loss):
    """The risk is min over actions a of Σ_c loss[a, c] p(c)."""

    loss: np.ndarray  # (action, class)
    actions: tuple[Any, ...] | None = None  # None: each action is to predict a class

    @classmethod
    def read(cls, matrix: Any, classes: tuple[Any, ...]) -> "LossMatrix":
        """The user's matrix, checked, with its columns in the order of `classes`."""
        actions = None
        if isinstance(matrix, pd.DataFrame):
            rows, columns = (class_order(list(axis), classes) for axis in matrix.axes)
            if columns is None:
                hint = " It seems to be transposed: pass `loss.T`." if rows else ""
                raise ValueError(
                    f"`loss` needs the classes {list(classes)} as its columns, not "
                    f"{list(matrix.columns)}, and a row for each action.{hint}"
                )
            if matrix.index.has_duplicates:
                raise ValueError(f"`loss` names an action twice: {list(matrix.index)}.")
            actions = None if rows else tuple(matrix.index)
            matrix = matrix.iloc[rows or slice(None), columns]
        try:
            values = np.array(matrix, dtype=float)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.shape[1:] != (len(classes),) or len(values) < 2 or not np.isfinite(values).all():
            raise ValueError(
                "`loss` needs a row for each of two or more actions, with a finite number for "
                f"each of the classes {list(classes)}."
            )
        if actions is None and len(values) != len(classes):
            actions = tuple(range(len(values)))
        return cls(values, actions)

    def penalties(self, mean: np.ndarray) -> np.ndarray:
        return self.loss[self.decide(mean)]

    def decide(self, mean: np.ndarray) -> np.ndarray:
        return (mean @ self.loss.T).argmin(-1)

    def describe(self, decisions: np.ndarray, table: Table) -> list[Any]:
        actions = self.actions or table.classes
        return [actions[decision] for decision in decisions]

    def risk(self, mean: np.ndarray) -> np.ndarray:
        return (mean @ self.loss.T).min(-1)

    def mistakes(self, mean: np.ndarray, labels: np.ndarray, table: Table) -> np.ndarray:
        if self.actions is None:
            return super().mistakes(mean, labels, table)
        return self.incurred(mean, labels, table) > self.loss.min(0)[labels.astype(int)]

    def regret(self, now: np.ndarray, joint: np.ndarray) -> np.ndarray:
        saving = self._savings(now)[:, None] @ joint  # (row, outcome, other action, group)
        total = saving.sum(-1, keepdims=True)
        best = np.take_along_axis(saving, total.argmax(2, keepdims=True), 2)[:, :, 0]
        return best * (total.max(2) > 0)

    def loss_differences(self, statistics: np.ndarray) -> np.ndarray:
        """What each other action would save over today's: (target, other action, draw)."""
        return self._savings(statistics.mean(-1)).astype("f4") @ statistics

    def leading(self, differences: np.ndarray, most: int) -> np.ndarray:
        """Keep the `most` rival actions that are fewest posterior deviations behind today's."""
        if differences.shape[1] <= most:
            return differences
        behind = -differences.mean(-1) / (differences.std(-1) + 1e-12)
        return np.take_along_axis(differences, behind.argsort(1)[:, :most, None], 1)

    def can_change_decision(self, differences: np.ndarray) -> np.ndarray:
        return differences.max((1, 2), initial=0) > 0

    def regret_by_draw(self, differences: np.ndarray) -> np.ndarray:
        return differences.max(1).clip(0)

    def total_regret(
        self,
        product: np.ndarray,
        now: np.ndarray,
        weights: np.ndarray,
        skip: tuple[np.ndarray, np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        by_group = np.zeros((product.shape[1], len(product)))
        by_set = np.zeros((product.shape[1], len(weights)))
        _sum_best_savings(product, weights, weights.sum(0), *skip, by_group, by_set)
        return by_group, by_set

    def _savings(self, now: np.ndarray) -> np.ndarray:
        """What each other action would save, by true class: (row, other action, class)."""
        decision = self.decide(now)[:, None]
        others = (decision + np.arange(1, len(self.loss))) % len(self.loss)
        return self.loss[decision] - self.loss[others]


def class_order(names: list[Any], classes: tuple[Any, ...]) -> list[int] | None:
    """The position of each class in `names`; None unless those are exactly the classes."""
    found = [find_level(names, name) for name in classes]
    order = [at for at in found if at is not None]
    return order if len(set(order)) == len(classes) == len(names) else None


@kernel
def _sum_best_savings(
    product: np.ndarray,
    set_weights: np.ndarray,
    weights: np.ndarray,
    outcome_rows: np.ndarray,
    target_rows: np.ndarray,
    by_group: np.ndarray,
    by_set: np.ndarray,
) -> None:
    """Fill `by_group` and `by_set` for `LossMatrix.total_regret`.

    For each outcome and target, it takes the action that saves most over all groups, if any saves.
    """
    groups, outcomes, differences, targets = product.shape
    zero = np.float32(0)
    total, best = np.empty(targets, np.float32), np.empty(targets, np.float32)
    choice = np.empty(targets, np.int32)
    for o in range(outcomes):
        for t in range(targets):
            best[t], choice[t] = zero, -1
        for c in range(differences):
            for t in range(targets):
                total[t] = product[0, o, c, t]
            for g in range(1, groups):
                for t in range(targets):
                    total[t] += product[g, o, c, t]
            row = outcome_rows[o]
            for t in range(targets):
                better = (total[t] > best[t]) & (target_rows[t] != row)
                best[t] = total[t] if better else best[t]
                choice[t] = c if better else choice[t]
        for c in range(differences):
            for g in range(groups):
                saved = zero
                for t in range(targets):
                    saving = product[g, o, c, t] * weights[t]
                    saved += saving if choice[t] == c else zero
                by_group[o, g] += saved
        for s in range(len(set_weights)):
            saved = zero
            for t in range(targets):
                saved += best[t] * set_weights[s, t]
            by_set[o, s] = saved
