"""Labels that are drawn at random to judge the model by.

The criterion is blind to them: it goes on as if they were gaps. If it wants one, that label leaves
the audit and trains the model, free. So the audit stays a plain random sample of the targets that
the model has no label for, whatever was bought and why.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesacq.data.candidates import Candidates, as_purchases
from bayesacq.data.purchases import cells_of
from bayesacq.planning.selection import Pick
from bayesacq.study.parts import Parts
from bayesacq.study.state import State


def first_targets(state: State) -> np.ndarray:
    """Positions of the rows that were targets when the study began."""
    if state.first_targets is not None:
        return state.first_targets
    return np.union1d(np.flatnonzero(state.table.is_target), state.table.closed_targets).astype(int)


@dataclass(frozen=True, eq=False)
class Audit:
    """Mixes random labels of the first targets into what the criterion orders."""

    state: State
    parts: Parts
    candidates: Candidates
    price: np.ndarray  # of each candidate

    def share_of(self, picks: list[Pick], count: int) -> tuple[int, list[Pick]]:
        """How many of the criterion's `picks` to keep, and the audit's picks to go with them.

        They are at most `count` together, and within the free money. The next label is the audit's
        whenever that brings its share of all labels nearer to `Parts.audit`.
        """
        state, share = self.state, self.parts.audit or 0
        asked = [*(step.pick for step in state.steps), *state.pending]
        labels = {pick.purchase.rows[0] for pick in asked if self._is_label(pick)}
        audited = labels.intersection(row for row, _ in state.audited)
        kept, drawn, money, waiting = 0, list[Pick](), state.money, self._in_turn(labels)
        while kept + len(drawn) < count:
            is_due = len(audited) + 0.5 <= share * (len(labels) + 1)
            if is_due and (due := next(waiting, None)) and due.purchase.price <= money:
                audited.add(due.purchase.rows[0])
                drawn.append(pick := due)
            elif kept < len(picks) and picks[kept].purchase.price <= money:
                if is_due:  # to skip a row that is too dear would bias the sample
                    waiting = iter(())
                pick, kept = picks[kept], kept + 1
            else:
                break
            money -= pick.purchase.price
            labels |= {pick.purchase.rows[0]} if self._is_label(pick) else set()
        return kept, drawn

    def events(self, order: dict[str, Any], drawn: list[Pick]) -> list[dict[str, Any]]:
        """The events for the criterion's `order` and for the audit's newly `drawn` picks.

        A label that the criterion wants and the audit holds is released, and not bought again.
        """
        state = self.state
        wanted = {pick.purchase.rows[0] for pick in order["picks"] if self._is_label(pick)}
        paid = {*state.sealed, *(c for pick in state.pending for c in cells_of(pick.purchase))}
        picks = [pick for pick in order["picks"] if paid.isdisjoint(cells_of(pick.purchase))]
        drawn = [pick for pick in drawn if pick.purchase.rows[0] not in wanted]
        released = [row for row, _ in state.audited if row in wanted]
        return [
            *([order | {"picks": picks}] if picks or order["event"] == "wave" else []),
            *([{"event": "release", "rows": released}] if released else []),
            *([{"event": "audit", "picks": drawn}] if drawn else []),
        ]

    def _in_turn(self, taken: set[Any]) -> Iterator[Pick]:
        """Yield the first targets' labels that are for sale, in an order that the seed fixes.

        The caller adds to `taken` as it goes, and those rows are skipped.
        """
        table, candidates, targets = self.state.table, self.candidates, first_targets(self.state)
        offered = np.flatnonzero(candidates.labels_by(table.label))
        candidate_of = np.full(len(table.ids), -1)
        candidate_of[candidates.row[offered]] = offered
        shuffled = np.random.default_rng([self.parts.random_seed, *b"audit"]).permutation(targets)
        queue = candidate_of[shuffled][candidate_of[shuffled] >= 0]
        for place, at in enumerate(queue):
            if table.ids[candidates.row[at]] not in taken:
                [purchase] = as_purchases(table, candidates[[at]], self.price[[at]])
                if cells_of(purchase)[0] not in self.state.sealed:
                    yield Pick(purchase, chance=1 / (len(queue) - place))

    def _is_label(self, pick: Pick) -> bool:
        return pick.purchase.kind == "label" and pick.purchase.item == self.state.table.label
