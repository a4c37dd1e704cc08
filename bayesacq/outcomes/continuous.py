"""Numbers that are normal around η, or whose logarithms are.

One label in twenty may come from a wider normal, which gives heavy tails where the data have them:

    link(y) ~ 0.95 N(m, v + σ²) + 0.05 N(m, v + σ² (1 + tails)²).

Unlike Student's t, this integrates gaps and noisy measurements exactly, and has every moment.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesacq.arguments import Prior, read_amount
from bayesacq.data.table import Table
from bayesacq.inference.distribution import Distribution, keep_priors
from bayesacq.outcomes.extremes import outliers_carry_signal
from bayesacq.outcomes.numeric import OUTPUT_SCALE, NumericOutcome
from bayesacq.outcomes.numeric_likelihood import NumericLikelihood
from bayesacq.outcomes.outcome import LabelLikelihood, OwnParameter

SHARES = np.array([0.95, 0.05])
# The panels' edges to either side, in deviations of the bulk.
BULK_EDGES = np.array([-4.3, -2.7, -1.3, 0, 1.3, 2.7, 4.3])
# Beyond the bulk, `TAIL_PANELS` panels grow geometrically out to `REACH` deviations of the widest
# draw's outliers. So a tail of any width between the two meets panels of its own scale.
REACH, TAIL_PANELS = 6.5, 4

noise_prior = Distribution("LogNormal", mu=-0.7, sigma=0.8)
tails_prior = Distribution("LogNormal", mu=-0.3, sigma=0.7)


@dataclass(frozen=True)
class Continuous(NumericOutcome):
    """The outcome "continuous", with its priors.

    Parameters
    ----------
    noise : callable or float
        The prior on the noise's deviation, as a share of the labels'. A number is the deviation
        itself, known, in the label's units.
    tails : callable or None
        The prior on how much wider the rare outliers' normal is. None gives a plain normal, and
        so does the default where most labels are equal, or the far ones are more than noise.
    centre, scale
        As for `NumericOutcome`.

    Examples
    --------
    >>> assays = ba.Table(df, label="xray", outcome=ba.Continuous(tails=None))
    >>> list(ba.Study(assays).predict().columns)
    ['mean', 'sd', 'low', 'high']
    """

    noise: Prior | float = noise_prior
    tails: Prior | None = tails_prior

    def __post_init__(self) -> None:
        keep_priors(self, "tails")
        if not callable(self.noise) and not read_amount(self.noise, "`noise`, if not a prior,"):
            raise ValueError("`noise` must be above zero.")

    @property
    def own_parameters(self) -> Mapping[str, OwnParameter]:
        priors = {"noise": self.noise, "tails": self.tails}
        return {name: OwnParameter(prior) for name, prior in priors.items() if callable(prior)}

    def usual_parameters(self, own: Mapping[str, Any]) -> dict[str, Any]:
        return {"sigma": own["noise"] * (self.scale or 1.0)} if callable(self.noise) else {}

    def for_labels(self, table: Table, rows: np.ndarray, labels: np.ndarray) -> Self:
        """Set the units, and replace a default prior that these labels would mislead."""
        bound = super().for_labels(table, rows, labels)
        if self.tails == tails_prior and outliers_carry_signal(table, rows, labels):
            bound = replace(bound, tails=None)
        if self.noise == noise_prior and not np.ptp(labels):
            # Equal labels would prove that there is no noise. By the rule of succession, the
            # next one differs with a chance of 1 / (n + 2).
            bound = replace(bound, noise=(bound.scale or 1.0) / (len(labels) + 2) ** 0.5)
        return bound

    def likelihood(self, labels: Any, mean: Any, variance: Any, *own: Any) -> None:
        sigma = [pt.sqrt(variance + noise) for noise in self._noise_variances_in_graph(own)]
        family = self._family
        if len(sigma) == 1:
            family("label", mean, sigma[0], observed=labels)
        else:
            pm.Mixture("label", SHARES, [family.dist(mean, s) for s in sigma], observed=labels)

    def mixed_likelihood(
        self, labels: Any, shares: Any, means: Any, variances: Any, *own: Any
    ) -> None:
        if type(self).likelihood is not Continuous.likelihood:  # a subclass's own
            return super().mixed_likelihood(labels, shares, means, variances, *own)
        parts = [
            (share * shares, means, pt.sqrt(variances + noise))
            for share, noise in zip(self._shares, self._noise_variances_in_graph(own))
        ]
        weights, mu, sigma = (pt.concatenate(part, 1) for part in zip(*parts))
        pm.Mixture("label", weights, self._family.dist(mu, sigma), observed=labels)
        return None

    def log_likelihood(
        self, labels: np.ndarray, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray
    ) -> np.ndarray:
        centre, scale = self.units
        linked, middle = (((v - centre) / scale).astype("f4") for v in (self.link(labels), mean))
        squares, logps = -0.5 * (linked - middle) ** 2, []
        for share, total in self._components(variance, own):
            precision = (scale**2 / total).astype("f4")
            constant = np.float32(np.log(share / scale) - 0.5 * np.log(2 * np.pi))
            logps.append(squares * precision)
            logps[-1] += 0.5 * np.log(precision) + constant
        logp = logps[-1]
        if len(logps) > 1:  # the narrow one is never far above the wide one
            ratio = np.subtract(logps[0], logp, out=squares)
            np.exp(np.maximum(ratio, -60, out=ratio), out=ratio)
            logp += np.log(np.add(ratio, 1, out=ratio), out=ratio)
        return logp - np.log(labels).astype("f4") if self.support == "positive" else logp

    def quadrature(self, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray) -> np.ndarray:
        components, centre = self._components(variance, own), mean.mean(-1)
        bulk = np.sqrt(components[0][1].mean(-1) + mean.var(-1))
        widest = np.sqrt(components[-1][1].max(-1) + mean.var(-1))
        start, powers = bulk * BULK_EDGES[-1], np.linspace(0, 1, TAIL_PANELS + 1)[1:]
        low, high = (start ** (1 - powers) * end**powers for end in self._reach(widest))
        edges = np.hstack([-low, bulk * BULK_EDGES, high])
        return self.inverse_link(centre + np.sort(edges))

    def moments(
        self, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        noises = self._noise_variances(own, np.float64(self.scale or 1.0))
        return mean, variance + sum(share * noise for share, noise in zip(self._shares, noises))

    def closed_form(self) -> Callable[[np.ndarray, np.ndarray, str], LabelLikelihood] | None:
        if type(self).likelihood is not Continuous.likelihood:
            return None
        return partial(NumericLikelihood, self._slopes, self.units)

    def _slopes(
        self, labels: np.ndarray, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """log p(label), and its derivatives in η's mean and variance and each log parameter."""
        residual = self.link(labels) - mean
        shares, totals = zip(*self._components(variance, own))
        scaled = [residual**2 / total for total in totals]
        densities = [
            share * np.exp(0.5 * (scaled[-1] - z)) / np.sqrt(total)
            for share, total, z in zip(shares, totals, scaled)
        ]
        density = sum(densities)
        logp = np.log(density) - 0.5 * (scaled[-1] + np.log(2 * np.pi))
        pulls = [part / (density * total) for part, total in zip(densities, totals)]
        in_totals = [0.5 * pull * (z - 1) for pull, z in zip(pulls, scaled)]
        logp -= np.log(labels) if self.support == "positive" else 0
        return logp, residual * sum(pulls), *self._in_variances(in_totals, totals, variance, own)

    def _in_variances(self, in_totals: Any, totals: Any, variance: Any, own: Any) -> list[Any]:
        """Chain rule, from derivatives in each normal's variance to η's and the log parameters."""
        in_noises = [2 * slope * (total - variance) for slope, total in zip(in_totals, totals)]
        in_own = [np.sum(in_noises, 0)] if callable(self.noise) else []
        if self.tails is not None:
            in_own.append(in_noises[-1] * own[-1] / (1 + own[-1]))
        return [np.sum(in_totals, 0), *in_own]

    def _reach(self, deviation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far the panels go, below the centre and above it."""
        return REACH * deviation, REACH * deviation

    @property
    def _family(self) -> Any:
        return pm.LogNormal if self.support == "positive" else pm.Normal

    @property
    def _shares(self) -> Iterable[float]:
        return [1.0] if self.tails is None else SHARES

    def _components(self, variance: np.ndarray, own: Any) -> list[tuple[float, np.ndarray]]:
        """The share and the variance of each normal."""
        noises = self._noise_variances(own, np.float64(self.scale or 1.0))
        return [(share, variance + noise) for share, noise in zip(self._shares, noises)]

    def _noise_variances_in_graph(self, own: Any) -> list[Any]:
        return self._noise_variances(own, pm.modelcontext(None)["output_scale"] / OUTPUT_SCALE)

    def _noise_variances(self, own: Any, scale: Any) -> list[Any]:
        """σ², and with tails also σ² (1 + tails)². `scale` is the labels' deviation."""
        sigma = scale * own[0] if callable(self.noise) else self.noise
        return [sigma**2] if self.tails is None else [sigma**2, (sigma * (1 + own[-1])) ** 2]


@dataclass(frozen=True)
class Positive(Continuous):
    """The outcome "positive": `Continuous` on the log scale, whose upper tail is heavy already.

    Examples
    --------
    >>> assays = ba.Table(df, label="crp", outcome=ba.Positive(noise=0.5))
    >>> bool((ba.Study(assays).predict()["low"] > 0).all())
    True
    """

    tails: Prior | None = None

    support: ClassVar[str] = "positive"

    def link(self, labels: np.ndarray) -> np.ndarray:
        return np.log(labels)

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def moments(
        self, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        components = [(s, np.exp(total / 2)) for s, total in self._components(variance, own)]
        first, second = (sum(s * growth**power for s, growth in components) for power in (1, 4))
        median = np.exp(mean)
        return median * first, median**2 * (second - first**2)

    def _reach(self, deviation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of a lognormal comes from σ² above its centre, so the top moves out."""
        shift = np.minimum(deviation, 4) ** 2  # any more would overflow
        return REACH * deviation, REACH * deviation + shift
