"""A Gaussian process over all views, for boundaries that bend."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesacq.arguments import Prior, check_count
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data import limits
from bayesacq.data.labels import support_of
from bayesacq.data.table import Table
from bayesacq.features.bases.kernel import (
    CONSTANT,
    expected_kernel,
    inducing_kernel,
    inducing_points,
)
from bayesacq.features.gaussian_mixture.em import feature_variances
from bayesacq.features.gaussian_mixture.mixture import MAX_ROWS, MixtureFit
from bayesacq.inference.density import Density
from bayesacq.inference.distribution import keep_priors
from bayesacq.models.declared import (
    DeclaredModel,
    check_label_scale,
    closed_form_likelihood,
    label_data,
)
from bayesacq.models.fit import Fit
from bayesacq.models.gaussian_process.cells import training_cells
from bayesacq.models.gaussian_process.density import ProcessDensity, length_scales, summed_variance
from bayesacq.models.gaussian_process.predictor import ProcessPredictor
from bayesacq.models.hyperparameters import LogParameters, Priors, declare_hyperparameters
from bayesacq.models.joint.declaration import Choices
from bayesacq.models.linear import logit_weights
from bayesacq.models.priors import amplitude_prior, length_scale_prior, relevance_prior
from bayesacq.outcomes.outcome import LinearOutput


@dataclass(frozen=True)
class GaussianProcess(DeclaredModel):
    """A sparse Gaussian process with a squared exponential kernel, for any outcome.

    A feature has the length scale `length_scale` · √(total variance / its `relevance`), in encoded
    units. The kernel is averaged over what the gaps may hold. The cost is linear in rows.

    Parameters
    ----------
    amplitude : callable
        The prior on the process's deviation: in logits, or for a number in 0.45 of its deviation.
    length_scale : callable
        At 1, two typical rows have a correlation of 1/e.
    relevance : callable or None
        The prior on each feature's weight in the distance. None gives all the same weight.
    inducing : int
        How many points carry the process. More follow a finer boundary, at a quadratic cost.
        There are never more than the table has distinct rows.

    Examples
    --------
    >>> curved = ba.Study(table, ba.GaussianProcess())
    >>> sorted(curved.fit.posterior.draws)
    ['amplitude', 'length_scale', 'relevance', 'values']
    """

    amplitude: Prior = amplitude_prior
    length_scale: Prior = length_scale_prior
    relevance: Prior | None = relevance_prior
    inducing: int = 64

    def __post_init__(self) -> None:
        keep_priors(self, *self.prior_names)
        if self.amplitude is None or self.length_scale is None:
            raise ValueError("`amplitude` and `length_scale` need priors; a narrow one fixes each.")
        check_count("inducing", self.inducing, 2)

    @property
    def prior_names(self) -> tuple[str, ...]:
        return "amplitude", "length_scale", "relevance"

    def check(self, table: Table) -> None:
        check_label_scale(table)
        outputs = len(table.classes) - 1 if support_of(table.outcome) == "classes" else 1
        weights = outputs * min(self.inducing, len(table.ids), MAX_ROWS)
        limits.refuse_above(
            limits.WEIGHTS, weights, "weights to fit", "Use fewer `inducing` points."
        )

    def data(self, rows: EncodedTable, model: pm.Model | None = None) -> dict[str, np.ndarray]:
        shares, means, variances = training_cells(rows)
        return {
            "responsibilities": shares,
            "cell_means": means,
            "cell_variances": variances,
            "inducing": self._inducing(rows),
            "spread": rows.mixture.derived(_spread, rows.n_predictors),
            **label_data(rows, rows.training),
        }

    def declare(self, rows: EncodedTable) -> pm.Model:
        data, outputs = self.data(rows), rows.outcome.n_outputs
        points = range(1, len(data["inducing"]) + 1)
        with pm.Model(coords={**rows.coords, "inducing_point": points}) as model:
            names = "responsibilities", "cell_means", "cell_variances", "inducing", "spread"
            shares, means, variances, inducing, spread = (pm.Data(n, data[n]) for n in names)
            hyper = declare_hyperparameters(self._priors)
            amplitude, scales = hyper["amplitude"], length_scales(hyper, spread)
            factor = pt.linalg.cholesky(inducing_kernel(inducing, scales, pt))
            values = pm.MvNormal(
                "values",
                pt.zeros(inducing.shape[0]),
                chol=amplitude * factor,
                dims=("class", "inducing_point") if rows.per_class else "inducing_point",
            )

            whitening = pt.linalg.solve_triangular(factor, pt.eye(inducing.shape[0]), lower=True)
            mean, variance = (v.reshape((-1, v.shape[-1])) for v in (means, variances))
            terms = expected_kernel(mean, variance, inducing, scales, pt) @ whitening.T
            shape = tuple(means.shape)[:-1]  # (row, component, point)
            unexplained = amplitude**2 * (1 + CONSTANT - (terms**2).sum(1)).reshape(shape).mean(2)
            if rows.per_class:
                values, shape = logit_weights(values.T), (*shape, outputs)
                unexplained = unexplained[..., None] * summed_variance(outputs) / outputs
            process: Any = ((terms @ whitening) @ values).reshape(shape)
            eta = LinearOutput(process.mean(2), process.var(2) + unexplained, shares)
            rows.outcome.observe(eta, data)
        return model

    def closed_form(self, rows: EncodedTable) -> Callable[[EncodedTable], Density] | None:
        if type(self).declare is not GaussianProcess.declare:
            return None
        hyperparameters = LogParameters.recognised(self._priors, rows)
        return None if hyperparameters is None else partial(self._density, hyperparameters)

    def data_at(self, rows: EncodedTable, model: pm.Model, choices: Choices) -> dict[str, Any]:
        x = choices.x[:, :, None, : rows.n_predictors]
        return {"responsibilities": choices.shares, "cell_means": x, "cell_variances": 0 * x}

    def predictor(self, fit: Fit) -> ProcessPredictor:
        draws, rows = fit.posterior.draws, fit.rows
        hyper = {name: draws[name].reshape(fit.n_draws, -1) for name in self._priors}
        scales = length_scales(hyper, rows.mixture.derived(_spread, rows.n_predictors))
        return ProcessPredictor.from_draws(rows, self._inducing(rows), scales, draws)

    @property
    def _priors(self) -> Priors:
        shared = {"amplitude": (self.amplitude, None), "length_scale": (self.length_scale, None)}
        return {**shared, "relevance": (self.relevance, "feature")} if self.relevance else shared

    def _inducing(self, rows: EncodedTable) -> np.ndarray:
        return rows.mixture.derived(inducing_points, self.inducing, rows.n_predictors)

    def _density(self, hyperparameters: LogParameters, rows: EncodedTable) -> Density:
        data = self.data(rows)
        labels = closed_form_likelihood(rows, data["responsibilities"])
        declare, outputs = partial(self.declare, rows), rows.outcome.n_outputs
        return ProcessDensity(declare, hyperparameters, data, labels, outputs)


def _spread(features: MixtureFit, width: int) -> np.ndarray:
    """The root of the first `width` features' total variance, once for each."""
    return np.full(width, np.sqrt(feature_variances(features.x)[:width].sum()))
