"""The Laplace approximation over the weights, with hyperparameters learned by evidence."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dtrtri

from bayesacq.inference.density import Density

HYPER_TOLERANCE, WARM_TOLERANCE = 0.01, 0.1  # the second is far within their posterior spread
LONGEST_HYPER_STEP = 1.5  # on the log scale; past that the last mode is a poor start
EVIDENCE_TOLERANCE = 0.05  # nats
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
    stalled: bool = False  # no step rises any more, though the gradient is not zero: a kink


def find_gaussian(
    density: Density, start: Gaussian | None = None, relearn: bool = True
) -> Gaussian:
    """Maximise the evidence, log p(θ, ŵ) − ½ log|H|, over the hyperparameters θ.

    Steps are quasi-Newton: plain EM on the same gradient crawls when weights outnumber labels.
    A step that overflows is shortened, and so, where θ is held, is one that lowers the evidence.
    """
    if start is not None:
        return _climb(density, start.point, start, relearn)
    found = [_climb(density, point, None, relearn) for point in density.starts]
    if len(found) == 1:
        return found[0]
    return max(found, key=partial(log_evidence, density))


def log_evidence(density: Density, gaussian: Gaussian) -> float:
    """log p(θ, ŵ, data) − ½ log|H|: the Laplace evidence, up to a constant for each weight."""
    return _log_evidence(density, gaussian.point, gaussian.root)


def _log_evidence(density: Density, point: np.ndarray, root: np.ndarray) -> float:
    return float(density(point[None])[0][0] + np.log(np.diag(root)).sum())


def _climb(density: Density, point: np.ndarray, start: Gaussian | None, relearn: bool) -> Gaussian:
    """Alternate Newton's method in the weights with BFGS steps in the hyperparameters."""
    hyper_count, point = density.hyper_count, point.copy()
    covariance = np.eye(hyper_count) if start is None else start.hyper_covariance
    factor = None if start is None else factorise(start.precision)
    step, slope, settled = np.zeros(hyper_count), np.zeros(hyper_count), hyper_count == 0
    inherits = start is not None and not (relearn and density.relearns)
    settled, best, accepted = settled or inherits, -np.inf, (point, factor)
    tolerance = HYPER_TOLERANCE if start is None or density.held else WARM_TOLERANCE
    for remaining in reversed(range(MAX_HYPER_STEPS)):
        at_start = density(point[None])
        while not np.isfinite(at_start[0][0]):
            if np.abs(step).max(initial=0) < 1e-6:
                raise ValueError(
                    "The model's log density is not finite at its start. Check the priors."
                )
            point[:hyper_count] -= (step := step / 2)
            at_start = density(point[None])
        point, precision, factor, end = _find_mode(density, point, at_start, factor)
        root = dtrtri(factor.T)[0].T
        if settled or not remaining:
            break
        if density.held:
            evidence = _log_evidence(density, point, root)
            if evidence < best - EVIDENCE_TOLERANCE:
                (point, factor), step = accepted, step / 4
                point = point + np.pad(step, (0, len(root)))
                settled = np.abs(step).max() < tolerance
                continue
            best, accepted = max(best, evidence), (point.copy(), factor)
        before, slope = slope, density.evidence_gradient(point, root)
        covariance = _bfgs_update(covariance, step, before - slope)
        step = covariance @ slope
        if settled := np.abs(step).max() < tolerance:
            break
        step /= max(1, np.abs(step).max() / LONGEST_HYPER_STEP)
        point[:hyper_count] += step
    if not settled or (
        inherits and hyper_count and start and not (start.converged or start.stalled)
    ):
        end = "unfinished"
    return Gaussian(point, precision, root, covariance, end == "mode", end == "kink")


def _find_mode(
    density: Density,
    point: np.ndarray,
    at_point: tuple[np.ndarray, np.ndarray],
    factor: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Literal["mode", "kink", "unfinished"]]:
    """Newton's method in the weights, keeping a Hessian for as long as it serves."""
    hyper_count = density.hyper_count
    [logp], [gradient] = at_point
    for attempt in range(MAX_HESSIANS):
        decrement, at_first = np.inf, logp
        while factor is not None:
            step = np.zeros(len(point))
            step[hyper_count:] = _solve(factor, gradient[hyper_count:])
            before, decrement = decrement, step @ gradient
            if decrement < 1e-8 or decrement > 0.6 * before:  # done, or the Hessian is stale
                break
            trials = point + LINE_SEARCH[:, None] * step
            logps, gradients = density(trials)
            if logps[best := logps.argmax()] <= logp:
                break
            point, logp, gradient = trials[best], logps[best], gradients[best]
        fresh, precision = density.curvature(point)
        factor = factorise(precision)
        if fresh @ _solve(factor, fresh) < 1e-6:
            return point, precision, factor, "mode"
        if attempt and logp - at_first < 1e-6:
            return point, precision, factor, "kink"
    assert factor is not None
    return point, precision, factor, "unfinished"


def _solve(factor: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    return cho_solve((factor.T, False), gradient, check_finite=False)  # as LAPACK lays it out


def factorise(precision: np.ndarray) -> np.ndarray:
    """The Cholesky factor. If there is none, that with each eigenvalue λ as max(|λ|, 0.1)."""
    if not np.isfinite(precision).all():
        raise ValueError("The model's gradient is not finite near its mode. Check the priors.")
    try:
        return np.linalg.cholesky(precision - 1e-7 * np.eye(len(precision)))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(precision)
        return np.linalg.cholesky(vectors * np.maximum(np.abs(values), 0.1) @ vectors.T)


def _bfgs_update(covariance: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    if (product := step @ change) <= 1e-12:
        return covariance * 2 if step.any() else covariance
    shear = np.eye(len(step)) - np.outer(step, change) / product
    return shear @ covariance @ shear.T + np.outer(step, step) / product
