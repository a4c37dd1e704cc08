"""Gains meet prices: the order of the candidates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import Criterion, Gains
from bayesacq.data.candidates import Candidates, as_purchases
from bayesacq.data.purchases import Purchase, row_name
from bayesacq.data.table import Table
from bayesacq.planning.auditions import worth_of_auditions
from bayesacq.planning.normal_loss import normal_loss

LEADERS, MAX_ROUNDS = 16, 4  # candidates that are rescored at a time, and how often at most
NEGLIGIBLE = 1e-9  # nats, or money; below this a gain is rounding
CLEAR_ERRORS = 2  # by which a gain is above or below its price, if its sign is clear
# What noise may be expected to cost a choice: a share of the price, or of all the avoidable risk.
SHARE_OF_PRICE, SHARE_OF_RISK = 0.05, 1e-4
MAX_REFITS = 8  # with the first fit that makes nine, whose mean has a third of the error


@dataclass(frozen=True, eq=False)
class Ranking:
    """Scored candidates, in the order of their listing."""

    criterion: Criterion
    candidates: Candidates
    price: np.ndarray
    gain: np.ndarray
    mcse: np.ndarray
    tolerance: float = 0.0  # an amount, in the gains' unit, that is too small to matter
    audition: np.ndarray | None = None  # what each is worth beyond its gain: see `auditions`

    @classmethod
    def of(
        cls,
        criterion: Criterion,
        fit: Belief,
        candidates: Candidates,
        price: np.ndarray,
        gains: Gains,
    ) -> "Ranking":
        """Rank by these `gains`, with a tolerance that is `SHARE_OF_RISK` of the avoidable risk."""
        risk = criterion.decision_risk(fit).avoidable_risk() if criterion.unit == "money" else 0
        return cls(criterion, candidates, price, *gains, SHARE_OF_RISK * risk)

    def __getitem__(self, index: np.ndarray) -> "Ranking":
        arrays = (self.price[index], self.gain[index], self.mcse[index])
        audition = None if self.audition is None else self.audition[index]
        return Ranking(self.criterion, self.candidates[index], *arrays, self.tolerance, audition)

    @cached_property
    def worth(self) -> np.ndarray:
        """The gain plus any worth as an audition. It is what is compared with the price."""
        return self.gain if self.audition is None else self.gain + self.audition

    def with_gains(self, at: np.ndarray, gains: Gains) -> "Ranking":
        """A copy in which the candidates `at` have these gains."""
        gain, mcse = self.gain.astype(float), self.mcse.astype(float)
        gain[at], mcse[at] = gains
        return replace(self, gain=gain, mcse=mcse)

    def after(self, others: Candidates, at: int) -> "Ranking":
        """A copy whose prices no longer include the fees that `others[at]` pays."""
        candidates = self.candidates.after(others, at)
        price = self.price + (candidates.fee - self.candidates.fee)
        return replace(self, candidates=candidates, price=price)

    def given(self, bought: Candidates) -> tuple["Ranking", np.ndarray]:
        """A copy with the prices once `bought` has paid its fees, and a mask of overlaps.

        The mask marks the candidates that would pay again for something in `bought`.
        """
        ranking, overlaps = self, np.zeros(len(self.price), bool)
        for at in range(len(bought)):
            overlaps |= self.candidates.overlapping(bought, at)
            ranking = ranking.after(bought, at)
        return ranking, overlaps

    def without(self, bought: Candidates) -> "Ranking":
        """What is still for sale once these are bought, and at what price."""
        ranking, overlaps = self.given(bought)
        return ranking[~overlaps]

    def running_price(self, members: np.ndarray) -> np.ndarray:
        """The spend after each of these candidates in turn, with each fee paid once."""
        chosen = self[members]
        if chosen.candidates.fees is None:
            return chosen.price.cumsum()
        prices = np.empty(len(members))
        for at in range(len(members)):
            prices[at], chosen = chosen.price[at], chosen.after(chosen.candidates, at)
        return prices.cumsum()

    def order(self, optimism: float = 0) -> np.ndarray:
        """All positions, best first: by `worth` per price, and among free purchases by `worth`.

        `optimism` adds so many `mcse` to each. A baseline's candidates go by gain alone.
        """
        return self._sorted(optimism, slice(None)) if optimism else self._order

    def leading(self, count: int, among: np.ndarray, optimism: float = 0) -> np.ndarray:
        """The first `count` positions in `order` that `among` marks, without a full sort."""
        at = np.flatnonzero(among)
        if len(at) > count:
            merit = self._keys(optimism, at)[-1]
            at = at[~(merit > np.partition(merit, count - 1)[count - 1])]
        return at[self._sorted(optimism, at)[:count]]

    @cached_property
    def _order(self) -> np.ndarray:
        return self._sorted(0, slice(None))

    def _sorted(self, optimism: float, at: np.ndarray | slice) -> np.ndarray:
        return np.lexsort(self._keys(optimism, at))

    def _keys(self, optimism: float, at: np.ndarray | slice) -> tuple[np.ndarray, ...]:
        """The keys of `order` for `np.lexsort`, the most significant last."""
        gain, price = self.worth[at] + optimism * np.nan_to_num(self.mcse[at]), self.price[at]
        if self.criterion.unit is None:
            return (-gain,)
        with np.errstate(divide="ignore", invalid="ignore"):
            merit = np.where(gain > NEGLIGIBLE, gain / price, np.minimum(gain, 0))
        return price, -gain, -merit

    def shortlist(self, labels: int, features: int, among: np.ndarray | None = None) -> np.ndarray:
        """Positions of the leading `labels` and `features`, and of up to `labels` more labels.

        Those are spread evenly over the rest of the order, since the leaders are often all from one
        cluster, and worth little once a few are answered.
        """
        order = self.order()
        order = order if among is None else order[among[order]]
        is_label = self.candidates.of_kind("label")[order]
        leaders, rest = np.split(order[is_label], [labels])
        spread = rest[:: max(ceil(len(rest) / labels), 1)]
        return np.sort(np.concatenate([leaders, spread, order[~is_label][:features]]))

    @property
    def worthwhile(self) -> np.ndarray:
        """Whether the gain is above its bar, and Monte Carlo error leaves no doubt that matters."""
        if self.criterion.unit is None:
            return self.gain > 0
        return (self.worth > self._bar + NEGLIGIBLE) & ~self._in_doubt

    def undecided(self, money: float) -> np.ndarray:
        """Positions of affordable candidates that may yet pay, the most promising first.

        There are none if something affordable is already `worthwhile`.
        """
        affordable = self.price <= money
        if self.criterion.unit is None or (self.worthwhile & affordable).any():
            return np.empty(0, int)
        return self.leading(len(affordable), self._in_doubt & affordable, optimism=1)

    @property
    def _bar(self) -> np.ndarray | float:
        """What a candidate's `worth` must pass: its price, or for nats the threshold."""
        return self.price if self.criterion.unit == "money" else self.criterion.threshold

    @property
    def _in_doubt(self) -> np.ndarray:
        """Whether the net gain's sign is unclear, and to go by its estimate may cost too much.

        Under a normal error that costs mcse · `normal_loss`(|net| / mcse) on average.
        To buy in error costs the price at most, since no gain is negative.
        """
        net, mcse = self.worth - self._bar, np.nan_to_num(self.mcse) + NEGLIGIBLE
        z = np.minimum(np.abs(net) / mcse, CLEAR_ERRORS)
        cost = mcse * normal_loss(z)
        cost = np.where(net > 0, np.minimum(cost, self._bar), cost)
        allowed = np.maximum(SHARE_OF_PRICE * self._bar, self.tolerance) + NEGLIGIBLE
        return (z < CLEAR_ERRORS) & (cost > allowed)

    def find(self, table: Table, purchase: Purchase) -> int | None:
        """The position of `purchase`, or None if it is not listed."""
        row = -1 if purchase.kind == "deployment" else table.locate(purchase.rows)[0]
        near = np.flatnonzero(self.candidates.row == row)
        listed = as_purchases(table, self.candidates[near], self.price[near])
        return int(near[listed.index(purchase)]) if purchase in listed else None

    def to_frame(self, table: Table, order: np.ndarray) -> pd.DataFrame:
        """A row for each of the candidates at `order`."""
        ranked = self[order]
        purchases = as_purchases(table, ranked.candidates, ranked.price)
        columns = {
            "kind": np.array([p.kind for p in purchases], dtype=object),
            "row": np.fromiter(map(row_name, purchases), object, len(purchases)),
            "item": np.fromiter((p.item for p in purchases), object, len(purchases)),
            "price": ranked.price,
            "gain": ranked.gain,
            "mcse": ranked.mcse,
            "net": ranked.gain - ranked.price,
            "purchase": np.fromiter(purchases, object, len(purchases)),
        }
        if self.criterion.unit != "money":
            del columns["net"]
        return pd.DataFrame(columns)


def rank(
    criterion: Criterion,
    fit: Belief,
    candidates: Candidates,
    price: np.ndarray,
    money: float,
    rng: np.random.Generator,
    also: np.ndarray | None = None,
) -> Ranking:
    """Score all candidates, add any worth as auditions, and rescore the leaders.

    The leaders among those that `also` marks are rescored too.
    """
    ranking = Ranking.of(criterion, fit, candidates, price, criterion.score(fit, candidates, rng))
    if criterion.plans and fit.table.learned:
        risk = criterion.decision_risk(fit)
        risk = risk.for_learning or risk
        audition = worth_of_auditions(risk, candidates, price, ranking.gain, money, rng)
        ranking = replace(ranking, audition=audition)
    return without_luck(ranking, money, lambda at: criterion.rescore(fit, at, rng), also=also)


def without_luck(
    ranking: Ranking,
    money: float,
    rescore: Callable[[Candidates], Gains | None],
    count: int = LEADERS,
    also: np.ndarray | None = None,
    independent: bool = True,
) -> Ranking:
    """Rescore the leaders, `count` at a time, since the best of noisy gains is biased upward.

    It goes on until the best candidate and the best affordable one have both been rescored, for at
    most `MAX_ROUNDS`. It then does the same among those that `also` marks. Unless the two passes
    are `independent`, their errors are taken to be one and the same.
    """
    rescored, affordable = np.zeros(len(ranking.price), bool), ranking.price <= money
    everything = np.ones(len(affordable), bool)
    for among in [affordable] if also is None else [affordable, affordable & also]:
        for _ in range(MAX_ROUNDS):
            leaders = np.append(ranking.leading(1, everything), ranking.leading(1, among))
            if rescored[leaders].all():
                break
            hopeful = ranking.leading(count, among & ~rescored, optimism=1)
            again = np.union1d(hopeful, leaders[~rescored[leaders]])
            if (finer := rescore(ranking.candidates[again])) is None:
                break
            first = Gains(ranking.gain[again], ranking.mcse[again])
            ranking = ranking.with_gains(again, _pooled(first, finer, independent))
            rescored[again] = True
    return ranking


def resolved(ranking: Ranking, fit: Belief, money: float, rng: np.random.Generator) -> Ranking:
    """Refit and average in new gains, while it is `undecided` whether to buy or to stop."""
    criterion, fits = ranking.criterion, np.ones(len(ranking.price))
    for _ in range(MAX_REFITS):
        if not len(at := ranking.undecided(money)[: 2 * LEADERS]):
            break
        anew, candidates, count = fit.refitted(fit.rows, rng), ranking.candidates[at], fits[at]
        more = criterion.rescore(anew, candidates, rng) or criterion.score(anew, candidates, rng)
        sums = count * ranking.gain[at] + more.gain, np.hypot(count * ranking.mcse[at], more.mcse)
        fits[at] += 1
        ranking = ranking.with_gains(at, Gains(*(sums / fits[at])))
    return ranking


def _pooled(first: Gains, second: Gains, independent: bool) -> Gains:
    """The precision-weighted mean of two passes' gains for the same candidates.

    The first pass chose these candidates, so its gains are first scaled down to the second's total.
    """
    selection_bias = max(first.gain.sum() / max(second.gain.sum(), NEGLIGIBLE), 1)
    variances = first.mcse**2, second.mcse**2
    # At least half, since a first pass that saw no decision flip also states no error.
    weight = np.maximum(variances[0] / (sum(variances) + NEGLIGIBLE**2), 0.5)
    return Gains(
        weight * second.gain + (1 - weight) * first.gain / selection_bias,
        (np.hypot if independent else np.add)(weight * second.mcse, (1 - weight) * first.mcse),
    )
