"""The model in which the features say nothing of the label."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pymc as pm

from bayesacq.arguments import Prior
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.table import Table
from bayesacq.inference.density import ClosedFormDensity, Density
from bayesacq.models.declared import (
    DeclaredModel,
    check_label_scale,
    closed_form_likelihood,
    label_data,
)
from bayesacq.models.fit import Fit
from bayesacq.models.linear import LinearPredictor, logit_weights
from bayesacq.models.linear_density import LinearPriors, centred, linear_priors
from bayesacq.models.marginal_logistic import MarginalLogistic
from bayesacq.models.priors import intercept_prior
from bayesacq.outcomes.outcome import LinearOutput


@dataclass(frozen=True)
class NoSignal(DeclaredModel):
    """Every row's label has the same distribution, which the labels teach.

    In an `Average`, its weight is the probability that the features are of no use.

    Parameters
    ----------
    intercept : callable
        As for `MarginalLogistic`.

    Examples
    --------
    >>> both = ba.Study(table, ba.Average(ba.MarginalLogistic(), ba.NoSignal()))
    >>> bool(both.fit.model_weights["NoSignal"] < 0.5)
    True
    """

    intercept: Prior = intercept_prior

    reads_features: ClassVar[bool] = False

    def __post_init__(self) -> None:
        vars(self)["intercept"] = MarginalLogistic(intercept=self.intercept).intercept  # checked

    @property
    def prior_names(self) -> tuple[str, ...]:
        return ("intercept",)

    def check(self, table: Table) -> None:
        check_label_scale(table)

    def data(self, rows: EncodedTable, model: pm.Model | None = None) -> dict[str, np.ndarray]:
        # The zeros are data, since PyTensor would turn constant ones into a broadcast that it
        # cannot differentiate for a batch of draws.
        shape = len(rows.training), 1  # (row, component)
        gaps = {"responsibilities": np.ones(shape), "variances": np.zeros(shape)}
        return gaps | label_data(rows, rows.training)

    def declare(self, rows: EncodedTable) -> pm.Model:
        data = self.data(rows)
        with pm.Model(coords=rows.coords) as model:
            shares, variance = (pm.Data(n, data[n]) for n in ("responsibilities", "variances"))
            if rows.per_class:
                mean = shares[..., None] * logit_weights(self.intercept("intercept", dims="class"))
                variance = variance[..., None]
            else:
                mean = shares * self.intercept("intercept", dims=None)
            rows.outcome.observe(LinearOutput(mean, variance, shares), data)
        return model

    def closed_form(self, rows: EncodedTable) -> Callable[[EncodedTable], Density] | None:
        if type(self).declare is not NoSignal.declare:
            return None
        priors = linear_priors(None, None, self.intercept, rows)
        return None if priors is None else partial(_InterceptDensity, self, priors)

    def integrated(self, rows: EncodedTable) -> None:
        return None

    def predictor(self, fit: Fit) -> "_InterceptPredictor":
        draws = fit.posterior.draws
        zero = np.zeros_like(draws["intercept"])[:, None]
        return _InterceptPredictor(
            LinearPredictor.from_draws(zero, draws["intercept"], posterior_draws=draws)
        )


class _InterceptDensity(ClosedFormDensity):
    """A point is the logs of the outcome's own parameters, then the intercepts."""

    held = False

    def __init__(self, model: NoSignal, priors: LinearPriors, rows: EncodedTable) -> None:
        super().__init__(partial(model.declare, rows))
        self._priors, self._count, self.hyper_count = priors, len(rows.training), len(priors.own)
        self._labels = closed_form_likelihood(rows, np.ones((self._count, 1)))
        intercepts = np.broadcast_to(priors.intercept.start, rows.outcome.n_outputs)
        self.start = np.append(priors.own.start, intercepts)

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, intercept = np.hsplit(points, [self.hyper_count])
        with np.errstate(all="ignore"):  # far out, where the density is zero
            mean = np.tile(centred(intercept.T, 0), (self._count, 1, 1, 1))
            labels = self._labels(mean, None, own.T)
            of_own, in_own = self._priors.own.log_prior(own)
            of_intercept, in_intercept = self._priors.intercept(intercept)
            logp = labels.logp.sum(0) + of_own + of_intercept.sum(1)
            in_own += 0 if labels.own is None else labels.own.T
            in_intercept += centred(labels.mean.sum((0, 1)), 0).T
        return np.where(np.isfinite(logp), logp, -np.inf), np.hstack([in_own, in_intercept])

    def constrain(self, points: np.ndarray) -> dict[str, np.ndarray]:
        own, intercept = np.hsplit(points, [self.hyper_count])
        intercept = intercept if intercept.shape[1] > 1 else intercept[:, 0]
        return self._priors.own.constrain(own) | {"intercept": intercept}


@dataclass(frozen=True, eq=False)
class _InterceptPredictor:
    linear: LinearPredictor  # of one feature, whose weight is zero
    coupling: None = None

    def __call__(
        self, rows: EncodedTable, x: np.ndarray, positions: np.ndarray, draws: Any
    ) -> np.ndarray:
        return self.linear(rows, np.zeros((1, 1)), positions, draws).repeat(len(x), 0)
