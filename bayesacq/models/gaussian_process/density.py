"""The log density of `GaussianProcess` in NumPy. A test holds it to the PyMC model."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from scipy.linalg.lapack import dtrtri

from bayesacq.features.bases.kernel import (
    CONSTANT,
    expected_kernel,
    inducing_kernel,
    length_scale_gradient,
)
from bayesacq.models.gaussian_prior import BLOCK, Conditioned, GaussianPriorDensity
from bayesacq.models.hyperparameters import LogParameters
from bayesacq.models.linear_likelihood import LinearLikelihood
from bayesacq.outcomes.outcome import LabelLikelihood, Slopes
from bayesacq.parallel import blocks


def length_scales(hyper: Mapping[str, Any], spread: Any) -> Any:
    """Each feature's length scale, in encoded units. `spread` is √(their total variance)."""
    return spread * hyper["length_scale"] / hyper.get("relevance", 1.0) ** 0.5


def summed_variance(outputs: int) -> float:
    """The total variance of `logit_weights` of independent outputs with a variance of one."""
    return (outputs - 1) / 2 if outputs > 1 else 1.0


class _Kernels(NamedTuple):
    scales: np.ndarray  # (feature,)
    among: np.ndarray  # K = k(Z, Z)
    across: np.ndarray  # k = E k(x, Z)
    whitening: np.ndarray  # L⁻¹, with K = LLᵀ
    interpolation: np.ndarray  # T = k K⁻¹
    variance: np.ndarray  # (point,), unexplained and summed over outputs, at an amplitude of one


class ProcessDensity(GaussianPriorDensity):
    """The weights are the process's values u at the inducing points.

    At each of a row's points, η ~ N(Tu, variance). A component's points are pooled into one normal.
    """

    relearns = False
    sampled_count = scale_power = 1  # the amplitude, which is how strong the signal is

    def __init__(
        self,
        declare: Callable[[], pm.Model],
        hyperparameters: LogParameters,
        data: Mapping[str, np.ndarray],
        labels: LabelLikelihood,
        outputs: int,
    ) -> None:
        super().__init__(declare, hyperparameters, "values", (outputs, len(data["inducing"])))
        *self._layout, width = data["cell_means"].shape  # (row, component, point)
        self._cells = (
            data["cell_means"].reshape(-1, width),
            data["cell_variances"].reshape(-1, width),
        )
        self._inducing, self._spread, self._labels = data["inducing"], data["spread"], labels

    def condition(self, hyper: Mapping[str, np.ndarray]) -> Conditioned:
        self._kernels = kernels = self._kernels_at(hyper)
        by_point = kernels.interpolation.reshape(*self._layout, self._shape[1])
        means, unexplained = by_point.mean(2), self._pooled(kernels.variance)[..., None]

        def labels(mean: np.ndarray, variance: np.ndarray | None, own: np.ndarray) -> Slopes:
            scaled = unexplained.astype(mean.dtype) * np.exp(2 * own[-1], dtype=mean.dtype)
            slopes = self._labels(mean, scaled if variance is None else scaled + variance, own[:-1])
            in_amplitude = 2 * (slopes.variance * scaled).sum((0, 1))[None]
            in_variance = None if variance is None else slopes.variance
            return slopes._replace(variance=in_variance, own=in_amplitude)

        roots = (by_point - means[:, :, None]) / np.sqrt(self._layout[2])
        design = {"means": means, "roots": roots, "pattern": np.arange(len(means))}
        return Conditioned(kernels.whitening, LinearLikelihood(design, labels))

    def slopes(self, points: np.ndarray, counts: np.ndarray) -> list[Any]:
        root, square = self._root(points[0]), np.exp(2 * points[0, 0])
        scales, among, across, whitening, interpolation, variance = self._kernels
        outputs, width = self._shape
        inverse, vectors = whitening.T @ whitening, outputs * counts.sum()
        prior_variance = summed_variance(outputs) * square

        white = root @ self._scatter(points, counts) @ root.T
        in_among = 0.5 * whitening.T @ (white - vectors * np.eye(width)) @ whitening
        in_interpolation, in_variance, in_own = self._label_slopes(points, counts)
        pulled = in_interpolation @ inverse
        by_variance = prior_variance * in_variance[:, None] * interpolation
        in_among += interpolation.T @ (by_variance - pulled)
        in_across = pulled - 2 * by_variance

        inducing = self._inducing
        in_scales = length_scale_gradient(
            in_among * (among - CONSTANT), inducing, 0, inducing, scales
        )
        in_scales += length_scale_gradient(
            in_across * (across - CONSTANT), *self._cells, inducing, scales
        )
        in_amplitude = np.trace(white) - vectors * width + 2 * square * in_variance @ variance
        in_relevance = [-0.5 * in_scales] if "relevance" in self._hyper.entries else []
        return [in_amplitude, in_scales.sum(), *in_relevance, in_own]

    def _label_slopes(self, points: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
        """The log likelihood's gradient in T, in each point's variance and in the own logs."""
        interpolation = self._kernels.interpolation
        variance = self._kernels.variance * np.exp(2 * points[0, 0])
        (rows, width), outputs = interpolation.shape, self._shape[0]
        in_interpolation, in_variance = np.zeros((rows, width)), np.zeros(rows)
        own, in_own = self._hyper.own(points[:1]), np.zeros(self._hyper.n_own)
        for block in blocks(len(points), BLOCK // (outputs * max(rows, 1))):
            values = self._coefficients(self._weights(points[block]))[:-1].reshape(width, -1)
            count, size = counts[block], self._layout[2]
            process = (interpolation @ values).reshape(*self._layout, outputs, len(count))
            mean = process.mean(2)
            process -= mean[:, :, None]
            spread = self._pooled(variance)[..., None] + (process**2).sum((2, 3)) / size
            slopes = self._labels(mean, spread, own)
            assert slopes.variance is not None
            in_process = slopes.mean[:, :, None] + 2 * slopes.variance[:, :, None, None] * process
            in_interpolation += (in_process * count / size).reshape(
                rows, values.shape[1]
            ) @ values.T
            in_variance += (slopes.variance @ count / size).repeat(size)
            in_own += 0 if slopes.own is None else slopes.own @ counts[block]
        return in_interpolation, in_variance, in_own

    def _pooled(self, by_point: np.ndarray) -> np.ndarray:
        return by_point.reshape(self._layout).mean(2)

    def _kernels_at(self, hyper: Mapping[str, np.ndarray]) -> _Kernels:
        scales = length_scales(hyper, self._spread)
        among = inducing_kernel(self._inducing, scales)
        across = expected_kernel(*self._cells, self._inducing, scales)
        whitening = dtrtri(np.linalg.cholesky(among), lower=True)[0]
        terms = across @ whitening.T
        unexplained = 1 + CONSTANT - np.einsum("nm,nm->n", terms, terms)
        variance = summed_variance(self._shape[0]) * unexplained
        return _Kernels(scales, among, across, whitening, terms @ whitening, variance)
