"""A table in the terms of a basis, and the matrices of co-training's prior.

R, C and Δ are those of Krishnapuram and others (2004), but each is a mean over rows, scaled so that
one set of priors serves tables of any length and width. A row's `terms` are those of the basis,
then a one for each view's intercept.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.features.bases.agreement import Agreement
from bayesacq.features.bases.basis import ViewBasis, has_views
from bayesacq.features.bases.choice import agreement_on, features_agree_better, prefers_graphs
from bayesacq.features.bases.graph import GraphBasis
from bayesacq.features.bases.linear import AlignedBasis, LinearBasis
from bayesacq.features.gaussian_mixture.components import Conditional
from bayesacq.features.gaussian_mixture.mixture import MixtureFit
from bayesacq.models.cotraining.shared_part import SharedPart


class Observations(NamedTuple):
    positions: np.ndarray  # (observation,): its row
    terms: Conditional


@dataclass(frozen=True, eq=False)
class ViewTerms:
    rows: EncodedTable  # with the basis's terms in the place of features
    basis: ViewBasis
    features: MixtureFit  # of the table's own features

    @classmethod
    def of(
        cls, rows: EncodedTable, kind: str | None, kernel_width: float | None, by_agreement: bool
    ) -> Self:
        """The rows on the basis that `kind` names, or that the reference table chooses for None.

        With `by_agreement`, features that agree as well as the graphs do keep their own basis.
        """
        rows = rows.under(rows.mixture.of_features)
        features, views = rows.mixture, tuple(rows.coords["view"])
        if kind == "graph" or (
            kind is None
            and features.derived(prefers_graphs, views)
            and not (by_agreement and features_agree_better(features, views, rows.n_classes))
        ):
            return cls.on(rows, features.derived(GraphBasis, views))
        linear = LinearBasis if kind == "linear" else AlignedBasis
        return cls.on(rows, linear(features, tuple(rows.coords["feature"]), kernel_width))

    @classmethod
    def on(cls, rows: EncodedTable, basis: ViewBasis) -> Self:
        terms, mixture = basis.expand(rows.x).values, basis.mixture(rows.mixture)
        coords = rows.coords | {
            "feature": basis.names,
            "view": basis.view_names(rows.coords["view"]),
        }
        return cls(replace(rows, x=terms, mixture=mixture, coords=coords), basis, rows.mixture)

    def under(self, rows: EncodedTable) -> Self:
        """These terms with gaps under the rows' mixture, if that was fitted with the labels."""
        if self.basis.terms_are_features:
            mixture = rows.mixture
        elif rows.term_components is not None:
            mixture = self.rows.mixture.at(rows.term_components)
        else:
            return self
        return (
            self if mixture is self.rows.mixture else replace(self, rows=self.rows.under(mixture))
        )

    @cached_property
    def membership(self) -> np.ndarray:
        """Whether each term, or intercept, belongs to each view: (view, term)."""
        views = np.arange(self.rows.view_of.max() + 1)
        return views[:, None] == np.append(self.rows.view_of, views)

    @cached_property
    def share(self) -> np.ndarray:
        """Each term's factor in the mean of the views' logits."""
        return self.basis.shares @ self.membership

    def has_view(self, x: np.ndarray) -> np.ndarray:
        """Whether each row has a cell of each view: (row, view)."""
        return has_views(x, self.rows.view_of)

    def moments(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each row's terms; zero in the views that it lacks."""
        has = self.has_view(x)
        mean, variance = np.nan_to_num(x), np.zeros(x.shape)
        in_use = has[:, self.rows.view_of]
        if len(partial := np.flatnonzero((np.isnan(x) & in_use).any(1))):
            components = self.rows.mixture.of_features.components
            mean[partial], variance[partial] = components.moments(x[partial])
        return np.hstack([mean * in_use, has]), np.hstack([variance * in_use, 0 * has])

    def observations(self, positions: np.ndarray) -> Observations:
        """The terms to which these rows' labels are fitted.

        If views are fitted apart, a row is one observation for each view that it has. Otherwise it
        is a single one, of the views' mean logit.
        """
        x = self.rows.x[positions]
        if not self.basis.views_apart:
            gaps = self.rows.gaps(x)
            ones = 0, len(self.membership)
            means = np.pad(gaps.means, ((0, 0), (0, 0), ones), constant_values=1) * self.share
            roots = np.pad(gaps.roots, ((0, 0), (0, 0), (0, 0), ones)) * self.share
            return Observations(positions, replace(gaps, means=means, roots=roots))
        row, view = np.nonzero(self.has_view(x))
        if len(x) and not len(row):  # as in `EncodedTable.training`; its terms are all zero
            row = view = np.zeros(1, int)
        moments = (moment[row] * self.membership[view] for moment in self.moments(x))
        return Observations(positions[row], Conditional.independent(*moments))

    @cached_property
    def training(self) -> Observations:
        return self.observations(self.rows.training)

    @cached_property
    def terms(self) -> np.ndarray:
        return self.moments(self.rows.x)[0]

    @cached_property
    def pair_weight(self) -> float:
        """The weight in C of one pair of views in one row, the same however many are known."""
        views = len(self.membership)
        scale = self.basis.agreement_scale(self.rows.x)
        return 2 * scale / (len(self.rows.x) * views * (views - 1))

    @cached_property
    def disagreement(self) -> np.ndarray:
        """C, with wᵀCw the mean squared difference of two views' logits, scaled."""
        terms, same_view = self.terms, self.membership.T @ self.membership
        count = self.has_view(self.rows.x).sum(1)
        return self.pair_weight * (same_view * (terms.T * count @ terms) - terms.T @ terms)

    @property
    def agreement(self) -> Agreement:
        """The views' held-out canonical correlations, on the reference table."""
        count = self.features.view_of.max() + 1
        graphs = None if self.basis.terms_are_features else tuple(self.rows.coords["view"][:count])
        return self.features.derived(agreement_on, graphs, self.rows.n_classes)

    @cached_property
    def shared_part(self) -> SharedPart | None:
        """The part S of the prior. Its directions come from these rows, so new views move them."""
        return SharedPart.of(self.agreement, self.rows, self.features.view_of.max() + 1, self.share)

    @property
    def shared_covariance(self) -> np.ndarray:
        """S, the covariance of the weights' part along the directions in which views agree."""
        return self.shared_part.covariance if self.shared_part else np.zeros(self.size.shape)

    @cached_property
    def size(self) -> np.ndarray:
        """R, with wᵀRw what the ridge penalises."""
        return np.pad(self.basis.size(self.rows.x), (0, len(self.membership)))

    @cached_property
    def roughness(self) -> np.ndarray:
        """Δ, with wᵀΔw the mean squared difference of neighbours' logits, scaled."""
        return np.pad(self.basis.roughness(self.rows.x), (0, len(self.membership)))
