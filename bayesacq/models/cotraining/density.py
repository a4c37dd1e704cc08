"""The log density of `CoTraining` in NumPy. A test holds it to the PyMC model."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
from scipy.linalg import cho_solve

from bayesacq.models.gaussian_prior import Conditioned, GaussianPriorDensity
from bayesacq.models.hyperparameters import LogParameters
from bayesacq.models.linear_likelihood import LinearLikelihood
from bayesacq.models.priors import VAGUE_PRECISION
from bayesacq.outcomes.outcome import LabelLikelihood

MATRICES = {"agreement": "disagreement", "graph": "roughness"}


def precision_terms(hyper: Mapping[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
    """The parts of the weights' prior precision, by hyperparameter, in NumPy or in PyTensor."""
    terms = {"ridge": VAGUE_PRECISION * data["size"]}
    if "ridge" in hyper:
        root = hyper["ridge"].reshape((-1,)) ** 0.5 @ data["ridge_groups"]
        terms["ridge"] = root[:, None] * data["size"] * root
    terms |= {name: hyper[name] * data[of] for name, of in MATRICES.items() if name in hyper}
    return terms | {"intercepts": data["intercept_precision"]}


class CoTrainingDensity(GaussianPriorDensity):
    def __init__(
        self,
        declare: Callable[[], pm.Model],
        hyperparameters: LogParameters,
        data: Mapping[str, np.ndarray],
        labels: LabelLikelihood,
        outputs: int,
    ) -> None:
        super().__init__(declare, hyperparameters, "weights", (outputs, len(data["size"])))
        self._data, self._likelihood = data, LinearLikelihood(data, labels)

    def condition(self, hyper: Mapping[str, np.ndarray]) -> Conditioned:
        precision = np.sum(list(precision_terms(hyper, self._data).values()), 0)
        return Conditioned(np.linalg.cholesky(precision).T, self._likelihood)

    def slopes(self, points: np.ndarray, counts: np.ndarray) -> list[Any]:
        """Each part M of the precision A has the slope ½ tr((A⁻¹ − wwᵀ) M) in its log factor."""
        root, _ = self._conditioned(points[0])
        covariance = cho_solve((root, False), np.eye(len(root)), check_finite=False)
        excess = self._shape[0] * counts.sum() * covariance - self._scatter(points, counts)
        terms = precision_terms(self._hyper_at(points[0]), self._data)
        by_term = {name: 0.5 * (excess * terms[name]).sum(1) for name in self._hyper.entries}
        groups = self._data["ridge_groups"]
        return [groups @ v if name == "ridge" else v.sum() for name, v in by_term.items()]
