"""Positive parameters, one for each column, that say how far the columns are pooled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pymc as pm

from bayesacq.arguments import Prior
from bayesacq.inference.compilation import INTERPRETED
from bayesacq.inference.scalar_priors import recognise

LOG_GRID = np.linspace(-12, 12, 2401)


@dataclass(frozen=True, eq=False)
class TabulatedPrior:
    """The density of a parameter's logarithm on `LOG_GRID`, so that any prior costs a look-up."""

    log_density: np.ndarray

    @property
    def median(self) -> float:
        mass = np.exp(self.log_density - self.log_density.max()).cumsum()
        return float(np.exp(LOG_GRID[np.searchsorted(mass, mass[-1] / 2)]))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Linear between the grid's points, and −∞ beyond its ends."""
        place = (np.log(values) - LOG_GRID[0]) / (LOG_GRID[1] - LOG_GRID[0])
        cell = place.clip(0, len(LOG_GRID) - 2).astype(int)
        below, above = self.log_density[cell], self.log_density[cell + 1]
        is_inside = (place >= 0) & (place <= len(LOG_GRID) - 1)
        return np.where(is_inside, below + (place - cell) * (above - below), -np.inf)


class Priors[T](NamedTuple):
    class_strength: T
    component_strength: T
    shape_strength: T
    residual: T


@lru_cache(maxsize=32)
def tabulate(prior: Prior, name: str) -> TabulatedPrior:
    if (usual := recognise(prior, name, {})) is not None and usual.positive:
        return TabulatedPrior(usual(LOG_GRID)[0])
    with pm.Model(model=None) as model:
        variable = prior(name)
    if model.free_RVs != [variable]:
        raise ValueError(f"The prior on `{name}` must be one distribution, with fixed parameters.")
    log_density = pm.logp(variable, np.exp(LOG_GRID)).eval(mode=INTERPRETED) + LOG_GRID
    if not np.isfinite(log_density).any():
        raise ValueError(f"The prior on `{name}` must allow a range of positive values.")
    return TabulatedPrior(log_density.clip(-1e30))


def metropolis(
    values: np.ndarray,
    log_posterior: Callable[[np.ndarray], np.ndarray],
    step: float | np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """One random-walk step on log `values` (…, column, chain), accepted by column and chain."""
    scale = step * rng.uniform(0.3, 1.5, values.shape[-2:])
    proposed = values * np.exp(scale * rng.standard_normal(values.shape))
    rise = log_posterior(proposed) - log_posterior(values)
    return np.where(-rng.standard_exponential(rise.shape) < rise, proposed, values)
