"""The value of learning which annotators are skilled, so that the rest of the money goes to them.

An annotator's merit is their information per price, and the money will go to those above a bar. A
run of like purchases moves the posterior mean of a merit by a normal amount, and so may carry it
across the bar. A purchase is credited with the highest value per purchase of any such run. That is
the knowledge gradient KG(*) of Frazier and Powell (2010).
"""

import numpy as np

from bayesacq.beliefs.belief import EVERY_DRAW, Belief
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.candidates import Candidates
from bayesacq.planning.normal_loss import normal_loss

LEADERS = 6  # answers, whose mean gain per price stands for that of the answers to come
# Gains diminish, so the spend may reach this many times what would remove all risk at today's rate.
DIMINISHING = 4
RUNS = np.array([1, 3, 9, 27])[:, None, None]  # the lengths of run that are compared
# The effort: leading purchases, and so many rows for each of the annotators nearest to the bar.
SHORTLIST, ANNOTATORS, ROWS, SURE_ROWS = 96, 16, 3, 20


def worth_of_auditions(
    risk: TargetRisk,
    candidates: Candidates,
    price: np.ndarray,
    gain: np.ndarray,
    money: float,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """What each candidate is worth beyond its gain, for what it shows of annotators' merits.

    Returns None if fewer than two learned annotators are affordable, or if their answers do not
    pay.
    """
    who = candidates.annotator
    answers = np.flatnonzero((who >= 0) & (price <= money))
    if len(np.unique(who[answers])) < 2:
        return None
    price = np.maximum(price - candidates.fee, 1e-6 * price[answers].max() or 1e-12)
    per_price = gain / price
    if (rate := np.sort(per_price[answers])[-LEADERS:].mean()) <= 1:
        return None
    fit, avoidable = risk.fit, risk.avoidable_risk()
    information = fit.annotator_information
    count, asked = len(information), who[answers]
    # By annotator: the price of all their answers that are for sale, and how many would come.
    room = np.bincount(asked, price[answers], count)
    offers = np.bincount(asked, candidates.answering[answers], count)
    merit = information * (offers / np.maximum(room, 1e-300))[:, None]  # (annotator, draw)
    merit /= merit.mean(1).max()
    mean, spread = merit.mean(1), merit.std(1) + 1e-9
    # The bar is the merit of the annotator at whom the money runs out, when the best go first.
    best = np.argsort(-mean)[: np.count_nonzero(offers)]
    funded = room[best].cumsum().searchsorted(min(money, DIMINISHING * avoidable / rate))
    bar = mean[best[np.clip(funded, 1, len(best) - 1)]]
    stakes = np.minimum(rate * np.minimum(room, money), avoidable)
    distance = np.abs(mean - bar) / spread

    nearest = np.argsort(-stakes * spread * normal_loss(distance))[:ANNOTATORS]
    tried = _shortlist(risk, candidates, per_price, nearest, rng)
    worth, scores = np.zeros(len(gain)), ((merit - mean[:, None]) / spread[:, None]).astype("f4")
    for at in (tried[group] for group in candidates[tried].by_source()):
        one = _variance_explained(fit, candidates[at], scores, rng).clip(1e-12, 1)
        # The deviation by which a run of like answers moves the mean merit, in units of `spread`.
        moves = np.sqrt(RUNS * one / (1 + (RUNS - 1) * one))
        worth[at] = (moves * normal_loss(distance / moves) / RUNS).max(0) @ (stakes * spread)
    return worth * candidates.answering


def _shortlist(
    risk: TargetRisk,
    candidates: Candidates,
    per_price: np.ndarray,
    annotators: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Positions of the candidates whose worth as an audition is computed.

    They are the leading labels, and for each of `annotators` their leading rows and some rows whose
    label is nearly sure, which test them best.
    """
    fit, who = risk.fit, candidates.annotator
    doubt = np.where(fit.rows.known, 0, np.inf)
    doubt[fit.targets] = risk.loss.avoidable_risk(risk.target_statistics)
    is_label = candidates.of_kind("label")
    parts = [_largest(np.flatnonzero(is_label & (who < 0)), per_price, SHORTLIST // 4)]
    parts.append(_largest(np.flatnonzero(who >= 0), per_price, SHORTLIST))
    sureness = -doubt[candidates.row]
    for own in (np.flatnonzero(who == annotator) for annotator in annotators):
        sure = _largest(rng.permutation(own), sureness, SURE_ROWS)
        parts += [_largest(own, per_price, ROWS), rng.permutation(sure)[:ROWS]]
    return np.unique(np.concatenate(parts))


def _largest(among: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The `count` positions in `among` that have the largest `values`, in no order."""
    return among if len(among) <= count else among[np.argpartition(-values[among], count)[:count]]


def _variance_explained(
    fit: Belief, labels: Candidates, merit: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The share of each merit's variance that each answer explains: (label, annotator).

    `merit` (annotator, draw) is standardised. Only the annotator who is asked, and those who have
    answered about that row, count. The others' covariances are mostly noise.
    """
    assert fit.rows.said is not None
    signals = fit.trial(labels, EVERY_DRAW, (1, 1), rng).signals().astype("f4")
    moves = (signals @ merit.T / fit.n_draws) ** 2 / (1 + (signals**2).mean(-1, keepdims=True))
    has_say = ~np.isnan(fit.rows.said.answers[labels.row])
    return moves.sum(1) * (has_say | (labels.annotator[:, None] == np.arange(len(merit))))
