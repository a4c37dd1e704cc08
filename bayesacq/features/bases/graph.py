"""A basis from each view's own graph of neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesacq.features.bases.basis import Terms, ViewBasis, fill_partial_views
from bayesacq.features.bases.linear import view_variances
from bayesacq.features.bases.neighbours import NeighbourGraph
from bayesacq.features.gaussian_mixture.mixture import Mixture, MixtureFit

# Where `ridge` is RIDGE_MEAN and `graph` is GRAPH_MEAN, eigenvector j has a variance proportional
# to 1 / (λ_j + SHIFT)², and a view's logit has the deviation LOGIT_SCALE.
SHIFT, LOGIT_SCALE = 0.015, 20
RIDGE_MEAN, GRAPH_MEAN = 0.02, 0.001
INTERCEPT_SCALE = 8.0
AGREEMENT_SCALE = 20.0
TERM_MIXTURE = Mixture(1, shrinkage=16)


@dataclass(frozen=True, eq=False)
class GraphBasis(ViewBasis):
    """Each view's terms are the smoothest functions on its graph.

    The graphs are those of the rows that `features` was fitted to. Any other row, or imagined
    view, takes its terms from its nearest neighbours there. A view that a row lacks has open
    terms, which a Gaussian over all views' terms integrates out. All features together count as
    one more view, which only complete rows have.
    """

    features: MixtureFit
    views: tuple[str, ...]

    @cached_property
    def graphs(self) -> list[NeighbourGraph]:
        views = self._split(fill_partial_views(self.features.x, self.features))
        return [NeighbourGraph.of(view[~np.isnan(view[:, 0])]) for view in views]

    @property
    def names(self) -> list[str]:
        return [
            f"{view}: eigenvector {at + 1}"
            for view, graph in zip(self.view_names(self.views), self.graphs)
            for at in range(len(graph.eigenvalues))
        ]

    @cached_property
    def view_of(self) -> np.ndarray:
        return np.repeat(range(len(self.graphs)), [len(g.eigenvalues) for g in self.graphs])

    def view_names(self, views: Sequence[Any]) -> list[Any]:
        return [*views, "all views"]

    @cached_property
    def shares(self) -> np.ndarray:
        """One vote for each view. The joint graph has as many, times the share of complete rows."""
        complete = ~np.isnan(self._fitted.x[:, -1])
        votes = np.append(np.ones(len(self.views)), len(self.views) * complete.mean())
        return votes / votes.sum()

    def mixture(self, features: MixtureFit) -> MixtureFit:
        return self._fitted.updated(self.expand(features.x).values)

    def agreement_scale(self, terms: np.ndarray) -> float:
        return AGREEMENT_SCALE

    @cached_property
    def _fitted(self) -> MixtureFit:
        return MixtureFit(TERM_MIXTURE, self._extend(self.features.x), self.view_of)

    @property
    def intercept_scale(self) -> float:
        return INTERCEPT_SCALE

    def expand(self, x: np.ndarray) -> Terms:
        known = self.features.x
        if x.shape != known.shape:
            return Terms(self._extend(x), np.zeros(len(x)))
        # A later state of the table, in which few rows have changed.
        changed = ((x != known) & ~(np.isnan(x) & np.isnan(known))).any(1)
        terms = self._fitted.x.copy()
        terms[changed] = self._extend(x[changed])
        return Terms(terms, np.zeros(len(x)))

    def size(self, terms: np.ndarray) -> np.ndarray:
        return np.diag(self._scale * SHIFT**2 / RIDGE_MEAN)

    def roughness(self, terms: np.ndarray) -> np.ndarray:
        eigenvalues = np.concatenate([graph.eigenvalues for graph in self.graphs])
        return np.diag(self._scale * eigenvalues * (eigenvalues + 2 * SHIFT) / GRAPH_MEAN)

    @cached_property
    def _scale(self) -> np.ndarray:
        totals = np.array([((graph.eigenvalues + SHIFT) ** -2).sum() for graph in self.graphs])
        return totals[self.view_of] / LOGIT_SCALE**2

    @cached_property
    def _divisors(self) -> np.ndarray:
        """Each feature's divisor in the joint graph, where a view then counts by √(its variance).

        Unscaled, a wide view would drown a narrow one. At one scale, a poor narrow view would
        spoil a good wide one.
        """
        view_of = self.features.view_of
        return view_variances(self.features.x, view_of)[view_of] ** 0.25

    def _split(self, x: np.ndarray) -> list[np.ndarray]:
        """Each view's cells, and last the whole row as the joint graph scales it."""
        whole = np.where(np.isnan(x).any(1, keepdims=True), np.nan, x / self._divisors)
        return [*(x[:, self.features.view_of == view] for view in range(len(self.views))), whole]

    def _extend(self, x: np.ndarray) -> np.ndarray:
        terms = np.full((len(x), len(self.view_of)), np.nan)
        for view, own in enumerate(self._split(fill_partial_views(x, self.features))):
            has = ~np.isnan(own[:, 0])
            terms[np.ix_(has, self.view_of == view)] = self.graphs[view].extend(own[has])
        return terms
