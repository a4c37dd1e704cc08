"""Everything that a study knows at one moment. `ledger.py` makes the next one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.compat.names import former_members
from bayesacq.data.candidates import Candidates, as_candidates, list_candidates
from bayesacq.data.fees import Fees
from bayesacq.data.purchases import Purchase, cells_of, prices_in_turn
from bayesacq.data.table import Cell, Table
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
    closed: frozenset[object] = frozenset()  # ids of the rows that were decided
    arrivals: tuple[Arrival, ...] = ()  # of all that the first table lacked, oldest first
    taught: int = 0  # the last version that changed a labelled row, or the reference table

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

    def for_sale(self, kinds: Collection[str]) -> tuple[Candidates, np.ndarray]:
        """With their prices. What is pending is among them, unless it is paid for."""
        return list_candidates(self.table, kinds, self.declined | self.owed, self.fees, self.closed)

    def plan(self, ranking: Ranking, fit: Belief, random_seed: int) -> Plan:
        """For the free money, after what is pending.

        Its luck changes only when the model does, or over many steps it would undo a plan.
        """
        rng = np.random.default_rng([random_seed, self.taught, *b"plan"])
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
        wanted = (cell for cell in cells_of(purchase) if cell not in self.declined)
        return [(r, c) for r, c in wanted if np.isnan(self.table.columns[c].values[at[r]])]

    def paid_for(self, purchase: Purchase) -> float | None:
        return next((step.paid for step in self.steps if step.pick.purchase == purchase), None)
