"""Gains meet prices: the order of the candidates."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import Criterion, Gains
from bayesacq.data.candidates import Candidates, as_purchases
from bayesacq.data.purchases import Purchase, row_name
from bayesacq.data.table import Table

LEADERS = 16
MAX_ROUNDS = 4
NEGLIGIBLE = 1e-9  # nats, or money; below this a gain is rounding


@dataclass(frozen=True, eq=False)
class Ranking:
    """Scored candidates, in the order of their listing."""

    criterion: Criterion
    candidates: Candidates
    price: np.ndarray
    gain: np.ndarray
    mcse: np.ndarray

    def __getitem__(self, index: np.ndarray) -> "Ranking":
        arrays = (self.candidates, self.price, self.gain, self.mcse)
        return Ranking(self.criterion, *(array[index] for array in arrays))  # type: ignore[arg-type]

    def after(self, others: Candidates, at: int) -> "Ranking":
        """The prices once `others[at]` has paid the fees that it shares."""
        candidates = self.candidates.after(others, at)
        price = self.price + (candidates.fee - self.candidates.fee)
        return replace(self, candidates=candidates, price=price)

    def without(self, bought: Candidates) -> "Ranking":
        """What is still for sale once these are bought, and at what price."""
        ranking, overlaps = self, np.zeros(len(self.price), bool)
        for at in range(len(bought)):
            overlaps |= self.candidates.overlapping(bought, at)
            ranking = ranking.after(bought, at)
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
        """Best first: by gain per price, and among free purchases by gain."""
        gain = self.gain + optimism * np.nan_to_num(self.mcse)
        if self.criterion.unit is None:
            return np.argsort(-gain, kind="stable")
        with np.errstate(divide="ignore", invalid="ignore"):
            merit = np.where(gain > NEGLIGIBLE, gain / self.price, np.minimum(gain, 0))
        return np.lexsort((self.price, -gain, -merit))

    @property
    def worthwhile(self) -> np.ndarray:
        """Whether the gain clears its bar by more than its own Monte Carlo error."""
        if self.criterion.unit is None:
            return self.gain > 0
        bar = self.price if self.criterion.unit == "money" else self.criterion.threshold
        return self.gain - np.nan_to_num(self.mcse) > bar + NEGLIGIBLE

    def find(self, table: Table, purchase: Purchase) -> int | None:
        row = -1 if purchase.kind == "deployment" else table.locate(purchase.rows)[0]
        near = np.flatnonzero(self.candidates.row == row)
        listed = as_purchases(table, self.candidates[near], self.price[near])
        return int(near[listed.index(purchase)]) if purchase in listed else None

    def to_frame(self, table: Table) -> pd.DataFrame:
        ranked = self[self.order()]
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
) -> Ranking:
    """Score everything, then the leaders again, since the best of many noisy gains is too high."""
    ranking = Ranking(criterion, candidates, price, *criterion.score(fit, candidates, rng))
    rescored = np.zeros(len(price), bool)
    for _ in range(MAX_ROUNDS):
        order = ranking.order()
        affordable = price <= money
        leaders = np.append(order[:1], order[affordable[order]][:1])
        if rescored[leaders].all():
            break
        hopeful = ranking.order(optimism=1)
        hopeful = hopeful[(affordable & ~rescored)[hopeful]][:LEADERS]
        again = np.union1d(hopeful, leaders[~rescored[leaders]])
        if (finer := criterion.rescore(fit, candidates[again], rng)) is None:
            break
        gain, mcse = ranking.gain.copy(), ranking.mcse.copy()
        gain[again], mcse[again] = _pooled(Gains(gain[again], mcse[again]), finer)
        rescored[again] = True
        ranking = replace(ranking, gain=gain, mcse=mcse)
    return ranking


def _pooled(first: Gains, second: Gains) -> Gains:
    """Weighted by precision. The first gains chose these leaders, so their bias is taken out."""
    selection_bias = max(first.gain.sum() / max(second.gain.sum(), NEGLIGIBLE), 1)
    variances = first.mcse**2, second.mcse**2
    # At least half, since a first pass that saw no decision flip also states no error.
    weight = np.maximum(variances[0] / (sum(variances) + NEGLIGIBLE**2), 0.5)
    return Gains(
        weight * second.gain + (1 - weight) * first.gain / selection_bias,
        np.hypot(weight * second.mcse, (1 - weight) * first.mcse),
    )
