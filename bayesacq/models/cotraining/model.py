"""Bayesian co-training (Krishnapuram and others): views that learn from each other."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesacq.arguments import Prior, check_priors, read_amount
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.table import Table
from bayesacq.models.cotraining.calibration import temperature
from bayesacq.models.cotraining.view_terms import ViewTerms
from bayesacq.models.declared import DeclaredModel, label_data, observe
from bayesacq.models.fit import Fit
from bayesacq.models.linear import LinearPredictor, logit_weights
from bayesacq.models.priors import (
    VAGUE_PRECISION,
    VIEW_INTERCEPT_SCALE,
    agreement_prior,
    graph_prior,
    view_ridge_prior,
)
from bayesacq.outcomes.classes import link_graph

RIDGE_DIMS = {"shared": None, "view": "view", "weight": "feature"}


@dataclass(frozen=True)
class CoTraining(DeclaredModel):
    """A logistic classifier for each view, tied together by rows that need no label.

    The weights have the prior N(0, A⁻¹), A = diag(ridge) + agreement · C + graph · Δ.

    Parameters
    ----------
    ridge, agreement, graph : callable or None
        The priors on the precision of a view's logit, of the difference between two views'
        logits, and of the difference between neighbours' logits. None turns the term off.
    ridge_per : {"shared", "view", "weight"}
    kernel_width : float, optional
        Of the graph, in encoded units. By default a third of the typical distance to the tenth
        neighbour, view by view.
    """

    ridge: Prior | None = view_ridge_prior
    agreement: Prior | None = agreement_prior
    graph: Prior | None = graph_prior
    ridge_per: str = "view"
    kernel_width: float | None = None

    def __post_init__(self) -> None:
        check_priors(self, "ridge", "agreement", "graph")
        if self.ridge_per not in RIDGE_DIMS:
            raise ValueError(f"`ridge_per` is one of {list(RIDGE_DIMS)}, not {self.ridge_per!r}.")
        if self.kernel_width is not None and not read_amount(self.kernel_width, "`kernel_width`"):
            raise ValueError("`kernel_width` must be above zero.")

    def check(self, table: Table) -> None:
        if len(table.views) < 2:
            raise ValueError("CoTraining needs two or more views. Use MarginalLogistic().")

    def view_terms(self, rows: EncodedTable) -> ViewTerms:
        return rows.derived(ViewTerms, self.kernel_width)

    def data(self, rows: EncodedTable, model: pm.Model | None = None) -> dict[str, np.ndarray]:
        views = self.view_terms(rows)
        x = rows.x[rows.training]
        mean, variance = views.moments(x)
        row, view = np.nonzero(views.has_view(x))  # each view of a labelled row is an observation
        if len(x) and not len(row):  # as in `EncodedTable.training`; its terms are all zero
            row = view = np.zeros(1, int)
        in_view = views.membership[:, : x.shape[1]]
        data = {
            "terms": mean[row] * views.membership[view],
            "term_variances": variance[row] * views.membership[view],
            # Scaled by its view's variance, a weight's precision becomes that of the view's logit.
            "ridge_scale": in_view * views.view_variances[:, None],
            **label_data(rows, rows.training[row]),
        }
        if self.agreement is not None:
            data["disagreement"] = views.disagreement
        if self.graph is not None:
            data["roughness"] = views.roughness
        return data

    def declare(self, rows: EncodedTable) -> pm.Model:
        data, many = self.data(rows), rows.per_class
        names = [*rows.coords["feature"], *(f"intercept of {view}" for view in rows.coords["view"])]
        with pm.Model(coords={**rows.coords, "term": names}) as model:
            terms = pm.Data("terms", data["terms"])
            term_variances = pm.Data("term_variances", data["term_variances"])
            scale = pm.Data("ridge_scale", data["ridge_scale"])  # (view, feature)

            ridge: Any = VAGUE_PRECISION
            if self.ridge is not None:
                ridge = self.ridge("ridge", dims=RIDGE_DIMS[self.ridge_per])
            by_view = self.ridge is not None and self.ridge_per == "view"
            diagonal = ridge @ scale if by_view else ridge * scale.sum(0)
            intercepts = pt.full((scale.shape[0],), VIEW_INTERCEPT_SCALE**-2.0)
            precision = pt.diag(pt.concatenate([diagonal, intercepts]))
            if self.agreement is not None:
                precision += self.agreement("agreement") * pm.Data(
                    "disagreement", data["disagreement"]
                )
            if self.graph is not None:
                precision += self.graph("graph") * pm.Data("roughness", data["roughness"])

            dims = ("class", "term") if many else "term"
            weights = pm.MvNormal("weights", pt.zeros(precision.shape[0]), tau=precision, dims=dims)
            if many:
                weights = logit_weights(weights.T)
            moments = terms @ weights, term_variances @ weights**2
            observe(link_graph(*moments, "logit", model.dim_lengths["class"], many), rows, data)
        return model

    def predictor(self, fit: Fit) -> LinearPredictor:
        """One classifier: the views' mean logit, sharpened, with missing views integrated out."""
        weights = np.moveaxis(fit.posterior.draws["weights"], -1, 1)  # (draw, term[, class])
        views, width = self.view_terms(fit.rows), fit.rows.x.shape[1]
        # A view that no label has reached, directly or by agreement, would only add noise.
        taught = views.has_view(
            fit.rows.x[fit.rows.training if self.agreement is None else slice(None)]
        ).any(0)
        share = taught / max(int(taught.sum()), 1) @ views.membership
        centre = weights.mean(0)
        pooled = weights + (temperature(fit, views) - 1) * centre
        pooled = np.einsum("st...,t->st...", pooled, share)
        predictor = LinearPredictor.from_draws(pooled[:, :width], pooled[:, width:].sum(1))
        if self.agreement is None:
            return predictor
        strength = views.pair_weight * fit.posterior.draws["agreement"]
        return replace(predictor, coupling=partial(_log_agreement, views, weights, strength))


def _log_agreement(
    views: ViewTerms, weights: np.ndarray, strength: np.ndarray, x: np.ndarray, draws: Any
) -> np.ndarray:
    """The factor that each row of `x` brings to the prior, as its log: (row, draw)."""
    chosen = np.moveaxis(weights[draws], 0, -1).astype("f4")  # (term[, class], draw)
    terms = views.moments(x)[0].astype("f4")
    total = squares = np.zeros((), "f4")
    for member in views.membership:
        logit = np.tensordot(terms[:, member], chosen[member], 1).reshape(
            len(x), -1, chosen.shape[-1]
        )
        total, squares = total + logit, squares + logit**2
    count = views.has_view(x).sum(1, dtype="f4")[:, None, None]
    return -0.5 * strength[draws].astype("f4") * (count * squares - total**2).sum(1)
