"""What the targets' own features and labels would save if they were bought last."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from bayesacq.criteria.label_runs import LabelSignals
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.losses.loss import TINY
from bayesacq.parallel import blocks, kernel, map_blocks
from bayesacq.planning.prospects import Prospects, shifted
from bayesacq.planning.ranking import Ranking

# The effort, which keeps a plan to a fraction of a ranking's time.
TARGETS, VALUES = 32, 8
ALONE, TOGETHER = 3, (2, 4)  # of a target's leading purchases; all of them are an option too
BLOCK = 1_000_000  # numbers in the predictive of one block of options
HALVINGS = 14  # in the search for the rate at which the money is just spent


@dataclass(frozen=True, eq=False)
class Waiting:
    """A sample of the targets, each with options: sets of its features, or its label.

    In each future a target takes the option that saves most beyond its price times a rate, or none.
    The rate is the least, from 1 up, at which the money suffices: a knapsack, solved by its dual.
    """

    rows: np.ndarray  # (target,)
    stands_for: np.ndarray  # (target,): how many targets each represents
    weights: np.ndarray  # (target,): on its loss
    before: Prospects  # (target,): with today's cells
    target: np.ndarray  # (option,): its target, sorted
    price: np.ndarray  # (option,)
    saving: np.ndarray  # (option, draw), if the values are decided on by today's belief
    option: np.ndarray  # (value,): the option that each imagined value is for, sorted
    chance: np.ndarray  # (value,): given its option
    after: Prospects  # (value,): with the value filled in

    @classmethod
    def of(
        cls, risk: TargetRisk, ranking: Ranking, draws: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """Sample targets from a `ranking` of purchases for targets, and evaluate their options."""
        fit, loss, candidates = risk.fit, risk.loss, ranking.candidates
        rows, stands_for = _sample(risk, ranking, rng)
        order = ranking.order()
        by_target = [_options(ranking, order[candidates.row[order] == row]) for row in rows]
        target = np.repeat(np.arange(len(rows)), list(map(len, by_target)))
        options = [members for own in by_target for members in own]
        gaps = np.array([candidates.gaps[members].any(0) for members in options])
        price = np.array([ranking.running_price(members)[-1] for members in options])
        today = fit.statistics_by_draw(loss, rows, draws)

        def evaluate(job: tuple[slice, np.random.Generator]) -> tuple[np.ndarray, ...]:
            """The fields `saving`, `option`, `chance` and `after`, for a block of options."""
            at, rng = job
            trial = fit.experiment(rows[target[at]], gaps[at], None, draws, (1, VALUES), rng)
            statistics, now = loss.statistics(trial.predictive), today[target[at]]
            joint = statistics.reshape(len(now), -1, *now.shape[1:]) * trial.weights[:, :, None]
            joint = loss.recentred(joint, joint.sum(1), now)  # or a few values' luck is a gain
            chances = trial.weights.mean(-1)
            return (
                loss.regret(now.mean(-1), joint).sum(1),
                at.start + np.nonzero(chances)[0],
                chances[chances > 0],
                Prospects.of(loss, statistics).differences[chances.ravel() > 0],
            )

        parts = blocks(len(options), BLOCK // (VALUES * fit.width * len(draws)))
        found = map_blocks(evaluate, list(zip(parts, rng.spawn(len(parts)))))
        saving, option, chance, differences = map(np.concatenate, zip(*found))

        # A label fills no gap. It settles a share of its row's doubt, and leaves the rest as it is.
        before, first = Prospects.of(loss, today), np.array([each[0] for each in options])
        for at in candidates[first].by_source():
            own = rows[target[at]]
            doubt = loss.avoidable_risk(today[target[at]].mT) + before.regret()[target[at]]
            saved = LabelSignals(risk, candidates[first[at]], draws, rng).own.sum(1)
            share = np.zeros(len(options))
            share[at] = (saved / (risk.own_weights[own] * doubt.mean(-1) + TINY)).clip(0, 1)
            saving[at], chance = share[at, None] * doubt, chance * (1 - share[option])
        weights, after = risk.own_weights[rows], Prospects(loss, differences)
        return cls(rows, stands_for, weights, before, target, price, saving, option, chance, after)

    def gains(self, shifts: np.ndarray | None = None) -> np.ndarray:
        """Each option's gain in each future: (option, future). `shifts` is as in `Prospects`."""
        saving = self.saving if shifts is None else shifted(self.saving, shifts)
        saving = saving + self._mean_over_values @ self.after.regret(shifts)
        saving -= self.before.regret(shifts)[self.target]
        return self.weights[self.target, None] * saving

    def spend(self, gains: np.ndarray, money: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solve each future's knapsack, for `gains` (option, future) and `money` (future,).

        Returns the most that can be saved beyond the prices, and the rate at which money then
        earns.
        """
        net, rate = np.empty((2, len(money)))
        starts = np.append(self._starts, len(self.target))
        by_future = np.ascontiguousarray(gains.T, float)
        _fill_knapsacks(by_future, self.price, starts, self.stands_for, money, net, rate)
        return net, rate

    def rate(self, money: float) -> float:
        """What the last unit of this money would save, if the model learned no more."""
        today = self.weights[self.target, None] * self.saving.mean(-1, keepdims=True)
        return float(self.spend(today, np.array([money]))[1][0])

    def stakes(self, money: float) -> np.ndarray:
        """What these purchases add to the `Prospects.stakes` of the targets as they are.

        If the weights were known, a target would gain by better decisions and by a better choice of
        option. That sum is put on the rows that it would then be decided from.
        """
        gains = self.gains()
        rate = self.spend(gains, np.full(gains.shape[1], money))[1]
        charge = np.where(self.price <= money, self.price, np.inf)[:, None] * rate
        net = gains - charge
        best = np.maximum.reduceat(net, self._starts).clip(0)
        today = self.weights[self.target] * self.saving.mean(-1)
        best_today = np.maximum.reduceat(today[:, None] - charge, self._starts).clip(0)
        alone = self.weights * self.before.regret().mean(-1)
        ceiling = (alone + (best - best_today).mean(-1)).clip(0)

        taken, left = ((net >= best[self.target]) & (net > 0)).mean(-1), (best <= 0).mean(-1)
        by_option = taken * (self._mean_over_values @ self.after.variance)
        variance = left * self.before.variance + np.add.reduceat(by_option, self._starts)
        slope = self.stands_for * ceiling / (variance + TINY)
        counted = self.stands_for * alone / self.before.variance
        bought = self.after.stakes((slope[self.target] * taken)[self.option] * self.chance)
        return bought + self.before.stakes(slope * left - counted)

    @property
    def price_of_all(self) -> float:
        """The price of every target's dearest option, beyond which money buys nothing."""
        return float(self.stands_for @ np.maximum.reduceat(self.price, self._starts))

    @cached_property
    def _mean_over_values(self) -> csr_array:
        """The matrix (option, value) of chances, which averages over an option's values."""
        return csr_array((self.chance, (self.option, np.arange(len(self.option)))))

    @property
    def _starts(self) -> np.ndarray:
        """The position of each target's first option."""
        return self.target.searchsorted(np.arange(len(self.rows)))


def _sample(
    risk: TargetRisk, ranking: Ranking, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A systematic sample of `TARGETS` rows, and the inverse of each one's chance.

    A row's chance grows with its share of all gains and its share of all avoidable risk.
    """
    rows, of_row = np.unique(ranking.candidates.row, return_inverse=True)
    if len(rows) <= TARGETS:
        return rows, np.ones(len(rows))
    doubt = risk.own_weights[rows] * risk.loss.avoidable_risk(risk.row_statistics(rows))
    parts = np.array([doubt, np.bincount(of_row, ranking.gain)]).clip(0) + TINY
    size = (parts / parts.sum(1, keepdims=True)).sum(0)
    order = np.argsort(-size, kind="stable")
    # Chances are in proportion to the size, but for the largest, which are sure to be taken.
    scales = (TARGETS - np.arange(TARGETS)) / size[order][::-1].cumsum()[::-1][:TARGETS]
    chance = (size[order] * scales.max()).clip(max=1)
    taken = np.diff(np.floor(chance.cumsum() + rng.random()), prepend=0) > 0
    return rows[order[taken]], 1 / chance[taken]


def _options(ranking: Ranking, purchases: np.ndarray) -> list[np.ndarray]:
    """The sets of purchases that one row may choose from. `purchases` come best first.

    They are its best label, its `ALONE` best features singly, and its leading features together.
    """
    is_label = ranking.candidates[purchases].of_kind("label")
    labels, features = purchases[is_label], purchases[~is_label]
    apart = ranking.candidates.apart(features)
    sizes = sorted(size for size in {*TOGETHER, len(apart)} if 2 <= size <= len(apart))
    return [*labels[:1, None], *features[:ALONE, None], *(apart[:size] for size in sizes)]


@kernel
def _fill_knapsacks(
    gains: np.ndarray,
    price: np.ndarray,
    starts: np.ndarray,
    stands_for: np.ndarray,
    money: np.ndarray,
    net: np.ndarray,
    rate: np.ndarray,
) -> None:
    """Fill `net` and `rate` for `Waiting.spend`, by bisection on the log of the rate.

    At a rate r, `net` is the dual bound Σ max(gain − r · price, 0) + (r − 1) · money.
    """
    for future in range(len(gains)):
        gain, low, high = gains[future], 1.0, 1.0
        for option in range(len(price)):
            if price[option] > 0:
                high = max(high, gain[option] / price[option])
        for halving in range(HALVINGS + 1):
            tried = np.sqrt(low) * np.sqrt(high) if halving else 1.0
            surplus = spent = 0.0
            for target in range(len(stands_for)):
                best = paid = 0.0
                for option in range(starts[target], starts[target + 1]):
                    beyond = gain[option] - tried * price[option]
                    if beyond > best and price[option] <= money[future]:
                        best, paid = beyond, price[option]
                surplus += stands_for[target] * best
                spent += stands_for[target] * paid
            if spent > money[future]:
                low = tried
            elif halving:
                high = tried
            else:
                net[future], rate[future] = surplus, 1.0
                break
            net[future], rate[future] = surplus + (tried - 1) * money[future], tried
