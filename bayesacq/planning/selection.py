"""Which purchases to make next, one or a batch, or why to stop."""

from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.beliefs.fantasy import Fantasy
from bayesacq.criteria.criterion import Gains
from bayesacq.data.candidates import Candidates, as_purchases
from bayesacq.data.purchases import Purchase
from bayesacq.planning.bundles import best_bundle
from bayesacq.planning.ranking import Ranking
from bayesacq.planning.redundancy import Redundancy
from bayesacq.progress import progress

FANTASIES = 6
# A larger batch is picked in a few rounds, which grow, with fewer fantasies that are refitted.
MAX_ONE_BY_ONE = 12
ROUND_SHARES, ROUND_FANTASIES = (0.1, 0.2, 0.3, 0.4), 3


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
        ranking, unanswered = self.ranking, pending
        in_rounds = max(count, len(pending)) > MAX_ONE_BY_ONE and ranking.criterion.unit is not None
        shares = iter(ROUND_SHARES if in_rounds else ())
        fantasies = [Fantasy.of(self.fit)] * (ROUND_FANTASIES if in_rounds else FANTASIES)
        with progress("Choosing", count) as show:
            while len(self.picks) < count:
                left, ranking = count - len(self.picks), ranking.without(unanswered)
                ranking = ranking[ranking.price <= self.money]
                if len(unanswered) and len(ranking.price) and ranking.criterion.unit is not None:
                    fantasies = self._after(fantasies, unanswered, in_rounds)
                    ranking = _shortlist(ranking, 64 + (2 if in_rounds else 6) * left)
                    ranking = self._rescored(ranking, fantasies, stratified=not in_rounds)
                size = min(ceil(count * next(shares, 1)), left) if in_rounds else 1
                if not len(unanswered := self.round(ranking, size, fantasies[0])):
                    if not self.picks and not len(pending):
                        self.bundle(ranking, count)
                    break
                show(len(self.picks))
        return self.picks

    def round(self, ranking: Ranking, size: int, fantasy: Fantasy) -> Candidates:
        """Picks up to `size` by these gains: one a row, and labels that do not repeat others."""
        redundancy, taken = None, list[int]()
        if size > 1 and (criterion := ranking.criterion.by_reweighting()):
            ranking = _shortlist(ranking, 64 + 6 * size)
            risk = criterion.target_risk(fantasy.belief)
            redundancy = Redundancy(risk, ranking.candidates, self.rng)
        candidates, gain, is_open = (
            ranking.candidates,
            ranking.gain,
            np.ones(len(ranking.gain), bool),
        )
        while len(taken) < size:
            if (best := self._best(ranking, is_open & (ranking.price <= self.money))) is None:
                break
            self._take(ranking, best)
            taken.append(best)
            is_open &= (candidates.row >= 0) & ~np.isin(candidates.row, candidates.extent(best)[0])
            ranking = ranking.after(candidates, best)
            if redundancy:
                redundancy.take(best)
                ranking = replace(ranking, gain=redundancy.discounted(gain))
        return candidates[np.array(taken, int)]

    def bundle(self, ranking: Ranking, count: int) -> Candidates:
        """Picks the start of a bundle that pays, if gains are money and one does."""
        is_money = ranking.criterion.unit == "money"
        bundle = best_bundle(ranking, self.fit, self.money, self.rng) if is_money else None
        members = bundle.members[:count] if bundle else np.empty(0, int)
        for member in members:
            self._take(ranking, member)
            ranking = ranking.after(ranking.candidates, member)
        return ranking.candidates[members]

    def _best(self, ranking: Ranking, allowed: np.ndarray) -> int | None:
        order = ranking.order()
        order = order[(ranking.worthwhile & allowed)[order]]
        if ranking.criterion.splits_money:
            is_behind = ranking.candidates.of_kind("label")[order] == (self.label_lead <= 0)
            order = order[is_behind] if is_behind.any() else order
        return int(order[0]) if len(order) else None

    def _take(self, ranking: Ranking, at: int) -> None:
        [purchase] = as_purchases(self.fit.table, ranking.candidates[[at]], ranking.price[[at]])
        self.picks.append(Pick(purchase, float(ranking.gain[at]), float(ranking.mcse[at])))
        self.money -= purchase.price
        self.label_lead += purchase.price if purchase.kind == "label" else -purchase.price

    def _after(self, fantasies: list[Fantasy], bought: Candidates, at_once: bool) -> list[Fantasy]:
        if at_once:
            return [fantasy.after_all(bought, self.rng) for fantasy in fantasies]
        for at in range(len(bought)):
            # Evenly spread outcomes, or a few fantasies could all meet the unlikely answer.
            quantiles = (self.rng.permutation(FANTASIES) + self.rng.random()) / FANTASIES
            fantasies = [f.after(bought, at, q, self.rng) for f, q in zip(fantasies, quantiles)]
        return fantasies

    def _rescored(self, ranking: Ranking, fantasies: list[Fantasy], stratified: bool) -> Ranking:
        scores = [
            ranking.criterion.score(f.belief, ranking.candidates, self.rng) for f in fantasies
        ]
        gain, mcse = Gains(*np.array(scores).transpose(1, 0, 2)).averaged(stratified)
        return replace(ranking, gain=gain, mcse=mcse)


def _shortlist(ranking: Ranking, size: int) -> Ranking:
    """So many of the leading features and of the leading labels, and as many of the other labels.

    The leaders are often all from one cluster, and worth little once a few are answered.
    """
    order = ranking.order()
    is_label = ranking.candidates.of_kind("label")[order]
    leaders, rest = np.split(order[is_label], [size])
    spread = rest[:: max(ceil(len(rest) / size), 1)]
    return ranking[np.sort(np.concatenate([leaders, spread, order[~is_label][:size]]))]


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
