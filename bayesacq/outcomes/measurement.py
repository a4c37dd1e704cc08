"""A noisy measurement z of a number y: link(z) ~ N(link(y), error²), rounded for a count."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr

from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.outcome import Answers, Nodes

# Panels' edges, in deviations: around the label's posterior if it were normal, and around the
# measurement itself, where the label is if it is an outlier.
POSTERIOR_EDGES = np.array([-6, -4.2, -2.6, -1.3, 0, 1.3, 2.6, 4.2, 6])
MEASUREMENT_EDGES = np.array([-5, -2.5, 0, 2.5, 5])
# Normal scores: the even entries are the possible answers, and the odd ones the cuts between them.
ANSWER_SCORES = np.linspace(-3.15, 3.15, 43)


@dataclass(frozen=True, eq=False)
class Measurement:
    outcome: Any  # a `NumericOutcome`
    error: np.ndarray  # on the scale of the link: one number, or (row, 1)

    def log_likelihood(self, measured: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """log p(measured | label) up to a constant, for (row, 1) and (row, node).

        A whole count has the chance of all that rounds to it. A pooled one that is not whole has
        the normal density.
        """
        linked = self.outcome.link(labels)
        normal = -0.5 * ((linked - self.outcome.link(measured)) / self.error) ** 2
        if not self.outcome.is_whole or (measured % 1).all():
            return normal
        low, high = ((self._linked(measured + side) - linked) / self.error for side in (-0.5, 0.5))
        near, far = np.minimum(high, -low), np.minimum(low, -high)  # mirrored into the lower tail
        rounded = log_ndtr(near) + np.log(-np.expm1(log_ndtr(far) - log_ndtr(near)) + 1e-300)
        return np.where(measured % 1 == 0, rounded, normal)

    def edges(self, measured: np.ndarray, before: Nodes) -> np.ndarray:
        """Panel edges (row, edge) that cover p(label | measured), from the nodes `before` it."""
        linked, chances = self.outcome.link(before.values), before.chances.mean(-1, dtype=float)
        mean = np.average(linked, 1, chances, keepdims=True)
        variance = np.average((linked - mean) ** 2, 1, chances, keepdims=True)
        said, kept = self.outcome.link(measured), self.error**2 / (self.error**2 + variance)
        posterior = kept * mean + (1 - kept) * said + np.sqrt(kept * variance) * POSTERIOR_EDGES
        # A measurement that is far vaguer than the prediction leaves the label near the latter.
        around = said + np.minimum(self.error, 2 * np.sqrt(variance)) * MEASUREMENT_EDGES
        labels = self.outcome.inverse_link(np.hstack([posterior, around]))
        if not self.outcome.is_whole:
            return labels
        labels[:, [0, len(POSTERIOR_EDGES)]] -= 1  # a panel holds the counts above its lower edge
        return labels.clip(-1)

    def answers(self, labels: Histogram, nodes: np.ndarray) -> Answers:
        """The measurement, cut into ranges: a value for each, and P(range | node)."""
        said = self._quantiles(labels)
        values = said[:, ::2].round().clip(0) if self.outcome.is_whole else said[:, ::2]
        return Answers(values, self._confusion(nodes, said[:, 1::2]))

    def joint(self, labels: Histogram) -> Histogram:
        """P(answer, label) as (row, answer, cell, k), with answers as fine as the cells."""
        bounds = np.sort(np.hstack([self._quantiles(labels)[:, 1::2], labels.high]))
        chances = self._confusion(labels.values, bounds).mT[..., None] * labels.chances[:, None]
        # An answer also tells where in its cell a label is. Evenly over ± √3 errors is one error.
        linked, reach = self.outcome.link(labels.values), 3**0.5 * self.error
        low, high = (self.outcome.inverse_link(linked + side) for side in (-reach, reach))
        if self.outcome.is_whole:
            low, high = np.minimum(low, labels.values - 0.5), np.maximum(high, labels.values + 0.5)
        low, high = np.maximum(labels.low, low), np.minimum(labels.high, high)
        return Histogram(low[:, None], high[:, None], labels.values[:, None], chances)

    def _quantiles(self, labels: Histogram) -> np.ndarray:
        """The measurement's quantiles at `ANSWER_SCORES`, which are exact for a normal link(y)."""
        quantiles = labels.quantiles(ndtr(ANSWER_SCORES))
        linked = self.outcome.link(quantiles.clip(0) if self.outcome.is_whole else quantiles)
        median = linked[:, len(ANSWER_SCORES) // 2, None]
        spread = np.sign(ANSWER_SCORES) * np.hypot(linked - median, self.error * ANSWER_SCORES)
        return self.outcome.inverse_link(median + spread)

    def _confusion(self, labels: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """P(the measurement is in each range between the `bounds`): (row, label, range)."""
        bounds = np.floor(bounds) + 0.5 if self.outcome.is_whole else bounds
        distance = self._linked(bounds)[:, None] - self.outcome.link(labels)[..., None]
        return np.diff(ndtr(distance / np.asarray(self.error)[..., None]), prepend=0, append=1)

    def _linked(self, bounds: np.ndarray) -> np.ndarray:
        """link(bounds). For a count it is −∞ below zero, since any lower measurement reads as 0."""
        if not self.outcome.is_whole:
            return self.outcome.link(bounds)
        return np.where(bounds < 0, -np.inf, self.outcome.link(bounds.clip(0)))
