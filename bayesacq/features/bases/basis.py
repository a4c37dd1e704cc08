"""The seam for bases.

A basis turns a row's features into terms, and a model is linear in those: η = wᵀφ(x). So every
such model has a Gaussian prior on w, closed forms for gaps, and scores by matrix products.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayesacq.features.gaussian_mixture.mixture import MixtureFit


class Terms(NamedTuple):
    values: np.ndarray  # (row, term); NaN where the row's gaps leave a term open
    unexplained: np.ndarray  # (row,): η's variance beyond the terms, for weights of unit variance


class Basis(ABC):
    @property
    @abstractmethod
    def names(self) -> list[str]:
        """A name for each term."""

    @abstractmethod
    def expand(self, x: np.ndarray) -> Terms:
        """The terms of any rows (row, feature), in the table or not. Rows do not interact."""


class ViewBasis(Basis):
    """A basis in which each term depends on one view, as co-training needs.

    Its matrices are scaled so that one set of priors on their factors serves every basis.
    """

    # Whether each view's logit must fit the labels alone, or only their mean.
    views_apart: ClassVar[bool] = False
    terms_are_features: ClassVar[bool] = False

    @property
    @abstractmethod
    def view_of(self) -> np.ndarray:
        """Each term's position among the views."""

    @abstractmethod
    def mixture(self, features: MixtureFit) -> MixtureFit:
        """The mixture over the terms that fills their gaps, given that over the features."""

    @property
    @abstractmethod
    def intercept_scale(self) -> float:
        """The prior deviation of each view's intercept."""

    @abstractmethod
    def agreement_scale(self, terms: np.ndarray) -> float:
        """What the mean squared difference of two views' logits is multiplied by."""

    @abstractmethod
    def size(self, terms: np.ndarray) -> np.ndarray:
        """R (term, term), with wᵀRw the size that the ridge penalises, for a table's terms."""

    @abstractmethod
    def roughness(self, terms: np.ndarray) -> np.ndarray:
        """Δ (term, term), with wᵀΔw the squared difference of neighbours' logits."""

    @property
    def shares(self) -> np.ndarray:
        """Each view's weight in the mean of their logits."""
        return np.full(count := self.view_of.max() + 1, 1 / count)

    def view_names(self, views: Sequence[Any]) -> list[Any]:
        """The names of the basis's views: the table's `views`, and any that it adds."""
        return list(views)

    def graphs_of(self, x: np.ndarray) -> list[Any]:
        """The graphs to which a new view would add roughness; none, if Δ is fixed."""
        return []


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Squared Euclidean distances (row of `a`, row of `b`), by one matrix product."""
    return ((a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T).clip(0)


def has_views(x: np.ndarray, view_of: np.ndarray) -> np.ndarray:
    """Whether each row has at least one cell of each view: (row, view)."""
    return ~np.isnan(x) @ (view_of[:, None] == np.arange(view_of.max() + 1))


def fill_partial_views(x: np.ndarray, mixture: MixtureFit) -> np.ndarray:
    """`x` with the conditional mean in the gaps of each view that a row has in part."""
    wanted = np.isnan(x) & has_views(x, mixture.view_of)[:, mixture.view_of]
    if not len(rows := np.flatnonzero(wanted.any(1))):
        return x
    filled = x.copy()
    filled[rows] = np.where(wanted[rows], mixture.components.moments(x[rows])[0], x[rows])
    return filled


def cell_moments(x: np.ndarray, features: MixtureFit) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's mean and variance. Complete rows need no mixture."""
    return features.components.moments(x) if np.isnan(x).any() else (x, np.zeros(x.shape))
