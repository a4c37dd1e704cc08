"""The features as their own basis."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayesacq.features.bases.basis import (
    Terms,
    ViewBasis,
    fill_partial_views,
    squared_distances,
)
from bayesacq.features.gaussian_mixture.em import feature_variances
from bayesacq.features.gaussian_mixture.mixture import MixtureFit

MAX_NEIGHBOURS = 1000  # rows in a view's dense graph, which bounds its memory
NEIGHBOUR = 10  # the one whose distance sets the default width of the kernel
VIEW_INTERCEPT_SCALE = 0.75
NARROWEST = 10  # narrower views count as this wide, so that agreement never vanishes
ALIGNMENT = 0.8  # the centre of `MarginalLogistic`'s prior
ALIGNED_RIDGE = 25  # so co-training's ridge of 0.02 acts as one of 0.5 in `MarginalLogistic`


@dataclass(frozen=True, eq=False)
class DenseGraph:
    """Neighbours in one view: K(x, x') = exp(−|x − x'|² / 2 width²)."""

    points: np.ndarray  # (row, feature of the view)
    width: float
    total: float  # Σ K over pairs
    matrix: np.ndarray  # Σ K (x − x')(x − x')ᵀ / total

    @classmethod
    def of(cls, points: np.ndarray, width: float | None) -> "DenseGraph":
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
class LinearBasis(ViewBasis):
    """The basis of Krishnapuram and others (2004), with a ridge scaled by each view's variance."""

    features: MixtureFit
    feature_names: tuple[str, ...]
    kernel_width: float | None = None

    views_apart: ClassVar[bool] = True
    terms_are_features: ClassVar[bool] = True

    @property
    def names(self) -> list[str]:
        return list(self.feature_names)

    @property
    def view_of(self) -> np.ndarray:
        return self.features.view_of

    def mixture(self, features: MixtureFit) -> MixtureFit:
        return features

    def agreement_scale(self, terms: np.ndarray) -> float:
        # Squared: narrow views are soon learned from labels, and agreement then only biases them.
        return max(view_variances(terms, self.view_of).mean(), NARROWEST) ** 2

    @property
    def intercept_scale(self) -> float:
        return VIEW_INTERCEPT_SCALE

    def expand(self, x: np.ndarray) -> Terms:
        return Terms(x, np.zeros(len(x)))

    def size(self, terms: np.ndarray) -> np.ndarray:
        return np.diag(view_variances(terms, self.view_of)[self.view_of])

    def roughness(self, terms: np.ndarray) -> np.ndarray:
        matrix = np.zeros((len(self.view_of),) * 2)
        variances = view_variances(terms, self.view_of)
        for view, graph in enumerate(self.graphs_of(terms)):
            matrix[np.ix_(*[self.view_of == view] * 2)] = variances[view] * graph.matrix
        return matrix

    def graphs_of(self, x: np.ndarray) -> list[DenseGraph]:
        """Each view's graph, among the rows that have that view."""
        x = fill_partial_views(x, self.features)
        views = (x[:, self.view_of == view] for view in range(self.view_of.max() + 1))
        return [DenseGraph.of(v[~np.isnan(v[:, 0])], self.kernel_width) for v in views]


@dataclass(frozen=True, eq=False)
class AlignedBasis(LinearBasis):
    """The features under `MarginalLogistic`'s prior, which expects signal along their main axes.

    A narrow view says too little alone, so only the mean of the views' logits is fitted to the
    labels, and each is as many times larger as there are views.
    """

    views_apart: ClassVar[bool] = False

    def agreement_scale(self, terms: np.ndarray) -> float:
        return float(super().agreement_scale(terms) / (self.view_of.max() + 1) ** 2)

    @property
    def intercept_scale(self) -> float:
        return float(0.9 * np.sqrt(self.view_of.max() + 1))

    def size(self, terms: np.ndarray) -> np.ndarray:
        spectrum, axes = self.features.principal_axes
        scale = ALIGNED_RIDGE * spectrum.sum() / (self.view_of.max() + 1) ** 2
        return scale * (axes * spectrum**-ALIGNMENT) @ axes.T


def view_variances(terms: np.ndarray, view_of: np.ndarray) -> np.ndarray:
    """The summed variance of each view's terms."""
    return np.bincount(view_of, feature_variances(terms))
