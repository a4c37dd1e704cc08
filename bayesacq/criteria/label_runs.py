"""The gain of several labels together, where no single one may flip a decision.

Reweighting cannot follow dozens of labels. Instead, a linear Bayes update gives the share ρ² of
each target's variance over draws that the labels would explain, and the draws, shrunk toward
their mean by ρ, stand for the predictions to come (moment matching; Heath and others, 2018).
"""

import numpy as np

from bayesacq.compat.names import former_names
from bayesacq.criteria.criterion import Gains
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.candidates import Candidates

__getattr__ = former_names(__name__)

MAX_CANDIDATES, MAX_DRAWS = 300, 512  # which bound the effort of ordering a run
GROUPS = 4  # of draws, whose spread gives the Monte Carlo error


class LabelSignals:
    """Some label purchases as linear observations of the posterior draws.

    `signals` (label, axis, draw) is `Experiment.signals` over √draws, so that a signal's squared
    norm is its signal-to-noise ratio. `own` (label, group of draws), summed over groups, is what
    each label saves in the decision about its own row. Both are discounted by the chance that the
    source answers "unsure".
    """

    def __init__(
        self, risk: TargetRisk, labels: Candidates, draws: np.ndarray, rng: np.random.Generator
    ) -> None:
        fit, loss, count, rows = risk.fit, risk.loss, len(draws), labels.row
        experiment = fit.trial(labels, draws, (1, 1), rng)
        # A corrupt row teaches nothing, and nor does "unsure".
        informative = fit.rows.inlier_probability[rows] * labels.answering
        strength = np.sqrt(informative[:, None, None] / count)
        learner, taught = fit.for_learning(), experiment
        if learner is None:
            strength *= 0
        elif learner is not fit:
            taught = learner.trial(labels, draws, (1, 1), rng)
        self.signals = (strength * taught.signals()).astype("f4")  # (label, axis, draw)
        in_group = np.eye(GROUPS, dtype="f4")[np.arange(count) * GROUPS // count] / count
        joint = experiment.statistics(loss, in_group)
        now = loss.statistics(experiment.predictive).mean(-1, dtype=float)
        regret = loss.regret(now, joint).sum(1)
        self.own = (risk.own_weights[rows] * labels.answering)[:, None] * regret


def observe(signals: np.ndarray, at: int, *others: np.ndarray) -> None:
    """Condition `signals` and `others` (…, draw) on label `at`, in place.

    For each axis a of that label, every vector v becomes v (I + aᵀa)^(−½). This is a square-root
    Kalman update in the space of draws.
    """
    for axis in range(signals.shape[1]):
        signal = signals[at, axis].copy()
        norm = np.sqrt(1 + signal @ signal)
        for factors in (*others, signals):
            factors -= (factors @ signal)[..., None] * (signal / (norm * (norm + 1)))


def run_of_labels(
    risk: TargetRisk, offered: Candidates, length: int, rng: np.random.Generator
) -> tuple[np.ndarray, Gains]:
    """Order up to `length` of the `offered` labels greedily, and value each prefix.

    The labels must be of different rows. Returns their positions in `offered`, and the gain of the
    first one, of the first two, and so on.
    """
    rows = offered.row
    fit, loss = risk.fit, risk.loss
    count = min(fit.n_draws // GROUPS * GROUPS, MAX_DRAWS)
    draws = np.linspace(0, fit.n_draws - 1, count).astype(int)
    pool = rng.permutation(len(rows))[:MAX_CANDIDATES]
    labels = LabelSignals(risk, offered[pool], draws, rng)

    learning = risk.for_learning or risk  # without one, the signals are zero
    evaluation = learning.evaluation_rows(rng)
    differences = loss.loss_differences(learning.statistics(evaluation, draws))
    keep = loss.can_change_decision(differences)
    targets, weights = evaluation.positions[keep], evaluation.weights.sum(0)[keep]
    differences = differences[keep]
    ceiling = weights * loss.regret_by_draw(differences).mean(-1)  # if the weights were known
    order = _greedy_order(labels, differences, ceiling, length)
    bought = (targets == rows[pool[order], None]).cumsum(0) > 0

    def savings(part: np.ndarray) -> np.ndarray:
        """What each prefix saves in the other rows' decisions, by the draws in `part`."""
        signals = labels.signals[order][..., part] * np.float32(np.sqrt(count / len(part)))
        mean = differences[..., part].mean(-1, keepdims=True)
        spread = differences[..., part] - mean
        drift = loss.regret_by_draw(mean)[:, 0]  # what these draws would save with no label
        residual, variance, saved = spread.copy(), (spread**2).sum((1, 2)) + 1e-20, []
        for at, gone in enumerate(bought):
            observe(signals, at, residual)
            rho = np.sqrt((1 - (residual**2).sum((1, 2)) / variance).clip(0))[:, None, None]
            regret = loss.regret_by_draw(mean + rho * spread).mean(-1)
            saved.append((weights * ~gone) @ (regret - drift))
        return np.array(saved)

    own = labels.own[order].cumsum(0).T
    by_group = np.array([savings(part) for part in np.split(np.arange(count), GROUPS)])
    gain = savings(np.arange(count)) + own.sum(0)
    by_group += GROUPS * own
    return pool[order], Gains(gain, np.std(by_group, 0, ddof=1) / np.sqrt(GROUPS))


def _greedy_order(
    labels: LabelSignals, differences: np.ndarray, ceiling: np.ndarray, length: int
) -> list[int]:
    """Take next the label that saves most: in its own row, and by what it explains.

    A target is credited with its `ceiling`, times the share of the variance of its loss
    `differences` that the label newly explains.
    """
    signals, count = labels.signals.copy(), differences.shape[-1]
    spread = differences - differences.mean(-1, keepdims=True)
    per_variance = (ceiling / ((spread**2).sum((1, 2)) + 1e-20)).repeat(differences.shape[1])
    residual, order = spread.reshape(-1, count), list[int]()
    for _ in range(min(length, len(signals))):
        reach = signals.reshape(-1, count) @ residual.T
        reach = reach**2 / (1 + (signals**2).sum(-1)).reshape(-1, 1)
        merit = (reach @ per_variance).reshape(len(signals), -1).sum(1) + labels.own.sum(1)
        merit[order] = -np.inf
        order.append(int(merit.argmax()))
        observe(signals, order[-1], residual)
    return order
