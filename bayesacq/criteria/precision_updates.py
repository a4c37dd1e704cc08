"""What a purchase adds to the posterior precision, with the mode and hyperparameters held still.

An update is FFᵀ for a thin F. It is whitened by the posterior, so that the gain is
½ log|I + FᵀF|: the determinant lemma, on a matrix as small as F is thin.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bayesacq.criteria.view_moments import bell_moments, expected_roughness
from bayesacq.features.bases.basis import squared_distances
from bayesacq.features.bases.linear import DenseGraph, view_variances
from bayesacq.inference.density import Density
from bayesacq.models.cotraining.calibration import class_weights, softmax_curvature
from bayesacq.models.cotraining.model import CoTraining
from bayesacq.models.fit import Fit
from bayesacq.outcomes.classes import SOFTENING

MAX_AXES = 24  # of a wide matrix; each of the rest is small, and counts to first order


@dataclass(frozen=True, eq=False)
class Update:
    factors: np.ndarray  # (row, column of F, whitened axis)
    rest: np.ndarray  # (row,): the trace of what the factors leave out

    @classmethod
    def join(cls, updates: list["Update"]) -> "Update":
        factors = np.concatenate([update.factors for update in updates], axis=1)
        return cls(factors, np.sum([update.rest for update in updates], axis=0))

    def scaled(self, weights: np.ndarray) -> "Update":
        return Update(self.factors * np.sqrt(weights)[:, None, None], self.rest * weights)

    def pooled(self) -> "Update":
        """All rows' updates as one."""
        return Update(self.factors.reshape(1, -1, self.factors.shape[2]), self.rest.sum()[None])

    def gain(self) -> np.ndarray:
        thin = self.factors if self.factors.shape[1] <= self.factors.shape[2] else self.factors.mT
        return 0.5 * (np.linalg.slogdet(np.eye(thin.shape[1]) + thin @ thin.mT)[1] + self.rest)


def label_update(jacobians: np.ndarray, p: np.ndarray, confusion: np.ndarray) -> Update:
    """The Fisher information of an answer, given ∂p/∂(whitened weights) as (row, class, axis).

    For a true label and two classes this is p(1 − p) xxᵀ.
    """
    factors = confusion.T @ jacobians / np.sqrt(p @ confusion).clip(1e-9)[..., None]
    return Update(factors, np.zeros(len(p)))


def marginal_label_update(fit: Fit, rows: np.ndarray, confusion: np.ndarray) -> Update:
    """For a classifier with one prediction a row, differentiated along the posterior's axes."""
    gaussian, step = fit.gaussian, 0.05
    density = fit.fitter.shared(Density)
    offsets = np.pad(step * gaussian.root, ((0, 0), (density.hyper_count, 0)))
    points = gaussian.point + np.vstack([0 * offsets[:1], offsets, -offsets])
    p = fit.with_draws(density.constrain(points)).beliefs(rows).astype(float)
    above, below = np.split(p[..., 1:], 2, axis=-1)
    return label_update((above - below) / (2 * step), p[..., 0], confusion)


class CoTrainingUpdates:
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
        """One term for the mean logit, or for each view that the row has (eq. 15)."""
        terms, evidence = self._views.terms[rows], self._rows.label_likelihood[rows]
        if not self._views.basis.views_apart:
            return self._fisher(self._views.observations(rows).terms.mean, confusion, evidence)
        return Update.join(
            [self._fisher(terms * m, confusion, evidence) for m in self._views.membership]
        )

    def view(self, rows: np.ndarray, view: int) -> Update:
        """The expected terms of agreement and graph, and of the likelihood if labelled."""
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
            updates = [self._likelihood(whole, view, k).scaled(counts)]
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
        belief = softmax(terms @ self._mode, axis=1) * evidence
        belief /= belief.sum(1, keepdims=True)
        jacobians = softmax_curvature(belief) @ np.tensordot(terms, self._class_root, 1)
        return label_update(jacobians, belief, confusion)

    def _likelihood(self, whole: np.ndarray, view: int, k: int) -> Update:
        """What a labelled row adds once it has the view: E p(1 − p) xxᵀ.

        Where the mean logit is fitted, the row counts already, softened by the gap. Only the rest
        of its weight is `new`.
        """
        views, classes, count = self._views, self._rows.n_classes, len(whole)
        factor = views.membership[view] if views.basis.views_apart else views.share
        terms, covariance = whole * factor, factor[:, None] * self._covariance(view, k) * factor
        new = 1.0
        if not views.basis.views_apart:
            of_log_odds = 2 * np.trace(self._mode.T @ covariance @ self._mode) / (classes - 1)
            new -= (1 + SOFTENING["logit"] * of_log_odds) ** -0.5
        if self._plug_in or self._rows.per_class:  # the closed form is for two classes
            update = self._fisher(terms, np.eye(classes), np.ones((count, classes)))
            return update.scaled(np.full(count, new))
        mass, centres, spread = bell_moments(self._mode[:, 1] - self._mode[:, 0], terms, covariance)
        wide = self._wide("bell", view, k, lambda: spread, count)
        return Update.join([self._outer(new**0.5 * centres[:, None]), wide]).scaled(mass)

    def _agreement(self, rows: np.ndarray, terms: np.ndarray, view: int, k: int) -> Update:
        others = self._views.has_view(self._rows.x[rows])
        others[:, view] = False
        differences = terms[:, None] - self._views.terms[rows, None] * self._views.membership
        update = self._outer(differences * others[..., None])
        if self._plug_in:
            return update
        spread = self._wide("spread", view, k, lambda: self._covariance(view, k), len(rows))
        return Update.join([update, spread.scaled(others.sum(1))])

    def _graph(self, terms: np.ndarray, view: int, k: int) -> Update:
        graph, at = self._graphs[view], np.flatnonzero(self._rows.view_of == view)
        if not self._plug_in:

            def matrix() -> np.ndarray:
                components, block = self._rows.mixture.components, np.ix_(at, at)
                full = np.zeros((terms.shape[1],) * 2)
                full[block] = expected_roughness(
                    graph, components.means[k, at], components.covariances[k][block]
                )
                return full

            return self._wide("graph", view, k, matrix, len(terms))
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
        """The view's, given the component and all other views, among the terms."""
        at = np.flatnonzero(self._rows.view_of == view)
        full = np.zeros((len(self._mode),) * 2)
        precision = self._rows.mixture.components.precisions[k]
        full[np.ix_(at, at)] = np.linalg.inv(precision[np.ix_(at, at)])
        return full

    def _outer(self, vectors: np.ndarray) -> Update:
        """Σ vvᵀ over vectors (row, any, term)."""
        factors = np.tensordot(vectors, self._root, 1)
        return Update(factors.reshape(len(vectors), -1, factors.shape[-1]), np.zeros(len(vectors)))

    def _wide(
        self, name: str, view: int, k: int, matrix: Callable[[], np.ndarray], count: int
    ) -> Update:
        """A matrix that all rows share, factorised once."""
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
