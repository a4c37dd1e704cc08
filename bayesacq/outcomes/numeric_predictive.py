"""The predictive distribution of a number, on its outcome's quadrature nodes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from bayesacq.outcomes.outcome import Answers, Nodes, Predictive

INTERVAL = 0.05, 0.95
FLOOR = 1e-30  # of a likelihood, so that no label is impossible
MIN_LOG = -60  # below it, single precision turns subnormal and slow


@dataclass(frozen=True, eq=False)
class NumericPredictive(Predictive):
    outcome: Any  # a `NumericOutcome`
    parameters: np.ndarray  # (row, the output's mean and variance and the outcome's own, draw)
    evidence: np.ndarray | None = None  # that it is conditioned on

    def __getitem__(self, rows: Any) -> Self:
        evidence = None if self.evidence is None else self.evidence[rows]
        return replace(self, parameters=self.parameters[rows], evidence=evidence)

    def nodes(self) -> Nodes:
        return self._nodes

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        if (closed := self.outcome.moments(*self._arguments)) is None:
            return super().moments()
        mean, variance = (np.array(part[:, 0]) for part in closed)
        if self.evidence is not None:
            said = self.outcome.labelled(self.evidence)
            mean[said], variance[said] = Predictive.moments(self[said])
        return mean, variance

    def likelihood(self, evidence: np.ndarray) -> np.ndarray:
        said = self.outcome.labelled(evidence)
        result = np.ones(self.parameters.shape[::2])
        mean, variance, *own = (part[said] for part in self._arguments)
        measured, noise = evidence[said].T[..., None, None]
        logp = self.outcome.log_likelihood(measured, mean, variance + noise, *own)
        result[said] = np.exp(logp[:, 0], dtype=float) + FLOOR
        return result

    def given(self, evidence: np.ndarray) -> Self:
        return replace(self, evidence=evidence) if self.outcome.labelled(evidence).any() else self

    def answers(self, error: np.ndarray) -> Answers:
        """The nodes, spread out as the error spreads the answers."""
        nodes = self.nodes()
        if error == 0:
            return Answers(nodes.values, None)
        linked = self.outcome.link(nodes.values)
        centre, variance = _pooled_moments(linked, nodes.chances)
        bare = np.sinh(np.linspace(-2.2, 2.2, linked.shape[1]))
        said = centre + bare * np.sqrt(variance + error**2)
        distance = (said[:, None] - linked[..., None]) / error
        confusion = softmax(np.log(np.gradient(bare)) - 0.5 * distance**2, axis=-1)
        values = self.outcome.inverse_link(said)
        return Answers(values.clip(0).round() if self._is_whole else values, confusion)

    def summary(self) -> np.ndarray:
        (values, chances), (mean, variance) = self.nodes(), self.moments()
        below = chances.mean(-1, dtype=float).cumsum(1)
        edges, below = _cell_edges(values), np.pad(below, ((0, 0), (1, 0)))
        ends = np.array([np.interp(INTERVAL, *row) for row in zip(below, edges)]).reshape(-1, 2)
        sd = np.sqrt(variance.mean(1) + mean.var(1))
        return np.column_stack([mean.mean(1), sd, ends.round() if self._is_whole else ends])

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """A node by its chance, and then anywhere in its cell."""
        values, chances = self.nodes()
        uniform = rng.random((2, len(values), chances.shape[-1]))
        node = (uniform[0, :, None] > chances.cumsum(1)[:, :-1]).sum(1)
        low, high = (np.take_along_axis(_cell_edges(values), node + at, 1) for at in (0, 1))
        labels = low + uniform[1] * (high - low)
        return labels.round() if self._is_whole else labels

    @property
    def _is_whole(self) -> bool:
        return bool(self.outcome.support == "count")

    @cached_property
    def _arguments(self) -> list[np.ndarray]:
        """η's mean and variance, and the outcome's own parameters."""
        mean, variance, *own = np.split(self.parameters, self.parameters.shape[1], axis=1)
        centre, scale = map(np.float64, self.outcome.units)
        return [centre + scale * mean, scale**2 * variance, *own]

    @cached_property
    def _nodes(self) -> Nodes:
        values = self.outcome.quadrature(*self._arguments)
        values = np.array(np.broadcast_to(values, (len(self.parameters), values.shape[-1])), float)
        nodes = self._on(values, 0.0)
        if self.evidence is None:
            return nodes
        measured, noise = self.evidence.T[..., None]
        link, noisy = self.outcome.link, ((noise > 0) & np.isfinite(noise))[:, 0]
        if noisy.any():
            if not self._is_whole:  # the nodes close in, as a normal's would
                linked = link(values[noisy])
                centre, variance = _pooled_moments(linked, nodes.chances[noisy])
                kept = noise[noisy] / (noise[noisy] + variance)
                moved = kept * centre + (1 - kept) * link(measured[noisy])
                values[noisy] = self.outcome.inverse_link(moved + kept**0.5 * (linked - centre))
            log_factor = np.zeros(values.shape)
            log_factor[noisy] = -0.5 * (link(values[noisy]) - link(measured[noisy])) ** 2
            log_factor[noisy] /= noise[noisy]
            nodes = self._on(values, log_factor)
        return Nodes(np.where(noise == 0, measured, values), nodes.chances)

    def _on(self, values: np.ndarray, log_factor: Any) -> Nodes:
        chances = self.outcome.log_likelihood(values[..., None], *self._arguments).astype(
            "f4", copy=False
        )
        widths = np.gradient(values, axis=1)
        chances += (np.log(widths / widths[:, :1]) + log_factor).astype("f4")[..., None]
        chances -= chances.max(1, keepdims=True)
        np.exp(np.maximum(chances, MIN_LOG, out=chances), out=chances)
        chances /= chances.sum(1, keepdims=True)
        return Nodes(values, chances)


def _pooled_moments(values: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over nodes and draws, each shaped (row, 1)."""
    pooled = chances.mean(-1, dtype=float)
    mean = (pooled * values).sum(1, keepdims=True) / pooled.sum(1, keepdims=True)
    return mean, (pooled * (values - mean) ** 2).sum(1, keepdims=True)


def _cell_edges(values: np.ndarray) -> np.ndarray:
    """Halfway between the nodes, and the outer nodes themselves: (row, node + 1)."""
    return np.hstack([values[:, :1], (values[:, 1:] + values[:, :-1]) / 2, values[:, -1:]])
