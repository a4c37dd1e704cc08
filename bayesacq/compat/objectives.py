"""`Objective` and `Stakes`, which became `Loss` and `TargetRisk`."""

from typing import Any

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.compat.names import MEMBERS
from bayesacq.criteria.criterion import Criterion
from bayesacq.criteria.risk import RiskCriterion, RiskReduction
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.losses.loss import Loss

METHODS = {name: name for name in ("risk", "regret", "total_regret")} | MEMBERS["Loss"]


class Objective:
    """A base for objects that have `risk`, `regret`, `total_regret`, `channels` and `movable`."""


class _AsLoss(Loss):
    def __init__(self, objective: Any) -> None:
        for old, new in METHODS.items():
            setattr(self, new, getattr(objective, old))

    def penalties(self, mean: np.ndarray) -> np.ndarray:
        raise TypeError("An Objective does not say what a decision loses. Subclass Loss.")


def Stakes(fit: Belief, objective: Any, population: float | None) -> TargetRisk:
    return TargetRisk(fit, _AsLoss(objective), population)


def loss_of(criterion: Criterion) -> RiskCriterion:
    return criterion if isinstance(criterion, RiskCriterion) else RiskReduction()
