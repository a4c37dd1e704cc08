"""Information about the targets' classes, rather than about the weights."""

from dataclasses import dataclass
from typing import ClassVar

from bayesacq.arguments import read_amount
from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.by_reweighting import ByReweighting
from bayesacq.criteria.criterion import refuse_numbers
from bayesacq.criteria.risk import check_population
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.table import Table
from bayesacq.inference.posterior import Inference
from bayesacq.losses.entropy import Entropy
from bayesacq.models.model import Model


@dataclass(frozen=True)
class PredictiveInformation(ByReweighting):
    """The expected drop in the entropy of the targets' classes, in nats.

    Parameters
    ----------
    threshold : float
        Stop when no purchase gains more than this.
    population : float, optional
        As for `RiskReduction`.

    Examples
    --------
    >>> "net" in study.variant(criterion=ba.PredictiveInformation(threshold=0.01)).rank()
    False
    """

    threshold: float = 0.0
    population: float | None = None

    unit: ClassVar[str] = "nats"

    def __post_init__(self) -> None:
        read_amount(self.threshold, "`threshold`")
        check_population(self.population)

    def check(
        self, table: Table, classifier: Model, inference: Inference, kinds: tuple[str, ...]
    ) -> None:
        refuse_numbers(self, table)
        super().check(table, classifier, inference, kinds)

    def target_risk(self, fit: Belief) -> TargetRisk:
        return TargetRisk(fit, Entropy(), self.population)
