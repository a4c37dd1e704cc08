"""Values for gaps from a Gaussian mixture, by randomly shifted Sobol points."""

from functools import cache

import numpy as np
from scipy.special import ndtri

from bayesacq.features.gaussian_mixture.components import Components, Conditional

QUASI_RANDOM_AXES = 16


def sample_gaps(
    components: Components,
    x: np.ndarray,
    wanted: np.ndarray,
    sizes: tuple[int, int],
    rng: np.random.Generator | None,
) -> np.ndarray:
    """`x` with the `wanted` gaps filled, shaped (row, replicate by point, feature)."""
    uniform, normal = even_noise(len(x), sizes, components.axes_for(wanted), rng)
    completed = np.empty((*uniform.shape, x.shape[1]))

    def fill(block: np.ndarray, conditional: Conditional) -> None:
        sampled = conditional.sample(uniform[block], normal[block])
        completed[block] = np.where(wanted[block, None], sampled, x[block, None])

    components.map(fill, x, first=wanted)
    return completed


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
    """The same without rows: Sobol points at the centres of their cells, alike for any `axes`."""
    count = replicates * points
    size = 1 << (count - 1).bit_length()
    uniform = _sobol(size, axes + 1)[:count] + 0.5 / size
    return uniform[:, 1], ndtri(np.delete(uniform, 1, axis=1))


@cache
def _sobol(points: int, axes: int) -> np.ndarray:
    from scipy.stats import qmc  # slow to import

    return qmc.Sobol(axes, scramble=False).random(points)
