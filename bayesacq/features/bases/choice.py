"""Whether co-training should use the views' graphs or their features. It needs no label."""

import numpy as np
from scipy.linalg import orth

from bayesacq.features.bases.agreement import Agreement
from bayesacq.features.bases.basis import fill_partial_views
from bayesacq.features.bases.graph import GraphBasis
from bayesacq.features.bases.neighbours import NeighbourGraph
from bayesacq.features.gaussian_mixture.mixture import MixtureFit

WIDE = 20  # features a view, on average, from which clusters alone choose the graphs
SUMMARY = 5  # eigenvectors, or main axes, by which a view is summed up
MAX_EIGENVALUE_RATIO = 0.5  # of the graphs to their Gaussian twins, if there are clusters
MIN_SHARED = 0.05  # the share of the other views' variance below which a graph has shown nothing
MIN_RATIO = 1.3  # a narrow view's plane is soon learned, so its graph must be clearly better
MIN_LEAD = 0.5  # of the graphs over the features, in squared canonical correlation


def features_agree_better(features: MixtureFit, views: tuple[str, ...], n_classes: int) -> bool:
    """Whether the features agree as classes would make them, and the graphs no more strongly."""
    if not (plain := features.derived(agreement_on, None, n_classes)).may_be_of_classes:
        return False
    on_graphs = features.derived(agreement_on, views, n_classes)
    return bool(on_graphs.held_out.max() < plain.held_out.max() + plain.error)


def prefers_graphs(features: MixtureFit, views: tuple[str, ...]) -> bool:
    """Whether wide views show clusters, or any views' graphs show something that they share.

    Clusters are not enough in narrow views, where they often mean nothing, as from a category.
    """
    basis = features.derived(GraphBasis, views)
    if features.x.shape[1] >= WIDE * len(views) and _has_clusters(basis.graphs[: len(views)]):
        return True
    x = fill_partial_views(features.x[features.sample], features)
    terms = basis.expand(features.x).values[features.sample]
    own = [x[:, features.view_of == view] for view in range(len(views))]
    smoothest = [terms[:, basis.view_of == view][:, :SUMMARY] for view in range(len(views))]
    if _foretell_better(smoothest, own):
        return True
    # Shapes such as rings are shared though no feature foretells another.
    on_graphs, on_features = (_squared_canonical_correlation(*v[:2]) for v in (smoothest, own))
    return on_graphs > on_features + MIN_LEAD


def agreement_on(features: MixtureFit, graphs: tuple[str, ...] | None, n_classes: int) -> Agreement:
    """The agreement between the eigenvectors of the views `graphs`; if None, the features'."""
    x, view_of = features.x[features.sample], features.view_of
    if graphs:
        basis = features.derived(GraphBasis, graphs)
        own = basis.view_of < len(graphs)
        x, view_of = basis.expand(features.x).values[features.sample][:, own], basis.view_of[own]
    return Agreement.of(x, view_of, n_classes)


def _has_clusters(graphs: list[NeighbourGraph]) -> bool:
    """Whether the graphs are far easier to cut than those of Gaussians of the same covariance."""
    rng, own, twins = np.random.default_rng(0), 0.0, 0.0
    for graph in graphs:
        centred = graph.nodes - graph.nodes.mean(0)
        spread = np.linalg.svd(centred, compute_uv=False) / np.sqrt(len(centred))
        twin = NeighbourGraph.of(spread * rng.standard_normal((len(centred), len(spread))))
        own += graph.eigenvalues[:SUMMARY].sum()
        twins += twin.eigenvalues[:SUMMARY].sum()
    return own < MAX_EIGENVALUE_RATIO * twins


def _foretell_better(smoothest: list[np.ndarray], views: list[np.ndarray]) -> bool:
    """Whether each view's first eigenvectors explain the other views better than its main axes."""
    shared = np.zeros((2, len(views)))
    for at, own in enumerate(views):
        has, others = ~np.isnan(own[:, 0]), np.hstack(views[:at] + views[at + 1 :])
        if has.sum() > 4 * SUMMARY:
            axes = np.linalg.svd(own[has] - own[has].mean(0), full_matrices=False)[0]
            summaries = smoothest[at][has], axes[:, :SUMMARY]
            shared[:, at] = [_explained(summary, others[has]) for summary in summaries]
    by_graph, by_axes = shared.mean(1)
    pairs = int((np.sum([~np.isnan(view[:, 0]) for view in views], 0) > 1).sum())
    luck = SUMMARY / max(pairs, 1)  # about what R² gains by chance
    return by_graph > max(MIN_SHARED, MIN_RATIO * by_axes) + luck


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


def _squared_canonical_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """The largest squared canonical correlation, or zero if too few rows have both."""
    both = ~np.isnan(np.hstack([first, second])).any(1)
    if both.sum() < 10 * SUMMARY:
        return 0.0
    first, second = (orth(x[both] - x[both].mean(0)) for x in (first, second))
    return float(np.linalg.svd(first.T @ second, compute_uv=False).max(initial=0) ** 2)
