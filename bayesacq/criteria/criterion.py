"""`Criterion`, the interface for scoring candidates, and the `Gains` that it returns."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Belief
from bayesacq.compat.names import former_members
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.candidates import Candidates
from bayesacq.data.table import Table
from bayesacq.inference.posterior import Inference
from bayesacq.losses.loss import Loss
from bayesacq.losses.reading import read_loss
from bayesacq.models.model import Model

# Stratified fantasies differ by more than their mean errs, so only this share of the variance
# between them counts as error.
STRATIFIED = 0.3
TOO_NOISY = (
    "This model's draws are too noisy to value what a label, or a view of a labelled row, teaches "
    "about other rows, so the gains leave that out. Give the model more `draws`, or put it in an "
    "Average with MarginalLogistic()."
)


class Gains(NamedTuple):
    """For each candidate, the benefit before its price, and the Monte Carlo error of that.

    Examples
    --------
    >>> ba.Gains.exact(np.array([2.0, 1.0])).mcse
    array([0., 0.])
    """

    gain: np.ndarray
    mcse: np.ndarray

    @classmethod
    def exact(cls, gain: np.ndarray) -> "Gains":
        """Gains without Monte Carlo error."""
        return cls(gain, np.zeros(len(gain)))

    def averaged(self, stratified: bool = False) -> "Gains":
        """Average over the first axis, whose n repeats were scored on the same posterior draws.

        With B the variance between repeats and S their mean squared `mcse`, the mean's variance is
        B / n + max(S − B, 0): the error from the shared draws does not shrink. For `stratified`
        fantasies it is (S + `STRATIFIED` · B) / n.
        """
        between, stated = self.gain.var(0, ddof=1), (self.mcse**2).mean(0)
        count = len(self.gain)
        if stratified:
            return Gains(self.gain.mean(0), np.sqrt((stated + STRATIFIED * between) / count))
        return Gains(self.gain.mean(0), np.sqrt(between / count + (stated - between).clip(0)))


@former_members
class Criterion(ABC):
    """Scores candidates. It knows nothing of prices.

    A subclass sets `unit` and writes `score`.

    Examples
    --------
    >>> class FirstRowsFirst(ba.Criterion):
    ...     def score(self, fit, candidates, rng):
    ...         return ba.Gains.exact(1 / (1.0 + candidates.row))
    >>> purchase = ba.Study(table, criterion=FirstRowsFirst()).ask()
    """

    # "money" is weighed against the price and "nats" against `threshold`. A baseline has None:
    # its gain is only an order.
    unit: ClassVar[str | None] = None
    threshold: float = 0.0
    # Whether to spend as much on labels as on features, where their gains do not compare.
    splits_money: ClassVar[bool] = False

    @property
    def plans(self) -> bool:
        """Whether purchases follow a plan for the whole budget, rather than their gains alone."""
        return False

    @abstractmethod
    def score(self, fit: Belief, candidates: Candidates, rng: np.random.Generator) -> Gains:
        """The gain of each candidate, in `unit`."""

    def rescore(
        self, fit: Belief, candidates: Candidates, rng: np.random.Generator
    ) -> Gains | None:
        """More precise gains for a few leading candidates, independent of those of `score`.

        A criterion that has no second pass returns None.
        """
        return None

    def check(
        self, table: Table, classifier: Model, inference: Inference, kinds: tuple[str, ...]
    ) -> None:
        """Raise a `ValueError` if these parts cannot work together."""
        return

    def decision_loss(self, table: Table) -> Loss:
        """The loss by which a study decides: by default 1 a mistake, or the squared error."""
        return read_loss(1, table)

    def weights_of(self, ids: pd.Index) -> np.ndarray:
        """The factor on `decision_loss` for each of these rows."""
        return np.ones(len(ids))

    def decision_risk(self, fit: Belief) -> TargetRisk:
        """The risk that a study states: `decision_loss` over the targets."""
        return TargetRisk(fit, self.decision_loss(fit.table))

    def target_risk(self, fit: Belief) -> TargetRisk:
        """The risk whose expected fall is the gain, for criteria that are of that kind."""
        return self.decision_risk(fit)

    def undervalued(self, fit: Belief, candidates: Candidates) -> np.ndarray:
        """Mark the candidates whose gain omits what they teach, as the draws are too noisy."""
        return np.zeros(len(candidates), bool)

    def by_reweighting(self) -> "Criterion | None":
        """A criterion with the same gains, found by reweighting draws; None if there is none."""
        return None


def refuse_numbers(criterion: Criterion, table: Table) -> None:
    """Raise a `ValueError` unless the table's labels are classes."""
    if not table.classes:
        raise ValueError(
            f"{type(criterion).__name__} is for classes, and {table.label!r} holds numbers. Use "
            "RiskReduction(), whose default is the squared error."
        )
