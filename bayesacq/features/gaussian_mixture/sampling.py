"""Values for gaps from a Gaussian mixture: shifted Sobol points, and fixed quadrature rules."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri, roots_hermitenorm, softmax
from scipy.stats import qmc

from bayesacq.features.gaussian_mixture.components import Components, Conditional
from bayesacq.features.levels import Levels

QUASI_RANDOM_AXES = 16
TURNS = 128  # more sets of points than a model has weights to tell them apart by
POINTS = 32  # for each component of a row with gaps; they match its covariance in 16 dimensions
# Turned points for a row, and the least for each of its components; a fit's work follows them.
ROW_POINTS, MIN_POINTS = 16, 4
NODES = 7  # for a single gap
REACH = 5.0  # of a grid, in deviations; an extreme label puts its row's gap far out


def sample_gaps(
    components: Components,
    x: np.ndarray,
    wanted: np.ndarray,
    sizes: tuple[int, int],
    rng: np.random.Generator | None,
    columns: Sequence[Levels] = (),
) -> np.ndarray:
    """`x` with the `wanted` gaps filled, shaped (row, replicate by point, feature).

    Gaps in the `columns` hold one of their levels.
    """
    uniform, normal = even_noise(len(x), sizes, components.axes_for(wanted), rng)
    completed = np.empty((*uniform.shape, x.shape[1]))
    columns = [levels for levels in columns if wanted[:, levels.features[0]].any()]
    categorical = [levels for levels in columns if levels.is_categorical]
    draw = _sample_sequentially if components.is_triangular else _sample_marginally

    def fill(block: np.ndarray, gaps: Conditional) -> None:
        noise = uniform[block], normal[block]
        sampled = (
            draw(gaps, *noise, wanted[block], categorical) if categorical else gaps.sample(*noise)
        )
        for grades in (levels for levels in columns if not levels.is_categorical):
            sampled[..., grades.features] = grades.graded(sampled[..., grades.features])
        completed[block] = np.where(wanted[block, None], sampled, x[block, None])

    components.map(fill, x, first=wanted)
    return completed


def list_gaps(
    components: Components, x: np.ndarray, columns: Sequence[Levels], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """`x` with gaps in all of the `columns` filled in every way, and the chance of each.

    The ways are repeated until there are `count`: (row, count, feature) and (row, count).
    """
    sizes = [len(levels) for levels in columns]
    way = np.arange(count) % np.prod(sizes)
    completed, chances = x[:, None].repeat(count, 1), np.empty((len(x), count))
    for levels, level in zip(columns, np.unravel_index(way, sizes)):
        completed[..., levels.features] = levels.points[level]

    def fill(block: np.ndarray, gaps: Conditional) -> None:
        shares = gaps.split(columns).responsibilities.reshape(*gaps.responsibilities.shape, -1)
        chances[block] = (shares.sum(1) / np.bincount(way))[:, way]

    components.map(fill, x, int(np.prod(sizes)) * x.shape[1])
    return completed, chances


def matched_points(gaps: Conditional, size: int) -> np.ndarray:
    """Completed rows (row, component, point, feature) with each component's mean and covariance."""
    offsets = normal_points(gaps.roots.shape[2], size)[:, : gaps.roots.shape[2]] @ gaps.roots
    return gaps.means[:, :, None] + offsets[gaps.pattern]


def weighted_points(gaps: Conditional, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`matched_points` and their shares; for single gaps an even grid, which reaches the tails."""
    if gaps.roots.shape[2] > 1:
        return matched_points(gaps, size), np.full(size, 1 / size)
    nodes = np.linspace(-REACH, REACH, size)
    points = gaps.means[:, :, None] + nodes[:, None] * gaps.roots[gaps.pattern]
    return points, softmax(-(nodes**2) / 2)


def turned_points(gaps: Conditional, size: int, positions: np.ndarray) -> np.ndarray:
    """`matched_points`, rotated differently by each row's position, so that rows fill the space."""
    axes = gaps.roots.shape[2]
    normal = np.array([normal_points(axes, size, turn)[:, :axes] for turn in range(TURNS)])
    return gaps.means[:, :, None] + normal[positions % TURNS, None] @ gaps.roots[gaps.pattern]


def as_components(gaps: Conditional, positions: np.ndarray) -> Conditional:
    """Each component replaced by points without variance: Gauss–Hermite nodes for single gaps."""
    if not gaps.roots.any():
        return gaps
    (count, size, width), axes = gaps.means.shape, gaps.roots.shape[2]
    if axes == 1:
        nodes, weights = roots_hermitenorm(NODES)
        points = gaps.means[:, :, None] + nodes[:, None] * gaps.roots[gaps.pattern]
    else:
        weights = np.ones(points_for(size))
        points = turned_points(gaps, len(weights), positions)
    shares = np.kron(gaps.responsibilities, weights / weights.sum())
    roots = np.zeros((1, shares.shape[1], 1, width))
    means, pattern = points.reshape(count, -1, width), np.zeros_like(gaps.pattern)
    return Conditional(shares, means, roots, pattern, gaps.log_density)


def points_for(components: int) -> int:
    """How many `turned_points` each of a row's components gets."""
    return max(ROW_POINTS // components // 2 * 2, MIN_POINTS)


@cache
def normal_points(axes: int, size: int, turn: int = 0) -> np.ndarray:
    """Antithetic points, with exactly unit covariance in each run of size / 2 axes."""
    rng, half = np.random.default_rng(turn), size // 2
    runs = [np.linalg.qr(rng.standard_normal((half, half)))[0] for _ in range(0, axes, half)]
    points = np.hstack(runs) * np.sqrt(half)
    return np.vstack([points, -points])


def _sample_sequentially(
    gaps: Conditional,
    uniform: np.ndarray,
    normal: np.ndarray,
    wanted: np.ndarray,
    columns: Sequence[Levels],
) -> np.ndarray:
    """Draw each wanted gap given those drawn before it, which keeps their covariance."""
    component, completed = gaps.choose(uniform)
    axis = wanted[:, ::-1].cumsum(1)[:, ::-1] - 1  # at which each wanted feature is drawn
    starting_at = {int(levels.features[-1]): levels for levels in columns}
    held = np.full(completed.shape, np.nan)  # the levels that have been drawn
    for feature in np.flatnonzero(wanted.any(0))[::-1]:
        rows = np.flatnonzero(wanted[:, feature])
        noise = normal[rows, :, axis[rows, feature]]
        if (levels := starting_at.get(feature)) is not None:
            held[np.ix_(rows, range(noise.shape[1]), levels.features)] = _level_at(
                levels, completed[rows], noise
            )
        root = gaps.roots[gaps.pattern[rows, None], component[rows], axis[rows, feature, None]]
        needed = (held[rows, :, feature] - completed[rows, :, feature]) / root[..., feature]
        completed[rows] += np.where(np.isnan(needed), noise, needed)[..., None] * root
    return np.where(np.isnan(held), completed, held)


def _sample_marginally(
    gaps: Conditional,
    uniform: np.ndarray,
    normal: np.ndarray,
    wanted: np.ndarray,
    columns: Sequence[Levels],
) -> np.ndarray:
    """Draw from the Gaussian, then replace each categorical gap by the level at its quantile."""
    completed, (mean, variance) = gaps.sample(uniform, normal), gaps.moments()
    deviation = np.sqrt(variance)
    for levels in columns:
        at = levels.features[-1]
        score = (completed[..., at] - mean[:, at, None]) / deviation[:, at, None].clip(1e-12)
        completed[..., levels.features] = _level_at(levels, mean[:, None], score)
    return completed


def _level_at(levels: Levels, means: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The level at the quantile Φ(normal) of the chances that `means` give."""
    below = levels.chances(means).cumsum(-1)[..., :-1]
    return levels.points[(ndtr(normal)[..., None] > below).sum(-1)]


def even_noise(
    rows: int, sizes: tuple[int, int], axes: int, rng: np.random.Generator | None
) -> tuple[np.ndarray, np.ndarray]:
    """Uniform (row, value) to choose a component, and standard normal (row, value, axis)."""
    if rng is not None:
        return _random_noise(rows, *sizes, axes, rng)
    uniform, normal = (np.broadcast_to(v, (rows, *v.shape)) for v in _fixed_noise(*sizes, axes))
    return uniform, normal


def _random_noise(
    rows: int, replicates: int, points: int, axes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    even = min(axes, QUASI_RANDOM_AXES)
    uniform = (_sobol(points, even + 1) + rng.random((rows, replicates, 1, even + 1))) % 1
    uniform = uniform.reshape(rows, -1, even + 1).clip(1e-9)
    rest = rng.standard_normal((*uniform.shape[:2], axes - even))
    return uniform[..., -1], np.concatenate([ndtri(uniform[..., :-1]), rest], axis=-1)


@cache
def _fixed_noise(replicates: int, points: int, axes: int) -> tuple[np.ndarray, np.ndarray]:
    """One set for all rows: Sobol points at their cells' centres, nested in the `axes`."""
    count = replicates * points
    size = 1 << (count - 1).bit_length()
    uniform = _sobol(size, axes + 1)[:count] + 0.5 / size
    return uniform[:, 1], ndtri(np.delete(uniform, 1, axis=1))


@cache
def _sobol(points: int, axes: int) -> np.ndarray:
    return qmc.Sobol(axes, scramble=False).random(points)
