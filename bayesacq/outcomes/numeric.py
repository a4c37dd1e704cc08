"""Labels that are numbers: all that follows from a likelihood and its quadrature nodes.

A noisy measurement z of a label y has link(z) ~ N(link(y), error²). The evidence is the pooled
measurement and its variance on the link scale, shaped (row, 2): the variance is zero for an exact
label, and infinite if nothing was said.
"""

from abc import abstractmethod
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from math import isfinite
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pymc as pm

from bayesacq.arguments import read_amount
from bayesacq.data.plausibility import warn
from bayesacq.data.rounding import without_rounding_error
from bayesacq.data.table import Table
from bayesacq.outcomes.extremes import (
    ANSWER_GAP,
    Reach,
    reach_of_labels,
    warn_of_conflicts,
    warn_of_slipped_answers,
)
from bayesacq.outcomes.numeric_predictive import NumericPredictive
from bayesacq.outcomes.outcome import LinearOutput, Outcome, Predictive

# One unit of a model's output, in the labels' deviations: its priors expect a deviation of 1 to 3.
OUTPUT_SCALE = 0.45
WITHIN_ERROR = 5  # a measurement that is so many of its errors out is no slip
ASTRAY = 2  # an annotator's error, in their own answers' deviation, that shows other units
STRATA = (0.15, 0.5, 0.85)  # quantiles; it is mostly the extremes that are picked for measurement


@dataclass(frozen=True)
class NumericOutcome(Outcome):
    """A number whose distribution depends on η ~ N(mean, variance), on the scale of `link`.

    The variance is that of the gaps, and of a noisy measurement. A subclass writes `likelihood`,
    `log_likelihood` and `quadrature`. Each takes `mean`, `variance` and then the scalar
    `own_parameters`; in NumPy they are shaped (row, 1, draw).

    Parameters
    ----------
    centre, scale : float, optional
        The labels' typical value and deviation on the scale of `link`, which set the priors'
        units. By default, those of the labels seen.

    Examples
    --------
    >>> isinstance(ba.Count(), ba.NumericOutcome)
    True
    """

    centre: float | None = field(default=None, kw_only=True)
    scale: float | None = field(default=None, kw_only=True)

    numeric: ClassVar[bool] = True
    support: ClassVar[str] = "continuous"
    reach: ClassVar[Reach] = Reach()  # `for_table` sets this and the next on the instance
    has_biases: ClassVar[bool] = False  # whether the graph has data for learned annotators' biases

    @abstractmethod
    def likelihood(self, labels: Any, mean: Any, variance: Any, *own: Any) -> None:
        """Declare the observed variable "label", in PyMC."""

    @abstractmethod
    def log_likelihood(
        self, labels: np.ndarray, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray
    ) -> np.ndarray:
        """`likelihood` in NumPy: log p from labels (row, node, 1), shaped (row, node, draw)."""

    @abstractmethod
    def quadrature(self, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray) -> np.ndarray:
        """Rising labels (row, edge) that cover the predictive of all draws.

        They are the edges of panels, with three nodes in each. About a dozen are enough, if they
        are no more than a deviation and a half apart in the bulk.
        """

    def moments(
        self, mean: np.ndarray, variance: np.ndarray, *own: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The label's mean and variance, if they have a closed form."""
        return None

    def link(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return eta

    @property
    def is_whole(self) -> bool:
        return self.support == "count"

    @property
    def units(self) -> tuple[float, float]:
        return self.centre or 0.0, OUTPUT_SCALE * (self.scale or 1.0)

    def for_table(self, table: Table) -> Self:
        if self.scale is not None and not read_amount(self.scale, "An outcome's `scale`"):
            warn("An outcome's `scale` of zero has no effect: the labels' own is used.")
        if self.centre is not None and not (
            isinstance(self.centre, Real) and isfinite(self.centre)
        ):
            raise ValueError(f"An outcome's `centre` must be a finite number, not {self.centre!r}.")
        stated = self.evidence(table)
        if not table.learned:
            return self._for_evidence(table, stated)
        answers = self.opinions(table)
        bound = self._for_evidence(table, self.with_opinions(stated, answers))
        if (astray := self._are_in_other_units(answers, self.labels(stated))).any():
            others = self._for_evidence(table, self.with_opinions(stated, answers[:, ~astray]))
            if others.scale and others.centre is not None:
                vars(others).update(reach=bound.reach)
                return others
        return bound

    def _are_in_other_units(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For each annotator, whether the answers are too far from the labels to set the units."""
        linked = pd.DataFrame(self.link(answers))
        errors = linked.sub(self.link(labels), axis=0).abs().median()
        return (errors > ASTRAY * linked.std()).to_numpy()

    def _for_evidence(self, table: Table, evidence: np.ndarray) -> Self:
        """The outcome with the `reach` and the units that the precise measurements show."""
        if not len(rows := np.flatnonzero(self.labelled(evidence))):
            return self
        rows = rows[_are_precise(self.link(evidence[rows, 0]), evidence[rows, 1])]
        labels, order = evidence[rows, 0], evidence[rows, 0].argsort()
        labels[order] = without_rounding_error(labels[order])
        reach = reach_of_labels(table, rows, labels, self.link, self.scale or 0.0)
        ordinary = ~reach.excludes(labels, self.link)
        bound = self.for_labels(table, rows[ordinary], labels[ordinary])
        vars(bound := copy(bound)).update(reach=reach, has_biases=bool(table.learned))
        return bound

    def for_labels(self, table: Table, rows: np.ndarray, labels: np.ndarray) -> Self:
        """The outcome with its units set from these `labels` of `rows`, which hold no slips."""
        linked = self.link(labels)
        centre = float(linked.mean()) if self.centre is None else self.centre
        spread = float(linked.std()) if np.ptp(labels) else None
        return replace(self, centre=centre, scale=self.scale or spread)

    def slips(self, evidence: np.ndarray) -> np.ndarray:
        measured, noise = evidence.T
        distance = np.abs(self.link(measured) - self.link(np.array(self.reach.median)))
        return self.reach.excludes(measured, self.link) & (distance > WITHIN_ERROR * noise**0.5)

    def unsaid(self, evidence: np.ndarray) -> np.ndarray:
        return np.tile([np.nan, np.inf], (len(evidence), 1))

    def evidence(self, table: Table) -> np.ndarray:
        evidence = self.unsaid(np.empty(len(table.ids)))
        for source in table.stated:
            said = table.columns[source].values
            rows = ~np.isnan(said)
            error = table.confusion(source)
            is_open = np.isnan(table.columns[table.label].values)
            if (conflicts := is_open & self._conflicts(evidence, said, error)).any():
                warn_of_conflicts(table, source, table.ids[conflicts])
            evidence[rows] = self.with_answers(evidence[rows], said[rows], error)
        return evidence

    def _conflicts(self, evidence: np.ndarray, said: np.ndarray, error: np.ndarray) -> np.ndarray:
        """Whether each answer is over `WITHIN_ERROR` errors from the row's earlier ones.

        Counts that are one apart may differ by rounding alone.
        """
        earlier, noise = evidence.T
        distance = np.abs(self.link(said) - self.link(earlier))
        is_far = distance > WITHIN_ERROR * np.sqrt(noise + error**2)
        return is_far & (np.abs(said - earlier) > self.is_whole)

    def with_answers(
        self, evidence: np.ndarray, answers: np.ndarray, error: np.ndarray
    ) -> np.ndarray:
        after = np.column_stack([answers, np.full(len(answers), float(error) ** 2)])
        if error > 0 and (again := self.labelled(evidence)).any():
            earlier, variance = self.link(evidence[again, 0]), evidence[again, 1]
            gain = variance / (variance + error**2)
            pooled = self.inverse_link(earlier + gain * (self.link(answers[again]) - earlier))
            pooled = np.where(earlier == self.link(answers[again]), answers[again], pooled)
            after[again] = np.column_stack([pooled, gain * error**2])
        return np.where(evidence[:, 1:] == 0, evidence, after)

    def opinions(self, table: Table) -> np.ndarray:
        answers = table.opinions
        for name, own in zip(table.learned, answers.T):
            if len(rows := np.flatnonzero(~np.isnan(own))):
                reach = reach_of_labels(table, rows, own[rows], self.link, 0, ANSWER_GAP)
                if len(slips := rows[reach.excludes(own[rows], self.link)]):
                    warn_of_slipped_answers(name, table.ids[slips], own[slips])
                    own[slips] = np.nan
        return answers

    def with_opinions(self, evidence: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Add each row's median answer, as if it erred by half of the labels' deviation."""
        evidence, rows = evidence.copy(), ~np.isnan(answers).all(1)
        if rows.any():
            said = np.nanmedian(answers[rows], 1)
            error = np.array((self.scale or self.link(said).std() or 1) / 2)
            evidence[rows] = self.with_answers(evidence[rows], said, error)
        return evidence

    def measured(
        self, labels: np.ndarray, error: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        said = self.inverse_link(rng.normal(self.link(labels), error))
        return said.clip(0).round() if self.is_whole else said

    def labelled(self, evidence: np.ndarray) -> np.ndarray:
        return np.isfinite(evidence[:, 1])

    def observed(self, evidence: np.ndarray) -> np.ndarray:
        """The evidence as the likelihood takes it: a count's pooled measurements are rounded."""
        if not self.is_whole:
            return evidence
        return np.stack([evidence[:, 0].round(), evidence[:, 1]], 1)

    def labels(self, evidence: np.ndarray) -> np.ndarray:
        return np.where(evidence[:, 1] == 0, evidence[:, 0], np.nan)

    def strata(self, evidence: np.ndarray) -> np.ndarray:
        measured = evidence[:, 0]
        return np.quantile(measured if len(measured) else 0, STRATA).searchsorted(measured)

    def label_data(self, evidence: np.ndarray) -> dict[str, np.ndarray]:
        # The units are data, so that one compiled graph serves labels in any.
        centre, scale = map(np.array, self.units)
        names = "measured", "measurement_variance", "label_centre", "output_scale"
        data = dict(zip(names, (*self.observed(evidence).T, centre, scale)))
        return data | {"measurement_bias": np.zeros(len(evidence))} if self.has_biases else data

    def observe(self, eta: LinearOutput, data: Mapping[str, np.ndarray]) -> None:
        labels, noise, centre, scale = (
            pm.Data(name, data[name])
            for name in ("measured", "measurement_variance", "label_centre", "output_scale")
        )
        means, variances = centre + scale * eta.mean, scale**2 * eta.variance + noise[:, None]
        if self.has_biases:
            means += pm.Data("measurement_bias", data["measurement_bias"])[:, None]
        self.mixed_likelihood(labels, eta.responsibilities, means, variances, *self.declare_own())

    def mixed_likelihood(
        self, labels: Any, shares: Any, means: Any, variances: Any, *own: Any
    ) -> None:
        """Declare "label" where η is a mixture (row, component). By default, match its moments."""
        mean = (shares * means).sum(1)
        variance = (shares * (variances + (means - mean[:, None]) ** 2)).sum(1)
        self.likelihood(labels, mean, variance, *own)

    def parameters(self, eta: LinearOutput, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """The output's pooled mean and variance, then the own parameters: (row, parameter, draw).

        They are not yet in the labels' `units`, so that single precision serves.
        """
        variance = None if eta.variance is None else eta.variance[eta.pattern]
        mean, spread = pooled_moments(eta.mean[:, :, 0], variance, eta.responsibilities)
        parameters = np.empty((len(mean), 2 + len(draws), mean.shape[1]), mean.dtype)
        for at, values in enumerate([mean, spread, *(draws[name] for name in self.own_parameters)]):
            parameters[:, at] = values
        return parameters

    def predictive(self, parameters: np.ndarray) -> Predictive:
        return NumericPredictive(self, parameters)

    def summary_columns(self, label: Any) -> pd.Index:
        return pd.Index(["mean", "sd", "low", "high"], name=label)

    def describe(self, labels: np.ndarray) -> list[Any]:
        return list(map(float, labels))


def _are_precise(linked: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Whether each measurement errs by less than the labels spread, or is among the best three.

    That spread is the restricted maximum likelihood estimate of a random effect.
    """
    if not np.ptp(noise) or not (total := linked.var()):
        return np.ones(len(linked), bool)
    tried = total * np.geomspace(1e-8, 4, 60)
    weights = 1 / (tried[:, None] + noise)
    squares = (linked - (weights @ linked / weights.sum(1))[:, None]) ** 2
    deviance = (weights * squares - np.log(weights)).sum(1) + np.log(weights.sum(1))
    precise = noise <= max(tried[deviance.argmin()], np.sort(noise)[:3].max())
    return precise | (not np.ptp(linked[precise]))


def pooled_moments(
    means: np.ndarray, variances: np.ndarray | None, responsibilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A mixture's mean and variance (row, draw), from its components' (row, component, draw)."""
    within = np.zeros((1, 1, 1), means.dtype) if variances is None else variances
    if means.shape[1] == 1:
        return means[:, 0], np.broadcast_to(within[:, 0], means[:, 0].shape)
    weights = responsibilities[..., None].astype(means.dtype)
    mean = (weights * means).sum(1)
    return mean, (weights * (within + (means - mean[:, None]) ** 2)).sum(1)
