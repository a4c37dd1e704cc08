"""Censored numbers: some labels are only known to lie beyond a bound.

The evidence is (row, 3): the value, its variance, and the side of that value on which the label
lies (`LEFT`, `RIGHT`, or 0 for an exact label). An answer is a value and a side. Censoring is
taken to be independent of the label, with bounds that are distributed as those so far.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import normal_lcdf
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_ndtr

from bayesacq.data.censoring import LEFT, RIGHT, redistributed, sides_of, written
from bayesacq.data.table import Table
from bayesacq.outcomes.censored_predictive import CensoredPredictive
from bayesacq.outcomes.continuous import Continuous, Positive
from bayesacq.outcomes.numeric_likelihood import NumericLikelihood
from bayesacq.outcomes.outcome import LabelLikelihood, LinearOutput, Predictive

BOUNDS = 6  # quantiles that stand for the distribution of the bounds on each side
# Panels' edges beyond a bound, in the distance over which the density there falls by a factor e.
TAIL_EDGES = np.array([0, 0.15, 0.4, 0.8, 1.5, 2.6, 4.5, 8, 14])
VAGUE = 3  # the deviation of a prior on a normal score, and on a log
DOUBT = 6  # about as many exact labels as it takes to show a deviation
HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)


class Bounds(NamedTuple):
    """The distribution of the bound at which a future label may be censored."""

    values: np.ndarray
    sides: np.ndarray
    chances: np.ndarray  # on each side, they sum to one at most

    @classmethod
    def of(cls, labels: np.ndarray, sides: np.ndarray) -> "Bounds":
        """Quantiles of each side's bounds, by the reverse Kaplan–Meier estimate."""
        found = []
        for side in (LEFT, RIGHT):
            order = np.lexsort((sides == side, side * labels))
            below = redistributed(sides[order] != side).cumsum()
            if (sides == side).any():
                at = below.searchsorted((np.arange(BOUNDS) + 0.5) / BOUNDS * below[-1])
                values, counts = np.unique(labels[order][at], return_counts=True)
                found += [(v, side, n / BOUNDS * below[-1]) for v, n in zip(values, counts)]
        return cls(*np.reshape(found, (-1, 3)).T)


@dataclass(frozen=True)
class Censored(Continuous):
    """`Continuous`, where a censored label's likelihood is the chance of its tail."""

    bounds: Bounds = field(kw_only=True, compare=False, repr=False)

    is_censored: ClassVar[bool] = True

    def evidence(self, table: Table) -> np.ndarray:
        labels = table.columns[table.label]
        noise = np.where(np.isnan(labels.values), np.inf, 0)
        return np.column_stack([labels.values, noise, sides_of(labels)])

    def unsaid(self, evidence: np.ndarray) -> np.ndarray:
        return np.tile([np.nan, np.inf, 0], (len(evidence), 1))

    def slips(self, evidence: np.ndarray) -> np.ndarray:
        """A far bound is no slip if the median lies beyond it, since it then says little."""
        link = np.log if self.support == "positive" else self.link
        is_idle = evidence[:, 2] * (evidence[:, 0] - self.reach.median) < 0
        return self.reach.excludes(evidence[:, 0], link) & ~is_idle

    def cautious_scale(self, estimate: float, exact: int) -> float:
        """The deviation's `estimate`, widened: a few `exact` labels may show next to no spread."""
        return estimate * (1 + DOUBT / max(exact, 1)) ** 0.5

    def labels(self, evidence: np.ndarray) -> np.ndarray:
        return np.where(evidence[:, 2] == 0, super().labels(evidence), np.nan)

    def recorded(self, evidence: np.ndarray) -> np.ndarray:
        return evidence[:, 0]

    def with_answers(
        self, evidence: np.ndarray, answers: np.ndarray, error: np.ndarray
    ) -> np.ndarray:
        return np.where(evidence[:, 1:2] == 0, evidence, np.insert(answers, 1, 0, axis=1))

    def measured(
        self, labels: np.ndarray, error: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        answers = np.column_stack([labels, np.zeros(len(labels))])
        for side in (LEFT, RIGHT):
            values, _, chances = (part[self.bounds.sides == side] for part in self.bounds)
            drawn = chances.cumsum().searchsorted(rng.random(len(labels)))
            bound = np.append(values, side * np.inf)[drawn]
            is_cut = side * labels > side * bound
            answers[is_cut, 0], answers[is_cut, 1] = bound[is_cut], side
        return answers

    def describe(self, labels: np.ndarray) -> list[Any]:
        return [written(*answer) for answer in labels] if labels.ndim > 1 else labels.tolist()

    def label_data(self, evidence: np.ndarray) -> dict[str, np.ndarray]:
        is_cut = evidence[:, 2] != 0
        bounds = {"bounds": self.link(evidence[is_cut, 0]), "sides": evidence[is_cut, 2]}
        return super().label_data(evidence[~is_cut, :2]) | bounds

    def observe(self, eta: LinearOutput, data: Mapping[str, np.ndarray]) -> None:
        bounds, sides = (pm.Data(name, data[name]) for name in ("bounds", "sides"))
        parts = eta.mean, eta.variance, eta.responsibilities
        exact = -bounds.shape[0] + eta.mean.shape[0]  # how many rows come before the censored ones
        super().observe(LinearOutput(*(part[:exact] for part in parts)), data)
        model, (mean, variance, shares) = pm.modelcontext(None), (part[exact:] for part in parts)
        scale, own = model["output_scale"], [model[name] for name in self.own_parameters]
        beyond = sides[:, None] * (model["label_centre"] + scale * mean - bounds[:, None])
        noises = self._noise_variances_in_graph(own)
        tails = [
            np.log(share) + normal_lcdf(0, 1, beyond / pt.sqrt(scale**2 * variance + noise))
            for share, noise in zip(self._shares, noises)
        ]
        logs = pt.logsumexp(pt.stack(tails) + pt.log(shares), (0, 2))
        pm.Potential("censored_labels", logs.sum())

    def closed_form(self) -> Callable[[np.ndarray, np.ndarray, str], LabelLikelihood] | None:
        return self._likelihood

    def predictive(self, parameters: np.ndarray) -> Predictive:
        return CensoredPredictive(self, parameters)

    def tail(
        self, bounds: np.ndarray, sides: np.ndarray, mean: np.ndarray, variance: Any, *own: Any
    ) -> tuple[np.ndarray, ...]:
        """log P(the label is on that side of its bound), then its derivatives as in `_slopes`."""
        shares, totals = zip(*self._components(variance, own))
        scores = [sides * (mean - self.link(bounds)) / np.sqrt(total) for total in totals]
        logp = np.logaddexp.reduce([np.log(s) + log_ndtr(z) for s, z in zip(shares, scores)])
        pulls = [s * np.exp(-(z**2) / 2 - HALF_LOG_TAU - logp) for s, z in zip(shares, scores)]
        in_mean = sides * sum(pull / np.sqrt(total) for pull, total in zip(pulls, totals))
        in_totals = [-pull * z / (2 * total) for pull, z, total in zip(pulls, scores, totals)]
        return logp, in_mean, *self._in_variances(in_totals, totals, variance, own)

    def tail_edges(
        self, bounds: np.ndarray, sides: np.ndarray, mean: np.ndarray, variance: Any, *own: Any
    ) -> np.ndarray:
        """On the link's scale, edges (row, edge) that cover the labels beyond bounds (row, 1)."""
        deviation = np.sqrt(self._components(variance, own)[-1][1].mean(-1) + mean.var(-1))
        score = sides * (self.link(bounds) - mean.mean(-1)) / deviation
        return self.link(bounds) + sides * deviation / np.maximum(score, 1) * TAIL_EDGES

    def _likelihood(self, evidence: np.ndarray, shares: np.ndarray, link: str) -> LabelLikelihood:
        slopes = partial(self._exact_or_tail_slopes, evidence[:, 2])
        return NumericLikelihood(slopes, self.units, evidence[:, :2], shares, link)

    def _exact_or_tail_slopes(
        self, sides: np.ndarray, labels: np.ndarray, mean: np.ndarray, variance: Any, *own: Any
    ) -> tuple[np.ndarray, ...]:
        cut = sides != 0
        exact = self._slopes(labels[~cut], mean[~cut], variance[~cut], *own)
        tails = self.tail(labels[cut], sides[cut, None, None], mean[cut], variance[cut], *own)
        both = np.empty((len(exact), *mean.shape))
        both[:, ~cut], both[:, cut] = exact, tails
        return tuple(both)


@dataclass(frozen=True)
class CensoredPositive(Censored, Positive):
    def cautious_scale(self, estimate: float, exact: int) -> float:
        """The `estimate`, shrunk toward one, which is the usual deviation of logs."""
        return estimate ** (exact / (exact + DOUBT))


def normal_fit(values: np.ndarray, sides: np.ndarray) -> tuple[float, float]:
    """The MAP estimate of a normal's mean and deviation, from censored values that differ.

    The priors matter only where nearly all are censored, and the likelihood has no peak.
    """
    origin, unit = values.mean(), values.std()
    standard = (values - origin) / unit

    def surprise(point: np.ndarray) -> float:
        logs = log_chances(standard / np.exp(point[1]) - point[0], sides)
        return (sides == 0).sum() * point[1] - logs.sum() + ((point / VAGUE) ** 2).sum() / 2

    shift, log_deviation = minimize(surprise, np.zeros(2), method="L-BFGS-B").x
    deviation = float(unit * np.exp(log_deviation))
    return float(origin + shift * deviation), deviation


def normal_centre(values: np.ndarray, sides: np.ndarray, deviation: float) -> float:
    """The MAP estimate of the mean of censored values, given their `deviation`."""
    standard = (values - values.mean()) / deviation
    found = minimize_scalar(
        lambda at: (at / VAGUE) ** 2 / 2 - log_chances(standard - at, sides).sum()
    )
    return float(values.mean() + found.x * deviation)


def log_chances(scores: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """A standard normal's log density, or where there is a side the log chance of that tail."""
    return np.where(sides == 0, -(scores**2) / 2 - HALF_LOG_TAU, log_ndtr(-sides * scores))


def censored(outcome: Any, table: Table, kind: Callable[..., Censored]) -> Censored:
    """Bind `outcome` to the table as this `kind`, in the units of a censored normal."""
    bound, column = outcome.for_table(table), table.columns[table.label]
    is_used = ~np.isnan(column.values) & ~bound.slips(bound.evidence(table))
    labels, sides = column.values[is_used], sides_of(column)[is_used]
    units = {"centre": bound.centre, "scale": bound.scale}
    own = kind(bound.noise, bound.tails, bounds=Bounds.of(labels, sides), **units)
    if len(np.unique(labels)) > 1:
        scale = max(normal_fit(linked := own.link(labels), sides)[1], linked.std())
        scale = outcome.scale or float(own.cautious_scale(scale, int((sides == 0).sum())))
        centre = normal_centre(linked, sides, scale) if outcome.centre is None else outcome.centre
        own = replace(own, centre=centre, scale=scale)
    vars(own).update(reach=bound.reach)
    return own
