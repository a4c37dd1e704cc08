"""The matrices of co-training's prior.

Each is a mean over rows, scaled by the views' total variance as the ridge is, so that one set of
priors serves tables of any length and width.

A row's `terms` are its features, then a one for each view's intercept.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.features.gaussian_mixture.em import feature_variances

MAX_NEIGHBOURS = 1000  # rows in a view's graph, which bounds its memory
NEIGHBOUR = 10
NARROWEST = 10  # narrower views count as this wide, so that agreement never vanishes


@dataclass(frozen=True, eq=False)
class Graph:
    """Neighbours in one view: K(x, x') = exp(−|x − x'|² / 2 width²)."""

    points: np.ndarray  # (row, feature of the view)
    width: float
    total: float  # Σ K over pairs
    matrix: np.ndarray  # Σ K (x − x')(x − x')ᵀ / total

    @classmethod
    def of(cls, points: np.ndarray, width: float | None) -> "Graph":
        if len(points) > MAX_NEIGHBOURS:
            points = points[np.linspace(0, len(points) - 1, MAX_NEIGHBOURS).astype(int)]
        squares = squared_distances(points, points)
        if width is None:  # narrow enough that the tenth neighbour has a hundredth of the weight
            nth = min(NEIGHBOUR, len(points) - 1)
            typical = np.median(np.partition(squares, nth, axis=1)[:, nth]) if nth > 0 else 1.0
            width = max(np.sqrt(typical) / 3, 0.1)
        kernel = np.exp(-squares / (2 * width**2))
        np.fill_diagonal(kernel, 0)
        total = max(kernel.sum() / 2, 1e-9)
        matrix = points.T @ (kernel.sum(1)[:, None] * points - kernel @ points) / total
        return cls(points, width, total, matrix)


@dataclass(frozen=True, eq=False)
class ViewTerms:
    rows: EncodedTable
    kernel_width: float | None

    @cached_property
    def membership(self) -> np.ndarray:
        """(view, term)."""
        views = np.arange(self.rows.view_of.max() + 1)
        return views[:, None] == np.append(self.rows.view_of, views)

    def has_view(self, x: np.ndarray) -> np.ndarray:
        """(row, view). One observed cell is enough; the view's other cells are integrated out."""
        return ~np.isnan(x) @ self.membership[:, : x.shape[1]].T

    def moments(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each row's terms; zero in the views that it lacks."""
        has = self.has_view(x)
        mean, variance = np.nan_to_num(x), np.zeros(x.shape)
        in_use = has[:, self.rows.view_of]
        if len(partial := np.flatnonzero((np.isnan(x) & in_use).any(1))):
            mean[partial], variance[partial] = self.rows.mixture.components.moments(x[partial])
        return np.hstack([mean * in_use, has]), np.hstack([variance * in_use, 0 * has])

    @cached_property
    def terms(self) -> np.ndarray:
        return self.moments(self.rows.x)[0]

    @cached_property
    def view_variances(self) -> np.ndarray:
        return self.membership[:, : len(self.rows.view_of)] @ feature_variances(self.rows.x)

    @property
    def pair_weight(self) -> float:
        """What one pair of views in one row counts for. It does not change as gaps are filled."""
        views = len(self.membership)
        # Squared: narrow views are soon learned from labels, and agreement then only biases them.
        return (
            2
            * max(self.view_variances.mean(), NARROWEST) ** 2
            / (len(self.rows.x) * views * (views - 1))
        )

    @cached_property
    def disagreement(self) -> np.ndarray:
        """C, with wᵀCw the mean squared difference of two views' logits, scaled."""
        terms, same_view = self.terms, self.membership.T @ self.membership
        count = self.has_view(self.rows.x).sum(1)
        return self.pair_weight * (same_view * (terms.T * count @ terms) - terms.T @ terms)

    @cached_property
    def graphs(self) -> list[Graph]:
        has, x = self.has_view(self.rows.x), self.terms[:, : self.rows.x.shape[1]]
        return [
            Graph.of(x[has[:, view]][:, self.rows.view_of == view], self.kernel_width)
            for view in range(len(self.membership))
        ]

    @cached_property
    def roughness(self) -> np.ndarray:
        """Δ, with wᵀΔw the mean squared difference of neighbours' logits, scaled."""
        matrix = np.zeros((self.membership.shape[1],) * 2)
        for view, graph in enumerate(self.graphs):
            at = np.flatnonzero(self.rows.view_of == view)
            matrix[np.ix_(at, at)] = self.view_variances[view] * graph.matrix
        return matrix


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return ((a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T).clip(0)
