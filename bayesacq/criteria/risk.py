"""The expected drop in the targets' risk (Williams, Liao and Carin), without retraining."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesacq.arguments import check_type, read_amount
from bayesacq.beliefs.belief import Belief
from bayesacq.compat.names import former_names
from bayesacq.criteria.by_reweighting import ByReweighting
from bayesacq.criteria.criterion import Criterion
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.table import Table
from bayesacq.inference.posterior import Inference
from bayesacq.losses.loss import Loss
from bayesacq.losses.reading import check_loss, read_loss
from bayesacq.models.model import Model

__getattr__ = former_names(__name__)

MAX_WEIGHT = 1e30  # of a row or a population: weights are held in single precision


@dataclass(frozen=True, eq=False)
class RiskCriterion(Criterion):
    """A criterion whose gain is money: the loss that better decisions would avoid."""

    loss: Any = 1
    population: float | None = None
    row_weights: Any = field(default=None, kw_only=True)

    unit: ClassVar[str] = "money"

    def __post_init__(self) -> None:
        is_number = not isinstance(self.loss, Loss) and np.ndim(self.loss) == 0
        if is_number and not read_amount(self.loss, "`loss`"):
            raise ValueError("`loss` must be above zero, or nothing is worth buying.")
        # A copy, so that no later edit reaches it. A user's loss may hold what cannot be copied.
        with suppress(TypeError):
            object.__setattr__(self, "loss", deepcopy(self.loss))
        check_population(self.population)
        check_type("row_weights", self.row_weights, pd.Series | Mapping, "a Series by row")
        if self.row_weights is not None:
            weights = pd.Series(self.row_weights, copy=True)
            if weights.index.has_duplicates:
                raise ValueError("`row_weights` names a row twice.")
            for weight in weights.unique():
                _read_weight(weight, "Each of `row_weights`")
            object.__setattr__(self, "row_weights", weights.astype(float))

    def decision_loss(self, table: Table) -> Loss:
        return read_loss(self.loss, table)

    def weights_of(self, ids: pd.Index) -> np.ndarray:
        if self.row_weights is None:
            return super().weights_of(ids)
        return self.row_weights.reindex(ids).fillna(1.0).to_numpy()

    def decision_risk(self, fit: Belief) -> TargetRisk:
        loss, weights = self.decision_loss(fit.table), self.weights_of(fit.table.ids)
        return TargetRisk(fit, loss, self.population, weights)

    def by_reweighting(self) -> Criterion:
        return RiskReduction(self.loss, self.population, row_weights=self.row_weights, plan=False)

    def check(
        self, table: Table, classifier: Model, inference: Inference, kinds: tuple[str, ...]
    ) -> None:
        check_loss(self.loss, table)
        if self.row_weights is not None and not table.ids.isin(self.row_weights.index).any():
            raise ValueError(
                "`row_weights` names no row of the table. Index it by the table's ids, such as "
                f"{table.ids[:3].tolist()}."
            )
        super().check(table, classifier, inference, kinds)


@dataclass(frozen=True, eq=False)
class RiskReduction(RiskCriterion, ByReweighting):
    """The loss that a purchase is expected to save, over all targets.

    Parameters
    ----------
    loss : float, DataFrame or Loss
        In the money of the prices. A number is the loss of one mistake, or with numeric labels of
        one squared unit of error. A matrix has a row for each action (or predicted class) and a
        column for each true class; a negative entry is a benefit.
    population : float, optional
        How many predictions the model will make in its life, if not just the targets'. What a
        purchase teaches the model is scaled to it; what it reveals of its own row counts once.
    row_weights : Series, optional
        A factor on the loss, by row id. A row that it does not name has 1.
    plan : bool
        Whether to plan for the whole budget: labels are valued with the views that will follow
        them, and the targets' views wait. Without, each step takes the best gain per price. A
        subclass with its own `score` never plans.

    Examples
    --------
    >>> loss = pd.DataFrame(
    ...     {"ill": [0, 300, 5000], "well": [800, 300, 0]}, index=["treat", "refer", "discharge"]
    ... )
    >>> decisions = study.variant(criterion=ba.RiskReduction(loss)).decide()
    >>> list(decisions.columns)
    ['decision', 'risk']
    """

    plan: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.plan, bool | np.bool_):
            raise ValueError(f"`plan` must be True or False, not {self.plan!r}.")

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update({"plan": False} | stored)  # an earlier release's pickle omits it

    @property
    def plans(self) -> bool:
        # A plan computes its own gains, and so would overrule a subclass's.
        return bool(self.plan) and type(self).score is RiskReduction.score

    def by_reweighting(self) -> Criterion:
        return self


def check_population(population: Any) -> None:
    """Raise a `ValueError` unless `population` is None, or positive and not too large."""
    if population is not None and not _read_weight(population, "`population`"):
        raise ValueError("`population` must be above zero.")


def _read_weight(weight: Any, what: str) -> float:
    if (read := read_amount(weight, what)) > MAX_WEIGHT:
        raise ValueError(f"{what} must be smaller than {read:g}; the limit is {MAX_WEIGHT:g}.")
    return read
