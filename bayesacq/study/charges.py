"""What telling a purchase adds to the spend: within the budget, and never twice for a gap."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

from bayesacq.data.purchases import Purchase, cells_of
from bayesacq.data.table import Cell
from bayesacq.planning.selection import Pick
from bayesacq.study.ledger import Event
from bayesacq.study.state import State


def amount_due(state: State, purchase: Purchase, paid: float | None) -> float | None:
    """What telling the purchase adds to the spend; None if it was paid for before.

    Without `paid`, one that was not asked for is refused if it overlaps another, or is over the
    budget.
    """
    if paid is not None:  # the money is gone, whatever the plan was
        return paid
    cells = set(state.open_cells(purchase))
    if state.paid_for(purchase) is not None or (cells and cells <= state.owed):
        return None
    [price] = state.prices([purchase])
    if any(pick.purchase == purchase for pick in state.pending):
        return price
    for pick in state.pending:
        if not cells.isdisjoint(cells_of(pick.purchase)):
            raise ValueError(
                f"{purchase} overlaps the pending {pick.purchase}. Tell that one, or pass "
                "`paid=` if this one was bought as well."
            )
    filled = set(cells_of(purchase)) - cells
    if purchase.kind == "deployment":  # its rows may have had a part of the view when it was priced
        open_rows = {row for row, _ in cells}
        filled = {cell for cell in filled if cell[0] not in open_rows}
    if any(not filled.isdisjoint(cells_of(step.pick.purchase)) for step in state.steps):
        raise ValueError(
            f"A part of {purchase} has been paid for since it was ranked. Rank again, or pass "
            "`paid=` with the price that was really paid."
        )
    if state.prices([*(pick.purchase for pick in state.pending), purchase])[-1] > state.money:
        raise ValueError(
            f"{purchase} is over the budget, which has {max(state.money, 0):,.6g} free. Use "
            "`set_budget`, or pass `paid=` to record it all the same."
        )
    return price


def requoted(state: State, events: list[dict[str, Any]]) -> list[Event]:
    """The events with their picks priced in turn, so that a shared fee is in one quote only."""
    picks = [*state.pending, *(pick for event in events for pick in event.get("picks", ()))]
    prices = iter(state.prices([pick.purchase for pick in picks])[len(state.pending) :])

    def quoted(pick: Pick) -> Pick:
        purchase, price = pick.purchase, next(prices)
        fee = purchase.fee + (price - purchase.price)
        return replace(pick, purchase=replace(purchase, price=price, fee=fee))

    return [e | {"picks": [*map(quoted, e["picks"])]} if "picks" in e else e for e in events]


def overpriced_deployments(state: State, closing: Iterable[Any]) -> list[Purchase]:
    """The pending, unpaid deployments that charge for a row that is closed without a label."""
    table, rows = state.table, list(closing)
    unlabelled = table.gaps([table.label, *table.annotators])[table.locate(rows)].all(1)
    needless = set(compress(rows, unlabelled))
    return [
        purchase
        for purchase in (pick.purchase for pick in state.pending)
        if purchase.kind == "deployment"
        and not needless.isdisjoint(purchase.rows)
        and state.owed.isdisjoint(cells_of(purchase))
    ]


def entries(state: State, cells: Mapping[Cell, Any], declined: Iterable[Cell]) -> list[Event]:
    """The events that charge new `cells` to the purchases that asked for them.

    Other cells are recorded free. Of `declined`, the cells that are pending are declined.
    """
    unclaimed = dict(cells)
    events: list[Event] = []
    unpaid: list[Any] = []
    # A withdrawn purchase that was measured all the same has its price to pay.
    for pick in (*state.pending, *map(Pick, _not_asked_again(state))):
        purchase = pick.purchase
        if own := {cell: unclaimed.pop(cell) for cell in cells_of(purchase) if cell in unclaimed}:
            is_paid = state.paid_for(purchase) is not None or state.owed.issuperset(own)
            events.append({"event": "tell", "pick": pick, "cells": own, "paid": None})
            unpaid += [] if is_paid else events[-1:]
    for event, price in zip(unpaid, state.prices([event["pick"].purchase for event in unpaid])):
        event["paid"] = price
    if unclaimed:
        events.append({"event": "record", "cells": unclaimed})
    if refused := set(declined) - set(cells):
        awaited = (cell for pick in state.pending for cell in state.open_cells(pick.purchase))
        events += [
            {"event": "decline", "purchase": Purchase("cell", column, (row,), (column,), 0.0)}
            for row, column in awaited
            if (row, column) in refused
        ]
    return events


def _not_asked_again(state: State) -> list[Purchase]:
    """What was withdrawn, less each deployment that a later one has taken the place of."""
    withdrawn = state.withdrawn
    if not any(purchase.kind == "deployment" for purchase in withdrawn):
        return list(withdrawn)
    later = (pick.purchase for pick in (*state.pending, *(step.pick for step in state.steps)))
    deployed = {
        c for p in later if p.kind == "deployment" and p not in withdrawn for c in cells_of(p)
    }
    return [p for p in withdrawn if p.kind != "deployment" or deployed.isdisjoint(cells_of(p))]
