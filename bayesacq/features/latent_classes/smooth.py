"""Smooth columns: a factor analyser in each component, so that they may be correlated.

In component k of class c, with factors f ~ N(0, I) of the row, column j is

    x = β[k] · (1, f) + N(0, ψ[k]),
    centre[c] ~ N(mean, 1 / class_strength[j]),
    ψ[k]      ~ InverseGamma(ν / 2, ν · residual[j] · s² / 2),        ν = shape_strength[j],
    β[k]      ~ N((centre[c], loadings), ψ[k] / (component_strength[j], ν, …, ν)).

The mean, the loadings and the variance s² are those of one factor analyser for the whole table.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesacq.features.latent_classes.strengths import Priors, TabulatedPrior, metropolis
from bayesacq.features.latent_classes.triangular import Lower, cholesky, solve_lower, solve_upper

STEPS = np.array([0.8, 0.6, 0.15])[:, None, None]  # for `SmoothState.within`


class Sums(NamedTuple):
    """Σ ggᵀ, Σ gx and Σ x² over each component's rows, with g = (1, f).

    The trailing axes are (column, component, chain).
    """

    gg: np.ndarray  # (1 + factor, 1 + factor, …); only the lower triangle is filled
    gx: np.ndarray  # (1 + factor, …)
    xx: np.ndarray


class Normals(NamedTuple):
    """Parameters, with trailing axes (column, component, draw)."""

    coefficients: np.ndarray  # β (1 + factor, …): the mean, then the loadings
    variance: np.ndarray  # ψ


class Factors(NamedTuple):
    """f given a row's cells is L⁻ᵀ(u + N(0, I)). Entries are shaped (row, component, draw)."""

    root: Lower  # L
    pull: list[np.ndarray]  # u

    def sample(self, at: tuple[np.ndarray, ...], normal: np.ndarray) -> list[np.ndarray]:
        """Draw f at the indices `at` (row, component, draw), from standard normals (factor, …)."""
        root = [[entry[at] for entry in row] for row in self.root]
        return solve_upper(root, [u[at] + z for u, z in zip(self.pull, normal)])


class SmoothState(NamedTuple):
    class_strength: np.ndarray  # (column, chain)
    within: np.ndarray  # (3, column, chain): component_strength, shape_strength and residual
    centre: np.ndarray  # (column, class, chain)


class _Posterior(NamedTuple):
    """β given ψ is L⁻ᵀ(u + N(0, ψ I)), and ψ is InverseGamma(shape, rate)."""

    root: Lower
    pull: list[np.ndarray]
    shape: np.ndarray
    rate: np.ndarray

    def variance(self, rng: np.random.Generator | None) -> np.ndarray:
        return self.rate / (rng.standard_gamma(self.shape).clip(1e-6) if rng else self.shape)


class Warp(NamedTuple):
    """A rising, piecewise linear map that makes a skewed column roughly normal."""

    knots: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class SmoothColumns:
    features: np.ndarray  # (column,): positions in the encoded matrix
    warps: dict[int, Warp]  # by column
    pooled: np.ndarray  # (1 + factor, column): the whole table's mean and loadings
    residual: np.ndarray  # (column,)
    class_of: np.ndarray  # (component,)

    @property
    def rank(self) -> int:
        return len(self.pooled) - 1

    def read(self, x: np.ndarray) -> np.ndarray:
        """The powers 0, 1 and 2 of the warped cells (row, power, column); all zero at a gap."""
        values = x[:, self.features].astype("f4")
        for at, warp in self.warps.items():
            values[:, at] = np.interp(values[:, at], *warp)
        seen = ~np.isnan(values)
        values[~seen] = 0
        return np.stack([seen, values, values**2], 1)

    def unwarped(self, values: np.ndarray, column: int) -> np.ndarray:
        warp = self.warps.get(column)
        return values if warp is None else np.interp(values, warp.scores, warp.knots)

    def start(self, priors: Priors[TabulatedPrior], chains: int) -> SmoothState:
        medians = np.multiply.outer(
            [p.median for p in priors], np.ones((len(self.features), chains))
        )
        centre = np.tile(self.pooled[0, :, None, None], (1, self.class_of[-1] + 1, chains))
        return SmoothState(medians[0], medians[1:], centre)

    def update(
        self,
        state: SmoothState,
        sums: Sums,
        rng: np.random.Generator | None,
        priors: Priors[TabulatedPrior] | None = None,
    ) -> SmoothState:
        """A Gibbs step in the centres and, with `priors`, the strengths, with β integrated out.

        Without `rng`, the centres are their conditional means.
        """
        class_strength, within, centre = state
        if priors and rng:
            within = metropolis(
                within,
                lambda new: (
                    self._log_evidence(new, centre, sums)
                    + sum(prior(values) for prior, values in zip(priors[1:], new))
                ),
                STEPS,
                rng,
            )
        precision, pull = self._class_likelihood(within, centre, sums, rng)
        if priors and rng:

            def log_posterior(strength: np.ndarray) -> np.ndarray:
                total = strength[:, None] + precision
                evidence = np.log(strength[:, None] / total) + pull**2 / total
                return priors.class_strength(strength) + evidence.sum(1) / 2

            class_strength = metropolis(class_strength, log_posterior, 1.5, rng)
        total = class_strength[:, None] + precision
        centre = self.pooled[0, :, None, None] + pull / total
        if rng:
            centre += rng.standard_normal(centre.shape) / np.sqrt(total)
        return SmoothState(class_strength, within, centre)

    def draw(self, state: SmoothState, sums: Sums, rng: np.random.Generator | None) -> Normals:
        """β and ψ; without `rng`, typical values whose variance holds the doubt about the mean."""
        posterior = self._posterior(state.within, state.centre, sums)
        variance, pull = posterior.variance(rng), posterior.pull
        if rng:
            pull = [u + np.sqrt(variance) * rng.standard_normal(u.shape) for u in pull]
        else:
            variance *= 1 + 1 / posterior.root[0][0] ** 2
        return Normals(np.array(solve_upper(posterior.root, pull), "f4"), variance.astype("f4"))

    def _posterior(self, within: np.ndarray, centre: np.ndarray, sums: Sums) -> _Posterior:
        kappa, nu, noise = within[:, :, None]
        strengths = [kappa, *[nu] * self.rank]
        means = [centre[:, self.class_of], *self.pooled[1:, :, None, None]]
        root = cholesky([[*sums.gg[a, :a], sums.gg[a, a] + s] for a, s in enumerate(strengths)])
        pull = solve_lower(root, [g + s * m for g, s, m in zip(sums.gx, strengths, means)])
        squares = sums.xx + sum(s * m**2 - u**2 for s, m, u in zip(strengths, means, pull))
        rate = (nu * noise * self.residual[:, None, None] + squares.clip(0)) / 2
        return _Posterior(root, pull, (nu + sums.gg[0, 0]) / 2, rate)

    def _log_evidence(self, within: np.ndarray, centre: np.ndarray, sums: Sums) -> np.ndarray:
        """log p(cells | factors) up to a constant, with β and ψ integrated out: (column, chain)."""
        root, _, shape, rate = self._posterior(within, centre, sums)
        kappa, nu, noise = within[:, :, None]
        prior = nu / 2 * np.log(nu * noise * self.residual[:, None, None] / 2) - gammaln(nu / 2)
        prior += (np.log(kappa) + self.rank * np.log(nu)) / 2
        log_root = sum(np.log(row[-1]) for row in root)
        return (prior + gammaln(shape) - shape * np.log(rate) - log_root).sum(1)

    def _class_likelihood(
        self, within: np.ndarray, centre: np.ndarray, sums: Sums, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(precision, pull) of the likelihood exp(pull · d − precision · d² / 2), given a drawn ψ.

        Here d is a class's centre less the column's mean.
        """
        posterior, kappa = self._posterior(within, centre, sums), within[0, :, None]
        variance = posterior.variance(rng)
        slope = solve_lower(posterior.root, [kappa, *[np.zeros(1)] * self.rank])  # ∂u / ∂centre
        norm = sum(s * s for s in slope)
        precision = (kappa - norm).clip(0) / variance
        linear = sum(s * u for s, u in zip(slope, posterior.pull)) - norm * centre[:, self.class_of]
        pull = linear / variance - precision * self.pooled[0, :, None, None]
        firsts = np.unique(self.class_of, return_index=True)[1]
        return np.add.reduceat(precision, firsts, 1), np.add.reduceat(pull, firsts, 1)


def sum_rows(powers: np.ndarray, members: np.ndarray, factors: np.ndarray) -> Sums:
    """The `Sums`, from memberships (row, component, chain) and factors (factor, row, chain)."""
    seen, values, squares = np.moveaxis(powers, -2, 0).mT
    weighted = [members, *(members * f[:, None] for f in factors)]
    gg = np.zeros((len(weighted), len(weighted), powers.shape[-1], *members.shape[1:]))
    for a, left in enumerate(weighted):
        gg[a, 0] = product(seen, left)
        for b in range(1, a + 1):
            gg[a, b] = product(seen, left * factors[b - 1][:, None])
    gx = np.array([product(values, left) for left in weighted], float)
    return Sums(gg, gx, product(squares, members).astype(float))


class NormalDensity:
    """The log density of a row's observed smooth cells, with the factors integrated out.

    With r = x − μ over those cells, LLᵀ = I + ΛᵀΨ⁻¹Λ and u = L⁻¹ΛᵀΨ⁻¹r, Woodbury's identity gives
    the diagonal density times exp(uᵀu / 2) / |L|. Each sum over cells is linear in their powers.
    """

    def __init__(self, normals: Normals) -> None:
        (mean, *loadings), precision = normals.coefficients, 1 / normals.variance
        constant = 0.5 * (np.log(precision / np.float32(2 * np.pi)) - mean**2 * precision)
        scaled = [loading * precision for loading in loadings]
        self._diagonal = np.vstack([constant, mean * precision, -0.5 * precision])
        self._matrix = [[s * b for b in loadings[: a + 1]] for a, s in enumerate(scaled)]
        self._pull = [np.vstack([-s * mean, s]) for s in scaled]

    def __call__(self, powers: np.ndarray) -> tuple[np.ndarray, Factors]:
        """The log density (row, component, draw), and the factors' posterior."""
        *rows, _, width = powers.shape
        flat = powers.reshape(*rows, 3 * width)
        total = product(flat, self._diagonal)
        matrix = [[product(powers[..., 0, :], entry) for entry in row] for row in self._matrix]
        for row in matrix:
            row[-1] += 1
        root = cholesky(matrix)
        pull = solve_lower(root, [product(flat[..., : 2 * width], entry) for entry in self._pull])
        for row, u in zip(root, pull):
            total += 0.5 * u * u - np.log(row[-1])
        return total, Factors(root, pull)


def product(matrix: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """(a, b) times (b, component, draw), as one flat product; or (draw, a, b), draw by draw."""
    if matrix.ndim == 3:
        each = matrix @ np.ascontiguousarray(stack.transpose(2, 0, 1))
        return np.ascontiguousarray(each.transpose(1, 2, 0))
    inner, components, draws = stack.shape
    flat = matrix @ stack.reshape(inner, components * draws)
    return flat.reshape(matrix.shape[0], components, draws)
