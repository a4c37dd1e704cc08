"""Logistic regression with gaps integrated out (Williams, Liao and Carin)."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pymc as pm

from bayesacq.arguments import Prior, check_named_prior, check_type, require
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.labels import support_of
from bayesacq.data.table import Table
from bayesacq.features.gaussian_mixture.sampling import NODES, as_components, points_for
from bayesacq.inference.density import Density
from bayesacq.inference.distribution import keep_priors, own_copy
from bayesacq.models.aligned_normal import aligned_normal
from bayesacq.models.column_priors import ColumnPriors
from bayesacq.models.declared import (
    DeclaredModel,
    check_label_scale,
    closed_form_likelihood,
    label_data,
)
from bayesacq.models.fit import Fit
from bayesacq.models.joint.declaration import Choices
from bayesacq.models.joint.tilt import tilt_of_linear
from bayesacq.models.linear import LinearPredictor, linear_data, linear_output, logit_weights
from bayesacq.models.linear_density import LinearDensity, LinearPriors, linear_priors
from bayesacq.models.linear_likelihood import LinearLikelihood
from bayesacq.models.model import Model, changed
from bayesacq.models.priors import (
    VAGUE_PRECISION,
    alignment_prior,
    intercept_prior,
    ridge_prior,
)
from bayesacq.outcomes.classes import SOFTENING

LABEL_INFORMATION = 0.1  # a typical p (1 − p)
MAX_CURVATURES = 30_000_000  # second derivatives in all rows' points; a Hessian holds a few copies


@dataclass(frozen=True)
class MarginalLogistic(DeclaredModel):
    """One linear model over all views, for any outcome, averaged over what the gaps may hold.

    Parameters
    ----------
    ridge : callable or None
        The prior on the precision of the whole logit, so that it means the same however many
        features there are. None leaves the weights almost free.
    alignment : callable or None
        The prior on the power of the features' covariance that is the weights' covariance.
        None gives the plain ridge, which is too unsure when features are redundant.
    weights : callable, optional
        A prior on the weights of the encoded features, in place of the two above. Beside `priors`,
        it is for the other columns.
    intercept : callable
    link : {"logit", "probit"}
    priors : mapping, optional
        Column to the prior on its effect: on the log odds of the last class, on a continuous
        label, or on the log of a positive one or a count. It is for each unit of the column, or
        of its logarithm under that transform. Such a column enters linearly. For two categories
        it is the effect of the second, and for more, of each. The intercept is at the features'
        means.

    Examples
    --------
    The odds double about every ten years of age:

    >>> model = ba.MarginalLogistic(priors={"age": lambda name: pm.Normal(name, 0.069, 0.02)})
    """

    ridge: Prior | None = ridge_prior
    alignment: Prior | None = alignment_prior
    weights: Prior | None = None
    intercept: Prior = intercept_prior
    link: str = "logit"
    priors: Mapping[Any, Prior] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        keep_priors(self, *self.prior_names)
        if self.intercept is None:
            raise ValueError("`intercept` needs a prior; a narrow one holds it at zero.")
        if self.link not in SOFTENING:
            raise ValueError(f"`link` is one of {list(SOFTENING)}, not {self.link!r}.")
        check_type("priors", self.priors, Mapping, "a mapping from column to prior")
        for name, prior in (self.priors or {}).items():
            check_named_prior(name, prior)
        if self.priors is not None:
            vars(self)["priors"] = {name: own_copy(prior) for name, prior in self.priors.items()}

    @property
    def linear_columns(self) -> frozenset[Any]:
        return frozenset(self.priors or ())

    @property
    def prior_names(self) -> tuple[str, ...]:
        return "ridge", "alignment", "weights", "intercept"

    @property
    def takes_column_priors(self) -> bool:
        return True

    def with_priors(self, named: Mapping[str, Prior], by_column: Mapping[Any, Prior]) -> Model:
        merged = {c: p for c, p in {**(self.priors or {}), **by_column}.items() if p is not None}
        return Model.with_priors(replace(self, priors=merged or None), named, {})

    def data(self, rows: EncodedTable, model: pm.Model | None = None) -> dict[str, np.ndarray]:
        (spectrum, axes), by_column = rows.mixture.principal_axes, {}
        shared = np.arange(rows.n_predictors)  # the features under the joint prior
        if self.priors:
            columns = ColumnPriors(self.priors, rows)
            by_column["per_effect"], shared = columns.per_effect, columns.others
        if len(shared) < len(axes):
            spectrum, axes = np.linalg.eigh(axes[shared] * spectrum @ axes[shared].T)
        gaps = rows.training_gaps
        gaps = as_components(gaps, rows.training) if _uses_quadrature(rows) else gaps
        return {
            **gaps.first(rows.n_predictors).data,
            "n_labels": np.array(float(len(rows.training))),
            "spectrum": spectrum,
            "axes": axes,
            **by_column,
            **label_data(rows, rows.training),
        }

    def check(self, table: Table) -> None:
        check_label_scale(table)
        for name in self.priors or ():
            require(name, table.features, "In `priors`,", "a feature")
            if name in table.auxiliary:
                raise ValueError(f"In `priors`, {name!r} is auxiliary, so it has no effect.")
        is_binary = len(table.classes) == 2 and support_of(table.outcome) == "classes"
        if self.link == "probit" and not is_binary:
            raise ValueError('The probit link takes two classes. Use link="logit".')

    def unused_settings(self, table: Table) -> Iterator[str]:
        if self.linear_columns.union(table.auxiliary).issuperset(table.features):
            unused = changed(self, "ridge", "alignment", "weights")
            cause = "`priors` names every column"
        else:
            unused = changed(self, "ridge", "alignment") if self.weights else []
            cause = "`weights` is the whole prior on the weights"
        if unused:
            yield f"MarginalLogistic makes no use of {' or '.join(unused)}, since {cause}."

    def declare(self, rows: EncodedTable) -> pm.Model:
        data, many = self.data(rows), rows.per_class
        per_class = ("class",) if many else ()
        with pm.Model(coords=rows.coords) as model:
            joint_prior = partial(self._joint_prior, data)
            if self.priors:
                weights = ColumnPriors(self.priors, rows).declare(joint_prior)
            else:
                weights = joint_prior("weights", (*per_class, "feature"))
            intercept = self.intercept("intercept", dims=per_class or None)
            if many:
                weights, intercept = logit_weights(weights.T), logit_weights(intercept)

            rows.outcome.observe(linear_output(data, weights, intercept, self.link), data)
        return model

    def _joint_prior(self, data: dict[str, np.ndarray], name: str, dims: tuple[str, ...]) -> Any:
        if self.weights is not None:
            return self.weights(name, dims=dims)
        spectrum, axes, labels = (pm.Data(n, data[n]) for n in ("spectrum", "axes", "n_labels"))
        ridge = VAGUE_PRECISION if self.ridge is None else self.ridge("ridge")
        alignment = 0 if self.alignment is None else self.alignment("alignment")
        information = LABEL_INFORMATION * labels
        return aligned_normal(name, ridge, alignment, spectrum, axes, dims, information)

    def derived_draws(self, fit: Fit) -> dict[str, np.ndarray]:
        if not self.priors:
            return {}
        return {"weights": ColumnPriors(self.priors, fit.rows).weights(fit.posterior.draws)}

    def closed_form(self, rows: EncodedTable) -> Callable[[EncodedTable], Density] | None:
        if self.weights or self.priors or type(self).declare is not MarginalLogistic.declare:
            return None
        priors = linear_priors(self.ridge, self.alignment, self.intercept, rows)
        return None if priors is None else partial(self._density, priors)

    def _density(self, priors: LinearPriors, rows: EncodedTable) -> Density:
        data = self.data(rows)
        labels = closed_form_likelihood(rows, data["responsibilities"], self.link)
        return LinearDensity(
            partial(self.declare, rows),
            LinearLikelihood(data, labels),
            priors,
            data["spectrum"],
            data["axes"],
            rows.outcome.n_outputs,
        )

    def data_at(self, rows: EncodedTable, model: pm.Model, choices: Choices) -> dict[str, Any]:
        return linear_data(choices.shares, choices.x[..., : rows.n_predictors])

    def tilt(self, fit: Fit) -> np.ndarray:
        is_linear = type(self).predictor is MarginalLogistic.predictor
        if is_linear and fit.rows.outcome.closed_form() and not _uses_quadrature(fit.rows):
            return tilt_of_linear(fit.rows, self.predictor(fit))
        return super().tilt(fit)

    def integrates_closely(self, rows: EncodedTable) -> bool:
        lacks_quadrature = rows.outcome.integrates_roughly and not _uses_quadrature(rows)
        return not lacks_quadrature and super().integrates_closely(rows)

    def predictor(self, fit: Fit) -> LinearPredictor:
        draws = fit.posterior.draws | self.derived_draws(fit)
        weights = np.moveaxis(draws["weights"], -1, 1)
        auxiliary = fit.rows.x.shape[1] - weights.shape[1]
        of_auxiliary = np.zeros((len(weights), auxiliary, *weights.shape[2:]))
        weights = np.concatenate([weights, of_auxiliary], 1)
        return LinearPredictor.from_draws(weights, draws["intercept"], self.link, draws)


def _uses_quadrature(rows: EncodedTable) -> bool:
    """Whether gaps that labels chose are summed over at points: if needed, and affordable."""
    if not (rows.outcome.integrates_roughly and rows.mixture.settings.joint and rows.chosen.any()):
        return False
    components = rows.mixture.structure.components * prod(map(len, rows.summed_levels))
    parts = components * max(points_for(components), NODES) * rows.outcome.n_outputs
    return len(rows.training) * parts**2 <= MAX_CURVATURES
