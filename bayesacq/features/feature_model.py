"""The seam for feature models."""

from typing import Any, NamedTuple, Protocol

import numpy as np


class Points(NamedTuple):
    """Values that some gaps may hold."""

    x: np.ndarray  # (row, value, feature); other gaps stay NaN
    # Proportional to P(value | observed cells, draw): (row, value, draw or 1). None: all equal.
    weights: np.ndarray | None = None
    # For all rows or for each: the values are all that can occur, and bring no Monte Carlo error.
    exact: bool | np.ndarray = False


class FeatureFit(Protocol):
    def complete(
        self,
        x: np.ndarray,
        wanted: np.ndarray,
        sizes: tuple[int, int],
        draws: Any,
        rng: np.random.Generator | None,
    ) -> Points:
        """Values for the `wanted` gaps (row, feature) of `x`, given each row's observed cells.

        Unless they are exact, there are `sizes[0]` independent replicates, one after the other, of
        `sizes[1]` evenly spread values. `draws` indexes the posterior, if the fit has one.
        Without `rng` they are one fixed set, which does not depend on the other rows.
        """
        ...
