"""What the criteria that reweight posterior draws share."""

from abc import abstractmethod

import numpy as np

from bayesacq.criteria.criterion import Criterion, Gains
from bayesacq.criteria.reweighting import Effort, Reweighting
from bayesacq.criteria.stakes import Stakes
from bayesacq.data.purchases import Candidates
from bayesacq.data.table import Table
from bayesacq.inference.laplace import MAP
from bayesacq.inference.posterior import Inference
from bayesacq.models.classifier import Classifier
from bayesacq.models.fit import Fit


class ByReweighting(Criterion):
    """A criterion that needs only posterior draws and the probabilities that they give."""

    @abstractmethod
    def stakes(self, fit: Fit) -> Stakes: ...

    def score(self, fit: Fit, candidates: Candidates, rng: np.random.Generator) -> Gains:
        effort = Effort.first(len(fit.posterior), len(candidates))
        return Reweighting(self.stakes(fit), effort, rng).score(candidates)

    def rescore(self, fit: Fit, candidates: Candidates, rng: np.random.Generator) -> Gains:
        effort = Effort.second(len(fit.posterior))
        return Reweighting(self.stakes(fit), effort, rng).score(candidates)

    def check(
        self, table: Table, classifier: Classifier, inference: Inference, kinds: tuple[str, ...]
    ) -> None:
        if isinstance(inference, MAP):
            raise ValueError(
                f"{type(self).__name__} reweights posterior draws, and MAP() has none. Use "
                "Laplace(), or keep MAP() and use Refit()."
            )
