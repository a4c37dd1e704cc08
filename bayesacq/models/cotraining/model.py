"""Bayesian co-training: views that learn from each other.

The idea is that of Blum and Mitchell (1998). The prior with agreement and graph terms, "the
paper's", is that of Krishnapuram and others (2004), *On Semi-Supervised Classification*.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesacq.arguments import Prior, read_amount
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.labels import support_of
from bayesacq.data.table import Table
from bayesacq.features.bases.agreement import Agreement
from bayesacq.features.gaussian_mixture.mixture import MixtureFit
from bayesacq.inference.density import Density
from bayesacq.inference.distribution import keep_priors
from bayesacq.models.cotraining.density import (
    MATRICES,
    CoTrainingDensity,
    precision_terms,
    prior_precision,
)
from bayesacq.models.cotraining.pooling import PooledPredictor, Pooling, pooled_linear
from bayesacq.models.cotraining.view_terms import ViewTerms
from bayesacq.models.declared import DeclaredModel, label_data
from bayesacq.models.fit import Fit
from bayesacq.models.hyperparameters import LogParameters, Priors, declare_hyperparameters
from bayesacq.models.joint.declaration import Choices
from bayesacq.models.joint.tilt import tilt_of_linear
from bayesacq.models.linear import linear_data, linear_output, logit_weights
from bayesacq.models.model import changed, refuse_auxiliary
from bayesacq.models.priors import agreement_prior, graph_prior, shared_prior, view_ridge_prior
from bayesacq.outcomes.class_likelihood import ClassLikelihood

BASES = ("linear", "graph", None)
PRIOR_DATA = ("size", "ridge_groups", "intercept_precision", *MATRICES.values())
RIDGE_DIMS = {"shared": None, "view": "view", "weight": "feature"}
# Ten labels are too few to outweigh the other members, so clear agreement or clusters get a head
# start. For agreement that has nothing to do with the class, twice these odds cost accuracy.
CLEAR_STRUCTURE_ODDS = 8.0


@dataclass(frozen=True)
class CoTraining(DeclaredModel):
    """A logistic classifier for each view, tied together by rows that need no label.

    The weights have the prior N(0, A⁻¹ + S / shared), A = ridge · R + agreement · C + graph · Δ.
    A is the prior of Krishnapuram and others (2004), after Blum and Mitchell's (1998) co-training.
    S lies along the directions in which the views agree, and is as large as their canonical
    correlations warrant. It vanishes if they do not agree, or share more than the classes explain.

    Parameters
    ----------
    ridge, agreement, graph : callable or None
        The priors on the precision of a view's logit, of the difference between two views'
        logits, and of the difference between neighbours' logits. None turns the term off, and
        for `agreement` also S.
    ridge_per : {"shared", "view", "weight"}
    kernel_width : float, optional
        Of the graph, in encoded units. By default a third of the typical distance to the tenth
        neighbour, view by view. It is for the linear basis. Stating it, or `ridge_per="weight"`,
        makes that basis the default.
    basis : {"linear", "graph"}, optional
        What each view's logit is linear in: its features, as in the paper, or the smoothest
        functions on its graph of neighbours. By default the graph, if wide views show clusters,
        or if it foretells the other views better than the features' main axes do. Otherwise the
        features, under the prior of `MarginalLogistic`.
    shared : callable or None
        The prior on the precision of the part along S. At 1, that part has the size that
        independent views would give it. The linear basis, being the paper's, has no such part.

    Examples
    --------
    >>> fit = ba.Study(table, ba.CoTraining(basis="graph")).fit
    >>> fit.model.coords["term"][0]
    'blood: eigenvector 1'
    """

    ridge: Prior | None = view_ridge_prior
    agreement: Prior | None = agreement_prior
    graph: Prior | None = graph_prior
    ridge_per: str = "view"
    kernel_width: float | None = None
    basis: str | None = None
    shared: Prior | None = shared_prior

    def __post_init__(self) -> None:
        keep_priors(self, *self.prior_names)
        if self.ridge_per not in RIDGE_DIMS:
            raise ValueError(f"`ridge_per` is one of {list(RIDGE_DIMS)}, not {self.ridge_per!r}.")
        if self.kernel_width is not None and not read_amount(self.kernel_width, "`kernel_width`"):
            raise ValueError("`kernel_width` must be above zero.")
        if self.basis not in BASES:
            raise ValueError(f"`basis` is one of {list(BASES)}, not {self.basis!r}.")

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update({"basis": "linear", "shared": None} | stored)  # if a pickle omits them

    @property
    def prior_names(self) -> tuple[str, ...]:
        return "ridge", "agreement", "graph", "shared"

    @property
    def is_the_papers(self) -> bool:
        """Whether its basis is the linear one, on which each view is fitted apart."""
        implies_it = self.kernel_width is not None or self.ridge_per == "weight"
        return self.basis == "linear" or (self.basis is None and implies_it)

    @property
    def learns_directions(self) -> bool:
        """Whether its prior has the part along the views' canonical directions."""
        return None not in (self.agreement, self.shared) and not self.is_the_papers

    def check(self, table: Table) -> None:
        refuse_auxiliary(self, table)
        if support_of(table.outcome) != "classes":
            raise ValueError(
                "CoTraining takes classes. Use GaussianProcess() or MarginalLogistic()."
            )
        if len(table.views) < 2:
            raise ValueError("CoTraining needs two or more views. Use MarginalLogistic().")

    def unused_settings(self, table: Table) -> Iterator[str]:
        if self.kernel_width is not None and self.basis == "graph":
            yield 'CoTraining makes no use of `kernel_width`, which is for basis="linear".'
        elif self.kernel_width is not None and self.graph is None:
            yield "CoTraining makes no use of the value of `kernel_width`, since `graph` is None."
        if changed(self, "shared") and not self.learns_directions:
            cause = (
                "`agreement` is None" if self.agreement is None else "its basis is the linear one"
            )
            yield f"CoTraining makes no use of `shared`, since {cause}."
        if self.ridge is None and changed(self, "ridge_per"):
            yield "CoTraining has no ridge for `ridge_per` to divide, since `ridge` is None."

    def prior_odds(self, rows: EncodedTable) -> float:
        """`CLEAR_STRUCTURE_ODDS` if the views clearly agree, or the data chose graphs; else 1."""
        if not self.learns_directions:
            return 1.0
        views = self._label_free_terms(rows)
        chose_graphs = self.basis is None and not views.basis.terms_are_features
        return CLEAR_STRUCTURE_ODDS if chose_graphs or views.agreement.is_clear else 1.0

    def agreement_in(self, rows: EncodedTable) -> Agreement:
        """The held-out canonical correlations between the views' terms, on the reference table."""
        return self._label_free_terms(rows).agreement

    def view_terms(self, rows: EncodedTable) -> ViewTerms:
        """The rows as terms, with gaps under the rows' own mixture: for the likelihood."""
        return self._label_free_terms(rows).under(rows)

    def _label_free_terms(self, rows: EncodedTable) -> ViewTerms:
        """The rows as terms, with gaps under the mixture of the features alone: for the prior."""
        kind = "linear" if self.is_the_papers else self.basis
        return rows.derived(ViewTerms.of, kind, self.kernel_width, self.shared is not None)

    def observed_rows(self, rows: EncodedTable) -> np.ndarray:
        return self.view_terms(rows).training.positions

    def data(self, rows: EncodedTable, model: pm.Model | None = None) -> dict[str, np.ndarray]:
        views = self._label_free_terms(rows)
        positions, terms = views.under(rows).training
        return {**terms.data, **self._prior_data(views), **label_data(rows, positions)}

    def _prior_data(self, views: ViewTerms) -> dict[str, np.ndarray]:
        width = views.rows.x.shape[1]
        is_weight = np.arange(len(views.size)) < width
        groups = {"shared": is_weight[None], "view": views.membership}
        return {
            "size": views.size,
            "ridge_groups": 1.0 * groups.get(self.ridge_per, np.eye(width, len(is_weight))),
            "intercept_precision": np.diag(~is_weight / views.basis.intercept_scale**2),
            **{of: getattr(views, of) for name, of in MATRICES.items() if name in self._priors},
        }

    def declare(self, rows: EncodedTable) -> pm.Model:
        data, many, coords = self.data(rows), rows.per_class, self.view_terms(rows).rows.coords
        names = [*coords["feature"], *(f"intercept of {view}" for view in coords["view"])]
        with pm.Model(coords={**coords, "term": names}) as model:
            given = {name: pm.Data(name, data[name]) for name in PRIOR_DATA if name in data}
            hyper = declare_hyperparameters(self._priors)
            precision: Any = sum(precision_terms(hyper, given).values())
            spread = {"tau": precision}
            if "shared" in hyper:
                shared = given["shared_covariance"] / hyper["shared"]
                spread = {"cov": pt.linalg.inv(precision) + shared}
            dims = ("class", "term") if many else "term"
            weights = pm.MvNormal("weights", pt.zeros(precision.shape[0]), **spread, dims=dims)
            if many:
                weights = logit_weights(weights.T)
            rows.outcome.observe(linear_output(data, weights, 0), data)
        return model

    def closed_form(self, rows: EncodedTable) -> Callable[[EncodedTable], Density] | None:
        if type(self).declare is not CoTraining.declare:
            return None
        hyperparameters = LogParameters.recognised(self._priors, self.view_terms(rows).rows)
        return None if hyperparameters is None else partial(self._density, hyperparameters)

    def integrated(self, rows: EncodedTable) -> EncodedTable | None:
        views = self.view_terms(rows)
        return None if views.basis.views_apart else views.rows

    def integrates_closely(self, rows: EncodedTable) -> bool:
        # More terms than features lie on a thin surface, which no Gaussian resembles.
        views = np.unique(rows.view_of[rows.chosen])
        terms = np.bincount(self._label_free_terms(rows).rows.view_of)
        is_thin = (terms[views] > np.bincount(rows.view_of)[views]).any()
        return not (is_thin or rows.outcome.integrates_roughly) and super().integrates_closely(rows)

    def under(self, rows: EncodedTable, mixture: MixtureFit) -> EncodedTable:
        if self._label_free_terms(rows).basis.terms_are_features:
            return rows.under(mixture)
        return rows.under(rows.mixture, mixture.components)

    def tilt(self, fit: Fit) -> np.ndarray:
        views, draws = self.view_terms(fit.rows), self.derived_draws(fit) | fit.posterior.draws
        return tilt_of_linear(views.rows, pooled_linear(views, draws))

    def data_at(self, rows: EncodedTable, model: pm.Model, choices: Choices) -> dict[str, Any]:
        views = self.view_terms(rows)
        ones = pt.ones((*tuple(choices.shares.shape), len(views.membership)))
        return linear_data(choices.shares, pt.concatenate([choices.x, ones], -1) * views.share)

    def derived_draws(self, fit: Fit) -> dict[str, np.ndarray]:
        return self._pooling(fit).draws(fit.posterior.draws["weights"])

    def declare_derived(self, fit: Fit) -> None:
        self._pooling(fit).declare(fit.rows.x)

    def predictor(self, fit: Fit) -> PooledPredictor:
        draws = fit.posterior.draws
        draws = draws if "pooled_weights" in draws else draws | self.derived_draws(fit)
        pull = partial(self._shared_pull, fit.rows, draws)
        return PooledPredictor.of(self.view_terms(fit.rows), draws, pull)

    def _shared_pull(self, rows: EncodedTable, draws: dict[str, np.ndarray]) -> np.ndarray | None:
        """K⁻¹w / √shared (term, class, draw), for the prior covariance K at median precisions."""
        views = self._label_free_terms(rows)
        if not self.learns_directions or views.shared_part is None:
            return None
        hyper = {name: np.median(draws[name], 0) for name in self._priors}
        weights = draws["weights"].reshape(len(draws["weights"]), -1, len(views.size)).T
        precision = prior_precision(hyper, self._prior_data(views))
        return np.tensordot(precision, weights, 1) / np.sqrt(hyper["shared"])

    def _pooling(self, fit: Fit) -> Pooling:
        return Pooling.of(fit, self.view_terms(fit.rows), agree=self.agreement is not None)

    @property
    def _priors(self) -> Priors:
        dims = {"ridge": RIDGE_DIMS[self.ridge_per], "agreement": None, "graph": None}
        if self.learns_directions:
            dims["shared"] = None
        return {name: (p, dim) for name, dim in dims.items() if (p := getattr(self, name))}

    def _density(self, hyperparameters: LogParameters, rows: EncodedTable) -> Density:
        data, positions = self.data(rows), self._label_free_terms(rows).training.positions
        labels = ClassLikelihood(
            rows.label_likelihood[positions], data["responsibilities"], "logit"
        )
        declare, outputs = partial(self.declare, rows), rows.outcome.n_outputs
        return CoTrainingDensity(declare, hyperparameters, data, labels, outputs)
