"""A value for purchases that are too cheap for a simulation to rule out."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.by_reweighting import ByReweighting
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.losses.entropy import Entropy
from bayesacq.losses.reading import read_loss

# All the doubt is priced at this share of the avoidable risk, so about that much can be wasted.
SHARE = 0.01


@dataclass(frozen=True, eq=False)
class ShareOfDoubt(ByReweighting):
    """The fall in the targets' entropy (for numbers, variance), converted to money.

    Removing all of it is worth `SHARE` of the avoidable risk. Under a very large loss, a change of
    decision that is too rare to be drawn, or that needs many purchases, still repays them. This
    gain is positive wherever a purchase tells anything.
    """

    doubt: TargetRisk

    unit: ClassVar[str] = "money"

    @classmethod
    def of(cls, risk: TargetRisk) -> Self:
        table = risk.fit.table
        doubt = replace(risk, loss=Entropy() if table.classes else read_loss(1, table))
        rate = SHARE * risk.avoidable_risk() / (doubt.avoidable_risk() or 1)
        return cls(doubt.scaled(rate))

    def decision_risk(self, fit: Belief) -> TargetRisk:
        return replace(self.doubt, fit=fit)
