"""What a purchase adds to the precision where each view is fitted apart, in closed form.

These are the updates of Krishnapuram and others, for `CoTraining(basis="linear")`.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bayesacq.criteria.precision_updates import Update, label_update
from bayesacq.criteria.view_moments import bell_moments, expected_roughness
from bayesacq.features.bases.basis import squared_distances
from bayesacq.features.bases.linear import DenseGraph, view_variances
from bayesacq.inference.density import Density
from bayesacq.models.cotraining.calibration import class_weights, softmax_curvature
from bayesacq.models.cotraining.model import CoTraining
from bayesacq.models.fit import Fit

MAX_AXES = 24  # of a wide matrix; each of the rest is small, and counts to first order


class PaperUpdates:
    """The paper's `Updates`. With `plug_in`, a missing view is set to its conditional mean."""

    def __init__(self, fit: Fit, classifier: CoTraining, plug_in: bool) -> None:
        self._views = classifier.view_terms(fit.rows)
        self._rows, self._plug_in = self._views.rows, plug_in
        self._mode, self._class_root = class_weights(fit, fit.gaussian)
        root = fit.gaussian.root
        # The prior acts on each class's weights alike: (term, class or 1, axis).
        self._root = root.reshape(len(root), -1, len(self._mode)).T
        self._learned = fit.fitter.shared(Density).constrain(fit.gaussian.point[None])
        self._shared: dict[tuple[str, int, int], tuple[np.ndarray, float]] = {}

    def label(self, rows: np.ndarray, confusion: np.ndarray) -> Update:
        """The update for an answer: one Fisher term for each view that the row has (eq. 15)."""
        terms, evidence = self._views.terms[rows], self._rows.label_likelihood[rows]
        return Update.join(
            [self._fisher(terms * m, confusion, evidence) for m in self._views.membership]
        )

    def features(self, rows: np.ndarray, gaps: np.ndarray) -> Update:
        """The update for buying `gaps`. A part of a view counts as that share of the whole."""
        bought, view_of = self._rows.encoder.by_feature(gaps), self._rows.view_of
        return Update.join(
            [
                self._view(rows, view).scaled(bought[:, view_of == view].mean(1))
                for view in np.unique(view_of[bought.any(0)])
            ]
        )

    def _view(self, rows: np.ndarray, view: int) -> Update:
        """The expected update for one view, summed over the mixture's components.

        It has the agreement and graph terms, and for a labelled row the likelihood term.
        """
        gaps = self._rows.mixture.components.condition(self._rows.x[rows])
        responsibilities, means = gaps.responsibilities, gaps.means
        if self._plug_in:
            responsibilities, means = np.ones((len(rows), 1)), gaps.mean[:, None]
        member = self._views.membership[view]
        counts = self._rows.labelled[rows] * 1.0
        parts = []
        for k in range(responsibilities.shape[1]):
            whole = np.hstack([means[:, k], np.ones((len(rows), len(self._views.membership)))])
            terms = whole * member
            updates = [self._likelihood(terms, view, k).scaled(counts)]
            if "agreement" in self._learned:
                strength = self._learned["agreement"][0] * self._views.pair_weight
                updates.append(
                    self._agreement(rows, terms, view, k).scaled(np.full(len(rows), strength))
                )
            if self._graphs:
                variance = view_variances(self._rows.x, self._rows.view_of)[view]
                strength = self._learned["graph"][0] * variance / self._graphs[view].total
                updates.append(self._graph(terms, view, k).scaled(np.full(len(rows), strength)))
            parts.append(Update.join(updates).scaled(responsibilities[:, k]))
        return Update.join(parts)

    @cached_property
    def _graphs(self) -> list[DenseGraph]:
        return self._views.basis.graphs_of(self._rows.x) if "graph" in self._learned else []

    def _fisher(self, terms: np.ndarray, confusion: np.ndarray, evidence: np.ndarray) -> Update:
        """The Fisher information of an answer, at the mode, for rows with these `terms`."""
        belief = softmax(terms @ self._mode, axis=1) * evidence
        belief /= belief.sum(1, keepdims=True)
        jacobians = softmax_curvature(belief) @ np.tensordot(terms, self._class_root, 1)
        return label_update(jacobians, belief, confusion)

    def _likelihood(self, terms: np.ndarray, view: int, k: int) -> Update:
        """What a labelled row adds once it has the view: E p(1 − p) xxᵀ."""
        classes, count = self._rows.n_classes, len(terms)
        if self._plug_in or self._rows.per_class:  # the closed form is for two classes
            return self._fisher(terms, np.eye(classes), np.ones((count, classes)))
        weights = self._mode[:, 1] - self._mode[:, 0]
        mass, centres, spread = bell_moments(weights, terms, self._covariance(view, k))
        wide = self._shared_update("bell", view, k, lambda: spread, count)
        return Update.join([self._outer_products(centres[:, None]), wide]).scaled(mass)

    def _agreement(self, rows: np.ndarray, terms: np.ndarray, view: int, k: int) -> Update:
        """E ddᵀ, summed over the row's other views, with d the difference of their terms."""
        others = self._views.has_view(self._rows.x[rows])
        others[:, view] = False
        differences = terms[:, None] - self._views.terms[rows, None] * self._views.membership
        update = self._outer_products(differences * others[..., None])
        if self._plug_in:
            return update
        spread = self._shared_update(
            "spread", view, k, lambda: self._covariance(view, k), len(rows)
        )
        return Update.join([update, spread.scaled(others.sum(1))])

    def _graph(self, terms: np.ndarray, view: int, k: int) -> Update:
        """E Σⱼ K(x, xⱼ) (x − xⱼ)(x − xⱼ)ᵀ over the nodes xⱼ of the view's graph."""
        graph, at = self._graphs[view], np.flatnonzero(self._rows.view_of == view)
        if not self._plug_in:

            def matrix() -> np.ndarray:
                components, block = self._rows.mixture.components, np.ix_(at, at)
                full = np.zeros((terms.shape[1],) * 2)
                full[block] = expected_roughness(
                    graph, components.means[k, at], components.covariances[k][block]
                )
                return full

            return self._shared_update("graph", view, k, matrix, len(terms))
        kernel = np.exp(-squared_distances(terms[:, at], graph.points) / (2 * graph.width**2))
        here, there = (np.tensordot(x, self._root[at], 1) for x in (terms[:, at], graph.points))
        flat = (x.reshape(len(x), here[0].size) for x in (here, there))
        traces = kernel * squared_distances(*flat)
        nearest = np.argsort(-traces, axis=1)[:, :MAX_AXES]
        weights = np.sqrt(np.take_along_axis(kernel, nearest, 1))[..., None, None]
        factors = (weights * (here[:, None] - there[nearest])).reshape(
            len(terms), -1, here.shape[-1]
        )
        return Update(factors, traces.sum(1) - np.take_along_axis(traces, nearest, 1).sum(1))

    def _covariance(self, view: int, k: int) -> np.ndarray:
        """The view's covariance given component `k` and all other views: (term, term)."""
        at = np.flatnonzero(self._rows.view_of == view)
        full = np.zeros((len(self._mode),) * 2)
        precision = self._rows.mixture.components.precisions[k]
        full[np.ix_(at, at)] = np.linalg.inv(precision[np.ix_(at, at)])
        return full

    def _outer_products(self, vectors: np.ndarray) -> Update:
        """Σ vvᵀ over vectors (row, any, term)."""
        factors = np.tensordot(vectors, self._root, 1)
        return Update(factors.reshape(len(vectors), -1, factors.shape[-1]), np.zeros(len(vectors)))

    def _shared_update(
        self, name: str, view: int, k: int, matrix: Callable[[], np.ndarray], count: int
    ) -> Update:
        """The update `matrix()` for each of `count` rows. Its factors are cached by name.

        The leading axes are kept, and the others count by their trace.
        """
        if (name, view, k) not in self._shared:
            whitened = np.einsum(
                "tca,tcb->ab", self._root, np.tensordot(matrix(), self._root, 1), optimize=True
            )
            values, vectors = np.linalg.eigh(whitened)
            keep = min(MAX_AXES, self._views.membership[view].sum()) * self._root.shape[1]
            factor = (vectors[:, -keep:] * np.sqrt(values[-keep:].clip(0))).T
            self._shared[name, view, k] = factor, values[:-keep].sum()
        factor, rest = self._shared[name, view, k]
        return Update(np.broadcast_to(factor, (count, *factor.shape)), np.full(count, rest))
