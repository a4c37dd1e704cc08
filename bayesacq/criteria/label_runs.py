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
    risk: TargetRisk,
    rows: np.ndarray,
    confusion: np.ndarray,
    length: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, Gains]:
    """A greedy order of up to `length` of `rows` (as indices), and the gain of each prefix."""
    fit, loss = risk.fit, risk.loss
    count = min(fit.n_draws // GROUPS * GROUPS, MAX_DRAWS)
    draws = np.linspace(0, fit.n_draws - 1, count).astype(int)
    pool = rng.permutation(len(rows))[:MAX_CANDIDATES]
    no_gaps = np.zeros((len(pool), len(fit.table.features)), bool)
    experiment = fit.experiment(rows[pool], no_gaps, confusion, draws, (1, 1), rng)
    strength = np.sqrt(fit.rows.inlier_probability[rows[pool], None, None] / count)
    signals = (strength * experiment.signals()).astype("f4")  # (label, axis, draw)
    joint = experiment.statistics(loss, np.full((count, 1), 1 / count, "f4"))
    own = risk.own_weights[rows[pool]] * loss.regret(joint.sum((1, 3)), joint).sum((1, 2))

    evaluation = risk.evaluation_rows(rng)
    differences = loss.loss_differences(risk.statistics(evaluation, draws))
    keep = loss.can_change_decision(differences)
    targets, weights = evaluation.positions[keep], evaluation.weights.sum(0)[keep]
    differences = differences[keep]
    mean = differences.mean(-1, keepdims=True)
    spread = differences - mean
    variance = (spread**2).sum((1, 2)) + 1e-20
    ceiling = weights * loss.regret_by_draw(differences).mean(-1)  # if the weights were known
    per_variance = (ceiling / variance).repeat(differences.shape[1])

    residual = spread.reshape(-1, count).copy()
    order: list[int] = []
    parts = []
    for _ in range(min(length, len(pool))):
        reach = signals.reshape(-1, count) @ residual.T
        reach = reach**2 / (1 + (signals**2).sum(-1)).reshape(-1, 1)
        merit = (reach @ per_variance).reshape(len(pool), -1).sum(1)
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
        saved = unbought @ loss.regret_by_draw(mean + rho * spread)
        parts.append(saved.reshape(GROUPS, -1).mean(1) + own[order].sum())
    return pool[order], Gains(np.mean(parts, 1), np.std(parts, 1, ddof=1) / np.sqrt(GROUPS))
