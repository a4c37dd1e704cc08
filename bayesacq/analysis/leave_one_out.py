"""Predictions of labelled rows without their own label, by Pareto-smoothed importance sampling."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import softmax

from bayesacq.beliefs.belief import Belief
from bayesacq.losses.loss import Loss

MAX_ROWS = 2000
REPLICATES = 2000


class Score(NamedTuple):
    made: float
    expected: float
    p_value: float  # two-sided, if the labels came from the predictions


@dataclass(frozen=True, eq=False)
class LeftOut:
    fit: Belief
    rows: np.ndarray
    values: np.ndarray  # (row, node)
    chances: np.ndarray  # (row, node)
    replicates: np.ndarray  # (row, replicate): nodes drawn by those chances

    def score(self, loss: Loss, row_weights: np.ndarray | None = None) -> Score:
        """What the decisions that are best under these predictions lose."""
        weights = np.ones(len(self.rows)) if row_weights is None else row_weights[self.rows]
        mean = loss.expect(self.values, self.chances[..., None])[..., 0]
        made = weights @ loss.incurred(mean, self.fit.rows.labels[self.rows], self.fit.table)
        at_nodes = loss.expect(self.values, np.eye(self.values.shape[1]))
        by_node = (loss.penalties(mean)[:, None] @ at_nodes)[:, 0]
        null = weights @ np.take_along_axis(by_node, self.replicates, 1)
        ties = np.isclose(null, made)
        tail = min(((null > made) | ties).sum(), ((null < made) | ties).sum())
        return Score(made, weights @ loss.risk(mean), min(2 * (tail + 1) / (len(null) + 1), 1))


def leave_one_out(fit: Belief, rows: np.ndarray, rng: np.random.Generator) -> LeftOut:
    """For up to `MAX_ROWS` of these rows, whose labels must be known."""
    rows = np.sort(rng.permutation(rows)[:MAX_ROWS])
    if (chances := fit.cross_validated(rows)) is None:
        values, chances = _by_importance_sampling(fit, rows)
    else:
        values = np.broadcast_to(np.arange(chances.shape[1]), chances.shape)
    chances /= chances.sum(1, keepdims=True)
    replicates = np.array([rng.choice(len(p), REPLICATES, p=p) for p in chances])
    return LeftOut(fit, rows, values, chances, replicates)


def _by_importance_sampling(fit: Belief, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    predictive = fit.predict(fit.cases(rows))
    log_likelihood = np.log(predictive.likelihood(fit.rows.label_likelihood[rows]).astype(float))
    log_weights = -log_likelihood
    tail = np.sort(log_likelihood, 1)[:, : fit.n_draws // 20]
    if (varies := np.ptp(tail, axis=1) > 1e-4 if tail.size else np.zeros(len(rows), bool)).any():
        # ArviZ negates its input, and cannot fit a tail to equal weights.
        log_weights[varies] = array_stats.psislw(log_likelihood[varies], axis=-1)[0]
    values, by_draw = predictive.nodes()
    return values, np.einsum("nvs,ns->nv", by_draw, softmax(log_weights, axis=1))
