"""Purchases that teach the model, as signals over its draws, and the best order to make them in."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular

from bayesacq.criteria.label_runs import LabelSignals
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.losses.loss import TINY
from bayesacq.planning.ranking import NEGLIGIBLE, Ranking

VALUES = 16  # that the features of a labelled row may take
AXES = 2  # of their signal: the strongest hold nearly all of it


class Run(NamedTuple):
    members: np.ndarray  # purchases, in turn
    gains: np.ndarray  # (member,): what is left of its gain after those before it
    worth: np.ndarray  # (purchase,): of each, if it came first


@dataclass(frozen=True, eq=False)
class Teaching:
    """Labels, and features of labelled rows, under a linear Bayes update of the draws."""

    ranking: Ranking
    earlier: int  # so many of them, from the first, are asked for already
    own: np.ndarray  # (purchase,): what each saves in the decision about its own row
    credit: np.ndarray  # (purchase,): the part of that which waiting would not save
    signals: np.ndarray  # (axis, draw), as `Experiment.signals`, over the root of the draws
    purchase: np.ndarray  # (axis,)

    @classmethod
    def of(
        cls,
        risk: TargetRisk,
        ranking: Ranking,
        earlier: int,
        draws: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        fit, candidates = risk.fit, ranking.candidates
        own, parts = np.zeros(len(candidates)), []
        for at in candidates.by_source():
            labels = LabelSignals(risk, candidates[at], draws, rng)
            own[at] = labels.own.sum(1)
            parts.append((at, labels.signals))
        if len(at := np.flatnonzero(~candidates.of_kind("label"))):
            rows, gaps = candidates.row[at], candidates.gaps[at]
            signals = fit.experiment(rows, gaps, None, draws, (1, VALUES), rng).signals()
            signals *= np.sqrt(fit.rows.inlier_probability[rows, None, None] / len(draws))
            strongest = np.linalg.eigh(signals @ signals.mT)[1][..., -AXES:]
            parts.append((at, strongest.mT @ signals))
        return cls(
            ranking,
            earlier,
            own,
            own,
            np.vstack([signals.reshape(-1, len(draws)) for _, signals in parts], dtype="f4"),
            np.concatenate([at.repeat(signals.shape[1]) for at, signals in parts]),
        )

    def net_of_waiting(self, features: Ranking, rate: float) -> Self:
        """With credit only for what a target's label adds to waiting, where money earns `rate`.

        The label could be bought later, and its row's `features` first, which may make it needless.
        """
        rows = self.ranking.candidates.row
        surplus = (features.gain - rate * features.price).clip(0)
        forgone = np.bincount(features.candidates.row, surplus, rows.max() + 1)[rows]
        credit = np.minimum(self.own, rate * self.ranking.price) - forgone
        return replace(self, credit=credit.clip(0))

    def best_run(self, stakes: np.ndarray, money: float, length: int) -> Run:
        """By worth per price, and one a row.

        What a purchase teaches is the mean of two figures. Its share of the `stakes` counts the
        purchases that will follow, but smoothly and on few draws. Its gain is sharp, but for today.
        """
        signals, price, rows = self.signals, self.ranking.price, self.ranking.candidates.row
        for_sale = self.ranking
        scale = np.abs(stakes).max() or 1.0  # for single precision
        # With P the covariance that is left, and Q the stakes: a P, and a P Q, for each signal a.
        left, at_stake = signals.copy(), signals @ (stakes / scale).astype("f4")
        is_open = np.ones(len(price), bool)

        def observe(purchase: int) -> None:
            axes = np.flatnonzero(self.purchase == purchase)
            shared = left @ signals[axes].T
            overlap = shared @ np.linalg.inv(np.eye(len(axes), dtype="f4") + shared[axes])
            for factor in (left, at_stake):
                factor -= np.dot(overlap, factor[axes])
            is_open[rows == rows[purchase]] = False

        def share() -> np.ndarray:
            explained = np.vecdot(left, at_stake) / (1 + np.vecdot(left, signals))
            return scale * np.bincount(self.purchase, explained, len(price)).clip(0)

        at_first, today = share(), (self.ranking.gain - self.own).clip(0)
        for purchase in range(self.earlier):
            observe(purchase)
        run, gains, worths = list[int](), [], []
        while len(run) < length:
            untold = ((share() + TINY) / (at_first + TINY)).clip(max=1)
            worths.append(worth := self.credit + untold * (at_first + today) / 2)
            if not len(at := np.flatnonzero(is_open & (price <= money) & (worth > NEGLIGIBLE))):
                break
            with np.errstate(divide="ignore"):
                run.append(best := at[np.lexsort((worth[at], worth[at] / price[at]))[-1]])
            gains.append(self.ranking.gain[best] - (1 - untold[best]) * today[best])
            observe(best)
            money -= price[best]
            for_sale = for_sale.after(for_sale.candidates, best)  # a set-up price is paid once
            price = for_sale.price
        return Run(np.array(run, int), np.array(gains), worths[0])

    def innovations(self, run: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How the posterior moves for one deviation of what each axis newly tells: (axis, draw).

        With it, how many of those axes are known after none of the run, one, and so on.
        """
        axes = [np.flatnonzero(self.purchase == at) for at in (*range(self.earlier), *run)]
        signals = self.signals[np.concatenate(axes)].astype(float)
        root = np.linalg.cholesky(np.eye(len(signals)) + signals @ signals.T)
        known = np.cumsum([0, *map(len, axes)])[self.earlier :]
        return solve_triangular(root, signals, lower=True).astype("f4"), known
