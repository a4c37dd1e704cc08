"""Purchases that teach the model, as signals over its draws, and the best order to make them in."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayesacq.criteria.label_runs import LabelSignals
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.losses.loss import TINY
from bayesacq.planning.ranking import NEGLIGIBLE, Ranking

VALUES = 16  # that the features of a labelled row may take
AXES = 2  # of their signal: the strongest hold nearly all of it


class Run(NamedTuple):
    """Purchases in order, and what they tell."""

    members: np.ndarray
    # (axis, draw): the posterior's moves for one deviation of what each axis newly tells
    news: np.ndarray
    ends: np.ndarray  # (member + 1,): how many of those axes come before each member


@dataclass(frozen=True, eq=False)
class Teaching:
    """Labels, and features of labelled rows, under a linear Bayes update of the draws."""

    rows: np.ndarray  # (purchase,)
    price: np.ndarray
    gain: np.ndarray
    own: np.ndarray  # what each saves in the decision about its own row
    signals: np.ndarray  # (axis, draw), as `Experiment.signals`, over the root of the draws
    purchase: np.ndarray  # (axis,)

    @classmethod
    def of(
        cls, risk: TargetRisk, ranking: Ranking, draws: np.ndarray, rng: np.random.Generator
    ) -> Self:
        fit, candidates = risk.fit, ranking.candidates
        own, parts = np.zeros(len(candidates)), []
        for offer, at in candidates.by_offer():
            if offer.confusion is not None:
                labels = LabelSignals(risk, candidates.row[at], offer.confusion, draws, rng)
                own[at] = labels.own.sum(1)
                parts.append((at, labels.signals))
        if len(at := np.flatnonzero(~candidates.of_kind("label"))):
            rows, gaps = candidates.row[at], candidates.gaps[at]
            signals = fit.experiment(rows, gaps, None, draws, (1, VALUES), rng).signals()
            signals *= np.sqrt(fit.rows.inlier_probability[rows, None, None] / len(draws))
            strongest = np.linalg.eigh(signals @ signals.mT)[1][..., -AXES:]
            parts.append((at, strongest.mT @ signals))
        return cls(
            candidates.row,
            ranking.price,
            ranking.gain,
            own,
            np.vstack([signals.reshape(-1, len(draws)) for _, signals in parts], dtype="f4"),
            np.concatenate([at.repeat(signals.shape[1]) for at, signals in parts]),
        )

    def run(
        self, stakes: np.ndarray, ordered: np.ndarray, money: float, length: int
    ) -> tuple[Run, np.ndarray]:
        """By worth per price, one a row, after the `ordered` ones; and each one's worth if next.

        What a purchase teaches is the mean of two figures. Its share of the `stakes` counts the
        purchases that will follow, but smoothly and on few draws. Its gain is sharper, but for today.
        """
        scale = np.abs(stakes).max() or 1.0  # for single precision
        signals, price, news = self.signals, self.price, list[np.ndarray]()
        # With P the covariance that is left, and Q the stakes: a P, and a P Q, for each signal a.
        left, at_stake = signals.copy(), signals @ (stakes / scale).astype("f4")
        is_open = np.ones(len(price), bool)

        def observe(purchase: int) -> None:
            for axis in np.flatnonzero(self.purchase == purchase):
                variance = 1 + left[axis] @ signals[axis]
                news.append(left[axis] / np.sqrt(variance))
                overlap = (left @ signals[axis] / variance)[:, None]
                for factor in (left, at_stake):
                    factor -= overlap * factor[axis]
            is_open[self.rows == self.rows[purchase]] = False

        def share() -> np.ndarray:
            taught = np.vecdot(left, at_stake) / (1 + np.vecdot(left, signals))
            return scale * np.bincount(self.purchase, taught, len(price)).clip(0)

        at_first = share() + TINY
        taught = (at_first + (self.gain - self.own).clip(0)) / 2

        def worth_now() -> np.ndarray:
            return self.own + taught * (share() / at_first).clip(max=1)

        for purchase in np.flatnonzero(ordered).tolist():
            if is_open[purchase]:
                observe(purchase)
        members, ends = list[int](), [len(news)]
        worth = if_next = worth_now()
        while len(members) < length:
            if not len(at := np.flatnonzero(is_open & (price <= money) & (worth > NEGLIGIBLE))):
                break
            with np.errstate(divide="ignore"):
                best = at[np.lexsort((worth[at], worth[at] / price[at]))[-1]]
            members.append(best)
            observe(best)
            ends.append(len(news))
            worth, money = worth_now(), money - price[best]
        axes = np.reshape(news, (-1, signals.shape[1]))
        return Run(np.array(members, int), axes, np.array(ends)), if_next
