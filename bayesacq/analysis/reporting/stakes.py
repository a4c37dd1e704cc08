"""What today's decisions stand to lose."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesacq.data.numerals import Money, estimate
from bayesacq.planning.ranking import NEGLIGIBLE
from bayesacq.study.study import Study

BLOCKS = 8  # of draws, whose spread gives the Monte Carlo error
LEAST_RELATIVE_ERROR = 0.02  # the seed also moves what the gaps are thought to hold
ROUNDING = 1e-6  # of what rows would lose without their labels: single precision leaves that much


@dataclass(frozen=True)
class Stakes:
    """The study's risk in parts, and how sums like it are rounded on the page."""

    risk: float
    error: float  # Monte Carlo, of the risk
    avoidable: float  # what knowing every label would save
    open_decisions: int
    settled_decisions: int  # by a true answer; they may still lose, as a treatment does
    own_risk: float  # of both; the rest falls on future rows
    population: float | None

    @classmethod
    def of(cls, study: Study) -> Self:
        risk = study.criterion.decision_risk(fit := study.fit)
        targets, total = np.flatnonzero(study.table.is_target), risk.risk()
        own = risk.own_weights[targets] @ risk.loss.risk(risk.row_statistics(targets))
        counts = len(fit.targets), len(targets) - len(fit.targets)
        if risk.is_settled and len(targets):
            unlabelled = risk.loss.risk(fit.mean_statistics(risk.loss, fit.cases(targets)))
            if abs(total) < ROUNDING * risk.own_weights[targets] @ np.abs(unlabelled):
                return cls(0.0, 0.0, 0.0, *counts, 0.0, risk.population)
        error = LEAST_RELATIVE_ERROR * abs(total)
        if fit.n_draws >= BLOCKS:
            blocks = np.array_split(np.arange(fit.n_draws), BLOCKS)
            risks = [replace(risk, fit=fit.resampled(block)).risk() for block in blocks]
            error = max(error, np.std(risks, ddof=1) / np.sqrt(BLOCKS))
        return cls(total, error, risk.avoidable_risk(), *counts, float(own), risk.population)

    @property
    def has_future_rows(self) -> bool:
        return not np.isclose(self.risk, self.own_risk, 1e-9, 0)

    def error_of(self, part: float) -> float:
        """The error of a similar sum, taken to have the risk's relative error."""
        return self.error * abs(part / self.risk) if self.risk else 0.0

    def rounded(self, part: float) -> float:
        return _rounded(part, self.error_of(part))

    def loss_in_words(self, risk: float, money: Money) -> str:
        """A verb phrase: "lose about 12", "gain about 3" or "lose nothing"."""
        amount = money.about(abs(risk), self.error_of(risk))
        return f"{'lose' if risk > 0 else 'gain'} about {amount}" if risk else "lose nothing"

    def shown(self, saving: float, error: float) -> float:
        """A saving as it is printed: rounded, and no more than every true answer would save."""
        saving = _rounded(saving, error) if saving > NEGLIGIBLE else 0.0
        return min(saving, self.rounded(self.avoidable))


def _rounded(value: float, error: float) -> float:
    return float(estimate(value, error).replace(",", ""))
