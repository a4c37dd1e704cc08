"""The gain of several labels together, where no single one may flip a decision.

Reweighting cannot follow dozens of labels. Instead, a linear Bayes update gives the share ρ² of
each target's variance over draws that the labels would explain, and the draws, shrunk toward
their mean by ρ, stand for the predictions to come (moment matching; Heath and others, 2018).
"""

import numpy as np

from bayesacq.criteria.criterion import Gains
from bayesacq.criteria.target_risk import TargetRisk

MAX_CANDIDATES = 300
MAX_DRAWS = 512
GROUPS = 8


def label_run(
    stakes: TargetRisk,
    rows: np.ndarray,
    confusion: np.ndarray,
    length: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, Gains]:
    """A greedy order of up to `length` of `rows` (as indices), and the gain of each prefix."""
    fit, objective = stakes.fit, stakes.objective
    count = min(len(fit.posterior) // GROUPS * GROUPS, MAX_DRAWS)
    draws = np.linspace(0, len(fit.posterior) - 1, count).astype(int)
    pool = rng.permutation(len(rows))[:MAX_CANDIDATES]
    beliefs = fit.beliefs(rows[pool], draws)
    strength = np.sqrt(fit.rows.inlier_probability[rows[pool], None, None])
    signals = (strength * _signals(confusion.T @ beliefs)).astype("f4")  # (label, axis, draw)
    own = (
        stakes.own_scale
        * np.isin(rows[pool], fit.targets)
        * objective.regret(
            beliefs.mean(-1), (confusion.T * beliefs.mean(-1)[:, None])[..., None]
        ).sum((1, 2))
    )

    targets, weights = stakes.sample_audience(rng)
    channels = objective.channels(stakes.per_draw(targets, draws))
    keep = objective.movable(channels)
    targets, weights, channels = targets[keep], weights.sum(0)[keep], channels[keep]
    mean = channels.mean(-1, keepdims=True)
    spread = channels - mean
    variance = (spread**2).sum((1, 2)) + 1e-20
    stake = weights * channels.max(1).clip(0).mean(-1)  # the gain of knowing the weights exactly

    residual = spread.reshape(-1, count).copy()
    order: list[int] = []
    parts = []
    for _ in range(min(length, len(pool))):
        reach = signals.reshape(-1, count) @ residual.T
        reach = reach**2 / (1 + (signals**2).sum(-1)).reshape(-1, 1)
        merit = (reach @ (stake / variance).repeat(channels.shape[1])).reshape(len(pool), -1).sum(1)
        merit += own
        merit[order] = -np.inf
        order.append(best := int(merit.argmax()))
        for axis in range(signals.shape[1]):  # a square-root Kalman update, in the space of draws
            signal = signals[best, axis].copy()
            norm = np.sqrt(1 + signal @ signal)
            for factors in (residual, signals):
                factors -= (factors @ signal)[..., None] * (signal / (norm * (norm + 1)))
        left = (residual**2).reshape(*spread.shape).sum((1, 2))
        rho = np.sqrt((1 - left / variance).clip(0))[:, None, None]
        unbought = weights * ~np.isin(targets, rows[pool[order]])
        saved = unbought @ (mean + rho * spread).max(1).clip(0)
        parts.append(saved.reshape(GROUPS, -1).mean(1) + own[order].sum())
    return pool[order], Gains(np.mean(parts, 1), np.std(parts, 1, ddof=1) / np.sqrt(GROUPS))


def _signals(answers: np.ndarray) -> np.ndarray:
    """P(answer | draw), centred and in units of the answer's own noise."""
    mean, count = answers.mean(-1, keepdims=True), answers.shape[-1]
    noise = mean * np.eye(answers.shape[1]) - answers @ answers.mT / count
    values, vectors = np.linalg.eigh(noise)  # the first is zero, since the chances sum to one
    whiten = (vectors / np.sqrt(values.clip(1e-9))[:, None])[..., 1:]
    return whiten.mT @ (answers - mean) / np.sqrt(count)
