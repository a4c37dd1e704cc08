"""The log density of `MarginalLogistic` in NumPy, with its gradient and curvature."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm

from bayesacq.arguments import Prior
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.inference.density import DIFFERENCE, ClosedFormDensity
from bayesacq.inference.scalar_priors import ScalarPrior, recognise
from bayesacq.models.hyperparameters import LogParameters
from bayesacq.models.linear_likelihood import LinearLikelihood, product_precision
from bayesacq.models.priors import VAGUE_PRECISION
from bayesacq.parallel import blocks

BLOCK = 4_000_000  # numbers in the largest array of one block of points
MIN_COLUMNS = 128  # of a matrix product, below which it is slow
SLIGHT_RIDGE = -6  # the log at which a second search starts


class LinearPriors(NamedTuple):
    """The linear model's priors in NumPy. None is a hyperparameter that is turned off."""

    ridge: ScalarPrior | None
    alignment: ScalarPrior | None
    intercept: ScalarPrior
    own: LogParameters


def linear_priors(
    ridge: Prior | None,
    alignment: Prior | None,
    intercept: Prior,
    rows: EncodedTable,
) -> LinearPriors | None:
    """The priors in NumPy, or None if one of them needs PyMC's own density."""
    coords, dims = rows.coords, ("class",) if rows.per_class else None
    found = {"intercept": recognise(intercept, "intercept", coords, dims=dims)}
    for name, prior in {"ridge": ridge, "alignment": alignment}.items():
        if prior is not None:
            found[name] = recognise(prior, name, coords)
    usable = {n: p for n, p in found.items() if p is not None and p.positive == (n == "ridge")}
    if len(usable) < len(found) or (own := LogParameters.recognised({}, rows)) is None:
        return None
    return LinearPriors(usable.get("ridge"), usable.get("alignment"), usable["intercept"], own)


class LinearDensity(ClosedFormDensity):
    """A point is log ridge, alignment, the outcome's own, weights (output, feature), intercepts.

    Along each of the `axes`, the weights have the precision ridge · tr Σ / spectrum^alignment.
    """

    held, takes_single = False, True

    def __init__(
        self,
        declare: Callable[[], pm.Model],
        likelihood: LinearLikelihood,
        priors: LinearPriors,
        spectrum: np.ndarray,
        axes: np.ndarray,
        outputs: int,
    ) -> None:
        super().__init__(declare)
        self._likelihood, self._intercept, self._outputs = likelihood, priors.intercept, outputs
        self._axes = {np.dtype(kind): axes.astype(kind, copy=False) for kind in ("f4", "f8")}
        self._width, self._for_products = len(axes), product_precision(len(axes))
        # The log precisions are `_offset + hyperparameters @ _slopes`.
        slopes = {"ridge": np.ones(len(axes)), "alignment": -np.log(spectrum)}
        self._hyper = {name: prior for name in slopes if (prior := getattr(priors, name))}
        self._slopes = np.reshape([slopes[name] for name in self._hyper], (-1, len(axes)))
        self._slope_sums = self._slopes.sum(1)
        self._offset = np.log(spectrum.sum() * (1 if priors.ridge else VAGUE_PRECISION))
        self._own, self.scale_power = priors.own, -2 if priors.ridge else 0
        self.hyper_count = len(self._hyper) + len(priors.own)
        self.start = np.concatenate(
            [
                [prior.start for prior in self._hyper.values()],
                priors.own.start,
                np.zeros(outputs * len(axes)),
                np.broadcast_to(priors.intercept.start, outputs),
            ]
        )

    @property
    def starts(self) -> list[np.ndarray]:
        """The usual start and, if the outcome has own parameters, one with a slight ridge.

        Large weights that cancel, as a spectrum's do, make a second peak with far less noise.
        """
        if not (len(self._own) and self.scale_power):
            return [self.start]
        large_weights = self.start.copy()
        large_weights[: len(self._hyper)] = [SLIGHT_RIDGE, 0][: len(self._hyper)]
        return [self.start, large_weights]

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logp, gradient = np.empty(len(points)), np.empty_like(points)
        size = max(BLOCK // self._likelihood.size, MIN_COLUMNS) // self._outputs
        with np.errstate(all="ignore"):  # far out, where the density is zero
            for block in blocks(len(points), size):
                logp[block], gradient[block] = self._evaluate(points[block])
        return np.where(np.isfinite(logp), logp, -np.inf), gradient

    def curvature(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hyper, weights, intercept = self._split_up(point[None])
        outputs, width = self._outputs, self._width
        coefficients = self._coefficients(weights, intercept)[..., 0]
        hessian = self._likelihood.hessian(coefficients, self._own_logs(point[None]).T)
        hessian = hessian.reshape(outputs, width + 1, outputs, width + 1)
        negated = -centred(centred(hessian, 0), 2)
        axes = self._axes[self._for_products]
        scaled = axes * np.exp(0.5 * self._log_precisions(hyper), dtype=axes.dtype)
        prior = scaled @ scaled.T
        above, below = (
            self._intercept(intercept + step)[1][0] for step in (DIFFERENCE, -DIFFERENCE)
        )
        for at in range(outputs):
            negated[at, :width, at, :width] += prior
            negated[at, width, at, width] += (below[at] - above[at]) / (2 * DIFFERENCE)
        precision = negated.reshape(outputs * (width + 1), -1)
        if outputs > 1:  # the intercepts go last
            order = np.argsort(np.arange(len(precision)) % (width + 1) == width, kind="stable")
            precision = precision[order].take(order, axis=1)
        return self(point[None])[1][0, self.hyper_count :], precision

    def evidence_gradient(self, point: np.ndarray, root: np.ndarray) -> np.ndarray:
        if len(self._own):
            return super().evidence_gradient(point, root)
        hyper, weights, _ = self._split_up(point[None])
        vectors = np.vstack([weights[0], root[:, : -self._outputs].reshape(-1, self._width)])
        along = vectors.astype(self._for_products) @ self._axes[self._for_products]
        squares = np.einsum("va,va->a", along, along) * np.exp(self._log_precisions(hyper))
        return self._prior(hyper, squares)[1][0]

    def constrain(self, points: np.ndarray) -> dict[str, np.ndarray]:
        hyper, weights, intercept = self._split_up(points.astype(float))
        if self._outputs == 1:
            weights, intercept = weights[:, 0], intercept[:, 0]
        draws = {
            name: np.exp(values) if prior.positive else values
            for (name, prior), values in zip(self._hyper.items(), hyper.T)
        }
        draws |= self._own.constrain(self._own_logs(points))
        return draws | {"weights": weights, "intercept": intercept}

    def _split_up(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights = points[:, self.hyper_count : -self._outputs]
        shape = len(points), self._outputs, self._width
        return points[:, : len(self._hyper)], weights.reshape(shape), points[:, -self._outputs :]

    def _own_logs(self, points: np.ndarray) -> np.ndarray:
        return points[:, len(self._hyper) : self.hyper_count]

    def _coefficients(self, weights: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        return centred(np.concatenate([weights.T, intercept.T[None]]), 1)

    def _evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hyper, weights, intercept = self._split_up(points)
        axes = self._axes[points.dtype]
        along = (weights.reshape(-1, self._width) @ axes).reshape(weights.shape)
        pull = along * np.exp(self._log_precisions(hyper), dtype=points.dtype)[:, None]
        logp, in_hyper = self._prior(hyper, (along * pull).sum(1))
        of_intercept, in_intercept = self._intercept(intercept)
        own, coefficients = self._own_logs(points), self._coefficients(weights, intercept)
        of_own, in_own = self._own.log_prior(own)
        of_labels, in_coefficients, labels_in_own = self._likelihood(coefficients, own.T)
        in_coefficients = centred(in_coefficients, 1).T
        in_weights = in_coefficients[..., :-1] - (pull.reshape(-1, self._width) @ axes.T).reshape(
            weights.shape
        )
        parts = (
            in_hyper,
            in_own + labels_in_own.T,
            in_weights.reshape(len(points), -1),
            in_intercept + in_coefficients[..., -1],
        )
        logp += of_intercept.sum(1) + of_own + of_labels
        return logp, np.concatenate(parts, 1, dtype=points.dtype)

    def _log_precisions(self, hyper: np.ndarray) -> np.ndarray:
        return self._offset + hyper @ self._slopes

    def _prior(self, hyper: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log prior of hyperparameters and weights, and its gradient in the former.

        `squares` (point, axis) are the weights' squares times their precisions, over all outputs.
        """
        log_determinant = len(squares.T) * (self._offset - np.log(2 * np.pi))
        log_determinant += hyper @ self._slope_sums
        logp = 0.5 * (self._outputs * log_determinant - squares.sum(1))
        gradient = 0.5 * (self._outputs * self._slope_sums - squares @ self._slopes.T)
        for at, prior in enumerate(self._hyper.values()):
            own, slope = prior(hyper[:, at])
            logp += own
            gradient[:, at] += slope
        return logp, gradient


def centred(values: np.ndarray, axis: int) -> np.ndarray:
    """`logit_weights` along this axis. The map is symmetric, so it also serves for gradients."""
    if values.shape[axis] == 1:
        return values
    return (values - values.mean(axis, keepdims=True)) * 0.5**0.5
