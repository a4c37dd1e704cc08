"""The base class of criteria that score a purchase by reweighting posterior draws."""

import warnings

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import TOO_NOISY, Criterion, Gains
from bayesacq.criteria.reweighting import Reweighting, SampleSizes
from bayesacq.data.candidates import Candidates
from bayesacq.data.table import Table
from bayesacq.inference.laplace import MAP
from bayesacq.inference.posterior import Inference
from bayesacq.models.model import Model


class ByReweighting(Criterion):
    """The expected fall in `target_risk`, for every kind of purchase and with its `mcse`.

    It needs only posterior draws and the predictions that they give. A subclass sets `unit` and
    writes `target_risk`.

    Examples
    --------
    >>> class Brier(ba.Loss):
    ...     def penalties(self, mean):
    ...         return 1 - 2 * mean + (mean**2).sum(-1, keepdims=True)
    >>> class Sharpening(ba.ByReweighting):
    ...     unit = "nats"
    ...     def target_risk(self, fit):
    ...         return ba.TargetRisk(fit, Brier())
    >>> ranking = study.variant(criterion=Sharpening()).rank()
    """

    def score(self, fit: Belief, candidates: Candidates, rng: np.random.Generator) -> Gains:
        if self.undervalued(fit, candidates).any():
            warnings.warn(TOO_NOISY, stacklevel=2)
        sizes = SampleSizes.screening(
            fit.n_draws, len(candidates) * max(fit.rows.n_classes // 2, 1)
        )
        return Reweighting(self.target_risk(fit), sizes, rng).score(candidates)

    def rescore(self, fit: Belief, candidates: Candidates, rng: np.random.Generator) -> Gains:
        sizes = SampleSizes.refining(fit.n_draws)
        return Reweighting(self.target_risk(fit), sizes, rng).score(candidates)

    def undervalued(self, fit: Belief, candidates: Candidates) -> np.ndarray:
        teaches = candidates.of_kind("label") | fit.informs_weights(candidates.row)
        teaches &= ~candidates.of_kind("deployment")  # which is refitted, not reweighted
        return teaches & (teaches.any() and fit.for_learning() is None)

    def by_reweighting(self) -> Criterion:
        return self

    def check(
        self, table: Table, classifier: Model, inference: Inference, kinds: tuple[str, ...]
    ) -> None:
        if isinstance(inference, MAP):
            raise ValueError(
                f"{type(self).__name__} reweights posterior draws, and MAP() has none. Use "
                "Laplace(), or keep MAP() and use Refit()."
            )
