"""Everything that a study knows at one moment. `ledger.py` makes the next one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.compat.names import former_members
from bayesacq.data.candidates import Candidates, as_candidates, list_candidates
from bayesacq.data.fees import Fees
from bayesacq.data.purchases import Purchase, cells_of, prices_in_turn
from bayesacq.data.table import Cell, Table
from bayesacq.estimation.design import Sample, Wave
from bayesacq.estimation.equation import Quantity
from bayesacq.planning.plan import Plan, make_plan
from bayesacq.planning.ranking import Ranking
from bayesacq.planning.selection import Pick

# Keeps a sum such as 100 × 0.05 within a budget of 5.
ROUNDING_ALLOWANCE = 1 + 1e-12


@dataclass(frozen=True)
class Step:
    """A purchase that was paid for."""

    pick: Pick
    paid: float


class Arrival(NamedTuple):
    """Cells, and the first version of the table that has them."""

    version: int
    cells: tuple[Cell, ...]


@former_members
@dataclass(frozen=True, eq=False)
class State:
    """The table, the money, and where each purchase stands."""

    table: Table  # as the model sees it: without the audit's labels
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
    closed: frozenset[object] = frozenset()  # ids of the rows that were decided
    arrivals: tuple[Arrival, ...] = ()  # of all that the first table lacked, oldest first
    taught: int = 0  # the last version that changed a labelled row, or the reference table
    waves: tuple[Wave, ...] = ()
    audited: tuple[tuple[Any, Any], ...] = ()  # row ids, each with its label once that is told
    first_targets: np.ndarray | None = None  # positions; None in older pickles

    @cached_property
    def sealed(self) -> dict[Cell, Any]:
        """The audit's labels that were told."""
        return {(row, self.table.label): label for row, label in self.audited if label is not None}

    @cached_property
    def whole_table(self) -> Table:
        return self.table.with_cells(self.sealed) if self.sealed else self.table

    @property
    def unaudited(self) -> "State":
        """The state without the audit's pending purchases, and without the money for them."""
        if not self.audited:
            return self
        cells = {(row, self.table.label) for row, _ in self.audited}
        pending = tuple(p for p in self.pending if cells.isdisjoint(cells_of(p.purchase)))
        other = replace(self, pending=pending)
        if self.budget is None:
            return other
        return replace(other, budget=self.budget - (other.money - self.money))

    @property
    def without_pending(self) -> "State":
        return replace(self, pending=())

    @property
    def spent(self) -> float:
        return float(sum(step.paid for step in self.steps))

    @property
    def money(self) -> float:
        """What is neither spent nor set aside for pending purchases."""
        if self.budget is None:
            return np.inf
        reserved = sum(self.prices([pick.purchase for pick in self.pending]))
        return self.budget * ROUNDING_ALLOWANCE - self.spent - reserved

    @property
    def fees(self) -> Fees | None:
        """The shared fees and set-up prices that are still due; None if the table has none."""
        if not self.table.fees and self.table.views.keys() >= self.table.setup_prices.keys():
            return None
        return Fees.of(self.table, self.owed, {step.pick.purchase.item for step in self.steps})

    def for_sale(
        self, kinds: Collection[str], blind: bool = False
    ) -> tuple[Candidates, np.ndarray]:
        """The candidates and their prices. What is pending is among them, unless it is paid for.

        With `blind`, as for a criterion, the audit's labels are among them too.
        """
        closed = self.declined.union(self.owed, () if blind else self.sealed)
        return list_candidates(self.table, kinds, closed, self.fees, self.closed)

    def sample(self, quantity: Quantity) -> Sample:
        """What the waves so far have shown of the quantity."""
        since = self.waves[0].version if self.waves else self.version
        changed = {c for each in self.arrivals if each.version > since for _, c in each.cells}
        return Sample(quantity, self.table, self.waves, changed)

    def rng(self, seed: int, purpose: str, version: int | None = None) -> np.random.Generator:
        """A stream that depends only on the seed, its purpose and a version of the table."""
        version = self.version if version is None else version
        return np.random.default_rng([seed, version, *purpose.encode()])

    def plan(self, ranking: Ranking, fit: Belief, random_seed: int) -> Plan:
        """How to spend the free money, given what is pending.

        Its random numbers change only when the model does. Drawn anew at each step, they would
        sooner or later overturn a sound plan by chance.
        """
        rng = self.rng(random_seed, "plan", self.taught)
        pending = as_candidates(self.table, [pick.purchase for pick in self.pending])
        return make_plan(ranking, fit, self.money, rng, pending)

    def table_at(self, version: int) -> Table:
        """Today's table, without the cells that arrived after that version."""
        later = [cell for each in self.arrivals if each.version > version for cell in each.cells]
        return self.table.with_cells(dict.fromkeys(later)) if later else self.table

    def prices(self, purchases: Sequence[Purchase]) -> list[float]:
        """What these purchases would be charged if they were told next, in this order."""
        if (fees := self.fees) is None:
            return [purchase.price for purchase in purchases]
        return prices_in_turn(self.table, fees, purchases)

    def open_cells(self, purchase: Purchase) -> list[Cell]:
        """The purchase's cells that are still gaps, and not declined."""
        at = dict(zip(purchase.rows, self.table.locate(purchase.rows)))
        wanted = (c for c in cells_of(purchase) if c not in self.declined and c not in self.sealed)
        return [(row, name) for row, name in wanted if self.table.value(at[row], name) is None]

    def paid_for(self, purchase: Purchase) -> float | None:
        return next((step.paid for step in self.steps if step.pick.purchase == purchase), None)
