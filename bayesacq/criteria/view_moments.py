"""Expectations over a missing view, in closed form (Krishnapuram and others, eq. 18 to 22).

All are for one Gaussian component N(mean, covariance) of the view.
"""

import numpy as np

from bayesacq.features.bases.linear import DenseGraph

BELL_VARIANCE = 8 / np.pi  # σ(z)σ(−z) ≈ N(z | 0, 8/π)


def expected_roughness(graph: DenseGraph, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Σ_j E[K(x, x_j) (x − x_j)(x − x_j)ᵀ] over the graph's rows x_j.

    The kernel times the component is a Gaussian again. With G = (I + Σ/width²)⁻¹ and
    r = mean − x_j, its mass is √|G| exp(−rᵀGr / 2 width²), and x − x_j ~ N(Gr, GΣ) under it.
    """
    shrink = np.linalg.inv(np.eye(len(mean)) + covariance / graph.width**2)
    offsets = mean - graph.points
    shrunk = offsets @ shrink
    exponent = np.linalg.slogdet(shrink)[1] - (shrunk * offsets).sum(1) / graph.width**2
    mass = np.exp(exponent / 2)
    return shrunk.T * mass @ shrunk + mass.sum() * shrink @ covariance


def bell_moments(
    weights: np.ndarray, means: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """E[p(1 − p) xxᵀ] = mass · (uuᵀ + U), for p = σ(wᵀx) and each of `means`.

    Returns mass (row), u (row, feature), and U, which all rows share.
    """
    along = covariance @ weights
    variance = BELL_VARIANCE + weights @ along
    logits = means @ weights
    mass = np.exp(-0.5 * logits**2 / variance) / np.sqrt(2 * np.pi * variance)
    centres = means - logits[:, None] * along / variance
    return mass, centres, covariance - np.outer(along, along) / variance
