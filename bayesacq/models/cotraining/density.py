"""The log density of `CoTraining` in NumPy. A test holds it to the PyMC model.

The precision A is that of Krishnapuram and others (2004). `shared_part` adds the covariance S.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
from scipy.linalg import cho_solve, inv

from bayesacq.models.gaussian_prior import Conditioned, GaussianPriorDensity
from bayesacq.models.hyperparameters import LogParameters
from bayesacq.models.linear_likelihood import LinearLikelihood
from bayesacq.models.priors import VAGUE_PRECISION
from bayesacq.outcomes.outcome import LabelLikelihood

MATRICES = {"agreement": "disagreement", "graph": "roughness", "shared": "shared_covariance"}


def precision_terms(hyper: Mapping[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
    """The parts of the precision A, by hyperparameter, in NumPy or in PyTensor."""
    terms = {"ridge": VAGUE_PRECISION * data["size"]}
    if "ridge" in hyper:
        root = hyper["ridge"].reshape((-1,)) ** 0.5 @ data["ridge_groups"]
        terms["ridge"] = root[:, None] * data["size"] * root
    terms |= {n: hyper[n] * data[MATRICES[n]] for n in ("agreement", "graph") if n in hyper}
    return terms | {"intercepts": data["intercept_precision"]}


def prior_precision(hyper: Mapping[str, Any], data: Mapping[str, np.ndarray]) -> np.ndarray:
    """The weights' prior precision, (A⁻¹ + S / shared)⁻¹."""
    own = np.sum(list(precision_terms(hyper, data).values()), 0)
    if "shared" not in hyper or not data["shared_covariance"].any():
        return own
    covariance = inv(own, assume_a="pos") + data["shared_covariance"] / hyper["shared"]
    return inv(covariance, assume_a="pos")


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
        precision = prior_precision(hyper, self._data)
        return Conditioned(np.linalg.cholesky(precision).T, self._likelihood)

    def slopes(self, points: np.ndarray, counts: np.ndarray) -> list[Any]:
        """The gradient of the weights' log prior in each log precision, summed over the points.

        Let K be the prior covariance. If a precision multiplies a part M of K⁻¹, its gradient is ½
        tr((K − wwᵀ) M). For a part N of A, that M is K⁻¹A⁻¹ N A⁻¹K⁻¹.
        """
        (root, _), hyper = self._conditioned(points[0]), self._hyper_at(points[0])
        covariance = cho_solve((root, False), np.eye(len(root)), check_finite=False)
        excess = self._shape[0] * counts.sum() * covariance - self._scatter(points, counts)
        terms, slopes = precision_terms(hyper, self._data), {"shared": 0.0}
        if "shared" in hyper and self._data["shared_covariance"].any():
            precision = root.T @ root
            shared = self._data["shared_covariance"] / hyper["shared"] @ precision
            slopes["shared"] = 0.5 * (excess * (precision @ shared)).sum()
            own = np.eye(len(root)) - shared  # A⁻¹K⁻¹
            excess = own @ excess @ own.T
        for name in terms.keys() & self._hyper.entries:
            by_term = 0.5 * (excess * terms[name]).sum(1)
            slopes[name] = (
                self._data["ridge_groups"] @ by_term if name == "ridge" else by_term.sum()
            )
        return [slopes[name] for name in self._hyper.entries]
