"""Losses of a few actions, each a function of the label."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, read_amount
from bayesacq.data.cells import find_level
from bayesacq.data.labels import support_of
from bayesacq.data.table import Table
from bayesacq.losses.breaks import MOST_BREAKS, Scan
from bayesacq.losses.functions import evaluate, require_finite
from bayesacq.losses.loss import TINY, Loss, NumericLoss, seen_labels
from bayesacq.losses.matrix import LossMatrix, class_order
from bayesacq.losses.order import class_numbers, class_ranks, doubts_of_order
from bayesacq.outcomes.outcome import Predictive

NEGLIGIBLE_CHANCE = 1e-4  # of labels at which a loss may be undefined, as a root is below zero
ROUNDING = 1e-6  # of a statistic in single precision


class FiniteActions(NumericLoss):
    """A choice among named actions, for a label that is a number.

    The statistics are the means of 1, of the least loss of any action, and of each action's loss.
    """

    @property
    @abstractmethod
    def names(self) -> tuple[Any, ...]:
        """The actions' names, in the order of `losses`."""

    @abstractmethod
    def losses(self, labels: np.ndarray) -> np.ndarray:
        """Each action's loss at these labels, along a new last axis."""

    def basis(self, labels: np.ndarray) -> np.ndarray:
        losses = self.losses(labels)
        least = losses.min(-1, keepdims=True)
        return np.concatenate([np.ones(least.shape), least, losses], -1)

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

    def recentred(self, joint: np.ndarray, before: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Scale each action's loss beyond the least, so that an excess of zero stays zero."""
        moved = super().recentred(joint, before, wanted)
        floor = ROUNDING * np.abs(before[:, 2:]) + TINY
        was, wished = ((part[:, 2:] - part[:, 1:2]).clip(0) + floor for part in (before, wanted))
        beyond = (joint[:, :, 2:] - joint[:, :, 1:2]) * (wished / was)[:, None]
        moved[:, :, 2:] = moved[:, :, 1:2] + beyond
        return moved

    def loss_differences(self, statistics: np.ndarray) -> np.ndarray:
        return self.matrix.loss_differences(statistics).astype("f4")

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
        """The `LossMatrix` that reads each action's expected loss from the statistics."""
        return LossMatrix(np.eye(len(self.names), len(self.names) + 2, 2))


@dataclass(frozen=True)
class Actions(FiniteActions):
    """What each action loses, in money, as a function of the true label.

    Parameters
    ----------
    actions : mapping
        Name to a function, a number, or a pair (fixed, for each unit of the label). For classes
        or grades, it may also be a mapping by class, or a list with an entry for each of three or
        more. Functions that take arrays are much faster. A journal holds no functions, so
        `Study.load` then needs the criterion again.

    Examples
    --------
    >>> loss = ba.Actions({"treat": 500, "wait": lambda crp: 80 * crp})
    >>> assays = ba.Table(df, label="crp", outcome="positive")
    >>> sorted(set(ba.Study(assays, criterion=ba.RiskReduction(loss)).decide()["decision"]))
    ['treat', 'wait']
    """

    actions: Mapping[Any, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.actions, pd.Series):
            check_type("actions", self.actions or (), Mapping, "a mapping from name to function")
        if len(self.actions) < 2:
            raise ValueError("`Actions` needs two or more actions to choose between.")
        copied = {name: a if callable(a) else deepcopy(a) for name, a in self.actions.items()}
        object.__setattr__(self, "actions", copied)

    @property
    def names(self) -> tuple[Any, ...]:
        return tuple(self.actions)

    @property
    def breaks(self) -> tuple[float, ...]:
        return vars(self).get("found_breaks", ())

    def for_table(self, table: Table) -> Loss:
        """A `LossMatrix` for classes or grades; for numbers, a copy with its `breaks` found."""
        if table.classes:
            return LossMatrix(np.array([self._by_class(n, table) for n in self.names]), self.names)
        self._refuse_undefined(seen := seen_labels(table))
        if (scan := Scan.around(seen, support_of(table.outcome))) not in self._breaks_by_scan:
            self._breaks_by_scan[scan] = scan.breaks(lambda labels: self.basis(labels)[..., 1:])
        vars(bound := copy(self)).update(found_breaks=self._breaks_by_scan[scan])
        return bound

    def doubts(self, table: Table) -> Iterator[str]:
        if len(breaks := self.for_table(table).breaks) >= MOST_BREAKS:
            seen = seen_labels(table)
            if (seen < breaks[0]).any() and (seen > breaks[-1]).any():
                yield (
                    f"The losses jump or bend at over {MOST_BREAKS} labels. Those outside "
                    f"{breaks[0]:.3g} to {breaks[-1]:.3g} are integrated roughly."
                )
        for name, loss in self.actions.items():
            if isinstance(loss, Mapping | pd.Series) or np.size(loss) <= 2:
                continue
            if table.classes:
                yield from doubts_of_order(table, f"The list of losses of {name!r}")
            else:
                yield (
                    f"The loss of {name!r} is not a pair (fixed, for each unit). It is read as the "
                    "coefficients of a polynomial; if that is meant, give it as a function."
                )

    def losses(self, labels: np.ndarray) -> np.ndarray:
        """Each action's loss along a new last axis; NaN where its function is undefined."""
        losses = np.empty((*labels.shape, len(self.actions)))
        for at, (name, loss) in enumerate(self.actions.items()):
            if callable(loss):
                losses[..., at] = evaluate(loss, labels.ravel()).reshape(labels.shape)
            else:
                losses[..., at] = np.polynomial.polynomial.polyval(labels, self._terms[name])
        return losses

    def statistics(self, predictive: Predictive) -> np.ndarray:
        """Quadrature, corrected so that a loss for each unit uses the label's exact mean.

        The nodes alone miss a part of a long tail.
        """
        values, chances = (split := predictive.split_at(self.breaks)).nodes()
        statistics = self.expect(values, chances)
        slopes = np.array([self._slope(name) for name in self.names])
        if slopes.any():
            missed = statistics[:, 0] * split.moments()[0] - (values[:, None] @ chances)[:, 0]
            statistics[:, 2:] += slopes[:, None] * missed[:, None]
            at_top = np.nan_to_num(self.losses(values[:, -1]), nan=np.inf).argmin(-1)
            statistics[:, 1] += slopes[at_top, None] * missed
        return statistics

    def expect(self, values: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """Skip labels at which a loss is undefined, or raise if their chance matters."""
        basis = self.basis(values)
        if (undefined := ~np.isfinite(basis).all(-1)).any():
            chance = undefined * chances.mean(-1)
            likely = (chance.sum(-1, keepdims=True) > NEGLIGIBLE_CHANCE) & (chance > 0)
            labels = np.broadcast_to(values, chance.shape)[likely]
            self._refuse_undefined(labels[np.argsort(chance[likely])[::-1]])
            basis[undefined] = 0
        return basis.mT @ chances

    def certain(self, labels: np.ndarray, table: Table) -> np.ndarray:
        self._refuse_undefined(labels)
        return self.basis(labels)

    @cached_property
    def _terms(self) -> dict[Any, np.ndarray]:
        """The polynomial coefficients, constant first, of each loss that is not a function."""
        return {name: _numbers(name, a) for name, a in self.actions.items() if not callable(a)}

    def _slope(self, name: Any) -> float:
        terms = self._terms.get(name, np.empty(0))
        return float(terms[1]) if len(terms) == 2 else 0.0

    def _refuse_undefined(self, labels: np.ndarray) -> None:
        for name, losses in zip(self.names, self.losses(labels).reshape(-1, len(self.names)).T):
            require_finite(name, self.actions[name], labels.ravel(), losses)

    def _by_class(self, name: Any, table: Table) -> np.ndarray:
        """One action's loss for each of the table's classes."""
        loss, classes, numbers = self.actions[name], table.classes, class_numbers(table)
        if callable(loss):
            labels = np.array(classes, object)
            require_finite(name, loss, labels, losses := evaluate(loss, labels))
            return losses
        if isinstance(loss, Mapping | pd.Series):
            if (order := class_order(list(loss.keys()), classes)) is None:
                raise ValueError(f"The loss of {name!r} needs just the classes {list(classes)}.")
            return _numbers(name, [value for _, value in loss.items()])[order]
        terms = _numbers(name, loss)
        if len(terms) == 1:
            return terms.repeat(len(classes))
        if len(terms) == 2 and numbers is not None:
            return terms[0] + terms[1] * numbers
        if len(terms) == len(classes) > 2:
            return terms[class_ranks(table, f"The list of losses of {name!r}")]
        raise ValueError(
            f"The loss of {name!r} is {loss!r}, but a pair (fixed, for each unit) needs classes "
            "that are numbers, and a list needs an entry for each grade. Give a loss by class, as "
            f"in {dict.fromkeys(classes, 0)}."
        )

    @cached_property
    def _breaks_by_scan(self) -> dict[Scan, tuple[float, ...]]:
        return {}


def _numbers(name: Any, loss: Any) -> np.ndarray:
    """A loss that is a number or a sequence, as a vector. Raises unless all are finite."""
    terms = np.array(loss, object)
    is_real = all(
        isinstance(term, Real | Decimal) and np.isfinite(float(term)) for term in terms.flat
    )
    if terms.ndim > 1 or not terms.size or not is_real:
        raise ValueError(
            f"The loss of {name!r} must be a finite number, a pair (fixed, for each unit of the "
            f"label) or a function of the label, not {loss!r}."
        )
    return terms.astype(float).ravel()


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

    @property
    def breaks(self) -> tuple[float, ...]:
        return (float(self.limit),)

    def for_table(self, table: Table) -> Loss:
        if table.classes:
            return LossMatrix(self._losses(self._classes_above(table)).T, self.names)
        if not self._is_number:
            raise ValueError(f"`limit` must be a finite number, not {self.limit!r}.")
        return self

    def doubts(self, table: Table) -> Iterator[str]:
        if table.classes:
            yield from doubts_of_order(table, "Threshold")
            is_one_sided = len(set(self._classes_above(table))) == 1
        else:
            least = {"positive": np.nextafter(0, 1), "count": 0}.get(support_of(table.outcome))
            is_one_sided = least is not None and self.limit < least
        if is_one_sided:
            yield (
                f"Every possible {table.label!r} is on one side of the `limit`, {self.limit!r}, so "
                'there is nothing to decide. A label that is at the limit counts as "below".'
            )

    def losses(self, labels: np.ndarray) -> np.ndarray:
        return self._losses(labels > self.limit)

    @property
    def _is_number(self) -> bool:
        return isinstance(self.limit, Real) and bool(np.isfinite(float(self.limit)))

    def _classes_above(self, table: Table) -> np.ndarray:
        ranks, numbers = class_ranks(table, "Threshold"), class_numbers(table)
        if np.ndim(self.limit) == 0 and (at := find_level(table.classes, self.limit)) is not None:
            return ranks > ranks[at]
        if self._is_number and numbers is not None and (numbers.argsort().argsort() == ranks).all():
            return numbers > self.limit
        raise ValueError(f"`limit` must be one of {list(table.classes)}, not {self.limit!r}.")

    def _losses(self, above: np.ndarray) -> np.ndarray:
        return np.stack([self.miss * above, self.false_alarm * ~above], -1).astype(float)
