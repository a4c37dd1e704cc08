"""The events that change a study. Nothing here fits a model.

A study is its events applied in order, so one loaded from a journal equals the one that wrote it.
An event takes time for its own cells only, however many came before it.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import pandas as pd

from bayesacq.data.purchases import Purchase, cells_of
from bayesacq.data.table import Cell
from bayesacq.estimation.design import Wave
from bayesacq.estimation.predictions import Prediction
from bayesacq.planning.selection import Pick
from bayesacq.study.draft_table import DraftTable
from bayesacq.study.state import ROUNDING_ALLOWANCE, Arrival, State, Step

type Event = Mapping[str, Any]  # its name under "event", and the arguments of `_on_<name>`


def apply_events(state: State, events: Iterable[Event]) -> State:
    """The state after the events. `state` itself is not changed."""
    ledger = _Ledger(state)
    for event in events:
        ledger.apply(event)
    return ledger.state()


class _Queue:
    """Pending picks by their place in line, which can be found from any of their cells."""

    def __init__(self, picks: Iterable[Pick]) -> None:
        self.picks: dict[int, Pick] = {}
        self.reserved = 0.0
        self._places: dict[Cell, set[int]] = defaultdict(set)
        self._front, self._back = count(-1, -1), count()
        self.extend(picks)

    def extend(self, picks: Iterable[Pick]) -> None:
        for pick in picks:
            self.put(next(self._back), pick)

    def prepend(self, pick: Pick) -> None:
        self.put(next(self._front), pick)

    def put(self, place: int, pick: Pick) -> None:
        self.picks[place] = pick
        self.reserved += pick.purchase.price
        for cell in cells_of(pick.purchase):
            self._places[cell].add(place)

    def pop(self, place: int) -> Purchase:
        purchase = self.picks.pop(place).purchase
        self.reserved -= purchase.price
        for cell in cells_of(purchase):
            self._places[cell].discard(place)
        return purchase

    def holding(self, cells: Iterable[Cell]) -> list[int]:
        return sorted({place for cell in cells for place in self._places.get(cell, ())})


class _Ledger:
    """A `State` in a form that is cheap to change."""

    def __init__(self, state: State) -> None:
        self.table = DraftTable(state.table, state.reference_table)
        self.budget, self.spent, self.version = state.budget, state.spent, state.version
        self.steps = {_key(step.pick.purchase): step for step in state.steps}
        self.pending = _Queue(state.pending)
        self.owed, self.declined = set(state.owed), set(state.declined)
        self.corrected, self.closed = set(state.corrected), set(state.closed)
        self.withdrawn = list(state.withdrawn)
        self.mixed_with_news = set(state.mixed_with_news)
        self.arrivals, self.taught = list(state.arrivals), state.taught
        self.waves, self.audited = list(state.waves), dict(state.audited)
        self.label, self.first_targets = state.table.label, state.first_targets

    def state(self) -> State:
        return State(
            table=self.table.whole(),
            reference_table=self.table.reference,
            budget=self.budget,
            version=self.version,
            steps=tuple(self.steps.values()),
            pending=tuple(self.pending.picks[place] for place in sorted(self.pending.picks)),
            owed=frozenset(self.owed),
            declined=frozenset(self.declined),
            corrected=frozenset(self.corrected),
            withdrawn=tuple(self.withdrawn),
            mixed_with_news=frozenset(self.mixed_with_news),
            closed=frozenset(self.closed),
            arrivals=tuple(self.arrivals),
            taught=self.taught,
            waves=tuple(self.waves),
            audited=tuple(self.audited.items()),
            first_targets=self.first_targets,
        )

    def apply(self, event: Event) -> None:
        fields = {name: value for name, value in event.items() if name != "event"}
        reference = self.table.reference
        getattr(self, f"_on_{event['event']}")(**fields)
        if self.table.reference is not reference:
            self.taught = self.version

    def _on_enter(self, events: list[Event]) -> None:
        for event in events:
            self.apply(event)

    def _on_ask(self, picks: list[Pick]) -> None:
        self.pending.extend(picks)

    def _on_wave(
        self,
        picks: list[Pick],
        chances: pd.Series,
        weight: float,
        columns: list[Hashable],
        left_out: list[Hashable],
        predictions: dict[Hashable, pd.DataFrame] | None,
    ) -> None:
        """Record a wave. Each row that lacked one of the `columns` had a chance, unless `left_out`.

        Without `predictions`, those of the last wave stay in force.
        """
        self.pending.extend(picks)
        table = self.table.whole()
        had_chance = table.gaps(columns).any(1)
        had_chance[table.locate(left_out)] = False
        in_force = (
            self.waves[-1].predictions
            if predictions is None
            else {c: Prediction.read(own, table.columns[c]) for c, own in predictions.items()}
        )
        bought = frozenset(columns).union(*(pick.purchase.columns for pick in picks))
        drawn = table.locate(chances.index), chances.to_numpy(float)
        self.waves.append(Wave(*drawn, weight, bought, self.version, had_chance, in_force))

    def _on_audit(self, picks: list[Pick]) -> None:
        self.pending.extend(picks)
        self.audited |= {pick.purchase.rows[0]: None for pick in picks}

    def _on_release(self, rows: list[Hashable]) -> None:
        """These rows leave the audit, and their labels go to the model."""
        labels = {(row, self.label): self.audited.pop(row) for row in rows}
        if told := {cell: label for cell, label in labels.items() if label is not None}:
            self._note_news()
            self._fill(told)

    def _on_tell(self, pick: Pick, cells: dict[Cell, Any], paid: float | None) -> None:
        """`paid` is None for the rest of a purchase that was paid for with its first part."""
        if paid is not None:
            self._pay(pick, paid)
        if seen := self._seal_audited(cells):
            self.version += 1
            self._fill(seen)
        self._tidy([*cells_of(pick.purchase), *cells])
        if self._quotes_exceed_budget():
            self._keep_budget()

    def _on_decline(self, purchase: Purchase) -> None:
        cells = self._open_cells(purchase)
        self.declined.update(cells)
        self._tidy(cells)

    def _on_record(self, cells: dict[Cell, Any]) -> None:
        if seen := self._seal_audited(cells):
            self._note_news()
            self._fill(seen)
        self._tidy(list(cells))

    def _on_correct(self, cells: dict[Cell, Any]) -> None:
        if seen := self._seal_audited(cells):
            self._note_news()
            self.table.correct(seen)
        self.corrected.update(cells)
        self._tidy(list(cells))

    def _on_add_rows(self, rows: pd.DataFrame, targets: list[Any] | None) -> None:
        self._note_news()
        self.table.add_rows(rows, targets)
        self.arrivals.append(Arrival(self.version, self.table.last_labels(len(rows))))
        if targets and self.closed:
            table = self.table.whole()
            self.table.drop_targets(self.closed.intersection(table.ids[table.locate(targets)]))

    def _on_close(self, rows: list[Hashable], withdrawn: Collection[Purchase] = ()) -> None:
        """Withdraws what was asked for these rows' sake. If it still pays, it is asked again.

        The event names any further purchases, so that a journal without them resumes as it ran.
        """
        self._note_news()
        undecided = {row for row in rows if self.table.is_undecided(row)}
        self.table.drop_targets(rows)
        self.closed.update(rows)
        for place, pick in sorted(self.pending.picks.items()):
            own = pick.purchase.rows
            is_needless = self.closed.issuperset(own) and not undecided.isdisjoint(own)
            is_unpaid = self.owed.isdisjoint(cells_of(pick.purchase))
            if (is_needless and is_unpaid) or pick.purchase in withdrawn:
                self._withdraw(place)

    def _on_set_prices(self, prices: dict[Any, Any], setup_prices: dict[Any, float]) -> None:
        self.table.set_prices(prices, setup_prices)

    def _on_set_budget(self, budget: float | None) -> None:
        self.budget = budget
        self._keep_budget()

    def _seal_audited(self, cells: dict[Cell, Any]) -> dict[Cell, Any]:
        """Move the audit's labels among `cells` to `audited`, and return the other cells."""
        own = {
            c: value for c, value in cells.items() if c[1] == self.label and c[0] in self.audited
        }
        self.audited |= {row: label for (row, _), label in own.items()}
        return {cell: value for cell, value in cells.items() if cell not in own}

    def _fill(self, cells: dict[Cell, Any]) -> None:
        self.table.fill(cells)
        self.arrivals.append(Arrival(self.version, tuple(cells)))
        if any(map(self.table.is_labelled, {row for row, _ in cells})):
            self.taught = self.version

    def _pay(self, pick: Pick, paid: float) -> None:
        """Record a step, whose open cells are now owed; or amend the price of an earlier one."""
        key = _key(pick.purchase)
        self.spent += paid
        if earlier := self.steps.get(key):
            self.spent -= earlier.paid
            self.steps[key] = replace(earlier, paid=paid)
            return
        self.steps[key] = Step(pick, paid)
        for place in self.pending.holding(cells_of(pick.purchase)):
            if self.pending.picks[place].purchase == pick.purchase:
                self.pending.pop(place)
        self.pending.prepend(pick)
        self.owed.update(self._open_cells(pick.purchase))

    def _open_cells(self, purchase: Purchase) -> list[Cell]:
        return [cell for cell in cells_of(purchase) if self._is_open(cell)]

    def _is_open(self, cell: Cell) -> bool:
        is_sealed = cell[1] == self.label and self.audited.get(cell[0]) is not None
        return cell not in self.declined and not is_sealed and self.table.is_gap(cell)

    def _note_news(self) -> None:
        """Start a version for a change that was not bought, and mark the steps that it blurs.

        Those are the last one and, if anything is pending, the next: its risk was stated before.
        """
        self.version += 1
        self.mixed_with_news |= {len(self.steps), len(self.steps) + bool(self.pending.picks)}

    def _tidy(self, changed: list[Cell]) -> None:
        """Drops what is pending but has no gap left, and shrinks what is paid for to its gaps."""
        self.owed.difference_update(cell for cell in changed if not self._is_open(cell))
        for place in self.pending.holding(changed):
            pick = self.pending.picks[place]
            cells = self._open_cells(pick.purchase)
            if not cells:
                self._withdraw(place)
            elif self.owed.issuperset(cells) and pick.purchase != (
                rest := _remainder(pick.purchase, cells)
            ):
                self._withdraw(place)
                self.pending.put(place, Pick(rest))

    def _keep_budget(self) -> None:
        """Pending purchases that no longer fit are withdrawn, the latest first."""
        if not self.pending.picks:
            return
        state = self.state()
        money, prices = state.money, state.prices([pick.purchase for pick in state.pending])
        for place, price in zip(sorted(self.pending.picks, reverse=True), reversed(prices)):
            if price and money < 0:
                self._withdraw(place)
                money += price

    def _quotes_exceed_budget(self) -> bool:
        committed = self.spent + self.pending.reserved
        return self.budget is not None and committed > self.budget * ROUNDING_ALLOWANCE

    def _withdraw(self, place: int) -> None:
        purchase = self.pending.pop(place)
        if _key(purchase) not in self.steps:
            self.withdrawn.append(purchase)


def _key(purchase: Purchase) -> Hashable:
    """A hashable stand-in for the purchase, which may hold lists if a user wrote it."""
    return purchase.kind, purchase.item, (*purchase.rows,), (*purchase.columns,), purchase.price


def _remainder(purchase: Purchase, cells: list[Cell]) -> Purchase:
    """The free purchase of the `cells` that a paid one has yet to deliver."""
    rows, columns = (tuple(dict.fromkeys(part)) for part in zip(*cells))
    if purchase.kind == "label":  # an annotator's cell is under the annotator's name
        columns = purchase.columns
    return replace(purchase, rows=rows, columns=columns, price=0.0, fee=0.0)
