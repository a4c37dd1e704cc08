"""What the criteria that reweight posterior draws share."""

from abc import abstractmethod

import numpy as np

from bayesacq.criteria.criterion import Criterion, Gains
from bayesacq.criteria.reweighting import Reweighting, SampleSizes
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.candidates import Candidates
from bayesacq.data.table import Table
from bayesacq.inference.laplace import MAP
from bayesacq.inference.posterior import Inference
from bayesacq.models.fit import Fit
from bayesacq.models.model import Model


class ByReweighting(Criterion):
    """A criterion that needs only posterior draws and the probabilities that they give."""

    @abstractmethod
    def stakes(self, fit: Fit) -> TargetRisk: ...

    def score(self, fit: Fit, candidates: Candidates, rng: np.random.Generator) -> Gains:
        effort = SampleSizes.screening(len(fit.posterior), len(candidates))
        return Reweighting(self.stakes(fit), effort, rng).score(candidates)

    def rescore(self, fit: Fit, candidates: Candidates, rng: np.random.Generator) -> Gains:
        effort = SampleSizes.refining(len(fit.posterior))
        return Reweighting(self.stakes(fit), effort, rng).score(candidates)

    def check(
        self, table: Table, classifier: Model, inference: Inference, kinds: tuple[str, ...]
    ) -> None:
        if isinstance(inference, MAP):
            raise ValueError(
                f"{type(self).__name__} reweights posterior draws, and MAP() has none. Use "
                "Laplace(), or keep MAP() and use Refit()."
            )
