"""What the report advises. Only what holds beyond Monte Carlo error is called worth it, or not."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesacq.analysis.audit_outlay import AuditOutlay
from bayesacq.analysis.on_offer import for_sale, ranking_of
from bayesacq.beliefs.belief import Belief
from bayesacq.data.candidates import Candidates, as_candidates, as_purchases
from bayesacq.planning.bundles import Bundle, best_bundle
from bayesacq.planning.plan import Plan
from bayesacq.planning.ranking import NEGLIGIBLE, Ranking
from bayesacq.planning.selection import Pick, Selection, beyond_budget
from bayesacq.study.audit import Audit
from bayesacq.study.state import State
from bayesacq.study.study import Study

# A saving within so many errors of its price is a close call. To go from "buy" to "stop", a seed
# must then move it by twice as many.
ERRORS = 2
# An `mcse` leaves out what a seed does to the whole fit, and a criterion may state none.
LEAST_RELATIVE_ERROR = 0.05
# `best_bundle` gives only what clearly pays. Before the page says "stop", it is tried a few more
# times at this share of the prices, which brings out the close calls.
SEARCHES, DISCOUNT = 4, 0.7


class Verdict(Enum):
    BUY = auto()
    CLOSE_CALL = auto()
    TOO_CHEAP = auto()  # to rule out
    WAIT = auto()  # for what is on order
    BUDGET_RAN_OUT = auto()
    NOTHING_PAYS = auto()
    NOTHING_FOR_SALE = auto()


class Deal(NamedTuple):
    """A purchase, or a bundle of them that is valued as a whole."""

    picks: list[Pick]
    price: float
    gain: float
    mcse: float
    is_close: bool = False  # whatever its figures, as it was found only at another try
    is_too_cheap: bool = False  # to rule out, though no clear saving shows
    is_planned: bool = False  # to teach the model, so worth more than its gain
    audition: float = 0.0  # its worth beyond the gain, for what it shows of an annotator

    @classmethod
    def single(cls, pick: Pick) -> "Deal":
        return cls([pick], pick.purchase.price, pick.gain, pick.mcse)

    @property
    def worth(self) -> float:
        return self.gain + self.audition

    @property
    def error(self) -> float:
        return float(np.hypot(np.nan_to_num(self.mcse), LEAST_RELATIVE_ERROR * self.gain))

    @property
    def is_audition(self) -> bool:
        """Whether what it shows of an annotator adds more to its worth than noise does."""
        return self.audition > max(self.error, NEGLIGIBLE)

    @property
    def pays(self) -> bool:
        return not self.is_close and self.worth - ERRORS * self.error > self.price + NEGLIGIBLE

    @property
    def is_close_call(self) -> bool:
        return not (self.pays or self.is_too_cheap or self.is_planned)

    @property
    def may_pay(self) -> bool:
        return self.worth + ERRORS * self.error > self.price + NEGLIGIBLE


class AuditShare(NamedTuple):
    """What the audit does beside the listed purchases."""

    price: float  # of the labels that are due with them, roughly
    kept: int  # how many of them the budget still pays for


@dataclass(frozen=True, eq=False)
class Advice:
    verdict: Verdict
    deals: list[Deal]  # within the budget, in turn, after what is on order
    top: int
    unaffordable: Deal | None = None  # the next that may pay, if the budget has too little for it
    best_refused: Deal | None = None  # if nothing pays
    audit: AuditShare | None = None  # if the study has one that can buy

    @property
    def is_cut_short(self) -> bool:
        """Whether more might have been listed."""
        return len(self.deals) == self.top

    @property
    def picks(self) -> list[Pick]:
        return [pick for deal in self.deals for pick in deal.picks]

    @property
    def audit_price(self) -> float:
        return self.audit.price if self.audit else 0.0


def advise(study: Study, state: State, top: int) -> Advice:
    """The verdict, and up to `top` deals to list.

    `state` has the budget and the pending purchases, which the `study` itself may lack.
    """
    # The audit's labels never reach the model, so the advice does not wait for them.
    blind = state.unaudited
    audited = [pick.purchase for pick in state.pending if pick not in blind.pending]
    ranking = ranking_of(study).without(as_candidates(study.table, audited))
    if not len(ranking.price):
        return Advice(Verdict.WAIT if blind.pending else Verdict.NOTHING_FOR_SALE, [], top)
    advice = _weighed(ranking, study, blind, top)
    return replace(advice, audit=_audit_share(study, state, advice.picks))


def _audit_share(study: Study, state: State, picks: list[Pick]) -> AuditShare | None:
    if not (outlay := AuditOutlay.of(study)):
        return None
    audit = Audit(state, study.parts, *for_sale(study))
    kept, _ = audit.share_of(picks, len(picks) + outlay.drawable)
    chosen = np.sum([(pick.purchase.kind, pick.purchase.item) == outlay.good for pick in picks])
    return AuditShare(float(outlay.price_of(outlay.due(chosen), chosen)), kept)


def _weighed(ranking: Ranking, study: Study, state: State, top: int) -> Advice:
    # As `Study` draws them, so that the page lists what `ask_batch` would give.
    rng = state.rng(study.parts.random_seed, "select")
    search = _Search(ranking, study.fit, rng)
    plan = state.plan(ranking, study.fit, study.parts.random_seed)
    deals = search.affordable(state.money, list(state.pending), top, plan)
    if any(deal.pays for deal in deals):
        money = state.money - sum(deal.price for deal in deals)
        earlier = [*state.pending, *(pick for deal in deals for pick in deal.picks)]
        wanted = search.unaffordable(money, earlier) if len(deals) < top else None
        return Advice(Verdict.BUY, deals, top, wanted)
    wanted = search.unaffordable(state.money, list(state.pending))
    if state.pending:  # a close call is better made once the results are in
        return Advice(Verdict.WAIT, [], top, wanted)
    if wanted and wanted.pays:
        return Advice(Verdict.BUDGET_RAN_OUT, deals, top, wanted)
    if deals and deals[0].is_too_cheap:
        return Advice(Verdict.TOO_CHEAP, deals, top)
    if not deals and not wanted and (bundle := search.close_bundle()):
        deals, wanted = ([bundle], None) if bundle.price <= state.money else ([], bundle)
    if deals or wanted:
        return Advice(Verdict.CLOSE_CALL, deals, top, wanted)
    return Advice(Verdict.NOTHING_PAYS, [], top, best_refused=search.leader(ranking))


def places(deals: list[Deal]) -> list[range]:
    """The deals' positions, in runs. A run ends only where all so far clearly beat all the rest."""
    worth, error, price = np.transpose([(d.worth, d.error, d.price) for d in deals])
    # Two that differ by `ERRORS` errors of their difference just touch. What is free comes first.
    low, high = (worth + side * ERRORS * error / np.sqrt(2) for side in (-1, 1))
    price = np.where(price > 0, price, NEGLIGIBLE * (price.max() or 1))
    ends = [
        at for at in range(1, len(deals)) if (low / price)[:at].min() > (high / price)[at:].max()
    ]
    return [range(start, end) for start, end in zip([0, *ends], [*ends, len(deals)])]


@dataclass(frozen=True, eq=False)
class _Search:
    """Finds the deals to list, by the study's own selection and its search for bundles."""

    ranking: Ranking
    fit: Belief
    rng: np.random.Generator

    def affordable(self, money: float, pending: list[Pick], count: int, plan: Plan) -> list[Deal]:
        """What the study would buy, if that clearly pays; otherwise the best that may."""
        selection = self._selected(self.ranking, money, pending, count, plan)
        within = self.ranking[self.ranking.price <= money]
        deals = [
            self._single(pick)._replace(is_planned=at < len(plan.members))
            for at, pick in enumerate(selection.picks)
        ]
        if selection.started:
            deals = [self._deal(within, selection.started)]
        if len(plan.members) and not any(deal.pays for deal in deals):
            # The run pays only as a whole, by what it adds to spending the money without it.
            ranking = self.ranking.given(self._as_candidates(pending))[0]
            picks = self._picks(ranking, plan.members)
            price = sum(pick.purchase.price for pick in picks)
            return [Deal(picks, price, price + plan.advantage, plan.mcse, is_planned=True)]
        if pending or not len(within.price) or any(deal.pays for deal in deals):
            return deals
        shows_a_saving = selection.started or within.worthwhile.any()
        if deals and (not shows_a_saving or sum(d.price for d in deals) <= within.tolerance):
            return [deal._replace(is_too_cheap=True) for deal in deals]
        if deals and (bundle := best_bundle(within, self.fit, money, self.rng)):
            return [self._deal(within, bundle)]
        best = deals[0] if deals else self.leader(within)
        return [best] if best.may_pay else []

    def unaffordable(self, money: float, earlier: list[Pick]) -> Deal | None:
        """What may pay after the `earlier` picks, and costs more than `money`."""
        dear = self.ranking[self.ranking.price > money]
        if earlier:
            picks = self._selected(dear, np.inf, earlier, 1).picks
            return next((self._single(p) for p in picks if p.purchase.price > money), None)
        if bundle := beyond_budget(self.ranking, self.fit, money, self.rng):
            return self._deal(self.ranking, bundle)
        return deal if len(dear.price) and (deal := self.leader(dear)).may_pay else None

    def leader(self, ranking: Ranking) -> Deal:
        return self._single(self._picks(ranking, ranking.order()[:1])[0])

    def close_bundle(self) -> Deal | None:
        """A bundle that may pay and that the study's own search passed over, at any budget."""
        cheaper = replace(self.ranking, price=DISCOUNT * self.ranking.price)
        found = (best_bundle(cheaper, self.fit, np.inf, self.rng) for _ in range(SEARCHES))
        deals = (self._deal(self.ranking, bundle) for bundle in found if bundle)
        return next((deal._replace(is_close=True) for deal in deals if deal.may_pay), None)

    def _selected(
        self, ranking: Ranking, money: float, earlier: list[Pick], n: int, plan: Plan | None = None
    ) -> Selection:
        selection = Selection(ranking, self.fit, money, 0, self.rng)
        if (ranking.without(self._as_candidates(earlier)).price <= money).any():
            selection.run(n, [pick.purchase for pick in earlier], plan)
        return selection

    def _as_candidates(self, picks: list[Pick]) -> Candidates:
        return as_candidates(self.fit.table, [pick.purchase for pick in picks])

    def _single(self, pick: Pick) -> Deal:
        audition = self._auditions.get((pick.purchase.item, pick.purchase.rows), 0.0)
        return Deal.single(pick)._replace(audition=audition)

    @cached_property
    def _auditions(self) -> dict[tuple[Hashable, ...], float]:
        """By item and rows, since a pick's price depends on the fees paid before it."""
        own = self.ranking[self.ranking.worth > self.ranking.gain]
        purchases = as_purchases(self.fit.table, own.candidates, own.price)
        return {
            (p.item, p.rows): more for p, more in zip(purchases, (own.worth - own.gain).tolist())
        }

    def _deal(self, ranking: Ranking, bundle: Bundle) -> Deal:
        picks = self._picks(ranking, bundle.members)
        return Deal(picks, sum(pick.purchase.price for pick in picks), bundle.gain, bundle.mcse)

    def _picks(self, ranking: Ranking, members: np.ndarray) -> list[Pick]:
        """The `members` as picks, priced in turn so that each fee is charged once."""
        prices, chosen = np.diff(ranking.running_price(members), prepend=0), ranking[members]
        purchases = as_purchases(self.fit.table, chosen.candidates, prices)
        return [Pick(*pick) for pick in zip(purchases, chosen.gain.tolist(), chosen.mcse.tolist())]
