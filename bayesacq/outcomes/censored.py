"""Numbers of which some are only known to lie beyond a bound.

The evidence has a third column: the side of the first on which the label lies, or 0. An answer is
a number and such a side. Whether a bought label is cut short is taken to depend on nothing but a
bound, which is drawn as those of the labels so far were.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import normal_lcdf
from scipy.special import log_ndtr

from bayesacq.data.censoring import LEFT, RIGHT, redistributed, sides_of, written
from bayesacq.data.table import Table
from bayesacq.outcomes.continuous import SHARES, Continuous, Positive
from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.numeric import OUTPUT_SCALE
from bayesacq.outcomes.numeric_likelihood import NumericLikelihood
from bayesacq.outcomes.numeric_predictive import FLOOR, NumericPredictive
from bayesacq.outcomes.outcome import Answers, LabelLikelihood, LinearOutput, Predictive

BOUNDS = 6  # that stand for those of each side, at equal shares of their distribution
# Panels' edges beyond a bound, in the distance over which the density there falls by a factor e.
TAIL_EDGES = np.array([0, 0.15, 0.4, 0.8, 1.5, 2.6, 4.5, 8, 14])
EM_ROUNDS = 20  # where nearly all are censored, no number of them would converge
HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True)
class Survival(Positive):
    """The time to an event, which in some rows had not yet happened when follow-up ended.

    It is lognormal given the features: a model of accelerated failure time, in which an effect
    multiplies the time by its exponential.

    Parameters
    ----------
    event : str
        The column that is 1 where the event happened at that time, and 0 where it had not.
    noise, tails, centre, scale
        As for `Positive`.

    Examples
    --------
    >>> followed = pd.DataFrame(
    ...     {"age": [50, 60, 70, 80], "days": [900, 700, 200, None], "dead": [0, 1, 1, None]}
    ... )
    >>> cohort = ba.Table(followed, label="days", outcome=ba.Survival(event="dead"))
    >>> alive = ba.Study(cohort).predict(above=365)["above"]
    >>> bool(alive[0] > alive[3])
    True
    """

    event: Any = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.event is None:
            raise ValueError("Survival needs its `event` column. Without one, use Positive().")


class Bounds(NamedTuple):
    """Where a label that is bought may be cut short."""

    values: np.ndarray
    sides: np.ndarray
    chances: np.ndarray  # on each side, they sum to one at most

    @classmethod
    def of(cls, labels: np.ndarray, sides: np.ndarray) -> "Bounds":
        """By Kaplan and Meier's estimate with the roles reversed."""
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
    bounds: Bounds = field(kw_only=True, compare=False, repr=False)

    is_censored: ClassVar[bool] = True

    def evidence(self, table: Table) -> np.ndarray:
        labels = table.columns[table.label]
        noise = np.where(np.isnan(labels.values), np.inf, 0)
        return np.column_stack([labels.values, noise, sides_of(labels)])

    def unsaid(self, evidence: np.ndarray) -> np.ndarray:
        return np.tile([np.nan, np.inf, 0], (len(evidence), 1))

    def slips(self, evidence: np.ndarray) -> np.ndarray:
        return super().slips(evidence[:, :2])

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
        parts, exact = (eta.mean, eta.variance, eta.responsibilities), -bounds.shape[0]
        exact += eta.mean.shape[0]
        super().observe(LinearOutput(*(part[:exact] for part in parts)), data)
        model, (mean, variance, shares) = pm.modelcontext(None), (part[exact:] for part in parts)
        scale, own = model["output_scale"], [model[name] for name in self.own_parameters]
        beyond = sides[:, None] * (model["label_centre"] + scale * mean - bounds[:, None])
        noises = self._noise_variances(own, scale / OUTPUT_SCALE)
        tails = [
            np.log(share) + normal_lcdf(0, 1, beyond / pt.sqrt(scale**2 * variance + noise))
            for share, noise in zip(SHARES if len(noises) > 1 else [1.0], noises)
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
        """log P(the label is on that side of its bound), and its slopes as `_slopes` has them."""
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
        slopes = partial(self._either_slopes, evidence[:, 2])
        return NumericLikelihood(slopes, self.units, evidence[:, :2], shares, link)

    def _either_slopes(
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
    pass


@dataclass(frozen=True, eq=False)
class CensoredPredictive(NumericPredictive):
    beyond: np.ndarray | None = None  # (row, bound and side) that it is conditioned on

    def __getitem__(self, rows: Any) -> Self:
        beyond = None if self.beyond is None else self.beyond[rows]
        return replace(super().__getitem__(rows), beyond=beyond)

    def likelihood(self, evidence: np.ndarray) -> np.ndarray:
        likelihood, cut = super().likelihood(_exact(evidence)), evidence[:, 2] != 0
        bounds, _, sides = evidence[cut].T[..., None, None]
        logp = self.outcome.tail(bounds, sides, *(part[cut] for part in self._arguments))[0]
        likelihood[cut] = np.exp(logp[:, 0]) + FLOOR
        return likelihood

    def given(self, evidence: np.ndarray) -> Self:
        exact = super().given(_exact(evidence))
        return replace(exact, beyond=evidence[:, ::2]) if evidence[:, 2].any() else exact

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = super().moments()
        if self.beyond is not None and (cut := self.beyond[:, 1] != 0).any():
            mean[cut], variance[cut] = Predictive.moments(self[cut])
        return mean, variance

    def answers(self, error: np.ndarray) -> Answers:
        """Each node, and each bound. They are in the order of the label that they suggest."""
        cells, (bounds, sides, chances) = self.cells(), self.outcome.bounds
        below = cells.shares_below(bounds)
        cut = chances[:, None] * np.where(sides[:, None] == LEFT, below, 1 - below)
        cut /= np.maximum(cut.sum(1, keepdims=True), 1)
        rows, nodes = cells.values.shape
        confusion = np.concatenate([np.eye(nodes) * (1 - cut.sum(1, keepdims=True)), cut], 1)
        values = np.zeros((rows, nodes + len(bounds), 2))
        values[:, :nodes, 0], values[:, nodes:, 0], values[:, nodes:, 1] = (
            cells.values,
            bounds,
            sides,
        )
        joint = cut * cells.chances.mean(-1)[:, None] + FLOOR
        places = np.hstack(
            [np.tile(np.arange(nodes), (rows, 1)), joint @ np.arange(nodes) / joint.sum(-1)]
        )
        order = places.argsort(1)[..., None]
        values, confusion = (np.take_along_axis(part, order, 1) for part in (values, confusion))
        return Answers(values, confusion.mT)

    def by_answer(self, error: np.ndarray, chances: np.ndarray) -> Histogram:
        return Predictive.by_answer(self, error, chances)

    def _edges(self) -> np.ndarray:
        edges = super()._edges()
        if self.beyond is None:
            return edges
        cut = self.beyond[:, 1] != 0
        bounds, sides = self.beyond[cut].T[..., None]
        tail = self.outcome.tail_edges(bounds, sides, *(part[cut] for part in self._arguments))
        edges = np.pad(edges, ((0, 0), (len(TAIL_EDGES), 0)), mode="edge")
        edges[cut, : len(TAIL_EDGES)] = tail
        edges[cut] = sides * np.maximum(sides * edges[cut], sides * tail[:, :1])
        return edges


def _exact(evidence: np.ndarray) -> np.ndarray:
    """That of the labels that are not cut short, as other numbers have it."""
    return np.where(evidence[:, 2:] == 0, evidence[:, :2], [np.nan, np.inf])


def censored(outcome: Any, table: Table) -> Censored:
    """`outcome.for_table`, with units and bounds that allow for the censoring."""
    kinds = {Continuous: Censored, Positive: CensoredPositive, Survival: CensoredPositive}
    if type(outcome) not in kinds:
        raise ValueError(
            f"Censored labels need Continuous, Positive or Survival, not {type(outcome).__name__}."
        )
    bound, column = outcome.for_table(table), table.columns[table.label]
    is_used = ~np.isnan(column.values) & ~bound.slips(bound.evidence(table))
    labels, sides = column.values[is_used], sides_of(column)[is_used]
    centre, scale = bound.centre, bound.scale
    if sides.any() and scale:
        found = _normal_fit(bound.link(labels), sides, centre, scale)
        centre, scale = found[0] if outcome.centre is None else centre, outcome.scale or found[1]
    own = kinds[type(outcome)](
        bound.noise, bound.tails, centre=centre, scale=scale, bounds=Bounds.of(labels, sides)
    )
    vars(own).update(reach=bound.reach)
    return own


def _normal_fit(
    values: np.ndarray, sides: np.ndarray, mean: float, deviation: float
) -> tuple[float, float]:
    """The mean and deviation of a normal from censored values, by EM."""
    for _ in range(EM_ROUNDS):
        score = sides * (values - mean) / deviation
        hazard = np.exp(-(score**2) / 2 - HALF_LOG_TAU - log_ndtr(-score))
        expected = np.where(sides == 0, values, mean + sides * deviation * hazard)
        left = (sides != 0) * deviation**2 * (1 + score * hazard - hazard**2)
        mean, deviation = expected.mean(), np.sqrt(expected.var() + left.mean())
    return float(mean), float(deviation)
