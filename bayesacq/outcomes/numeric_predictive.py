"""The predictive distribution of a number, on points that follow each row's evidence and the loss.

The outcome's `quadrature` gives the edges of the panels. A noisy measurement adds edges around
itself, and a loss adds the labels at which it jumps or bends.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.measurement import Measurement
from bayesacq.outcomes.outcome import Answers, Nodes, Predictive
from bayesacq.outcomes.panels import POINTS, Panels
from bayesacq.parallel import blocks

INTERVAL = np.array([0.05, 0.95])
FLOOR = 1e-30  # of a likelihood, so that no label is impossible
MIN_LOG = -60  # below it, single precision turns subnormal and slow
CACHED = 50_000  # numbers in a block that stays in the processor's cache over many passes


class _Rule(NamedTuple):
    panels: Panels  # on the scale of the link; for whole numbers, on their own
    nodes: Nodes


@dataclass(frozen=True, eq=False)
class NumericPredictive(Predictive):
    """p(label | draw, any evidence) of a number, by quadrature on panels."""

    outcome: Any  # a `NumericOutcome`
    parameters: np.ndarray  # (row, the output's mean and variance and the outcome's own, draw)
    evidence: np.ndarray | None = None  # that it is conditioned on
    breaks: tuple[float, ...] = ()  # labels that no panel may straddle
    by_draw: np.ndarray | None = None  # the evidence under each draw, where that differs

    is_numeric: ClassVar[bool] = True

    def __getitem__(self, rows: Any) -> Self:
        evidence, by_draw = (None if e is None else e[rows] for e in (self.evidence, self.by_draw))
        return replace(self, parameters=self.parameters[rows], evidence=evidence, by_draw=by_draw)

    def split_at(self, breaks: Sequence[float]) -> Self:
        return self if tuple(breaks) == self.breaks else replace(self, breaks=tuple(breaks))

    def nodes(self) -> Nodes:
        return self._rule.nodes

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        if (closed := self.outcome.moments(*self._arguments)) is None:
            return super().moments()
        mean, variance = (np.array(part[:, 0]) for part in closed)
        if self.evidence is not None:
            measured, noise = self.evidence.T
            mean[noise == 0], variance[noise == 0] = measured[noise == 0, None], 0
            if (noisy := self._is_noisy).any():
                mean[noisy], variance[noisy] = Predictive.moments(self[noisy])
        return mean, variance

    def likelihood(self, evidence: np.ndarray) -> np.ndarray:
        evidence = np.atleast_3d(evidence)
        said = self.outcome.labelled(evidence[..., 0])
        result = np.ones(self.parameters.shape[::2])
        mean, variance, *own = (part[said] for part in self._arguments)
        measured, noise = np.split(self.outcome.observed(evidence[said]), 2, axis=1)
        logp = self.outcome.log_likelihood(measured, mean, variance + noise, *own)
        result[said] = np.exp(logp[:, 0], dtype=float) + FLOOR
        return result

    def given(self, evidence: np.ndarray) -> Self:
        if evidence.ndim == 2:
            is_said = self.outcome.labelled(evidence).any()
            return replace(self, evidence=evidence) if is_said else self
        linked, noise = self.outcome.link(evidence[:, 0]), evidence[:, 1]
        moments = self.outcome.inverse_link(linked.mean(1)), noise.mean(1) + linked.var(1)
        is_fixed = ~(np.ptp(linked, axis=1, keepdims=True) > 0)
        pooled = np.where(is_fixed, evidence[..., 0], np.column_stack(moments))
        return replace(self, evidence=pooled, by_draw=evidence)

    def cells(self) -> Histogram:
        panels, (values, chances) = self._rule
        return self._histogram(panels.cells(), chances)._replace(values=values)

    def histogram(self, chances: np.ndarray | None = None) -> Histogram:
        panels, nodes = self._rule
        chances = nodes.chances.mean(-1, keepdims=True) if chances is None else chances
        edges, parts = panels.split(chances.reshape(*panels.points.shape, -1).astype(float))
        return self._histogram(edges, parts.reshape(len(parts), -1, parts.shape[-1]))

    def answers(self, error: np.ndarray) -> Answers:
        if error == 0:
            return Answers(self.nodes().values, None)
        return Measurement(self.outcome, error).answers(self.histogram(), self.nodes().values)

    def by_answer(self, error: np.ndarray, chances: np.ndarray) -> Histogram:
        if not np.any(error):
            return Histogram.at(self.nodes().values, chances)
        return Measurement(self.outcome, error).joint(self.histogram(chances))

    def summary(self) -> np.ndarray:
        mean, variance = self.moments()
        ends, sd = self.histogram().quantiles(INTERVAL), np.sqrt(variance.mean(1) + mean.var(1))
        return np.column_stack([mean.mean(1), sd, self._rounded(ends)])

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """Draw a panel, then one of its parts, then a uniform point in that part: (row, draw)."""
        panels, (values, chances) = self._rule
        if not len(values):
            return np.empty(chances.shape[::2])
        by_panel = np.moveaxis(chances.reshape(*panels.points.shape, -1), -1, 1)
        panel = _choose(by_panel.sum(-1), rng)
        low, high = (np.take_along_axis(side, panel, 1) for side in (panels.low, panels.high))
        own = np.take_along_axis(by_panel, panel[..., None, None], 2)[:, :, 0, :, None]
        edges, parts = Panels(low, high, panels.whole).split(own.astype(float))
        part = _choose(parts[..., 0], rng)[..., None]
        low, high = (np.take_along_axis(edges, part + side, -1)[..., 0] for side in (0, 1))
        drawn = self._as_labels(low + rng.random(low.shape) * (high - low))
        return np.where(self._is_exact[:, None], values[:, :1], self._rounded(drawn))

    @property
    def _noise(self) -> np.ndarray:
        return (
            np.full(len(self.parameters), np.inf) if self.evidence is None else self.evidence[:, 1]
        )

    @property
    def _is_exact(self) -> np.ndarray:
        return self._noise == 0

    @property
    def _is_noisy(self) -> np.ndarray:
        return (self._noise > 0) & np.isfinite(self._noise)

    @cached_property
    def _arguments(self) -> list[np.ndarray]:
        """η's mean and variance, and the outcome's own parameters."""
        mean, variance, *own = np.split(self.parameters, self.parameters.shape[1], axis=1)
        centre, scale = map(np.float64, self.outcome.units)
        return [centre + scale * mean, scale**2 * variance, *own]

    @cached_property
    def _rule(self) -> _Rule:
        """The panels, and their nodes with chances ∝ weight · p(label) · p(measurement | label)."""
        panels = Panels.between(self._edges(), self.outcome.is_whole)
        points, weights = (
            a.reshape(len(a), a.shape[1] * POINTS) for a in (panels.points, panels.weights)
        )
        values = self._as_labels(points)
        with np.errstate(divide="ignore"):  # an empty panel has no weight
            log_weights = np.log(weights * self._slope(points))
        log_weights = log_weights[..., None]
        if (noisy := self._is_noisy).any():
            assert self.evidence is not None
            evidence = self.evidence[..., None] if self.by_draw is None else self.by_draw
            measured, noise = np.split(evidence[noisy], 2, axis=1)
            measurement = Measurement(self.outcome, np.sqrt(noise))
            log_weights = log_weights.repeat(evidence.shape[-1], -1)
            log_weights[noisy] += measurement.log_likelihood(measured, values[noisy, :, None])
        log_weights -= log_weights.max(1, keepdims=True)
        chances = np.empty((*values.shape, self.parameters.shape[-1]), "f4")
        for rows in blocks(len(values), CACHED // (values.shape[1] * chances.shape[2])):
            arguments = (part[rows] for part in self._arguments)
            logp = self.outcome.log_likelihood(values[rows, :, None], *arguments)
            with np.errstate(over="ignore"):  # to −∞, at a node that only another draw can reach
                _to_chances(np.add(logp, log_weights[rows].astype("f4"), out=chances[rows]))
        if self.evidence is not None:
            values = np.where(self._is_exact[:, None], self.evidence[:, :1], values)
        return _Rule(panels, Nodes(values, chances))

    def _edges(self) -> np.ndarray:
        """The panels' edges (row, edge), unsorted: on the link's scale, or at halves for counts."""
        labels = self.outcome.quadrature(*self._arguments)
        labels = np.array(np.broadcast_to(labels, (len(self.parameters), labels.shape[-1])), float)
        if self.outcome.is_whole:  # each starts a panel, but the last ends one
            labels[:, :-1] -= 1
        if (noisy := self._is_noisy).any():
            assert self.evidence is not None
            measured, noise = self.evidence[noisy].T[..., None]
            measurement = Measurement(self.outcome, np.sqrt(noise))
            before = NumericPredictive(self.outcome, self.parameters[noisy]).nodes()
            around = measurement.edges(measured, before)
            labels = np.pad(labels, ((0, 0), (around.shape[1], 0)), mode="edge")
            labels[noisy, : around.shape[1]] = around
        breaks, low, high = np.sort(self.breaks), labels.min(1), labels.max(1)
        first = breaks.searchsorted(low)
        reached = first[:, None] + np.arange((breaks.searchsorted(high) - first).max(initial=0))
        own = breaks.take(reached, mode="clip").clip(low[:, None], high[:, None])
        labels = np.hstack([labels, own])
        return np.floor(labels) + 0.5 if self.outcome.is_whole else self.outcome.link(labels)

    def _histogram(self, edges: np.ndarray, chances: np.ndarray) -> Histogram:
        """The histogram with these cells' edges (row, panel, cell + 1), on the panels' scale."""
        low, high = (side.reshape(chances.shape[:2]) for side in (edges[..., :-1], edges[..., 1:]))
        middle = self._rounded(self._as_labels((low + high) / 2))
        exact, label = self._is_exact[:, None], self.nodes().values[:, :1]
        low, high = (np.where(exact, label, self._as_labels(side)) for side in (low, high))
        return Histogram(low, high, np.where(exact, label, middle), chances)

    def _as_labels(self, points: np.ndarray) -> np.ndarray:
        return points if self.outcome.is_whole else self.outcome.inverse_link(points)

    def _rounded(self, labels: np.ndarray) -> np.ndarray:
        return labels.round().clip(0) if self.outcome.is_whole else labels

    def _slope(self, points: np.ndarray) -> np.ndarray:
        """The Jacobian |d label / d point|, by differences and up to a factor in each row."""
        step = 1e-4 * np.ptp(points, axis=1, keepdims=True)
        return np.abs(self._as_labels(points + step) - self._as_labels(points - step)) / (
            step + 1e-300
        )


def _to_chances(logs: np.ndarray) -> None:
    """A softmax over the nodes of (row, node, draw), in place."""
    logs -= np.fmax.reduce(logs, 1, keepdims=True)  # NaN is outside the support
    chances = np.exp(np.fmax(logs, MIN_LOG, out=logs), out=logs)
    chances -= np.exp(np.float32(MIN_LOG))  # or a far node of a long tail would count
    chances *= 1 / chances.sum(1, keepdims=True)


def _choose(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A position along the last axis, in proportion to the chances."""
    below = chances.cumsum(-1)
    return (rng.random((*below.shape[:-1], 1)) * below[..., -1:] > below[..., :-1]).sum(-1)
