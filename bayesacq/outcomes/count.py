"""Counts, negative binomial around exp η.

With η ~ N(m, v), the count keeps its mean and variance under the negative binomial that has

    mean = exp(m + v / 2),   1 / alpha = (1 + dispersion) exp(v) − 1.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import digamma, gammaln

from bayesacq.arguments import Prior, check_priors
from bayesacq.data.table import Table
from bayesacq.inference.distribution import Distribution
from bayesacq.outcomes.numeric import NumericOutcome
from bayesacq.outcomes.numeric_likelihood import NumericLikelihood
from bayesacq.outcomes.outcome import LabelLikelihood, OwnParameter

NODES = 24
REACH = 5, 14  # in deviations, below the mean and above it
MIN_SCALE = 0.3

dispersion_prior = Distribution("LogNormal", mu=-1.2, sigma=1.2)


@dataclass(frozen=True)
class Count(NumericOutcome):
    """The outcome "count", with its prior.

    Parameters
    ----------
    dispersion : callable
        The prior on d in variance = mean + d · mean². Near zero, counts are Poisson.
    centre, scale
        As for `NumericOutcome`, on the log scale.

    Examples
    --------
    >>> years = ba.Table(df, label="age", outcome=ba.Count())
    >>> bool((ba.Study(years).predict()["high"] % 1 == 0).all())
    True
    """

    dispersion: Prior = dispersion_prior

    support: ClassVar[str] = "count"

    def __post_init__(self) -> None:
        check_priors(self, "dispersion")

    @property
    def own_parameters(self) -> Mapping[str, OwnParameter]:
        return {"dispersion": OwnParameter(self.dispersion)}

    def link(self, labels: np.ndarray) -> np.ndarray:
        return np.log(labels + 0.5)

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta) - 0.5

    def for_table(self, table: Table) -> Self:
        """Those of the lognormal with the counts' mean and variance."""
        evidence = self.evidence(table)
        if not len(seen := evidence[self.labelled(evidence), 0]):
            return self
        mean = (seen.sum() + 0.5) / len(seen)
        scale = max(np.sqrt(np.log1p(seen.var() / mean**2)), MIN_SCALE / np.sqrt(max(mean, 1)))
        centre = float(np.log(mean) - scale**2 / 4) if self.centre is None else self.centre
        return replace(self, centre=centre, scale=self.scale or float(scale))

    def likelihood(self, labels: Any, mean: Any, variance: Any, *own: Any) -> None:
        mu, alpha = _matched(mean, variance, own[0], pt)
        pm.NegativeBinomial("label", mu=mu, alpha=alpha, observed=labels.astype("int64"))

    def log_likelihood(
        self, labels: np.ndarray, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray
    ) -> np.ndarray:
        mu, alpha = _matched(mean, variance, own[0])
        logp = gammaln(labels + alpha) + labels * -np.log1p(alpha / mu)
        logp -= gammaln(alpha) + alpha * np.log1p(mu / alpha)
        return logp - gammaln(labels + 1)

    def quadrature(self, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray) -> np.ndarray:
        """Every count at first and then ever fewer; or evenly, if all are far from zero."""
        means, variances = self.moments(mean, variance, *own)
        centre, sd = means.mean(-1), np.sqrt(variances.mean(-1) + means.var(-1))
        low, share = np.floor(centre - REACH[0] * sd).clip(0), np.linspace(0, 1, NODES)
        beyond = (centre + REACH[1] * sd - low - NODES).clip(0)
        curve = 1 + 3 * (REACH[0] * sd / centre - 1).clip(0, 2) / 2
        return low + np.arange(NODES) + np.round(beyond * share**curve)

    def moments(
        self, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mu, alpha = _matched(mean, variance, own[0])
        return mu, mu + mu**2 / alpha

    def closed_form(self) -> Callable[[np.ndarray, np.ndarray, str], LabelLikelihood] | None:
        if type(self).likelihood is not Count.likelihood:
            return None
        return partial(NumericLikelihood, self._slopes, self.units)

    def _slopes(
        self, labels: np.ndarray, mean: np.ndarray, variance: np.ndarray, dispersion: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        mu, alpha = _matched(mean, variance, dispersion)
        excess = (labels - mu) / (alpha + mu)
        in_alpha = digamma(labels + alpha) - digamma(alpha) - np.log1p(mu / alpha) - excess
        through_alpha = -in_alpha * alpha * (1 + alpha)
        return (
            self.log_likelihood(labels, mean, variance, dispersion),
            alpha * excess,
            alpha * excess / 2 + through_alpha,
            through_alpha * dispersion / (1 + dispersion),
        )


def _matched(mean: Any, variance: Any, dispersion: Any, math: Any = np) -> tuple[Any, Any]:
    return math.exp(mean + variance / 2), 1 / math.expm1(math.log1p(dispersion) + variance)
