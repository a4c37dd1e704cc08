"""Counts, negative binomial around exp η.

With η ~ N(m, v), the count keeps its mean and variance under the negative binomial that has

    mean = exp(m + v / 2),   1 / alpha = (1 + dispersion) exp(v) − 1.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import digamma, expit, gammaln

from bayesacq.arguments import Prior
from bayesacq.data.table import Table
from bayesacq.inference.distribution import Distribution, keep_priors
from bayesacq.outcomes.class_likelihood import SOFTENING
from bayesacq.outcomes.numeric import NumericOutcome
from bayesacq.outcomes.numeric_likelihood import NumericLikelihood
from bayesacq.outcomes.outcome import LabelLikelihood, OwnParameter
from bayesacq.outcomes.panels import POINTS

PANELS = 12
MIN_SCALE = 0.3
# No one Poisson rate gives both several zeros and a median of `MANY` among the rest. A wide
# lognormal one does, but with about half as many ones and twos as zeros.
MIN_ZEROS, ZERO_SHARE, MANY, SMALL_PER_ZERO = 3, 0.2, 6, 0.15
# Above this typical rate, zeros are rare, and a count pins η more finely than points in a gap lie.
SMALL_RATE = 3.0
LEAST_SHARE = 1e-20  # of a ceiling, so that no count is impossible

type Pair = tuple[Any, Any]

dispersion_prior = Distribution("LogNormal", mu=-1.2, sigma=1.2)
# As a multiple of the largest label. It is wide, so that the labels can show a plateau, or none.
ceiling_prior = Distribution("LogNormal", mu=1.0, sigma=2.0)


@dataclass(frozen=True)
class Count(NumericOutcome):
    """The outcome "count", with its prior.

    Parameters
    ----------
    dispersion : callable
        The prior on d in variance = mean + d · mean². Near zero, counts are Poisson.
    centre, scale
        As for `NumericOutcome`, on the log scale. Without a `scale`, counts that are either zero
        or large get a `ceiling` on their mean, which is learned.

    Examples
    --------
    >>> years = ba.Table(df, label="age", outcome=ba.Count())
    >>> bool((ba.Study(years).predict()["high"] % 1 == 0).all())
    True
    """

    dispersion: Prior = dispersion_prior

    support: ClassVar[str] = "count"

    def __post_init__(self) -> None:
        keep_priors(self, "dispersion")

    @property
    def own_parameters(self) -> Mapping[str, OwnParameter]:
        return {"dispersion": OwnParameter(self.dispersion)}

    @property
    def integrates_roughly(self) -> bool:
        """Under a wide η, the matched negative binomial has far too many zeros."""
        return bool(self.units[0] < np.log(SMALL_RATE))

    def usual_parameters(self, own: Mapping[str, Any]) -> dict[str, Any]:
        return {"alpha": 1 / own["dispersion"]}

    def link(self, labels: np.ndarray) -> np.ndarray:
        return np.log(labels + 0.5)

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta) - 0.5

    def for_labels(self, table: Table, rows: np.ndarray, labels: np.ndarray) -> "Count":
        """The units are those of the lognormal with the counts' mean and variance."""
        mean = (labels.sum() + 0.5) / len(labels)
        scale = max(float(np.log1p(labels.var() / mean**2)) ** 0.5, MIN_SCALE / max(mean, 1) ** 0.5)
        centre = float(np.log(mean) - scale**2 / 4) if self.centre is None else self.centre
        if type(self) is Count and self.scale is None and _are_none_or_many(labels):
            # A log link would meet the step by a slope that explodes beyond it.
            largest = float(labels.max())
            return SaturatingCount(self.dispersion, centre=centre, scale=scale, largest=largest)
        return replace(self, centre=centre, scale=self.scale or scale)

    def likelihood(self, labels: Any, mean: Any, variance: Any, *own: Any) -> None:
        mu, alpha = self._matched(mean, variance, own, pt)
        pm.NegativeBinomial("label", mu=mu, alpha=alpha, observed=labels.astype("int64"))

    def mixed_likelihood(
        self, labels: Any, shares: Any, means: Any, variances: Any, *own: Any
    ) -> None:
        if type(self).likelihood is not Count.likelihood:  # a subclass's own
            return super().mixed_likelihood(labels, shares, means, variances, *own)
        mu, alpha = self._matched(means, variances, own, pt)
        counts = pm.NegativeBinomial.dist(mu=mu, alpha=alpha)
        pm.Mixture("label", shares, counts, observed=labels.astype("int64"))
        return None

    def log_likelihood(
        self, labels: np.ndarray, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray
    ) -> np.ndarray:
        mu, alpha = self._matched(mean, variance, own)
        logp = gammaln(labels + alpha) + labels * -np.log1p(alpha / mu)
        logp -= gammaln(alpha) + alpha * np.log1p(mu / alpha)
        return logp - gammaln(labels + 1)

    def quadrature(self, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray) -> np.ndarray:
        """Edges that are even on the log scale, but at least 3 apart, so small counts are summed.

        A negative binomial's cube root is nearly normal below its mean. Far above, it falls
        exponentially. The ends leave out about one chance in a billion of the widest draw.
        """
        mu, alpha = self._matched(mean, variance, own)
        share = 1 / mu + 1 / alpha  # the variance, over the mean squared
        low = (mu * (1 - share / 9 - 2 * np.sqrt(share)).clip(0) ** 3).min(-1)
        high = (mu * (1 + 6 * np.sqrt(share)) + 12 * mu / alpha).max(-1) + 6
        steps = np.arange(PANELS + 1)
        spaced = (low + 2) * ((high + 2) / (low + 2)) ** (steps / PANELS) - 2
        return np.maximum.accumulate(spaced.round() - POINTS * steps, -1) + POINTS * steps

    def moments(
        self, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mu, alpha = self._matched(mean, variance, own)
        return mu, mu + mu**2 / alpha

    def closed_form(self) -> Callable[[np.ndarray, np.ndarray, str], LabelLikelihood] | None:
        if type(self).likelihood is not Count.likelihood:
            return None
        return partial(NumericLikelihood, self._slopes, self.units)

    def _slopes(
        self, labels: np.ndarray, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        (mu, alpha), labels = self._matched(mean, variance, own), labels.round()
        excess = (labels - mu) / (alpha + mu)
        in_alpha = digamma(labels + alpha) - digamma(alpha) - np.log1p(mu / alpha) - excess
        in_spread = -in_alpha * alpha * (1 + alpha)
        in_mean, in_variance, *in_rest = self._in_rate(
            alpha * excess, in_spread, mean, variance, own
        )
        logp = self.log_likelihood(labels, mean, variance, *own)
        return logp, in_mean, in_variance, in_spread * own[0] / (1 + own[0]), *in_rest

    def _matched(self, mean: Any, variance: Any, own: Any, math: Any = np) -> Pair:
        """The negative binomial's mu and alpha."""
        mu, spread = self._rate(mean, variance, own, math)
        return mu, 1 / math.expm1(math.log1p(own[0]) + spread)

    def _rate(self, mean: Any, variance: Any, own: Any, math: Any) -> Pair:
        """The rate's mean over η, and its spread log(1 + Var rate / (E rate)²)."""
        return math.exp(mean + variance / 2), variance

    def _in_rate(
        self, in_log_rate: Any, in_spread: Any, mean: Any, variance: Any, own: Any
    ) -> tuple[Any, ...]:
        """Chain rule, from derivatives in `_rate`'s log mean and spread to those in its inputs."""
        return in_log_rate, in_log_rate / 2 + in_spread


@dataclass(frozen=True)
class SaturatingCount(Count):
    """A count whose rate K σ(η − log K) levels off at K = `ceiling` · `largest`.

    A small rate is exp η, as in `Count`. The rate's spread is the delta method's for a small
    variance of η, and for a large one that of a rate which is either zero or K.
    """

    largest: float = field(kw_only=True)  # of the labels

    withstands_choice: ClassVar[bool] = False  # the zeros' spread is only imitated

    @property
    def integrates_roughly(self) -> bool:
        """False: under a wide η, the closed form fits such labels better than quadrature does."""
        return False

    @property
    def own_parameters(self) -> Mapping[str, OwnParameter]:
        return {**super().own_parameters, "ceiling": OwnParameter(ceiling_prior)}

    def with_plain_link(self) -> Count:
        plain = Count(self.dispersion, centre=self.centre, scale=self.scale)
        vars(plain).update(reach=self.reach, has_biases=self.has_biases)
        return plain

    def _rate(self, mean: Any, variance: Any, own: Any, math: Any) -> Pair:
        # In a graph it is data, so that one compiled graph serves any.
        top = own[1] * (self.largest if math is np else pm.Data("largest_count", self.largest))
        _, share, rest = _saturation(mean - math.log(top), variance, math)
        return top * share, math.log1p(rest**2 * variance / (1 + share * rest * variance))

    def _in_rate(
        self, in_log_rate: Any, in_spread: Any, mean: Any, variance: Any, own: Any
    ) -> tuple[Any, ...]:
        logit, share, rest = _saturation(mean - np.log(own[1] * self.largest), variance, np)
        squared_softening = 1 + SOFTENING["logit"] * variance
        direct = in_spread * rest**2 / ((1 + share * rest * variance) * (1 + rest * variance))
        in_logit = in_log_rate * rest - direct * share * variance * (2 + rest * variance)
        through_logit = -in_logit * logit * SOFTENING["logit"] / (2 * squared_softening)
        in_mean = in_logit / np.sqrt(squared_softening)
        return in_mean, direct + through_logit, in_log_rate - in_mean


def _saturation(mean: Any, variance: Any, math: Any) -> tuple[Any, Any, Any]:
    """logit(s), s and 1 − s, for s = E σ(η)."""
    logit = mean / math.sqrt(1 + SOFTENING["logit"] * variance)
    sigmoid = expit if math is np else pt.sigmoid
    return logit, sigmoid(logit) + LEAST_SHARE, sigmoid(-logit)


def _are_none_or_many(labels: np.ndarray) -> bool:
    """Whether there are zeros and large counts, with few small ones between them."""
    zeros, some = np.sum(labels == 0), labels[labels > 0]
    if not len(some) or zeros < max(MIN_ZEROS, ZERO_SHARE * len(labels)):
        return False
    return bool(np.median(some) >= MANY and np.sum(some <= 2) < SMALL_PER_ZERO * zeros)
