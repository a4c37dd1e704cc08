"""The expected drop in the targets' risk (Williams, Liao and Carin), without retraining."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesacq.arguments import read_amount
from bayesacq.criteria.by_reweighting import ByReweighting
from bayesacq.criteria.criterion import Criterion
from bayesacq.criteria.objectives import LossMatrix
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.annotators import class_matrix
from bayesacq.data.table import Table
from bayesacq.inference.posterior import Inference
from bayesacq.models.fit import Fit
from bayesacq.models.model import Model


@dataclass(frozen=True, eq=False)
class RiskCriterion(Criterion):
    """A criterion whose gain is money: the loss of the mistakes that a purchase prevents."""

    loss: Any = 1
    population: float | None = None

    unit: ClassVar[str] = "money"

    def __post_init__(self) -> None:
        if np.ndim(self.loss) == 0 and not read_amount(self.loss, "`loss`"):
            raise ValueError("`loss` must be above zero, or nothing is worth buying.")
        check_population(self.population)

    def decisions(self, table: Table) -> LossMatrix:
        if np.ndim(self.loss) == 0:
            return LossMatrix(self.loss * (1.0 - np.eye(len(table.classes))))
        return LossMatrix(class_matrix(self.loss, table.classes, "`loss`"))

    def stakes(self, fit: Fit) -> TargetRisk:
        return TargetRisk(fit, self.decisions(fit.table), self.population)

    def check(
        self, table: Table, classifier: Model, inference: Inference, kinds: tuple[str, ...]
    ) -> None:
        self.decisions(table)
        super().check(table, classifier, inference, kinds)


@dataclass(frozen=True, eq=False)
class RiskReduction(RiskCriterion, ByReweighting):
    """The loss that a purchase is expected to save, over all targets.

    Parameters
    ----------
    loss : float or DataFrame
        The penalty for one mistake, in the money of the prices; or a matrix with a row per
        predicted class and a column per true class.
    population : float, optional
        How many predictions the model will make in its life, if not just the targets'. What a
        purchase teaches the model is scaled to it; what it reveals of its own row counts once.
    """


def check_population(population: Any) -> None:
    if population is not None and not read_amount(population, "`population`"):
        raise ValueError("`population` must be above zero.")


def loss_of(criterion: Criterion) -> RiskCriterion:
    """The loss that a criterion works with; a count of mistakes if it has none."""
    return criterion if isinstance(criterion, RiskCriterion) else RiskReduction()
