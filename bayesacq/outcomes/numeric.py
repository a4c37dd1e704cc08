"""Labels that are numbers: all that follows from a likelihood and its quadrature nodes.

A noisy measurement z of a label y has link(z) ~ N(link(y), error²). The evidence is the pooled
measurement and its variance on the link scale, shaped (row, 2): the variance is zero for an exact
label, and infinite if nothing was said.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import softmax

from bayesacq.data.table import Table
from bayesacq.outcomes.outcome import Answers, LinearOutput, Nodes, Outcome, Predictive

INTERVAL = 0.05, 0.95
FLOOR = 1e-30  # of a likelihood, so that no label is impossible


@dataclass(frozen=True)
class NumericOutcome(Outcome):
    """A number whose distribution depends on η ~ N(mean, variance), on the scale of `link`.

    The variance is that of the gaps, and of a noisy measurement. A subclass writes `likelihood`,
    `log_likelihood` and `quadrature`. The last two take `mean`, `variance` and then the
    `own_parameters`, each shaped (row, 1, draw).
    """

    # A model's output is standardised, so that its priors scale with the labels.
    centre: float = field(default=0.0, kw_only=True)
    scale: float = field(default=1.0, kw_only=True)

    numeric: ClassVar[bool] = True

    @abstractmethod
    def likelihood(self, mean: Any, variance: Any, labels: Any) -> None:
        """Declare the `own_parameters` and the observed variable "label", in PyMC."""

    @abstractmethod
    def log_likelihood(self, labels: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        """The same in NumPy: from labels (row, node, 1) to (row, node, draw)."""

    @abstractmethod
    def quadrature(self, *parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Labels that cover the predictive of all draws, and the width of each: (row, node)."""

    def link(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return eta

    def for_table(self, table: Table) -> Self:
        evidence = self.evidence(table)
        seen = self.link(evidence[self.labelled(evidence), 0])
        if not len(seen):
            return self
        return replace(self, centre=float(seen.mean()), scale=float(seen.std()) or self.scale)

    def evidence(self, table: Table) -> np.ndarray:
        evidence = np.tile([np.nan, np.inf], (len(table.ids), 1))
        for source in (*table.annotators, table.label):
            said = table.columns[source].values
            rows = ~np.isnan(said)
            evidence[rows] = self.with_answers(evidence[rows], said[rows], table.confusion(source))
        return evidence

    def with_answers(
        self, evidence: np.ndarray, answers: np.ndarray, error: np.ndarray
    ) -> np.ndarray:
        after = np.column_stack([answers, np.full(len(answers), float(error) ** 2)])
        if error > 0 and (again := self.labelled(evidence)).any():
            earlier, variance = self.link(evidence[again, 0]), evidence[again, 1]
            gain = variance / (variance + error**2)
            pooled = self.inverse_link(earlier + gain * (self.link(answers[again]) - earlier))
            after[again] = np.column_stack([pooled, gain * error**2])
        return np.where(evidence[:, 1:] == 0, evidence, after)

    def labelled(self, evidence: np.ndarray) -> np.ndarray:
        return np.isfinite(evidence[:, 1])

    def labels(self, evidence: np.ndarray) -> np.ndarray:
        return np.where(evidence[:, 1] == 0, evidence[:, 0], np.nan)

    def label_data(self, evidence: np.ndarray) -> dict[str, np.ndarray]:
        # The scale is data, so that one compiled graph serves labels in any unit.
        return {
            "measured": evidence[:, 0],
            "measurement_variance": evidence[:, 1],
            "label_centre": np.array(self.centre),
            "label_scale": np.array(self.scale),
        }

    def observe(self, eta: LinearOutput, data: Mapping[str, np.ndarray]) -> None:
        mean = (eta.responsibilities * eta.mean).sum(1)
        spread = (eta.responsibilities * (eta.variance + (eta.mean - mean[:, None]) ** 2)).sum(1)
        labels, noise, centre, scale = (
            pm.Data(name, data[name])
            for name in ("measured", "measurement_variance", "label_centre", "label_scale")
        )
        self.likelihood(centre + scale * mean, scale**2 * spread + noise, labels)

    def parameters(self, eta: LinearOutput, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        means, weights = eta.mean[:, :, 0], eta.responsibilities[..., None]
        mean = (weights * means).sum(1)
        within = 0 if eta.variance is None else eta.variance[eta.pattern]
        spread = (weights * (within + (means - mean[:, None]) ** 2)).sum(1)
        own = (np.broadcast_to(draws[name], mean.shape) for name in self.own_parameters)
        return np.stack([self.centre + self.scale * mean, self.scale**2 * spread, *own], axis=1)

    def predictive(self, parameters: np.ndarray) -> Predictive:
        return NumericPredictive(self, parameters)

    def summary_columns(self, label: Any) -> pd.Index:
        return pd.Index(["mean", "sd", "low", "high"], name=label)

    def describe(self, labels: np.ndarray) -> list[Any]:
        return list(map(float, labels))


@dataclass(frozen=True, eq=False)
class NumericPredictive(Predictive):
    """Everything by the outcome's quadrature. A subclass may have closed forms."""

    outcome: NumericOutcome
    parameters: np.ndarray  # (row, mean, variance and the outcome's own, draw)
    evidence: np.ndarray | None = None  # that it is conditioned on

    def __getitem__(self, rows: Any) -> Self:
        evidence = None if self.evidence is None else self.evidence[rows]
        return replace(self, parameters=self.parameters[rows], evidence=evidence)

    def nodes(self) -> Nodes:
        return self._nodes

    def likelihood(self, evidence: np.ndarray) -> np.ndarray:
        said = self.outcome.labelled(evidence)
        result = np.ones(self.parameters.shape[::2])
        mean, variance, *own = _unstacked(self.parameters[said])
        measured, noise = evidence[said].T[..., None, None]
        logp = self.outcome.log_likelihood(measured, mean, variance + noise, *own)
        result[said] = np.exp(logp[:, 0]) + FLOOR
        return result

    def given(self, evidence: np.ndarray) -> Self:
        return replace(self, evidence=evidence) if self.outcome.labelled(evidence).any() else self

    def answers(self, error: np.ndarray) -> Answers:
        values, widths = self._quadrature
        if error == 0:
            return Answers(self.nodes().values, None)
        linked = self.outcome.link(values)
        distance = (linked[:, None] - linked[..., None]) / error
        return Answers(values, softmax(np.log(widths)[:, None] - 0.5 * distance**2, axis=-1))

    def summary(self) -> np.ndarray:
        values, chances = self.nodes()
        pooled = chances.mean(-1, dtype=float)
        mean = (pooled * values).sum(1)
        sd = np.sqrt((pooled * (values - mean[:, None]) ** 2).sum(1))
        below = (pooled.cumsum(1)[:, None, :-1] < np.array(INTERVAL)[:, None]).sum(-1)
        return np.column_stack([mean, sd, np.take_along_axis(values, below, 1)])

    @cached_property
    def _quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        values, widths = self.outcome.quadrature(*_unstacked(self.parameters))
        shape = len(self.parameters), np.shape(values)[-1]
        return np.broadcast_to(values, shape), np.broadcast_to(widths, shape)

    @cached_property
    def _nodes(self) -> Nodes:
        values, widths = self._quadrature
        logp = self.outcome.log_likelihood(values[..., None], *_unstacked(self.parameters))
        log_widths = np.log(widths)
        if self.evidence is not None:
            measured, variance = self.evidence.T
            noisy, link = (variance > 0) & np.isfinite(variance), self.outcome.link
            distance = link(values[noisy]) - link(measured[noisy, None])
            log_widths[noisy] -= 0.5 * distance**2 / variance[noisy, None]
            values = np.where(variance[:, None] == 0, measured[:, None], values)
        return Nodes(values, softmax(logp + log_widths[..., None], axis=1).astype("f4"))


def _unstacked(parameters: np.ndarray) -> list[np.ndarray]:
    return np.split(parameters, parameters.shape[1], axis=1)
