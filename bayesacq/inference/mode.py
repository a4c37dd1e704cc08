"""The Laplace approximation over the weights, with hyperparameters learned by evidence."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from bayesacq.inference.density import Density

DIFFERENCE = 1e-4
HYPER_TOLERANCE = 0.01
LONGEST_HYPER_STEP = 1.5  # on the log scale; past that the last mode is a poor start
MAX_HYPER_STEPS = 60
MAX_HESSIANS = 25
LINE_SEARCH = 0.5 ** np.array([0, 1, 2, 3, 5, 8, 12])


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The weights' mode and curvature, given the most probable hyperparameters."""

    point: np.ndarray  # the hyperparameters, then the weights
    precision: np.ndarray  # of the weights
    root: np.ndarray  # rows r with Σ r rᵀ = precision⁻¹
    hyper_covariance: np.ndarray  # a rough one, from the search
    converged: bool


def find_gaussian(density: Density, start: Gaussian | None = None) -> Gaussian:
    """Maximise the evidence, log p(θ, ŵ) − ½ log|H|, over the hyperparameters θ.

    Its gradient is the mean of ∇θ log p(θ, w) under the Gaussian over w. Steps are quasi-Newton:
    plain EM on the same gradient crawls when weights outnumber labels.
    """
    hyper_count = density.hyper_count
    point = (density.start if start is None else start.point).copy()
    covariance = np.eye(hyper_count) if start is None else start.hyper_covariance
    factor = None if start is None else _factorise(start.precision)
    step, slope, settled = np.zeros(hyper_count), np.zeros(hyper_count), hyper_count == 0
    for remaining in reversed(range(MAX_HYPER_STEPS)):
        point, precision, factor, at_mode = _find_mode(density, point, factor)
        root = solve_triangular(factor, np.eye(len(factor)), lower=True, check_finite=False)
        if settled or not remaining:
            break
        before, slope = slope, _evidence_gradient(density, point, root)
        covariance = _bfgs_update(covariance, step, before - slope)
        step = covariance @ slope
        if settled := np.abs(step).max() < HYPER_TOLERANCE:
            break
        step /= max(1, np.abs(step).max() / LONGEST_HYPER_STEP)
        point[:hyper_count] += step
    return Gaussian(point, precision, root, covariance, bool(settled and at_mode))


def curvature(density: Density, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the negated Hessian in the weights, by central differences of gradients.

    One batched call gives all of it, and no second graph has to be compiled.
    """
    hyper_count = density.hyper_count
    steps = DIFFERENCE * np.eye(len(point))[hyper_count:]
    gradient = density(np.vstack([point, point + steps, point - steps]))[1][:, hyper_count:]
    above, below = np.split(gradient[1:], 2)
    hessian = (below - above) / (2 * DIFFERENCE)
    return gradient[0], (hessian + hessian.T) / 2


def _find_mode(
    density: Density, point: np.ndarray, factor: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Newton's method in the weights, keeping a Hessian for as long as it serves."""
    hyper_count = density.hyper_count
    [logp], [gradient] = density(point[None])
    if not np.isfinite(logp):
        raise ValueError("The model's log density is not finite at its start. Check the priors.")
    for _ in range(MAX_HESSIANS):
        decrement = np.inf
        while factor is not None:
            step = np.zeros(len(point))
            step[hyper_count:] = cho_solve(
                (factor, True), gradient[hyper_count:], check_finite=False
            )
            before, decrement = decrement, step @ gradient
            if decrement < 1e-8 or decrement > 0.6 * before:  # done, or the Hessian is stale
                break
            trials = point + LINE_SEARCH[:, None] * step
            logps, gradients = density(trials)
            if logps[best := logps.argmax()] <= logp:
                break
            point, logp, gradient = trials[best], logps[best], gradients[best]
        fresh, precision = curvature(density, point)
        factor = _factorise(precision)
        if fresh @ cho_solve((factor, True), fresh, check_finite=False) < 1e-6:
            return point, precision, factor, True
    assert factor is not None
    return point, precision, factor, False


def _factorise(precision: np.ndarray) -> np.ndarray:
    """A Cholesky factor; where the density is flat or not concave, that of a stand-in."""
    if not np.isfinite(precision).all():
        raise ValueError("The model's gradient is not finite near its mode. Check the priors.")
    try:
        return np.linalg.cholesky(precision - 1e-7 * np.eye(len(precision)))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(precision)
        return np.linalg.cholesky(vectors * np.maximum(np.abs(values), 0.1) @ vectors.T)


def _evidence_gradient(density: Density, point: np.ndarray, root: np.ndarray) -> np.ndarray:
    """By points one deviation out along each axis: exact when the weights' prior is Gaussian."""
    offsets = np.hstack([np.zeros((len(root), density.hyper_count)), root])
    around = density.hyper_gradient(np.vstack([point + offsets, point - offsets]))
    return around / 2 + (1 - len(root)) * density.hyper_gradient(point[None])


def _bfgs_update(covariance: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    if (product := step @ change) <= 1e-12:
        return covariance * 2 if step.any() else covariance
    shear = np.eye(len(step)) - np.outer(step, change) / product
    return shear @ covariance @ shear.T + np.outer(step, step) / product
