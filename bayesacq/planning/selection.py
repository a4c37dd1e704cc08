"""Which purchases to make next, one or a batch, or why to stop."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.beliefs.fantasy import Fantasy
from bayesacq.criteria.criterion import TOO_NOISY, Gains
from bayesacq.data.candidates import Candidates, as_candidates, as_purchases
from bayesacq.data.numerals import Money, estimate, numeral, remainder
from bayesacq.data.purchases import Purchase
from bayesacq.planning.bundles import Bundle, best_bundle
from bayesacq.planning.doubt import SHARE, ShareOfDoubt
from bayesacq.planning.plan import Plan, make_plan
from bayesacq.planning.ranking import LEADERS, Ranking, rank, without_luck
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
    chance: float = np.nan  # of its being drawn, if it was


@dataclass(eq=False)
class Selection:
    """Picks purchases in turn, each scored in fantasies where the earlier are answered."""

    ranking: Ranking
    fit: Belief
    money: float
    label_lead: float  # spent on labels less spent on features, which `Uncertainty` evens out
    rng: np.random.Generator
    picks: list[Pick] = field(default_factory=list)
    started: Bundle | None = None  # the bundle that the picks begin, if none pays alone

    def run(self, count: int, pending: list[Purchase], plan: Plan | None = None) -> list[Pick]:
        """Pick up to `count` purchases: by the `plan`, renewed as it runs out, then by gain."""
        while plan and len(plan.members):
            self.follow(plan, count - len(self.picks), self._asked(pending))
            if len(self.picks) == count:
                return self.picks
            plan = make_plan(self.ranking, self.fit, self.money, self.rng, self._asked(pending))
        ranking, unanswered, wanted = self.ranking, self._asked(pending), count - len(self.picks)
        in_rounds = max(wanted, len(unanswered)) > MAX_ONE_BY_ONE and bool(ranking.criterion.unit)
        shares = iter(ROUND_SHARES if in_rounds else ())
        fantasies = [Fantasy.of(self.fit)] * (ROUND_FANTASIES if in_rounds else FANTASIES)
        with progress("Choosing", count) as show:
            while len(self.picks) < count:
                left, ranking = count - len(self.picks), ranking.without(unanswered)
                ranking = ranking[ranking.price <= self.money]
                size = min(ceil(wanted * next(shares, 1)), left) if in_rounds else 1
                if len(unanswered) and len(ranking.price) and ranking.criterion.unit is not None:
                    fantasies = self._after(fantasies, unanswered, in_rounds)
                    ranking = _shortlist(ranking, 64 + (2 if in_rounds else 6) * left)
                    ranking = self._rescored(ranking, fantasies, size, stratified=not in_rounds)
                if not len(unanswered := self.round(ranking, size, fantasies[0])):
                    if not self.picks and not len(pending):
                        self.look_further(ranking, count)
                    break
                show(len(self.picks))
        return self.picks

    def follow(self, plan: Plan, count: int, earlier: Candidates) -> Candidates:
        """Pick the first `count` of the plan's members, at their prices after `earlier`."""
        ranking = self.ranking[plan.members[:count]].given(earlier)[0]
        ranking = replace(ranking, gain=plan.gains[:count])
        for at in range(len(ranking.gain)):
            self._take(ranking, at)
            ranking = ranking.after(ranking.candidates, at)
        return ranking.candidates

    def round(self, ranking: Ranking, size: int, fantasy: Fantasy) -> Candidates:
        """Pick up to `size` purchases without rescoring, at most one for each row.

        After each pick, the labels' gains are discounted by their `Redundancy`.
        """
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

    def look_further(self, ranking: Ranking, count: int) -> Candidates:
        """Pick the start of a bundle that pays, or else what is too cheap to rule out.

        It is for when no purchase pays alone, and only for gains in money.
        """
        if ranking.criterion.unit != "money":
            return ranking.candidates[np.empty(0, int)]
        # By the estimate alone, or noise would become a stop. Little is at stake: the rest of a
        # bundle is judged again once its start is answered.
        self.started = best_bundle(ranking, self.fit, self.money, self.rng, errors=0)
        members = self.started.members[:count] if self.started else self._too_cheap(ranking, count)
        for member in members:
            self._take(ranking, member)
            ranking = ranking.after(ranking.candidates, member)
        return ranking.candidates[members]

    def _too_cheap(self, ranking: Ranking, count: int) -> np.ndarray:
        """Positions of up to `count` purchases that pay under `ShareOfDoubt`."""
        risk = ranking.criterion.decision_risk(self.fit)
        # With no budget to spend, only what is free.
        most = 0 if np.isinf(self.money) else min(SHARE * risk.avoidable_risk(), self.money)
        if (
            not len(cheap := np.flatnonzero(ranking.price <= most))
            or not ranking.criterion.by_reweighting()
        ):
            return cheap[:0]
        criterion, own = ShareOfDoubt.of(risk), ranking[cheap]
        by_doubt = rank(criterion, self.fit, own.candidates, own.price, self.money, self.rng)
        trial = Selection(by_doubt, self.fit, self.money, 0, self.rng)
        trial.round(by_doubt, count, Fantasy.of(self.fit))
        members = []
        for pick in trial.picks:
            members.append(at := ranking.find(self.fit.table, pick.purchase))
            assert at is not None
            ranking = ranking.after(ranking.candidates, at)  # the next pick's price has no fee
        return np.array(members, int)

    def _asked(self, pending: list[Purchase]) -> Candidates:
        """What is pending or already picked, as candidates."""
        return as_candidates(self.fit.table, [*pending, *(pick.purchase for pick in self.picks)])

    def _best(self, ranking: Ranking, allowed: np.ndarray) -> int | None:
        """The position of the best `allowed` candidate that is worth its price, or None."""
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
        """The fantasies, each with its own imagined answers to what was `bought`."""
        if at_once:
            return [fantasy.after_all(bought, self.rng) for fantasy in fantasies]
        for at in range(len(bought)):
            # Evenly spread outcomes, or a few fantasies could all meet the unlikely answer.
            quantiles = (self.rng.permutation(FANTASIES) + self.rng.random()) / FANTASIES
            fantasies = [f.after(bought, at, q, self.rng) for f, q in zip(fantasies, quantiles)]
        return fantasies

    def _rescored(
        self, ranking: Ranking, fantasies: list[Fantasy], size: int, stratified: bool
    ) -> Ranking:
        """The ranking with its gains averaged over the fantasies, for a round of `size` picks."""
        criterion, beliefs = ranking.criterion, [fantasy.belief for fantasy in fantasies]

        def mean(score: Callable[..., Any], candidates: Candidates) -> Any:
            scores = [score(belief, candidates, self.rng) for belief in beliefs]
            return scores[0] and Gains(*np.array(scores).transpose(1, 0, 2)).averaged(stratified)

        def scored(ranking: Ranking, at: np.ndarray) -> Ranking:
            gains = mean(criterion.score, ranking.candidates[at]) if len(at) else None
            return ranking.with_gains(at, gains) if gains else ranking

        is_deployment = ranking.candidates.of_kind("deployment")
        singles = np.flatnonzero(~is_deployment)
        screened = scored(ranking, singles)
        rescore, count = partial(mean, criterion.rescore), LEADERS // 2 + size
        # The fantasies are the same, and so is most of the error.
        finer = without_luck(screened[singles], self.money, rescore, count, independent=False)
        ranking = screened.with_gains(singles, Gains(finer.gain, finer.mcse))
        # A deployment takes refits to score, and earlier picks seldom raise a gain. So it keeps its
        # own until that would get it picked, which in a round can only be first.
        while is_deployment[best := ranking.leading(1, ranking.worthwhile)].any():
            ranking, is_deployment[best] = scored(ranking, best), False
        return ranking


def _shortlist(ranking: Ranking, size: int) -> Ranking:
    return ranking[ranking.shortlist(size, size)]


def shortage(price: np.ndarray, money: float) -> str | None:
    """The reason to stop if nothing is for sale or affordable, which needs no fit; else None."""
    if not len(price):
        return (
            "Nothing is for sale: every gap is filled, declined, without a price, or of a kind "
            "that is not in `kinds`."
        )
    if price.min() > money:
        return (
            f"The budget has {Money().exact(remainder(money, price.min()))} left, and the cheapest "
            f"purchase has a price of {Money().exact(price.min())}."
        )
    return None


def beyond_budget(
    ranking: Ranking, fit: Belief, money: float, rng: np.random.Generator
) -> Bundle | None:
    """The best purchase, or else bundle, that is worth its price and costs more than `money`."""
    order = ranking.order()
    if len(paying := order[(ranking.worthwhile & (ranking.price > money))[order]]):
        best = paying[0]
        return Bundle(paying[:1], ranking.price[best], ranking.gain[best], ranking.mcse[best])
    if ranking.criterion.unit != "money":
        return None
    # A bundle that pays has a price below the risk, so a larger budget cannot be what is short.
    if money >= min(ranking.price.sum(), ranking.criterion.decision_risk(fit).avoidable_risk()):
        return None
    bundle = best_bundle(ranking, fit, np.inf, rng)
    return bundle if bundle and bundle.price > money else None


def stop_reason(ranking: Ranking, fit: Belief, money: float) -> str:
    """Why nothing was picked, though something is affordable."""
    reason = _why_nothing_pays(ranking, fit, money)
    undervalued = ranking.criterion.undervalued(fit, ranking.candidates)
    return f"{reason} {TOO_NOISY}" if undervalued.any() else reason


def _why_nothing_pays(ranking: Ranking, fit: Belief, money: float) -> str:
    criterion, affordable = ranking.criterion, ranking[ranking.price <= money]
    if len(undecided := ranking.undecided(money)):
        return _undecided(ranking[undecided[:1]], fit)
    # The seed moves only the words of a stop that is already decided.
    if wanted := beyond_budget(ranking, fit, money, np.random.default_rng(0)):
        return _budget_ran_out(ranking, fit, money, wanted)
    if criterion.unit is None:
        return "Nothing affordable is left that could change a target's prediction."
    if criterion.unit == "nats":
        return (
            f"No affordable purchase clearly gains more than the threshold of "
            f"{numeral(criterion.threshold)} nats; the best gains "
            f"{estimate(affordable.gain.max())}."
        )
    if not affordable.gain.any() and criterion.decision_risk(fit).is_settled:
        return (
            "No target is in doubt, so nothing is worth its price. If the model will serve rows "
            "that are not in the table, give the criterion a `population`."
        )
    best = affordable.order()[0]
    return (
        "No affordable purchase is clearly worth its price, alone or in a bundle. The best would "
        f"save {_with_error(affordable.gain[best], affordable.mcse[best])} for a price of "
        f"{Money().exact(affordable.price[best])}."
    )


def _undecided(leader: Ranking, fit: Belief) -> str:
    [purchase] = as_purchases(fit.table, leader.candidates, leader.price)
    gain, criterion = _with_error(leader.gain[0], leader.mcse[0]), leader.criterion
    outlook = f"gain {gain} nats, against a threshold of {numeral(criterion.threshold)}"
    if criterion.unit == "money":
        outlook = f"save {gain} for a price of {Money().exact(purchase.price)}"
    return (
        f"The study is undecided: even with more draws, {_named(purchase)} would {outlook}. This "
        "is no advice to stop. Give the inference more `draws`, or take the purchase from `rank()`."
    )


def _named(purchase: Purchase) -> str:
    rows = purchase.rows
    return f"{purchase.item} for " + (f"row {rows[0]}" if len(rows) == 1 else f"{len(rows):,} rows")


def _budget_ran_out(ranking: Ranking, fit: Belief, money: float, wanted: Bundle) -> str:
    members, exact = ranking[wanted.members], Money().exact
    first, *others = as_purchases(fit.table, members.candidates, members.price)
    what = _named(first) + f" and {len(others)} more with it" * bool(others)
    is_money, left = ranking.criterion.unit == "money", remainder(money, wanted.price)
    worth = f"save {_with_error(wanted.gain, wanted.mcse)}" if is_money else "be worth it"
    return (
        f"The budget ran out. It has {exact(left)} left, and nothing affordable is clearly worth "
        f"buying. Buying {what} would {worth} for a price of {exact(wanted.price)}, which needs "
        f"{exact(wanted.price - left)} more."
    )


def _with_error(gain: float, mcse: float) -> str:
    return estimate(gain, mcse / 10) + f" ± {numeral(mcse, 2)}" * bool(mcse > 0)
