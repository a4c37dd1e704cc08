"""What to buy next from one state of a study, or why to stop."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.criteria.precision import Precision
from bayesacq.data.candidates import Candidates
from bayesacq.data.purchases import Purchase, cells_of
from bayesacq.planning.plan import Plan, that_teach
from bayesacq.planning.ranking import Ranking, rank, resolved
from bayesacq.planning.selection import Pick, Selection, shortage, stop_reason
from bayesacq.progress import progress
from bayesacq.study.audit import Audit
from bayesacq.study.charges import requoted
from bayesacq.study.fits import Fits
from bayesacq.study.ledger import Event
from bayesacq.study.next_wave import NextWave


class Buyer:
    """Ranks what is for sale, and proposes the events that ask for it. It changes no state.

    The ranking and its plan are computed on first use, as if nothing were pending.
    """

    def __init__(self, fits: Fits) -> None:
        self._fits, self._state, self._parts = fits, fits.state, fits.parts

    def after(self, event: Event, fits: Fits) -> "Buyer":
        """The buyer for the state that `event` led to. A plain "ask" keeps the ranking."""
        buyer = Buyer(fits)
        if event["event"] == "ask":
            kept = vars(self).keys() & {"_for_sale", "_ranking", "_plan"}
            vars(buyer).update({name: vars(self)[name] for name in kept})
        return buyer

    def ranked(self) -> pd.DataFrame:
        """The frame of `Study.rank`."""
        table = self._state.whole_table
        if self._parts.criterion.plans:
            ranked = self._plan.to_frame(self._ranking, table, self._state.without_pending.money)
        else:
            ranked = self._ranking.to_frame(table, self._ranking.order())
        if sealed := self._state.sealed:
            is_told = ranked["purchase"].map(lambda purchase: cells_of(purchase)[0] in sealed)
            return ranked[~is_told].reset_index(drop=True)
        return ranked

    def order(self, count: int) -> list[Event]:
        """The events that ask for up to `count` new purchases; none if it is time to stop."""
        if self._shortage() is not None:
            return []
        state, wave, count = self._state, self._next_wave, min(count, len(self._for_sale[1]))
        rng = self._fits.rng(f"wave {len(state.waves)}")
        order = _ask([]) | wave.drawn(count, state.money, rng) if wave else self._select(count)
        if self._parts.audit or state.audited:
            return requoted(state, self._with_audit(order, count, rng))
        if not order["picks"]:
            return []
        return requoted(state, [order]) if wave else [order]

    def stop_reason(self) -> str | None:
        """Why `order` is empty, in plain words. None while purchases are pending."""
        if self._state.pending:
            return None
        if (reason := self._shortage()) is not None:
            return reason
        if self._next_wave:
            return self._next_wave.reason_to_stop(self._state.money)
        return stop_reason(self._ranking, self._fits.fit(), self._state.money)

    def pick_of(self, purchase: Purchase) -> Pick:
        """The purchase with the gain that `ask` or a current `rank` promised. It never fits."""
        for pick in self._state.pending:
            if pick.purchase == purchase:
                return pick
        ranking = vars(self).get("_ranking")
        if ranking is None or (at := ranking.find(self._state.whole_table, purchase)) is None:
            return Pick(purchase)
        return Pick(purchase, float(ranking.gain[at]), float(ranking.mcse[at]), self._fits.risk())

    def __getstate__(self) -> dict[str, Any]:
        """A wave's equation may hold functions that cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_next_wave"}

    @cached_property
    def _for_sale(self) -> tuple[Candidates, np.ndarray]:
        return self._state.for_sale(self._parts.kinds, blind=True)

    @cached_property
    def _ranking(self) -> Ranking:
        (candidates, price), criterion = self._for_sale, self._parts.criterion
        if not len(price):
            return Ranking(criterion, candidates, price, price, price)
        money, rng = self._state.without_pending.money, self._fits.rng
        with progress("Ranking"):
            fit = self._fits.fit()
            # A plan starts with a purchase that teaches, and seldom once the model has stopped
            # learning.
            is_learning = criterion.plans and self._state.version == self._state.taught
            also = that_teach(fit, candidates) & is_learning
            ranking = rank(criterion, fit, candidates, price, money, rng("rank"), also)
            return resolved(ranking, fit, money, rng("resolve"))

    @cached_property
    def _plan(self) -> Plan:
        if not len(self._ranking.price):
            return Plan.empty(0)
        state = self._state.without_pending
        return state.plan(self._ranking, self._fits.fit(), self._parts.random_seed)

    @cached_property
    def _next_wave(self) -> NextWave | None:
        """None unless the criterion draws waves, in place of ranking."""
        if not isinstance(criterion := self._parts.criterion, Precision):
            return None
        self._fits.check(self._parts.due(self._state.table))
        fit, rng = partial(self._fits.fit, checking=()), self._fits.rng("predict")
        return NextWave(criterion, self._state, *self._for_sale, fit, rng)

    def _shortage(self) -> str | None:
        """Why nothing can be bought, whatever it would gain; None if something can."""
        candidates, price = self._for_sale
        # A pending purchase may have paid the fee already.
        least = price - candidates.fee if self._state.pending else price
        return shortage(least, self._state.money)

    def _select(self, count: int) -> dict[str, Any]:
        """The event that asks for the criterion's best picks, each chosen given the others."""
        state, ranking, fit = self._state.unaudited, self._ranking, self._fits.fit()
        pending = [pick.purchase for pick in state.pending]
        paid = [(s.pick.purchase, s.paid) for s in state.steps] + [(p, p.price) for p in pending]
        label_lead = sum(price if p.kind == "label" else -price for p, price in paid)
        selection = Selection(ranking, fit, state.money, label_lead, self._fits.rng("select"))
        plan = state.plan(ranking, fit, self._parts.random_seed) if state.pending else self._plan
        picks = selection.run(count, pending, plan)
        return _ask([replace(pick, risk=self._fits.risk()) for pick in picks])

    def _with_audit(
        self, order: dict[str, Any], count: int, rng: np.random.Generator
    ) -> list[dict[str, Any]]:
        """The events of `order`, cut short to leave the audit its share, and the audit's own."""
        audit = Audit(self._state, self._parts, *self._for_sale)
        kept, drawn = audit.share_of(order["picks"], count)
        if not self._next_wave:
            order = _ask(order["picks"][:kept])
        elif kept < len(order["picks"]):  # a part of a wave would not have its chances
            money = self._state.money - sum(pick.purchase.price for pick in drawn)
            order = _ask([]) | self._next_wave.drawn(kept, money, rng)
        return audit.events(order, drawn)


def _ask(picks: list[Pick]) -> dict[str, Any]:
    return {"event": "ask", "picks": picks}
