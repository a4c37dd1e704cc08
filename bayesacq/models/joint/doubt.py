"""How doubt about the mixture θ widens the posterior of the label's model w:

    Var(w) = Var(w | θ) + J Var(θ) Jᵀ,   J = dw / dθ.

Only a few directions of θ move w. Along each of them, one perturbed EM step gives J, and the
information about θ that is left once w has followed (as in Meng and Rubin, 1991).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesacq.features.gaussian_mixture.components import Components, with_one
from bayesacq.inference.density import Density
from bayesacq.inference.mode import Gaussian
from bayesacq.inference.posterior import Posterior
from bayesacq.models.joint.optimum import JointProblem, Optimum

# Of a variance: a direction that would widen an interval by under 1.5% is left out. Several such
# add up: at 0.1, intervals in case-control studies were 4% narrower.
NEGLIGIBLE = 0.03
MAX_AXES, MAX_DIRECTIONS = 64, 32  # of w that are probed, and of θ that are followed; for time
NUDGE = 0.1  # in deviations: small beside any curvature, and large beside single precision
LEAST_INFORMATION = 0.1  # as a share of that in the observed cells, in case rounding leaves none


def mixture_doubt(problem: JointProblem, optimum: Optimum) -> np.ndarray:
    """Rows r, shaped like a point, with Σ r rᵀ = J Var(θ) Jᵀ."""
    components, point, _, newton, _ = optimum
    frame, axes = _Frame(problem, components), newton.root
    if len(axes) > MAX_AXES:
        turn = np.linalg.qr(np.random.default_rng(0).standard_normal((len(axes), MAX_AXES)))[0]
        axes = turn.T @ axes * np.sqrt(len(axes) / MAX_AXES)
    points = np.tile(point, (1 + len(axes), 1))
    points[1:, newton.free] += NUDGE * axes
    given = problem.under(components)
    with given.density() as density:
        draws = density.constrain(points)
    scores = frame.scores(given.tilt(draws))
    pulls = ((scores[1:] - scores[0]) * frame.deviations / NUDGE).reshape(len(axes), -1)
    ratios, mixes = np.linalg.eigh(pulls @ pulls.T)
    if not len(kept := np.flatnonzero(ratios > NEGLIGIBLE)[-MAX_DIRECTIONS:]):
        return np.empty((0, len(point)))
    directions = (mixes[:, kept] / np.sqrt(ratios[kept])).T @ pulls
    directions = directions.reshape(-1, *frame.deviations.shape) * frame.deviations

    point, scatter = problem.step(components, point, newton)
    slopes, responses = [], []
    for direction in directions:
        nudged = frame.moved(NUDGE * direction)
        after, expected = problem.step(nudged, point, newton)
        change = len(problem.x) * (_moments(nudged) - _moments(components)) - (expected - scatter)
        slopes.append((after - point) / NUDGE)
        responses.append(frame.scores(change) / NUDGE + frame.prior_counts * direction)
    information = np.einsum("akij,bkij->ab", directions, np.array(responses))
    values, vectors = np.linalg.eigh((information + information.T) / 2)
    return (vectors / np.sqrt(values.clip(LEAST_INFORMATION))).T @ np.array(slopes)


def within_prior(
    doubt: np.ndarray, gaussian: Gaussian, prior_precision: Callable[[], np.ndarray]
) -> np.ndarray:
    """The doubt, shortened where it would make the weights' posterior wider than their prior.

    J is a slope at one point. For a column with hardly a cell, it leads far past what w can reach.
    """
    own = doubt[:, -len(gaussian.root) :]
    if not len(own) or np.linalg.norm(np.linalg.solve(gaussian.root.T, own.T), 2) < 1:
        return doubt  # it at most doubles a variance, so the prior need not be looked at
    values, axes = np.linalg.eigh(prior_precision())
    whitening = axes * np.sqrt(values.clip(0))
    mixes, lengths, directions = np.linalg.svd(own @ whitening, full_matrices=False)
    room = 1 - ((gaussian.root @ whitening @ directions.T) ** 2).sum(0)
    kept = np.minimum(np.sqrt(room.clip(0)) / lengths.clip(1e-12), 1)
    return doubt - (mixes * (1 - kept)) @ mixes.T @ doubt


def widened(
    posterior: Posterior, doubt: np.ndarray, density: Density, rng: np.random.Generator
) -> Posterior:
    """The posterior with N(0, doubtᵀ doubt) added to each draw, in unconstrained coordinates."""
    if not len(doubt):
        return posterior
    before = density.points_of(posterior.draws) if posterior.points is None else posterior.points
    if (before == before[0]).all():  # a mode, which claims no doubt at all
        return posterior
    noise = rng.standard_normal((len(posterior), len(doubt)))
    after = before + (noise - noise.mean(0)) / noise.std(0) @ doubt
    return replace(posterior, draws=density.constrain(after), points=after)


@dataclass(frozen=True, eq=False)
class _Frame:
    """Coordinates of θ in which one complete row of a component holds a unit of information.

    In each component, z is the row whitened in order, from the column with the most cells to that
    with the fewest. A coordinate is E z̃ z̃ᵀ with z̃ = (1, z), scaled so that the entries of this
    symmetric matrix are orthonormal. Where gaps are nested, the information about an entry is then
    the number of rows that have both of its columns.
    """

    problem: JointProblem
    components: Components

    def scores(self, scatter: np.ndarray) -> np.ndarray:
        """The coordinates of a change in scatter (…, component, 1 + feature, 1 + feature)."""
        white = self._whitening @ scatter @ self._whitening.mT
        return (white - white[..., :1, :1] * self._variances) / self._scales

    def moved(self, direction: np.ndarray) -> Components:
        """The mixture after a step of `direction` in these coordinates."""
        white = direction * self._scales + direction[:, :1, :1] * self._variances
        root = np.linalg.inv(self._whitening)
        moments = _moments(self.components)
        moments += self.components.weights[:, None, None] * root @ white @ root.mT
        weights = moments[:, 0, 0]
        means = moments[:, 0, 1:] / weights[:, None]
        squares = moments[:, 1:, 1:] / weights[:, None, None]
        return Components(
            weights / weights.sum(), means, squares - means[:, None] * means[..., None]
        )

    @cached_property
    def prior_counts(self) -> np.ndarray:
        """The prior's information: one row's, and for covariances that of the imaginary rows."""
        counts = np.ones(self._scales.shape)
        counts[1:, 1:] = self.problem.rows.mixture.structure.shrinkage
        return counts

    @cached_property
    def deviations(self) -> np.ndarray:
        """Each coordinate's rough posterior deviation, by its observed cells; 0 if it is fixed."""
        rows, seen = self.problem.rows, with_one(self._seen)
        counts = self.components.weights[:, None, None] * (seen.T @ seen) + self.prior_counts
        is_free = np.pad(rows.mixture.structure.linked, (1, 0), constant_values=True)
        for levels in rows.summed_levels:  # their variances follow from their means
            is_free[np.ix_(1 + levels.features, 1 + levels.features)] = False
        return is_free / np.sqrt(counts)

    @cached_property
    def _seen(self) -> np.ndarray:
        return 1.0 * ~np.isnan(self.problem.x)

    @cached_property
    def _whitening(self) -> np.ndarray:
        """The matrix that takes x̃ to z̃, for each component."""
        order = np.argsort(-np.append(np.inf, self._seen.sum(0)), kind="stable")
        moments = _moments(self.components) / self.components.weights[:, None, None]
        whitening = np.empty_like(moments)
        factor = np.linalg.cholesky(moments[:, order[:, None], order])
        whitening[:, order[:, None], order] = np.linalg.inv(factor)
        return whitening

    @cached_property
    def _variances(self) -> np.ndarray:
        """Marks the entries z_j²."""
        return np.diag(np.arange(1 + self._seen.shape[1]) > 0)

    @cached_property
    def _scales(self) -> np.ndarray:
        scales = np.full(self._variances.shape, np.sqrt(2))
        scales[0, 0] = 1
        return scales


def _moments(components: Components) -> np.ndarray:
    """E[x̃ x̃ᵀ; component]."""
    means = with_one(components.means)
    covariances = np.pad(components.covariances, ((0, 0), (1, 0), (1, 0)))
    return components.weights[:, None, None] * (covariances + means[:, None] * means[..., None])
