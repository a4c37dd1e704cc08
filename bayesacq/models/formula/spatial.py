"""`matern(x, y)`: a Gaussian process over places, in its leading eigenfunctions."""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from bayesacq.models.formula.terms import Variables, Varying
from bayesacq.models.formula.variables import Points

MATERN = "matern"
# A fit's work grows as the square of the functions. What they leave out is added as variance.
MAX_SITES, MAX_FUNCTIONS = 800, 400
JITTER = 1e-8
# By smoothness ν: the polynomial in κ · distance that multiplies exp(−κ · distance).
POLYNOMIALS: dict[float, list[float]] = {0.5: [1], 1.5: [1, 1], 2.5: [1 / 3, 1, 1]}


class Kernel(NamedTuple):
    nu: float
    range: float  # √(8ν) / κ, at which the correlation is 0.14 (Lindgren and others, 2011)


class Matern(Varying):
    """A spatial term. Until `at` sets them, `nu` and `range` are as stated, or else None."""

    n_scales, spreads = 1, np.ones(1)
    projection: np.ndarray  # from the correlations with the sites to the functions

    def __init__(self, term: Any, variables: Variables) -> None:
        self.name, call = term.name, term.components[0].call
        columns = [getattr(argument, "name", "") for argument in call.args]
        options: dict[str, Any] = {
            name: getattr(own, "value", "") for name, own in call.kwargs.items()
        }
        self.nu, self.range = options.pop("nu", None), options.pop("range", None)
        self.variables = [variables[name] for name in columns if name in variables]
        is_usable = (
            len(term.components) == 1
            and 0 < len(self.variables) == len(columns)
            and all(each.levels is None for each in self.variables)
            and (self.range is None or (isinstance(self.range, int | float) and self.range > 0))
        )
        if options or self.nu not in (None, *POLYNOMIALS) or not is_usable:
            raise ValueError(
                f"The term {self.name} must stand alone and name columns of numbers, as in "
                "matern(east, north, nu=1.5, range=2). `nu` is 0.5, 1.5 or 2.5. What is left out "
                "of those two is learned."
            )
        self._sites = _spread_out(np.column_stack([each.filled for each in self.variables]))
        self.extent = float(np.linalg.norm(np.ptp(self._sites, axis=0)))
        self.coords = {f"{self.name}_dim": list(range(min(len(self._sites), MAX_FUNCTIONS)))}

    def at(self, kernel: Kernel) -> Self:
        """A copy with this kernel. Only such a copy can be evaluated."""
        other = copy(self)
        other.nu, other.range = kernel
        values, vectors = np.linalg.eigh(other.correlations(self._sites))
        leading = slice(None, -self.width - 1, -1)
        # The signs are fixed, so that draws mean the same wherever this is built again.
        vectors *= np.sign(np.cos(np.arange(len(vectors))) @ vectors)
        other.projection = vectors[:, leading] / np.sqrt(values[leading].clip(0) + JITTER)
        return other

    def __call__(self, points: Points) -> np.ndarray:
        places = np.column_stack([each.values(points) for each in self.variables])
        functions = self.correlations(places) @ self.projection
        return np.column_stack([functions, (1 - (functions**2).sum(1)).clip(0)])

    def correlations(self, places: np.ndarray) -> np.ndarray:
        """The kernel between these places and the sites: (place, site)."""
        scaled = cdist(places, self._sites) * (np.sqrt(8 * self.nu) / self.range)
        return np.polyval(POLYNOMIALS[self.nu], scaled) * np.exp(-scaled)


def _spread_out(places: np.ndarray) -> np.ndarray:
    """The distinct places, thinned to `MAX_SITES` by farthest-point sampling."""
    if len(places := np.unique(places, axis=0)) <= MAX_SITES:
        return places
    chosen, distance = [0], np.full(len(places), np.inf)
    for _ in range(MAX_SITES - 1):
        distance = np.minimum(distance, ((places - places[chosen[-1]]) ** 2).sum(1))
        chosen.append(int(distance.argmax()))
    return places[chosen]
