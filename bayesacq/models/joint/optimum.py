"""The mixture and the weights that together maximise the joint likelihood, by accelerated EM."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.features.gaussian_mixture.components import Components
from bayesacq.features.gaussian_mixture.em import maximise
from bayesacq.inference.density import DIFFERENCE, Density
from bayesacq.inference.mode import LINE_SEARCH, Gaussian, find_gaussian

# Distances are in posterior deviations of the label's model.
# EM starts from shrunken effects, so to stop early is a bias, and always in the same direction.
TOLERANCE = 0.05  # of the way that is left to go, as `_accelerated` estimates it
NEAR = 0.5  # after a shorter way, the hyperparameters and the curvature still serve
MAX_ROUNDS, MAX_STEPS, MEMORY = 6, 25, 6
# A hyperparameter whose log is known to within 0.3, such as a noise, moves with the weights.
WELL_DETERMINED = 10.0
ROUNDING = 1e-6  # of a log density
LEAST_KEPT = 0.1  # any share above zero keeps the covariances positive definite


class GivenMixture(NamedTuple):
    """The label's model under one mixture."""

    rows: EncodedTable  # in the terms that the mixture is over
    density: Callable[[], AbstractContextManager[Density]]
    tilt: Callable[[dict[str, np.ndarray]], np.ndarray]  # under these draws


@dataclass(frozen=True, eq=False)
class JointProblem:
    """The label's model, as a function of the mixture that integrates out its gaps."""

    rows: EncodedTable  # as in `GivenMixture`, under the mixture of the features alone
    under: Callable[[Components], GivenMixture]

    @cached_property
    def x(self) -> np.ndarray:
        return self.rows.x[self.rows.in_joint_fit]

    def step(
        self, components: Components, point: np.ndarray, newton: "Newton"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move `point` to its optimum under this mixture, and take the E-step there.

        Returns that point, and the expected scatter given both the cells and the labels.
        """
        rows, density_of, tilt_of = self.under(components)
        with density_of() as density:
            point = newton.climb(density, point)
            draws = density.constrain(point[None])
        if not np.isfinite(tilt := tilt_of(draws)[0]).all():
            return point, tilt
        scatter = rows.sum_over_gaps(
            lambda _, gaps: gaps.scatter(), rows.in_joint_fit, rows.x.shape[1]
        )
        return point, self._tilted(scatter, tilt)

    def _tilted(self, scatter: np.ndarray, tilt: np.ndarray) -> np.ndarray:
        """scatter + tilt, limited so that every direction keeps `LEAST_KEPT` of what it had.

        A tilt is approximate, so it can take away more than a nearly empty component holds.
        """
        structure = self.rows.mixture.structure
        root = np.linalg.cholesky(
            scatter + np.diag([1e-9, *(structure.shrinkage * structure.variances)])
        )
        whitening = np.linalg.inv(root)
        changes, axes = np.linalg.eigh(whitening @ tilt @ whitening.mT)
        excess, axes = (LEAST_KEPT - 1 - changes).clip(0), root @ axes
        return scatter + tilt + (axes * excess[:, None]) @ axes.mT


class Newton(NamedTuple):
    """Steps with a fixed curvature, in the weights and the well determined hyperparameters."""

    free: np.ndarray  # positions in a point
    factor: np.ndarray  # F, with FᵀF the precision
    root: np.ndarray  # F⁻ᵀ, whose rows are one deviation long
    offset: np.ndarray  # the evidence's gradient less the density's

    @classmethod
    def at(cls, density: Density, gaussian: Gaussian) -> Self:
        point, first, precision = gaussian.point, density.hyper_count, gaussian.precision
        free, offset = np.arange(first, len(point)), np.zeros(len(point))
        if first and not density.held:
            steps = DIFFERENCE * np.eye(first, len(point))
            gradient = density(np.vstack([point, point + steps, point - steps]))[1]
            above, below = np.split(gradient[1:], 2)
            own, mixed = np.hsplit((below - above) / (2 * DIFFERENCE), [first])
            left = own - mixed @ gaussian.root.T @ gaussian.root @ mixed.T
            kept = np.flatnonzero(np.diag(left) > WELL_DETERMINED)
            if len(kept) and np.linalg.eigvalsh(left[np.ix_(kept, kept)]).min() > 1:
                free, mixed = np.append(kept, free), mixed[kept]
                precision = np.block([[own[np.ix_(kept, kept)], mixed], [mixed.T, precision]])
                offset[:first] = (
                    density.evidence_gradient(point, gaussian.root) - gradient[0, :first]
                )
        try:
            factor = np.linalg.cholesky(precision).T
        except np.linalg.LinAlgError:  # at a kink, the Gaussian has a stand-in
            free, factor = np.arange(first, len(point)), np.linalg.inv(gaussian.root).T
        return cls(free, factor, np.linalg.inv(factor).T, offset[free])

    def climb(self, density: Density, point: np.ndarray) -> np.ndarray:
        """Take two Newton steps. If the first one falls, take its best fraction instead."""
        [before], [step] = self._heights_and_steps(density, point[None])
        [after], [further] = self._heights_and_steps(density, (point + step)[None])
        if after > before - ROUNDING:
            return point + step + further
        trials = point + np.append(0, LINE_SEARCH[1:])[:, None] * step
        return trials[self._heights_and_steps(density, trials)[0].argmax()]

    def _heights_and_steps(
        self, density: Density, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        steps = np.zeros(points.shape)
        with np.errstate(all="ignore"):  # a step too far may overflow, and is then not taken
            logp, gradient = density(points)
            steps[:, self.free] = (gradient[:, self.free] + self.offset) @ self.root.T @ self.root
        heights = logp + points[:, self.free] @ self.offset
        return np.where(np.isfinite(heights + steps.sum(1)), heights, -np.inf), steps

    def distance(self, a: np.ndarray, b: np.ndarray) -> float:
        """The Mahalanobis distance between two points, in posterior deviations."""
        return float(np.linalg.norm(self.factor @ (a - b)[self.free]))


class Optimum(NamedTuple):
    components: Components
    point: np.ndarray
    gaussian: Gaussian  # of the label's model, near `point`
    newton: Newton
    converged: bool


def find_optimum(problem: JointProblem, start: Optimum | None) -> Optimum:
    """Maximise the joint likelihood, from `start` or else from the features' own mixture.

    Each round learns the hyperparameters and the curvature anew, and then holds them.
    """
    components = problem.rows.mixture.by_em if start is None else start.components
    gaussian = None
    for _ in range(MAX_ROUNDS):
        with problem.under(components).density() as density:
            gaussian = find_gaussian(density, start and (gaussian or start.gaussian))
            newton = Newton.at(density, gaussian)
        components, point, settled = _accelerated(problem, components, gaussian.point, newton)
        if converged := settled and newton.distance(point, gaussian.point) < NEAR:
            break
    assert gaussian is not None
    return Optimum(components, point, gaussian, newton, converged)


def _accelerated(
    problem: JointProblem, components: Components, point: np.ndarray, newton: Newton
) -> tuple[Components, np.ndarray, bool]:
    """EM steps, extrapolated by the mix of the last few whose residual is least (Anderson, 1965).

    A plain step covers about the share of the way that the rarest column is observed.
    """
    observed = max((~np.isnan(problem.x)).mean(0).min(), 1 / len(problem.x))
    structure = problem.rows.mixture.structure
    history: list[tuple[np.ndarray, np.ndarray]] = []
    for step in range(MAX_STEPS):
        before, (point, scatter) = point, problem.step(components, point, newton)
        if not np.isfinite(scatter).all():
            return components, before, False
        if step and newton.distance(point, before) < TOLERANCE * observed:
            return components, point, True
        plain = maximise(scatter, components, structure)
        history = [*history[1 - MEMORY :], (_flat(plain), _flat(plain) - _flat(components))]
        results, residuals = (np.array(part) for part in zip(*history))
        if np.linalg.norm(residuals[-1]) > 2 * np.linalg.norm(residuals, axis=1).min():
            history, components = history[-1:], plain
            continue
        mix = np.linalg.lstsq(np.diff(residuals, axis=0).T, residuals[-1], rcond=1e-6)[0]
        components = _furthest_valid(plain, -mix @ np.diff(results, axis=0))
    return components, point, False


def _flat(components: Components) -> np.ndarray:
    parts = components.weights, components.means, components.covariances
    return np.concatenate([part.ravel() for part in parts])


def _furthest_valid(plain: Components, further: np.ndarray) -> Components:
    """`plain` + s · `further`, for the largest s ≤ 1 that at most halves a weight or a variance."""
    size, width = plain.means.shape
    weights, means, covariances = np.split(further, [size, size * (1 + width)])
    covariances = covariances.reshape(size, width, width)
    whitening = np.linalg.inv(np.linalg.cholesky(plain.covariances))
    relative = np.linalg.eigvalsh(whitening @ covariances @ whitening.mT)
    share = 0.5 / max(-relative.min(), -(weights / plain.weights).min(), 0.5)
    return Components(
        plain.weights + share * weights,
        plain.means + share * means.reshape(size, width),
        plain.covariances + share * covariances,
    )
