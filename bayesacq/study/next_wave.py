"""A study's next wave: the predictions that are in force for it, and its event."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.precision import Precision
from bayesacq.data.candidates import Candidates, as_candidates, as_purchases
from bayesacq.data.numerals import Money, remainder
from bayesacq.estimation.imputation import Imputer
from bayesacq.estimation.predictions import Prediction, Predictions
from bayesacq.estimation.sampling import Leverage, draw
from bayesacq.planning.selection import Pick
from bayesacq.planning.waves import Pool, WavePlan
from bayesacq.study.state import State

# Predictions stay in force until their column has grown by this share. So asking for one
# purchase at a time takes neither a fit nor a long line of the journal for each.
RENEWAL = 0.1


@dataclass(frozen=True, eq=False)
class NextWave:
    """Predicts the quantity's gaps, and draws rows to buy at the chances of a `WavePlan`."""

    criterion: Precision
    state: State
    candidates: Candidates
    price: np.ndarray
    own_fit: Callable[[], Belief]  # the study's, called only if its label is to be predicted
    rng: np.random.Generator

    @cached_property
    def columns(self) -> tuple[Hashable, ...]:
        return self.criterion.quantity.lacking(self.state.table)

    @cached_property
    def plan(self) -> WavePlan | None:
        """The sizes and chances that a wave may have; None if no row's gaps can be bought."""
        if not self.columns:
            return None
        table, quantity = self.state.table, self.criterion.quantity
        awaited, is_allowed = self._awaited_and_allowed
        pool = Pool.of(table, self.columns, self.candidates, self.price, is_allowed)
        if not len(pool.rows):
            return None
        pool = pool.within(self.state.money)
        leverage = Leverage.of(quantity, table, self._predictions)
        return WavePlan(self.criterion, self.state.sample(quantity), leverage, pool, awaited)

    def drawn(self, count: int, money: float, rng: np.random.Generator) -> dict[str, Any]:
        """The event of a wave of about so many purchases; nothing if there is none to draw."""
        if not count or (plan := self.plan) is None:
            return {}
        table, pool = self.state.table, plan.pool
        most = max(int(count / (pool.members >= 0).sum(1).mean()), 1)
        if not (size := plan.affordable(most, money)) or not (size := plan.needed(size)):
            return {}
        chances = plan.chances(size)
        at = draw(chances, pool.price, rng)
        places, columns = np.nonzero(pool.members[at] >= 0)
        members = pool.members[at[places], columns]
        purchases = as_purchases(table, self.candidates[members], self.price[members])
        left_out = table.gaps(self.columns).any(1)
        left_out[pool.rows] = False
        return {
            "event": "wave",
            "picks": [Pick(p, chance=c) for p, c in zip(purchases, chances[at[places]].tolist())],
            "chances": pd.Series(chances[at], table.ids[pool.rows[at]]),
            "weight": plan.weight(size),
            "columns": list(self.columns),
            "left_out": table.ids[left_out].tolist(),
            "predictions": self._renewed,
        }

    def reason_to_stop(self, money: float) -> str:
        title = self.criterion.quantity.title
        if not self.columns:
            return f"No gap is left in what {title} needs, so it is known."
        if (plan := self.plan) is None:
            return (
                f"No row's gaps in {list(self.columns)} can be bought, and {title} needs them. "
                "They are declined, without a price, or of a kind that is not in `kinds`."
            )
        if not plan.needed(len(plan.pool.rows)):
            return plan.reason_to_stop()
        dearest = plan.pool.price.max() + plan.pool.set_up
        return (
            f"The budget has {Money().exact(remainder(money, dearest))} left. Every row must have "
            f"a chance, and the dearest has a price of {Money().exact(dearest)}."
        )

    @property
    def _awaited_and_allowed(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the rows that are pending, and of the candidates that a wave may hold."""
        state, awaited = self.state.unaudited, np.zeros(len(self.state.table.ids), bool)
        pending = as_candidates(state.table, [pick.purchase for pick in state.pending])
        for at in range(len(pending)):
            awaited[pending.extent(at)[0]] = True
        is_within = self.price <= (np.inf if self.state.budget is None else self.state.budget)
        return awaited, ~awaited[self.candidates.row] & is_within

    @cached_property
    def _renewed(self) -> dict[Hashable, pd.DataFrame] | None:
        """New predictions by column; None if those of the last wave stay in force."""
        if self.state.waves and all(map(self._is_current, self.columns)):
            return None
        table = self.state.table
        return {c: Imputer.of(table, c, self.own_fit, self.rng).predict() for c in self.columns}

    @property
    def _predictions(self) -> Predictions:
        if self._renewed is None:
            return self.state.waves[-1].predictions
        columns = self.state.table.columns
        return {name: Prediction.read(own, columns[name]) for name, own in self._renewed.items()}

    def _is_current(self, name: Hashable) -> bool:
        stored = self.state.waves[-1].predictions.get(name)
        gaps = self.state.table.gaps([name])[:, 0]
        if stored is None or len(stored.gaps) < len(gaps) or (gaps & ~stored.gaps).any():
            return False
        return bool((~gaps).sum() <= (1 + RENEWAL) * (~stored.gaps).sum())
