"""Linear models whose weights are N(0, A⁻¹), where A needs a factorisation for each θ."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from bayesacq.inference.density import ClosedFormDensity
from bayesacq.models.hyperparameters import LogParameters
from bayesacq.models.linear_density import centred
from bayesacq.models.linear_likelihood import LinearLikelihood
from bayesacq.parallel import blocks

BLOCK = 4_000_000  # numbers in the largest array of one block of points


class Conditioned(NamedTuple):
    """The model at one value of the hyperparameters."""

    root: np.ndarray  # triangular, with A = rootᵀ root
    likelihood: LinearLikelihood


class GaussianPriorDensity(ClosedFormDensity):
    """A point is the logs of the hyperparameters, then the weights (output, term).

    With a `sampled_count` of one, the first hyperparameter is a factor on the weights' deviation,
    which needs no factorisation of its own. `condition` then takes it to be one, and the likelihood
    gets its log as the last of `own`.
    """

    held, sampled_count = True, 0

    def __init__(
        self,
        declare: Callable[[], pm.Model],
        hyperparameters: LogParameters,
        weights_name: str,
        shape: tuple[int, int],
    ) -> None:
        super().__init__(declare)
        self._hyper, self._weights_name, self._shape = hyperparameters, weights_name, shape
        self.hyper_count = len(hyperparameters)
        self.start = np.append(hyperparameters.start, np.zeros(shape))
        self._latest: tuple[bytes, Conditioned] | None = None

    @abstractmethod
    def condition(self, hyper: Mapping[str, np.ndarray]) -> Conditioned: ...

    @abstractmethod
    def slopes(self, points: np.ndarray, counts: np.ndarray) -> list[Any]:
        """Σ counts · the gradient of log p(labels, weights | θ) in each log hyperparameter."""

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        root, likelihood = self._conditioned(points[0])
        outputs, width = self._shape
        constant = outputs * (np.log(np.diag(root)).sum() - 0.5 * width * np.log(2 * np.pi))
        logp, gradient = np.empty(len(points)), np.zeros_like(points)
        root, sampled = root.astype(points.dtype, copy=False), slice(self.sampled_count)
        log_scale = points[:, sampled].sum(1)
        with np.errstate(all="ignore"):  # far out, where the density is zero
            for block in blocks(len(points), BLOCK // (outputs * likelihood.size)):
                weights, precision = self._weights(points[block]), np.exp(-2 * log_scale[block])
                white = weights.reshape(-1, width) @ root.T
                squares = precision * (white**2).reshape(len(weights), -1).sum(1)
                own = self._own(points[block])
                of_labels, slope, in_own = likelihood(self._coefficients(weights), own)
                logp[block] = of_labels - 0.5 * squares
                pull = precision[:, None, None] * (white @ root).reshape(weights.shape)
                slope = centred(slope[:-1].T, 1) - pull
                gradient[block, self.hyper_count :] = slope.reshape(len(weights), -1)
                gradient[block, sampled] = (in_own[sampled] + squares - outputs * width).T
        of_hyper, in_hyper = self._hyper.log_prior(points)
        logp += constant + of_hyper - outputs * width * log_scale
        gradient[:, sampled] += in_hyper[:, sampled]
        return np.where(np.isfinite(logp), logp, -np.inf), gradient

    def curvature(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (outputs, width), root = self._shape, self._root(point)
        coefficients = self._coefficients(self._weights(point[None]))[..., 0]
        hessian = self._conditioned(point).likelihood.hessian(coefficients, self._own(point[None]))
        hessian = hessian.reshape(outputs, width + 1, outputs, width + 1)[:, :-1, :, :-1]
        precision = -centred(centred(hessian, 0), 2)
        precision[range(outputs), :, range(outputs)] += root.T @ root
        gradient = self(point[None])[1][0, self.hyper_count :]
        return gradient, precision.reshape(outputs * width, -1)

    def hyper_gradient(self, points: np.ndarray) -> np.ndarray:
        return self._hyper_gradient(points, np.ones(len(points)))

    def evidence_gradient(self, point: np.ndarray, root: np.ndarray) -> np.ndarray:
        """`Density.evidence_gradient`, with all points of its rule in one pass."""
        counts, points = zip(*self.evidence_rule(point, root))
        return self._hyper_gradient(np.vstack(points), np.repeat(counts, list(map(len, points))))

    def constrain(self, points: np.ndarray) -> dict[str, np.ndarray]:
        weights = self._weights(points.astype(float))
        hyper = self._hyper.constrain(points)
        return hyper | {self._weights_name: weights if self._shape[0] > 1 else weights[:, 0]}

    def _hyper_gradient(self, points: np.ndarray, counts: np.ndarray) -> np.ndarray:
        gradient = np.hstack([np.empty(0), *self.slopes(points, counts)])
        return gradient + counts.sum() * self._hyper.log_prior(points[:1])[1][0]

    def _hyper_at(self, point: np.ndarray) -> dict[str, np.ndarray]:
        return {name: values[0] for name, values in self.constrain(point[None]).items()}

    def _conditioned(self, point: np.ndarray) -> Conditioned:
        key = point[self.sampled_count : self.hyper_count].tobytes()
        if self._latest is None or self._latest[0] != key:
            self._latest = key, self.condition(self._hyper_at(point))
        return self._latest[1]

    def _root(self, point: np.ndarray) -> np.ndarray:
        return self._conditioned(point).root * np.exp(-point[: self.sampled_count].sum())

    def _own(self, points: np.ndarray) -> np.ndarray:
        if not self.sampled_count:
            return self._hyper.own(points[:1])
        return np.vstack([self._hyper.own(points), points[:, 0]])

    def _weights(self, points: np.ndarray) -> np.ndarray:
        return points[:, self.hyper_count :].reshape(len(points), *self._shape)

    def _scatter(self, points: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Σ counts · wwᵀ over points and outputs."""
        weights = self._weights(points).reshape(-1, self._shape[1])
        return weights.T * counts.repeat(self._shape[0]) @ weights

    @staticmethod
    def _coefficients(weights: np.ndarray) -> np.ndarray:
        """Weights (point, output, term) as (term + 1, output, point), with an intercept of zero."""
        coefficients = np.zeros((weights.shape[2] + 1, *weights.shape[1::-1]), weights.dtype)
        coefficients[:-1] = centred(weights.T, 1)
        return coefficients
