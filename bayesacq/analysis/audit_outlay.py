"""What a study's audit takes from a budget, beside the purchases that the study chooses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesacq.analysis.budget_curve import Good, Path
from bayesacq.analysis.on_offer import for_sale
from bayesacq.study.audit import first_targets
from bayesacq.study.state import ROUNDING_ALLOWANCE
from bayesacq.study.study import Study


@dataclass(frozen=True)
class AuditOutlay:
    """The labels that an audit adds from now on. Pending purchases count as not yet made."""

    share: float
    good: Good  # the true label
    bought: int  # true labels so far
    audited: int  # of those
    for_sale: int  # true labels
    drawable: int  # of those
    price: float  # of a drawable one, on average
    setup: float  # still due with the first true label

    @classmethod
    def of(cls, study: Study) -> Self | None:
        """None without an audit, or if no label is for sale that it could draw."""
        if not (share := study.parts.audit):
            return None
        state, (candidates, price) = study.state, for_sale(study)
        good, is_label = ("label", study.table.label), candidates.labels_by(study.table.label)
        if not (drawable := is_label & np.isin(candidates.row, first_targets(state))).any():
            return None
        bought = [step.pick.purchase for step in state.steps]
        rows = {p.rows[0] for p in bought if (p.kind, p.item) == good}
        audited = rows.intersection(row for row, _ in state.audited)
        setup = float(candidates.fee[drawable][0])
        counts = len(rows), len(audited), int(is_label.sum()), int(drawable.sum())
        return cls(share, good, *counts, float(price[drawable].mean()) - setup, setup)

    def due(self, chosen: np.ndarray) -> np.ndarray:
        """How many labels `Audit.share_of` has drawn once the study has `chosen` so many more."""
        lacking = self.share * (self.bought + chosen + 1) - self.audited - 0.5
        count = np.floor(np.round(lacking / (1 - self.share), 9)) + 1
        return count.clip(0, np.minimum(self.drawable, self.for_sale - chosen))

    def price_of(self, drawn: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The price of so many `drawn` labels. A `chosen` label bears the set-up price, if any."""
        return drawn * self.price + self.setup * ((drawn > 0) & (chosen == 0))

    def added_to(self, path: Path, goods: Sequence[Good]) -> Path:
        """The future with the audit's labels, which have a price and save nothing."""
        at = goods.index(self.good)
        points, drawn = np.array(list(self._points(path.budget, path.bought[at]))).T
        path = Path(*(totals[..., points] for totals in path))
        outlay = self.price_of(drawn, path.bought[at])
        path.bought[at] += drawn
        budget = np.maximum.accumulate(path.budget + outlay)
        return path._replace(paid=path.paid + outlay, budget=budget)

    def _points(self, budgets: np.ndarray, chosen: np.ndarray) -> Iterator[tuple[int, int]]:
        """The points of a path that growing budgets reach, each with the audit's count of labels.

        A label that is due comes first. Money that is too little for it goes further on the path.
        """
        yield 0, 0  # even a free label may have to wait for the audit's
        # Of the points that need the same budget, a study gets to the last.
        points = np.flatnonzero(np.diff(budgets, append=np.inf) > 0)
        for run in np.split(points, np.flatnonzero(np.diff(chosen[points])) + 1):
            own, beyond = chosen[run[0]], budgets[run] - budgets[run[0]]
            most = int(self.due(own))
            least = min(int(self.due(own - 1)), most) if own else 0
            for drawn in range(least, most):
                [next_price] = np.diff(self.price_of(np.array([drawn, drawn + 1]), own))
                reached = run[beyond * ROUNDING_ALLOWANCE < next_price]
                yield from ((at, drawn) for at in reached.tolist())
            yield from ((at, most) for at in run.tolist())
