"""The basis of a Gaussian process on inducing points Z, with gaps integrated out.

For k(x, z) = exp(−½ Σ_d (x_d − z_d)² / ℓ_d²) and independent x_d ~ N(m_d, v_d),

    E k(x, z) = Π_d (1 + v_d / ℓ_d²)^(−½) exp(−½ (m_d − z_d)² / (ℓ_d² + v_d)).

A constant c is added to the kernel, in place of an intercept. With k(Z, Z) = LLᵀ the terms are
φ = L⁻¹ E k(Z, x). They leave 1 + c − |φ|² of the process's variance unexplained: that of the gaps,
and of lying far from every inducing point.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bayesacq.features.bases.basis import Basis, Terms, cell_moments
from bayesacq.features.clusters import cluster_centres
from bayesacq.features.gaussian_mixture.mixture import MixtureFit

CONSTANT = 0.25  # c: the intercept's prior variance, where the kernel's is one
JITTER = 1e-4


@dataclass(frozen=True, eq=False)
class KernelBasis(Basis):
    features: MixtureFit
    inducing: np.ndarray  # (point, feature)
    length_scales: np.ndarray  # (feature,)

    @property
    def names(self) -> list[str]:
        return [f"inducing point {at + 1}" for at in range(len(self.inducing))]

    @cached_property
    def whitening(self) -> np.ndarray:
        """L⁻¹, which also turns the process's values at Z into weights of the terms."""
        factor = np.linalg.cholesky(inducing_kernel(self.inducing, self.length_scales))
        return solve_triangular(factor, np.eye(len(factor)), lower=True, check_finite=False)

    def expand(self, x: np.ndarray) -> Terms:
        width = len(self.length_scales)
        return self.expand_moments(*(cells[:, :width] for cells in cell_moments(x, self.features)))

    def expand_moments(self, mean: np.ndarray, variance: np.ndarray) -> Terms:
        """In the precision of `mean`."""
        own = self.inducing, self.length_scales, self.whitening
        inducing, scales, whitening = (array.astype(mean.dtype, copy=False) for array in own)
        terms = expected_kernel(mean, variance, inducing, scales) @ whitening.T
        return Terms(terms, 1 + CONSTANT - np.einsum("nm,nm->n", terms, terms))


def expected_kernel(mean: Any, variance: Any, inducing: Any, scales: Any, math: Any = np) -> Any:
    """E k(x, z), shaped (row, inducing point). `math` is NumPy or `pytensor.tensor`."""
    precision = 1 / (scales**2 + variance)
    own = (mean**2 * precision - math.log(scales**2 * precision)).sum(1)
    exponent = (mean * precision) @ inducing.T - precision @ (0.5 * inducing**2).T
    return math.exp(exponent - 0.5 * own[:, None]) + CONSTANT


def inducing_kernel(inducing: Any, scales: Any, math: Any = np) -> Any:
    """k(Z, Z), with enough jitter to be factorised."""
    scaled = inducing / scales
    half = 0.5 * (scaled**2).sum(1)
    kernel = math.exp(scaled @ scaled.T - half[:, None] - half)
    return kernel + CONSTANT + JITTER * math.eye(inducing.shape[0])


def length_scale_gradient(
    pull: np.ndarray, mean: np.ndarray, variance: Any, inducing: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """∂f / ∂ log ℓ (feature,) for a function f of E k(x, z), from `pull` = (E k − c) ∂f / ∂E k."""
    precision, total = 1 / (scales**2 + variance), pull.sum(1, keepdims=True)
    squares = total * mean**2 - 2 * mean * (pull @ inducing) + pull @ inducing**2
    return (precision * (total * variance + scales**2 * precision * squares)).sum(0)


def inducing_points(features: MixtureFit, count: int, width: int | None = None) -> np.ndarray:
    """`count` k-means centres of the rows' first `width` features, with gaps at their means."""
    return cluster_centres(cell_moments(features.x[features.sample], features)[0][:, :width], count)
