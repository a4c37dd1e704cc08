"""The log density of a `Formula` in NumPy. A test holds it to the PyMC model."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from bayesacq.inference.density import DIFFERENCE, ClosedFormDensity, Density
from bayesacq.inference.hierarchy import Hierarchy
from bayesacq.inference.scalar_priors import ScalarPrior
from bayesacq.models.formula.coefficients import Coefficients
from bayesacq.models.hyperparameters import LogParameters
from bayesacq.models.linear_likelihood import LinearLikelihood
from bayesacq.parallel import blocks

BLOCK = 4_000_000  # numbers in the largest array of one block of points


class _Named(NamedTuple):
    """Stands for a PyMC variable in a `Hierarchy`, so that no graph has to be built."""

    name: str


def centred_logits(count: int) -> tuple[np.ndarray, float]:
    """The matrix (count, output) that turns logits against the first class into centred ones.

    With it comes the factor on their deviation. A single output is left as it is.
    """
    if count == 1:
        return np.ones((1, 1)), 1.0
    return np.eye(count + 1)[1:] - 1 / (count + 1), count / (count + 1)


class FormulaDensity(ClosedFormDensity):
    """A point holds the logs of the scales and of the outcome's own parameters, then the weights.

    The weights are (weight, output), in their `weight_units`. The likelihood is linear in a column
    for each weight, then one for each scale, and last one whose coefficient is fixed at one.
    """

    held = False

    def __init__(
        self,
        declare: Callable[[], pm.Model],
        coefficients: Coefficients,
        hyper: LogParameters,
        priors: Sequence[ScalarPrior],
        likelihood: LinearLikelihood,
    ) -> None:
        super().__init__(declare)
        self._of, self._hyper, self._likelihood = coefficients, hyper, likelihood
        self.hyper_count, self._n_scales = len(hyper), len(hyper) - hyper.n_own
        self._outputs, self._spread = centred_logits(outputs := coefficients.n_outputs)
        self.weight_units = coefficients.units.repeat(outputs)
        edges = outputs * np.cumsum([0, *(block.width for block in coefficients.weights)])
        self._blocks = [
            (block.name, coefficients.shape(block), prior, slice(start, end))
            for block, prior, start, end in zip(coefficients.weights, priors, edges, edges[1:])
        ]
        starts = [
            np.broadcast_to(prior.start, shape).ravel() for _, shape, prior, _ in self._blocks
        ]
        self.start = np.append(hyper.start, np.concatenate(starts) / self.weight_units)
        self._members = 1.0 * (coefficients.scale_of == np.arange(self._n_scales)[:, None])
        effects = (_Named(f"{block.name}_offset") for block in coefficients.varying)
        self.hierarchy = Hierarchy(frozenset(effects), frozenset(map(_Named, coefficients.scales)))

    @property
    def non_centred(self) -> Density:
        return self

    @property
    def as_declared(self) -> Density:
        return Density(self.model)

    def entries(self, variables: Collection[Any]) -> np.ndarray:
        sizes = {name: values.size for name, values in self.constrain(self.start[None]).items()}
        return np.repeat([_Named(name) in variables for name in sizes], list(sizes.values()))

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logp, gradient = np.empty(len(points)), np.empty(points.shape)
        size = max(BLOCK // (self._likelihood.size * self._outputs.shape[1]), 16)
        with np.errstate(all="ignore"):  # far out, where the density is zero
            for block in blocks(len(points), size):
                logp[block], gradient[block] = self._evaluate(points[block])
        return np.where(np.isfinite(logp), logp, -np.inf), gradient

    def curvature(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factors, coefficients = self._coefficients(point[None])
        count, (width, outputs, _) = len(factors), coefficients.shape
        hessian = self._likelihood.hessian(coefficients[..., 0], self._hyper.own(point[None]))
        hessian = hessian.reshape(outputs, width, outputs, width)[:, :count, :, :count]
        hessian = np.einsum(
            "la,aibj,mb->iljm", self._outputs, hessian, self._outputs, optimize=True
        )
        factors = factors[:, 0].repeat(len(self._outputs))
        precision = -hessian.reshape(len(factors), -1) * factors * factors[:, None]
        nudged = point[self.hyper_count :] + DIFFERENCE * np.array([[1], [-1]])
        above, below = self._prior(nudged)[1]
        precision += np.diag((below - above) / (2 * DIFFERENCE))
        return self(point[None])[1][0, self.hyper_count :], precision

    def constrain(self, points: np.ndarray) -> dict[str, np.ndarray]:
        values = points[:, self.hyper_count :] * self.weight_units
        weights = {name: values[:, at].reshape(-1, *shape) for name, shape, _, at in self._blocks}
        return self._hyper.constrain(points) | weights

    def points_of(self, draws: dict[str, np.ndarray]) -> np.ndarray:
        names = self.constrain(self.start[None])
        points = np.hstack([draws[name].reshape(len(draws[name]), -1) for name in names])
        points[:, : self.hyper_count] = np.log(points[:, : self.hyper_count])
        points[:, self.hyper_count :] /= self.weight_units
        return points

    def _coefficients(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each weight's factor (weight, point), and the coefficients (column, output, point)."""
        scales = np.vstack([np.exp(points[:, : self._n_scales].T), np.ones(len(points))])
        factors = scales[self._of.scale_of] * self._of.units[:, None]
        weights = points[:, self.hyper_count :].T.reshape(len(factors), -1, len(points))
        coefficients = np.zeros(
            (len(factors) + len(scales) + 1, self._outputs.shape[1], len(points))
        )
        coefficients[: len(factors)] = self._outputs.T @ (weights * factors[:, None])
        coefficients[len(factors) : -1] = self._spread * scales[:, None]
        return factors, coefficients

    def _evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factors, coefficients = self._coefficients(points)
        logp, slopes, in_own = self._likelihood(coefficients, self._hyper.own(points))
        count, in_logs = len(factors), (slopes * coefficients).sum(1)
        in_scales = self._members @ in_logs[:count] + in_logs[count:-2]
        in_weights = (self._outputs @ slopes[:count]) * factors[:, None]
        of_hyper, in_hyper = self._hyper.log_prior(points)
        of_weights, in_prior = self._prior(points[:, self.hyper_count :])
        gradient = np.vstack([in_scales, in_own, in_weights.reshape(-1, len(points))]).T
        return logp + of_hyper + of_weights, gradient + np.hstack([in_hyper, in_prior])

    def _prior(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights' log prior (point,), and its gradient."""
        values = weights * self.weight_units
        logp, slopes = np.empty(weights.shape), np.empty(weights.shape)
        for _, shape, prior, at in self._blocks:
            own = prior(values[:, at].reshape(-1, *shape))
            logp[:, at], slopes[:, at] = (part.reshape(len(weights), -1) for part in own)
        return logp.sum(1), slopes * self.weight_units
