"""The directions along which views agree: their canonical directions. No label is needed.

A direction a gives each view v of a row the score z_v = a_vᵀ x_v. Its correlation is that of two
views' scores, over all pairs of views that a row has: Σ z_u z_v / Σ ½ (z_u² + z_v²).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag, eigh

from bayesacq.features.bases.basis import has_views

MAX_AXES = 200  # principal axes of a view; its smaller ones could not be told from chance
# A floor on the gap between two correlations, as a share of the chosen one. Nearer than that, the
# first-order perturbation of a direction fails.
LEAST_GAP = 0.25


@dataclass(frozen=True, eq=False)
class Pairs:
    """Rows, centred on those that have two views or more. A gap is at the centre."""

    x: np.ndarray  # (row, feature)
    has: np.ndarray  # (row, view); none in a row with one view
    view_of: np.ndarray
    centre: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, view_of: np.ndarray, centre: np.ndarray | None = None) -> Self:
        # Filling a gap from the other views would make up agreement.
        has = has_views(x, view_of)
        has &= has.sum(1, keepdims=True) > 1
        seen = ~np.isnan(x) & has[:, view_of]
        if centre is None:
            centre = np.where(seen, x, 0).sum(0) / seen.sum(0).clip(1)
        return cls(np.where(seen, x - centre, 0), has, view_of, centre)

    def __getitem__(self, rows: np.ndarray) -> "Pairs":
        return Pairs(self.x[rows], self.has[rows], self.view_of, self.centre)

    @cached_property
    def partners(self) -> np.ndarray:
        """(row,): how many other views each of its views is paired with."""
        return (self.has.sum(1) - 1).clip(0)

    @property
    def count(self) -> float:
        """The number of pairs of views, over all rows."""
        return float(self.partners @ (self.partners + 1) / 2)

    def scores(self, directions: np.ndarray) -> np.ndarray:
        """Each view's score z_v along these directions: (view, row, direction)."""
        return np.array([self.x[:, own] @ directions[own] for own in self._members])

    def products(self, directions: np.ndarray) -> np.ndarray:
        """Σ z_u z_v and Σ z_v² over ordered pairs: (2, direction)."""
        scores = self.scores(directions)
        squares = (scores**2).sum(0)
        return np.array([(scores.sum(0) ** 2 - squares).sum(0), self.partners @ squares])

    def correlations(self, directions: np.ndarray) -> np.ndarray:
        between, within = self.products(directions)
        return between / within.clip(1e-12)

    def canonical(self, ridge: float, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The leading solutions ρ, a of C a = ρ (B + ridge) a, with aᵀ (B + ridge) a = 1.

        C sums the products of different views' features, and B those within a view. The ridge is
        added to each feature's variance.
        """
        axes, squares, counts, between = self._in_main_axes
        scale, size = (squares + ridge * counts) ** -0.5, len(squares)
        leading = None if count is None or count >= size else (size - count, size - 1)
        values, vectors = eigh(scale[:, None] * between * scale, subset_by_index=leading)
        return values[::-1], axes * scale @ vectors[:, ::-1]

    @cached_property
    def _members(self) -> np.ndarray:
        return self.view_of == np.arange(self.has.shape[1])[:, None]

    @cached_property
    def _in_main_axes(self) -> tuple[np.ndarray, ...]:
        """The problem in each view's principal axes, where B is diagonal.

        Returns the axes (feature, axis), B's diagonal, the number of pairs behind each entry, and
        C.
        """
        squares, axes = [], []
        for own in self._members:
            values, vectors = eigh(self.x[:, own].T * self.partners @ self.x[:, own])
            squares.append(values[-MAX_AXES:].clip(0))
            axes.append(vectors[:, -MAX_AXES:])
        view_of = np.repeat(range(len(axes)), list(map(len, squares)))
        by_feature = block_diag(*axes)[np.argsort(np.argsort(self.view_of, kind="stable"))]
        along = self.x @ by_feature
        between = along.T @ along * (view_of[:, None] != view_of)
        counts = (self.partners @ self.has).clip(1)[view_of]
        return by_feature, np.concatenate(squares), counts, between


@dataclass(frozen=True, eq=False)
class Directions:
    """Some canonical directions, scaled so that a view's score has unit variance."""

    pairs: Pairs
    vectors: np.ndarray  # (feature, direction)
    eigenvalues: np.ndarray  # (direction,)
    others: np.ndarray  # (feature, axis): the remaining solutions
    gaps: np.ndarray  # (direction, axis), between their eigenvalues

    @classmethod
    def of(cls, pairs: Pairs, ridge: float, chosen: np.ndarray) -> Self:
        """`chosen` are positions, counted from the most correlated."""
        values, vectors = pairs.canonical(ridge)
        own, rest = values[chosen].clip(1e-6, 1), np.delete(np.arange(len(values)), chosen)
        variance = pairs.products(vectors[:, chosen])[1] / max(2 * pairs.count, 1)
        gaps = np.maximum(np.abs(own[:, None] - values[rest]), LEAST_GAP * own[:, None])
        gaps *= np.where(own[:, None] < values[rest], -1, 1)
        unit = vectors[:, chosen] / np.sqrt(variance.clip(1e-12))
        return cls(pairs, unit, own, vectors[:, rest], gaps)

    def pulls(self, x: np.ndarray | None = None) -> np.ndarray:
        """What each row of `x`, or of `pairs`, adds to (C − ρB) a: (direction, row, feature)."""
        rows = self.pairs if x is None else Pairs.of(x, self.pairs.view_of, self.pairs.centre)
        scores = rows.scores(self.vectors)
        residuals = scores.sum(0) - (1 + np.outer(rows.partners, self.eigenvalues)) * scores
        return residuals.T[..., rows.view_of] * rows.x

    @cached_property
    def yielding(self) -> np.ndarray:
        """The matrices (direction, feature, feature) from a pull to the direction's small move."""
        return self.others / self.gaps[:, None] @ self.others.T

    @property
    def covariances(self) -> np.ndarray:
        """Each direction's sampling covariance, by the infinitesimal jackknife."""
        pulls = self.pulls()
        return self.yielding @ (pulls.mT @ pulls) @ self.yielding

    def skewness(self) -> tuple[np.ndarray, np.ndarray]:
        """The skewness of the views' common factor along each direction, and its standard error.

        Their own noises drop out of the products z_u z_v z_w that hold more than one view.
        """
        scores, views = self.pairs.scores(self.vectors), self.pairs.partners + 1
        products, count = scores.sum(0) ** 3 - (scores**3).sum(0), (views**3 - views)[:, None]
        mean = products.sum(0) / max(count.sum(), 1)
        error = np.sqrt(((products - count * mean) ** 2).sum(0)) / max(count.sum(), 1)
        scale = self.pairs.correlations(self.vectors).clip(0.01) ** 1.5
        return mean / scale, error / scale
