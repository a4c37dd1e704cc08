"""What a row's gaps may hold under the latent classes: a finite sum where there is one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from bayesacq.features.feature_model import Points
from bayesacq.features.gaussian_mixture.components import gap_patterns
from bayesacq.features.gaussian_mixture.sampling import even_noise
from bayesacq.features.latent_classes.density import JointDensity, Parameters, relative
from bayesacq.features.latent_classes.families import Layout
from bayesacq.features.latent_classes.smooth import Factors
from bayesacq.features.latent_classes.triangular import solve_lower, solve_upper

MAX_OUTCOMES = 128  # of a finite sum
GRID_REACH = 3.2  # in deviations


def complete(
    layout: Layout,
    parameters: Parameters,
    x: np.ndarray,
    wanted: np.ndarray,
    sizes: tuple[int, int],
    rng: np.random.Generator | None,
) -> Points:
    """Fill the `wanted` gaps (row, feature) of `x`, with chances that are averaged over the draws.

    Binned columns with few outcomes are enumerated. One smooth column gets a grid, if there is no
    `rng`. Anything else is sampled.
    """
    density, count = JointDensity(parameters), sizes[0] * sizes[1]
    group = gap_patterns(np.where(wanted, np.nan, 0))
    first = np.unique(group, return_index=True)[1]
    parts, exact = [], np.zeros(len(x), bool)
    for at, features in enumerate(wanted[first]):
        rows = np.flatnonzero(group == at)
        gaps = _Gaps(layout, density, x[rows], features)
        exact[rows] = is_finite = gaps.n_outcomes <= min(MAX_OUTCOMES, 4 * count)
        if is_finite:
            parts.append((rows, *gaps.enumerated()))
        elif rng is None and len(gaps.smooth) == 1 and not len(gaps.binned):
            parts.append((rows, *gaps.on_grid(count)))
        else:
            parts.append((rows, *gaps.sampled(sizes, rng)))
    longest = max(values.shape[1] for _, values, _ in parts)
    each = -(-longest // sizes[0])
    completed = np.empty((len(x), each * sizes[0], x.shape[1]))
    weights = np.zeros(completed.shape[:2], "f4")
    for rows, values, chances in parts:
        slots = np.arange(values.shape[1])
        if not exact[rows[0]]:  # each replicate keeps its own stretch
            slots = slots // sizes[1] * each + slots % sizes[1]
        completed[rows] = values[:, :1]
        completed[rows[:, None], slots], weights[rows[:, None], slots] = values, chances
    return Points(completed, weights[..., None], exact)


@dataclass(frozen=True, eq=False)
class _Gaps:
    """Rows that all want the same `features`. Each way to fill them gives (rows, chances)."""

    layout: Layout
    density: JointDensity
    x: np.ndarray
    features: np.ndarray

    @cached_property
    def binned(self) -> np.ndarray:
        return np.flatnonzero(self.features[self.layout.binned.features])

    @cached_property
    def smooth(self) -> np.ndarray:
        return np.flatnonzero(self.features[self.layout.smooth.features])

    @property
    def n_outcomes(self) -> float:
        return (
            np.inf if len(self.smooth) else self.layout.binned.sizes[self.binned].prod(dtype=float)
        )

    def enumerated(self) -> tuple[np.ndarray, np.ndarray]:
        responsibilities, _ = self._posterior
        shape = self.layout.binned.sizes[self.binned]
        codes = np.indices(shape).reshape(len(shape), int(self.n_outcomes))
        values, chances = self._copies(codes.shape[1]), np.ones(responsibilities.shape[1], "f4")
        for column, code in zip(self.binned, codes):
            bins = self.layout.binned.columns[column]
            values[..., bins.features] = bins.points[code]
            chances = chances * self._bin_chances(column)[code]
        return values, responsibilities @ np.atleast_2d(chances).T

    def on_grid(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """One smooth column at even steps, so that its tails are seen with their right chances."""
        (responsibilities, factors), [column] = self._posterior, self.smooth
        parameters, smooth = self.density.parameters, self.layout.smooth
        centre, *loadings = parameters.coefficients[:, column]
        zero = np.zeros((len(self.x), *centre.shape), "f4")
        shift = sum(
            (b * f for b, f in zip(loadings, solve_upper(factors.root, factors.pull))), zero
        )
        spread = sum((v**2 for v in solve_lower(factors.root, loadings)), zero)
        means = (centre + shift).reshape(responsibilities.shape)
        variances = (parameters.variance[column] + spread).reshape(means.shape)
        mean = (responsibilities * means).sum(1, keepdims=True)
        sd = np.sqrt((responsibilities * (variances + (means - mean) ** 2)).sum(1, keepdims=True))
        reach = GRID_REACH * (1 - 1.5 / count)
        nodes = mean + sd * np.linspace(-reach, reach, count, dtype="f4")
        edges = (nodes[:, 1:, None] + nodes[:, :-1, None]) / 2
        below = ndtr((edges - means[:, None]) / np.sqrt(variances)[:, None])
        below = (below @ responsibilities[..., None])[..., 0]
        values = self._copies(count)
        values[..., smooth.features[column]] = smooth.unwarped(nodes, column)
        return values, np.diff(below, prepend=0, append=1).clip(0)

    def sampled(
        self, sizes: tuple[int, int], rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        (responsibilities, factors), layout = self._posterior, self.layout
        parameters, rank = self.density.parameters, layout.smooth.rank
        axes = len(self.smooth) + len(self.binned) + rank
        uniform, normal = even_noise(len(self.x), sizes, axes, rng)
        cumulative = responsibilities.cumsum(1)[:, None, :-1]
        chosen = (uniform[..., None] > cumulative).sum(-1)  # a component and a draw
        at = np.divmod(chosen, parameters.weights.shape[1])
        noise, values = iter(np.moveaxis(normal, -1, 0)), self._copies(chosen.shape[1])
        for column in self.binned:
            below = self._bin_chances(column).cumsum(0)[:-1, chosen]
            bins = layout.binned.columns[column]
            values[..., bins.features] = bins.points[(ndtr(next(noise)) > below).sum(0)]
        rows = np.arange(len(self.x))[:, None]
        scores = factors.sample((rows, *at), np.array([next(noise) for _ in range(rank)]))
        for column in self.smooth:
            centre, *loadings = parameters.coefficients[:, column][:, *at]
            value = centre + np.sqrt(parameters.variance[column][at]) * next(noise)
            value += sum(b * f for b, f in zip(loadings, scores))
            values[..., layout.smooth.features[column]] = layout.smooth.unwarped(value, column)
        return values, np.full(chosen.shape, 1 / chosen.shape[1])

    @cached_property
    def _posterior(self) -> tuple[np.ndarray, Factors]:
        """P(component, draw | cells), flat by row and with equal draws; and the factors'."""
        log_joint, factors = self.density(self.layout.read(self.x))
        chances = relative(log_joint)
        chances /= chances.sum(1, keepdims=True) * chances.shape[2]
        return chances.reshape(len(self.x), -1), factors

    def _bin_chances(self, column: int) -> np.ndarray:
        start, size = self.layout.binned.starts[column], self.layout.binned.sizes[column]
        return self.density.parameters.bins[start : start + size].reshape(size, -1)

    def _copies(self, count: int) -> np.ndarray:
        return self.x[:, None].repeat(count, 1)
