"""Everything that a study knows, and the events that change it. Nothing here fits a model.

A study is its events applied in order, so one loaded from a journal equals the one that wrote it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.data.purchases import Purchase, cells_of
from bayesacq.data.table import Cell, Table
from bayesacq.planning.selection import Pick

REFERENCE_GROWTH = 0.25


@dataclass(frozen=True)
class Step:
    """A purchase that was paid for."""

    pick: Pick
    paid: float


@dataclass(frozen=True, eq=False)
class State:
    table: Table
    reference_table: Table  # the earlier table that the encoding and warm starts come from
    budget: float | None
    version: int = 0  # of the table; with the seed it determines all randomness
    steps: tuple[Step, ...] = ()
    pending: tuple[Pick, ...] = ()
    owed: frozenset[Cell] = frozenset()  # paid for, but not yet delivered
    declined: frozenset[Cell] = frozenset()
    corrected: frozenset[Cell] = frozenset()
    withdrawn: tuple[Purchase, ...] = ()  # asked for once, so their values may still arrive
    mixed_with_news: frozenset[int] = frozenset()  # steps, from 1, that unbought changes followed

    @property
    def spent(self) -> float:
        return float(sum(step.paid for step in self.steps))

    @property
    def money(self) -> float:
        """What is neither spent nor set aside for pending purchases."""
        if self.budget is None:
            return np.inf
        # The allowance keeps a sum such as 100 × 0.05 within a budget of 5.
        return self.budget * (1 + 1e-12) - self.spent - sum(p.purchase.price for p in self.pending)

    def apply(self, event: Mapping[str, Any]) -> "State":
        fields = {name: value for name, value in event.items() if name != "event"}
        return getattr(self, f"_on_{event['event']}")(**fields)

    def open_cells(self, purchase: Purchase) -> list[Cell]:
        """The purchase's cells that are still gaps, and not declined."""
        at = dict(zip(purchase.rows, self.table.locate(purchase.rows)))
        wanted = (cell for cell in cells_of(purchase) if cell not in self.declined)
        return [(r, c) for r, c in wanted if np.isnan(self.table.columns[c].values[at[r]])]

    def paid_for(self, purchase: Purchase) -> float | None:
        return next((step.paid for step in self.steps if step.pick.purchase == purchase), None)

    def _on_ask(self, picks: list[Pick]) -> "State":
        return replace(self, pending=(*self.pending, *picks))

    def _on_tell(self, pick: Pick, cells: dict[Cell, Any], paid: float | None) -> "State":
        """`paid` is None for the rest of a purchase that was paid for with its first part."""
        purchase, state = pick.purchase, self
        if paid is not None and self.paid_for(purchase) is not None:
            steps = (
                replace(s, paid=paid) if s.pick.purchase == purchase else s for s in self.steps
            )
            state = replace(self, steps=tuple(steps))
        elif paid is not None:
            state = replace(
                self,
                steps=(*self.steps, Step(pick, paid)),
                pending=(pick, *(p for p in self.pending if p.purchase != purchase)),
                owed=self.owed.union(self.open_cells(purchase)),
            )
        return (state._filled(cells) if cells else state)._within_budget()

    def _on_decline(self, purchase: Purchase) -> "State":
        return replace(self, declined=self.declined.union(self.open_cells(purchase)))._tidied()

    def _on_record(self, cells: dict[Cell, Any]) -> "State":
        return self._with_news()._filled(cells)

    def _on_correct(self, cells: dict[Cell, Any]) -> "State":
        state = self._on_record(cells)
        # A wrong value must not linger in the encoding.
        return replace(state, reference_table=state.table, corrected=self.corrected.union(cells))

    def _on_add_rows(self, rows: pd.DataFrame, targets: list[Any] | None) -> "State":
        return self._with_news()._with_table(self.table.with_rows(rows, targets))

    def _on_set_prices(self, prices: dict[Any, Any], setup_prices: dict[Any, float]) -> "State":
        return replace(self, table=self.table.with_prices(prices, setup_prices))

    def _on_set_budget(self, budget: float | None) -> "State":
        return replace(self, budget=budget)._within_budget()

    def _filled(self, cells: dict[Cell, Any]) -> "State":
        return self._with_table(self.table.with_cells(cells))._tidied()

    def _with_news(self) -> "State":
        """The risk stated for pending purchases predates the news, so the next step is hit too."""
        hit = {len(self.steps), len(self.steps) + bool(self.pending)}
        return replace(self, mixed_with_news=self.mixed_with_news | hit)

    def _within_budget(self) -> "State":
        """Pending purchases that no longer fit are withdrawn, the latest first."""
        state = self
        while state.money < 0 and (priced := [p for p in state.pending if p.purchase.price]):
            state = state._keeping(tuple(p for p in state.pending if p is not priced[-1]))
        return state

    def _keeping(self, pending: tuple[Pick, ...]) -> "State":
        gone = (pick.purchase for pick in self.pending if pick not in pending)
        dropped = (purchase for purchase in gone if self.paid_for(purchase) is None)
        return replace(self, pending=pending, withdrawn=(*self.withdrawn, *dropped))

    def _with_table(self, table: Table) -> "State":
        reference_table = (
            table if _has_outgrown(table, self.reference_table) else self.reference_table
        )
        return replace(self, table=table, reference_table=reference_table, version=self.version + 1)

    def _tidied(self) -> "State":
        """Drops what is pending but has no gap left, and shrinks what is owed to its gaps."""
        pending, owed = [], set()
        for pick in self.pending:
            cells = self.open_cells(pick.purchase)
            if cells and self.owed.issuperset(cells):
                pending.append(Pick(_remainder(pick.purchase, cells)))
                owed.update(cells)
            elif cells:
                pending.append(pick)
        return replace(self._keeping(tuple(pending)), owed=frozenset(owed))


def _remainder(purchase: Purchase, cells: list[Cell]) -> Purchase:
    rows, columns = (tuple(dict.fromkeys(part)) for part in zip(*cells))
    return replace(purchase, rows=rows, columns=columns, price=0.0)


def _has_outgrown(table: Table, reference_table: Table) -> bool:
    """Whether the reference table's encoding or mixture would no longer serve."""
    if len(table.ids) != len(reference_table.ids):
        return True
    for name in table.features:
        now, then = table.columns[name], reference_table.columns[name]
        if now is then:
            continue
        seen_now, seen_then = (c.values[~np.isnan(c.values)] for c in (now, then))
        if len(seen_now) > (1 + REFERENCE_GROWTH) * len(seen_then) or now.levels != then.levels:
            return True
        if (now.levels or len(np.unique(seen_then)) < 3) and not np.isin(seen_now, seen_then).all():
            return True
    return False
