"""A number's distribution as chances that are spread evenly over cells."""

from typing import NamedTuple

import numpy as np


class Histogram(NamedTuple):
    """Cells rise and do not overlap. One may be a single value. Leading axes broadcast.

    A whole number's cell reaches a half to either side of it.
    """

    low: np.ndarray  # (…, cell)
    high: np.ndarray
    values: np.ndarray  # a typical value of each cell
    chances: np.ndarray  # (…, cell, k): for k draws, or groups of draws

    @classmethod
    def at(cls, values: np.ndarray, chances: np.ndarray) -> "Histogram":
        """Each of the values (…) as a distribution of its own, with chances (…, k)."""
        cell = values[..., None]
        return cls(cell, cell, cell, chances[..., None, :])

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """The quantiles (…, level) of the distribution whose chances are summed over k."""
        chances = self.chances.sum(-1, dtype=float)
        below = chances.cumsum(-1)
        wanted = below[..., -1:] * levels
        cell = (below[..., None, :-1] < wanted[..., None]).sum(-1)
        low, high, chance, upto = (
            np.take_along_axis(np.broadcast_to(part, below.shape), cell, -1)
            for part in (self.low, self.high, chances, below)
        )
        return high - (high - low) * ((upto - wanted) / (chance + 1e-300)).clip(0, 1)

    def shares_below(self, limits: np.ndarray) -> np.ndarray:
        """How much of each cell is at or below each of the limits: (…, limit, cell)."""
        beyond = self.high[..., None, :] - limits[..., None]
        beyond *= -1 / np.maximum(self.high - self.low, 1e-150)[..., None, :]
        beyond += 1
        return beyond.clip(0, 1, out=beyond)
