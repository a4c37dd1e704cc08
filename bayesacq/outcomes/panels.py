"""Integration over a number's range, cut into panels with three Gauss-Legendre points in each.

Panels may have any widths, so edges can be added wherever the evidence or the loss needs them.
For whole numbers the edges lie at halves and the points are whole, with weights that make the sum
of any quadratic exact. A panel of up to three whole numbers is then summed term by term.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

POINTS = 3
PARTS = 8  # of a panel, in a histogram: about a sixth of a deviation each
_UNIT_POINTS, _UNIT_WEIGHTS = np.polynomial.legendre.leggauss(POINTS)  # on −1 to 1
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Panels:
    low: np.ndarray  # (…, panel)
    high: np.ndarray
    whole: bool

    @classmethod
    def between(cls, edges: np.ndarray, whole: bool) -> "Panels":
        edges = np.sort(edges, -1)
        return cls(edges[..., :-1], edges[..., 1:], whole)

    @cached_property
    def points(self) -> np.ndarray:
        """The nodes (…, panel, point), in rising order. One that is not needed has no weight."""
        points = self.low[..., None] + self._offsets
        if not self.whole:
            return points
        return np.minimum(points, np.maximum(self.high[..., None] - 0.5, self.low.min() + 0.5))

    @cached_property
    def weights(self) -> np.ndarray:
        if not self.whole:
            return self._width * _UNIT_WEIGHTS / 2
        middle, variance = self._width / 2, (self._width**2 - 1) / 12
        sums = self.lagrange(middle)[..., 0, :] + variance / self._denominators
        return (self._width * sums).round(9).clip(0)

    def cells(self) -> np.ndarray:
        """Edges (…, panel, point + 1) of a cell around each point, as wide as its weight."""
        return self.low[..., None] + np.insert(self.weights, 0, 0, axis=-1).cumsum(-1)

    def split(self, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points' chances (…, panel, point, k), shared among equal parts of each panel.

        The log density is taken to be quadratic within a panel, as a normal's is. Returns the
        parts' edges (…, panel, part + 1) and their chances (…, panel, part, k).
        """
        edges = self._width * np.linspace(0, 1, PARTS + 1)
        edges = np.floor(edges + 0.5) if self.whole else edges
        weights = np.where(self.weights > 0, self.weights, 1)[..., None]
        # But for whole numbers, every panel has its points and parts at the same shares of it.
        like, own = (self, edges) if self.whole else (_UNIT_PANEL, np.linspace(0, 1, PARTS + 1))
        quadratic = like.lagrange((own[..., 1:] + own[..., :-1]) / 2)
        log_density = quadratic @ np.log((chances + _TINY) / weights)
        widths = np.diff(edges)[..., None]
        log_density = np.where(widths > 0, log_density, np.log(_TINY))
        shares = widths * np.exp(log_density - log_density.max(-2, keepdims=True))
        shares *= chances.sum(-2, keepdims=True) / (shares.sum(-2, keepdims=True) + _TINY)
        return self.low[..., None] + edges, shares

    @property
    def _width(self) -> np.ndarray:
        return (self.high - self.low)[..., None]

    @cached_property
    def _offsets(self) -> np.ndarray:
        """Each point's distance from its panel's lower edge. Whole ones are always distinct."""
        if not self.whole:
            return self._width * (1 + _UNIT_POINTS) / 2
        count = np.maximum(self._width, POINTS)
        reach = np.sqrt((3 * count**2 - 7) / 20)  # where Gauss's rule for a sum has its points
        return np.floor(count / 2 + reach * np.array([-1, 0, 1])) + 0.5

    @cached_property
    def _denominators(self) -> np.ndarray:
        own = self._offsets
        products = (own - np.roll(own, 1, -1)) * (own - np.roll(own, 2, -1))
        return np.where(products == 0, 1, products)

    def lagrange(self, offsets: np.ndarray) -> np.ndarray:
        """Each point's weight in the quadratic through all three: (…, offset, point)."""
        first, second = (np.roll(self._offsets, by, -1)[..., None, :] for by in (1, 2))
        at = offsets[..., None]
        return (at - first) * (at - second) / self._denominators[..., None, :]


_UNIT_PANEL = Panels(np.zeros(1), np.ones(1), whole=False)
