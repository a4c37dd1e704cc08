"""What a study's audit takes from a budget, beside the purchases that the study chooses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesacq.analysis.budget_curve import Good, Path
from bayesacq.analysis.on_offer import for_sale
from bayesacq.study.audit import first_targets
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

    def added_to(self, path: Path, goods: Sequence[Good]) -> Path:
        """The future with the audit's labels, which have a price and save nothing.

        A chosen label needs all that are drawn before it. They come just then, or at the very end,
        since a budget that cannot pay for one goes on without it.
        """
        at = goods.index(self.good)
        # Of the points that need the same budget, a study gets to the last.
        points = np.flatnonzero(np.diff(path.budget, append=np.inf) > 0)
        chosen = path.bought[at, points]
        before = np.minimum(self.due(chosen - 1), self.due(chosen)) * (chosen > 0)
        until = np.append(before[1:], self.due(chosen[-1])).clip(before)
        counts = [np.arange(least, most + 1) for least, most in zip(before, until)]
        points, drawn = points.repeat([len(own) for own in counts]), np.concatenate(counts)
        path = Path(*(totals[..., points] for totals in path))
        outlay = drawn * self.price + self.setup * ((drawn > 0) & (path.bought[at] == 0))
        path.bought[at] += drawn
        budget = np.maximum.accumulate(path.budget + outlay)
        return path._replace(paid=path.paid + outlay, budget=budget)
