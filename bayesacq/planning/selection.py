"""Which purchases to make next, one or a batch, or why to stop."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.beliefs.fantasy import Fantasy
from bayesacq.data.candidates import Candidates, as_purchases
from bayesacq.data.purchases import Purchase
from bayesacq.planning.bundles import best_bundle
from bayesacq.planning.ranking import Ranking

FANTASIES = 6


@dataclass(frozen=True)
class Pick:
    """A purchase, with the gain promised and the risk stated when it was chosen."""

    purchase: Purchase
    gain: float = np.nan
    mcse: float = np.nan
    risk: float = np.nan


@dataclass(eq=False)
class Selection:
    """Picks purchases in turn, each scored in fantasies where the earlier are answered."""

    ranking: Ranking
    fit: Belief
    money: float
    label_lead: float  # spent on labels less spent on features, which `Uncertainty` evens out
    rng: np.random.Generator
    picks: list[Pick] = field(default_factory=list)

    def run(self, count: int, pending: Candidates) -> list[Pick]:
        ranking = self.ranking
        fantasies = [Fantasy.of(self.fit)] * FANTASIES
        unanswered = pending
        for at in range(len(pending)):
            ranking = ranking[~ranking.candidates.overlapping(pending, at)].after(pending, at)
        while len(self.picks) < count:
            ranking = ranking[ranking.price <= self.money]
            if len(unanswered) and len(ranking.price) and ranking.criterion.unit is not None:
                for at in range(len(unanswered)):
                    fantasies = self._after(fantasies, unanswered, at)
                ranking = self._rescored(_shortlist(ranking, count - len(self.picks)), fantasies)
            if (best := self._best(ranking)) is None:
                if not self.picks and not len(pending) and ranking.criterion.unit == "money":
                    self._take_bundle(ranking, count)
                break
            self._take(ranking, best)
            unanswered = ranking.candidates[[best]]
            ranking = ranking[~ranking.candidates.overlapping(unanswered, 0)].after(unanswered, 0)
        return self.picks

    def _best(self, ranking: Ranking) -> int | None:
        order = ranking.order()
        order = order[ranking.worthwhile[order]]
        if ranking.criterion.splits_money:
            is_behind = ranking.candidates.of_kind("label")[order] == (self.label_lead <= 0)
            order = order[is_behind] if is_behind.any() else order
        return int(order[0]) if len(order) else None

    def _take(self, ranking: Ranking, at: int) -> None:
        [purchase] = as_purchases(self.fit.table, ranking.candidates[[at]], ranking.price[[at]])
        self.picks.append(Pick(purchase, float(ranking.gain[at]), float(ranking.mcse[at])))
        self.money -= purchase.price
        self.label_lead += purchase.price if purchase.kind == "label" else -purchase.price

    def _take_bundle(self, ranking: Ranking, count: int) -> None:
        if bundle := best_bundle(ranking, self.fit, self.money, self.rng):
            for member in bundle.members[:count]:
                self._take(ranking, member)
                ranking = ranking.after(ranking.candidates, member)

    def _after(self, fantasies: list[Fantasy], candidates: Candidates, at: int) -> list[Fantasy]:
        """Evenly spread outcomes, or a few fantasies could all meet the unlikely answer."""
        quantiles = (self.rng.permutation(FANTASIES) + self.rng.random()) / FANTASIES
        return [
            fantasy.after(candidates, at, q, self.rng) for fantasy, q in zip(fantasies, quantiles)
        ]

    def _rescored(self, ranking: Ranking, fantasies: list[Fantasy]) -> Ranking:
        scores = [
            ranking.criterion.score(w.belief, ranking.candidates, self.rng) for w in fantasies
        ]
        gain, mcse = np.array(scores).transpose(1, 0, 2)
        return replace(ranking, gain=gain.mean(0), mcse=np.sqrt((mcse**2).sum(0)) / len(fantasies))


def _shortlist(ranking: Ranking, count: int) -> Ranking:
    """The leading labels and the leading features, with room for near copies among them."""
    order = ranking.order()
    is_label = ranking.candidates.of_kind("label")[order]
    size = 64 + 6 * count
    return ranking[np.sort(np.append(order[is_label][:size], order[~is_label][:size]))]


def shortage(price: np.ndarray, money: float) -> str | None:
    """Why nothing can be bought, if that needs no fit to tell."""
    if not len(price):
        return (
            "Nothing is for sale: every gap is filled, declined, without a price, or of a kind "
            "that is not in `kinds`."
        )
    if price.min() > money:
        return (
            f"The budget has {max(round(money, 6), 0):,.6g} left, and the cheapest purchase "
            f"has a price of {price.min():,.6g}."
        )
    return None


def stop_reason(ranking: Ranking, fit: Belief, money: float) -> str:
    """Why nothing affordable was worth buying."""
    criterion, affordable = ranking.criterion, ranking[ranking.price <= money]
    if criterion.unit is None:
        return "Nothing affordable is left that could change a target's prediction."
    if criterion.unit == "nats":
        return (
            f"No affordable purchase clearly gains more than the threshold of "
            f"{criterion.threshold:g} nats; the best gains {affordable.gain.max():.3g}."
        )
    if not len(fit.targets) and not affordable.gain.any():
        return (
            "No target is in doubt, so nothing is worth its price. If the model will serve rows "
            "that are not in the table, give the criterion a `population`."
        )
    best = affordable.order()[0]
    return (
        "No affordable purchase is clearly worth its price, alone or in a bundle. The best would "
        f"save {affordable.gain[best]:,.4g} ± {affordable.mcse[best]:,.2g} for a price of "
        f"{affordable.price[best]:,.6g}."
    )
