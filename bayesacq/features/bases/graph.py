"""A basis from each view's own graph of neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import orth

from bayesacq.features.bases.basis import Terms, ViewBasis, fill_partial_views
from bayesacq.features.bases.neighbours import NeighbourGraph
from bayesacq.features.gaussian_mixture.mixture import Mixture, MixtureFit

# At the default priors' means, eigenvector j has a variance proportional to 1 / (λ_j + SHIFT),
# and a view's logit has this deviation.
SHIFT, LOGIT_SCALE = 0.01, 10
RIDGE_MEAN, GRAPH_MEAN = 0.02, 0.001
AGREEMENT_SCALE = 200.0
TERM_MIXTURE = Mixture(1, shrinkage=16)

SUMMARY = 5  # numbers by which a view is summed up, when bases are compared
MIN_SHARED = 0.05  # of the other views' variance, below which a graph has shown nothing
MIN_LEAD = 0.5  # in squared canonical correlation
WIDE = 20  # features in a view
# A narrow view's plane is soon learned from labels, so its graph must be clearly better.
MIN_RATIO = {"wide": 0.95, "narrow": 1.3}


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

    def mixture(self, features: MixtureFit) -> MixtureFit:
        return self._fitted.updated(self.expand(features.x).values)

    def agreement_scale(self, terms: np.ndarray) -> float:
        return AGREEMENT_SCALE

    @cached_property
    def _fitted(self) -> MixtureFit:
        return MixtureFit(TERM_MIXTURE, self._extend(self.features.x), self.view_of)

    @property
    def intercept_scale(self) -> float:
        return 2 * float(np.sqrt(len(self.graphs)))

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
        return np.diag(self._scale * SHIFT / RIDGE_MEAN)

    def roughness(self, terms: np.ndarray) -> np.ndarray:
        eigenvalues = np.concatenate([graph.eigenvalues for graph in self.graphs])
        return np.diag(self._scale * eigenvalues / GRAPH_MEAN)

    @cached_property
    def beats_features(self) -> bool:
        """Whether a view's first eigenvectors foretell the other views as its main axes do.

        What views share is what co-training can learn from, and this needs no label.
        """
        rows = self.features.sample
        x = fill_partial_views(self.features.x[rows], self.features)
        terms, shared = self._fitted.x[rows], np.zeros((2, len(self.views)))
        for view, own in enumerate(self._split(x)[:-1]):
            has, others = ~np.isnan(own[:, 0]), x[:, self.features.view_of != view]
            if has.sum() > 4 * SUMMARY:
                axes = np.linalg.svd(own[has] - own[has].mean(0), full_matrices=False)[0]
                summaries = terms[has][:, self.view_of == view], axes
                shared[:, view] = [_explained(s[:, :SUMMARY], others[has]) for s in summaries]
        by_graph, by_axes = shared.mean(1)
        width = "wide" if x.shape[1] >= WIDE * len(self.views) else "narrow"
        if by_graph > max(MIN_SHARED, MIN_RATIO[width] * by_axes):
            return True
        # Shapes such as rings are shared though no feature foretells another.
        leading = np.concatenate([np.flatnonzero(self.view_of == v)[:SUMMARY] for v in range(2)])
        in_first_two = self.features.view_of < 2
        of_graphs = _canonical(terms[:, leading], self.view_of[leading])
        return (
            of_graphs
            > _canonical(x[:, in_first_two], self.features.view_of[in_first_two]) + MIN_LEAD
        )

    @cached_property
    def _scale(self) -> np.ndarray:
        totals = np.array([(1 / (graph.eigenvalues + SHIFT)).sum() for graph in self.graphs])
        return totals[self.view_of] / LOGIT_SCALE**2

    def _split(self, x: np.ndarray) -> list[np.ndarray]:
        whole = np.where(np.isnan(x).any(1, keepdims=True), np.nan, x)
        return [*(x[:, self.features.view_of == view] for view in range(len(self.views))), whole]

    def _extend(self, x: np.ndarray) -> np.ndarray:
        terms = np.full((len(x), len(self.view_of)), np.nan)
        for view, own in enumerate(self._split(fill_partial_views(x, self.features))):
            has = ~np.isnan(own[:, 0])
            terms[np.ix_(has, self.view_of == view)] = self.graphs[view].extend(own[has])
        return terms


def _explained(summary: np.ndarray, columns: np.ndarray) -> float:
    """The adjusted R² of regressing `columns`, which may have gaps, on `summary`."""
    design = np.column_stack([summary, np.ones(len(summary))])
    patterns, pattern_of = np.unique(~np.isnan(columns), axis=1, return_inverse=True)
    left = total = 0.0
    for at, seen in enumerate(patterns.T):
        if (count := seen.sum()) > 2 * design.shape[1]:
            values = columns[np.ix_(seen, pattern_of == at)]
            residuals = values - design[seen] @ np.linalg.lstsq(design[seen], values)[0]
            left += (residuals**2).sum() * count / (count - design.shape[1])
            total += count * values.var(0, ddof=1).sum()
    return 1 - left / total if total else 0.0


def _canonical(x: np.ndarray, view_of: np.ndarray) -> float:
    """The largest squared canonical correlation of views 0 and 1, or zero if rows are too few."""
    x = x[~np.isnan(x).any(1)]
    if len(x) < 10 * SUMMARY:
        return 0.0
    first, second = (orth((x - x.mean(0))[:, view_of == view]) for view in range(2))
    return float(np.linalg.svd(first.T @ second, compute_uv=False).max(initial=0) ** 2)
