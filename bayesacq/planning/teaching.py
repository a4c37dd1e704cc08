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
    """A greedy order of teaching purchases."""

    members: np.ndarray  # purchases, in turn
    gains: np.ndarray  # (member,): what is left of its gain after those before it
    worth: np.ndarray  # (purchase,): of each, if it came first


@dataclass(frozen=True, eq=False)
class Teaching:
    """Labels, and features of labelled rows, under a linear Bayes update of the draws."""

    ranking: Ranking
    earlier: int  # the number of leading purchases that are already pending
    own: np.ndarray  # (purchase,): what each saves in the decision about its own row
    credit: np.ndarray  # (purchase,): the part of that which waiting would not save
    signals: np.ndarray  # (axis, draw), as `Experiment.signals`, over the root of the draws
    purchase: np.ndarray  # (axis,): the purchase that each signal belongs to

    @classmethod
    def of(
        cls,
        risk: TargetRisk,
        ranking: Ranking,
        earlier: int,
        draws: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """Compute the signals of the ranking's purchases on these `draws`."""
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
        """Credit a target's label only with what buying it now adds to buying it later.

        The credit is its `own` saving, at most its price times the `rate` that money earns
        elsewhere. From that goes the surplus of its row's `features`, which could be bought first
        and may make the label needless.
        """
        rows = self.ranking.candidates.row
        surplus = (features.gain - rate * features.price).clip(0)
        forgone = np.bincount(features.candidates.row, surplus, rows.max() + 1)[rows]
        credit = np.minimum(self.own, rate * self.ranking.price) - forgone
        return replace(self, credit=credit.clip(0))

    def best_run(self, stakes: np.ndarray, money: float, length: int) -> Run:
        """Order up to `length` purchases greedily by worth per price, one for each row.

        A purchase's worth is its `credit` plus the mean of two estimates of what it teaches. One is
        the part of the `stakes` (see `Prospects.stakes`) that it explains, which counts the
        purchases that will follow, but is smooth and rests on few draws. The other is its gain
        beyond its own row, which is sharp but holds only for today. Both shrink by what earlier
        purchases explain.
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
            """The part of the stakes that each purchase would newly explain."""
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
        """The posterior's shift for one deviation of each axis's innovation: (axis, draw).

        The axes are those of the `earlier` purchases and then of `run`, each orthogonalised against
        those before it. Also returns how many axes are known after each prefix of `run`, from
        length 0.
        """
        axes = [np.flatnonzero(self.purchase == at) for at in (*range(self.earlier), *run)]
        signals = self.signals[np.concatenate(axes)].astype(float)
        root = np.linalg.cholesky(np.eye(len(signals)) + signals @ signals.T)
        known = np.cumsum([0, *map(len, axes)])[self.earlier :]
        return solve_triangular(root, signals, lower=True).astype("f4"), known
