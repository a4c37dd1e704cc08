"""What a model of the features returns when it fills gaps."""

from typing import NamedTuple

import numpy as np


class Points(NamedTuple):
    """Rows with their `wanted` gaps filled in several ways, given each row's observed cells.

    Every `complete(…, wanted, sizes, …, rng)` returns these. Unless they are exact, there are
    `sizes[0]` independent replicates, one after the other, of `sizes[1]` quasi-random values.
    Without `rng` they are one fixed set, which does not depend on the other rows.
    """

    x: np.ndarray  # (row, value, feature); other gaps stay NaN
    # Proportional to P(value | observed cells, draw): (row, value, draw or 1). None: all equal.
    weights: np.ndarray | None = None
    # For all rows or for each: the values are all that can occur, and bring no Monte Carlo error.
    exact: bool | np.ndarray = False
