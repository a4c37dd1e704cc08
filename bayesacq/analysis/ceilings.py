"""The most that buying all of something could save."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesacq.analysis.budget_curve import mcse, savings_by_future
from bayesacq.data.candidates import Candidates
from bayesacq.data.table import Table
from bayesacq.planning.futures import Future

ALL_LABELS, EVERYTHING = "all labels", "everything"
# With many views each is tried in only some futures, to bound the time.
MAX_VIEW_REFITS, MIN_FUTURES_FOR_VIEW = 32, 4


class Split(NamedTuple):
    """Today's avoidable risk after some purchases: the regret `saved`, and the risk `left`."""

    saved: float
    left: float


def view_ceiling_names(table: Table) -> dict[Any, Any]:
    """Each view's name among the ceilings: its own, unless that is one of the two fixed names."""
    names = {}
    for view in table.views:
        name = view
        while name in (ALL_LABELS, EVERYTHING) or (name != view and name in table.views):
            name = f"{name} (view)"
        names[view] = name
    return names


@dataclass(frozen=True, eq=False)
class Ceilings:
    """The purchases behind each ceiling, by its name. A future tries every `stride`-th view."""

    groups: dict[Any, Candidates]
    stride: int

    @classmethod
    def of(cls, table: Table, candidates: Candidates, futures: int) -> Self:
        is_label, views = candidates.of_kind("label"), {}
        for view, name in view_ceiling_names(table).items():
            mask = np.array([column in table.views[view] for column in table.features])
            if (holds := (candidates.gaps & mask).any(1)).any():
                offers = tuple(
                    o if o.gaps is None else replace(o, gaps=o.gaps & mask)
                    for o in candidates.offers
                )
                views[name] = replace(candidates, offers=offers, gaps=candidates.gaps & mask)[holds]
        labels = {ALL_LABELS: candidates[is_label]} if is_label.any() else {}
        stride = min(len(views) * futures // MAX_VIEW_REFITS, futures // MIN_FUTURES_FOR_VIEW)
        return cls(labels | views | {EVERYTHING: candidates}, max(stride, 1))

    def tried_in(self, future: Future, number: int, rng: np.random.Generator) -> dict[Any, Split]:
        """Refit the `number`-th future with each group's purchases answered."""
        risk, splits = future.risk, {}
        for at, (name, bought) in enumerate(self.groups.items()):
            is_view = name not in (ALL_LABELS, EVERYTHING)
            if not is_view or (at + number) % self.stride == 0:
                after = future.answered(risk.fit, bought, rng, roughly=is_view)
                saved = risk.regret(after, on_average=True)
                splits[name] = Split(saved, future.avoidable_risk(after))
        return splits

    def estimated(
        self, tried: list[dict[Any, Split]], avoidable_risk: float
    ) -> tuple[pd.Series, pd.Series]:
        """The ceilings and their Monte Carlo errors."""
        splits = (np.transpose([one[name] for one in tried if name in one]) for name in self.groups)
        by_future = [savings_by_future(saved, left, avoidable_risk) for saved, left in splits]
        index = pd.Index(list(self.groups), object, tupleize_cols=False)
        saving, error = np.transpose([(own.mean(), mcse(own)) for own in by_future])
        # A part of what is for sale can pass the whole only by noise, and the whole is the better
        # known: it is refitted in every future.
        saving = saving.clip(max=saving[-1])
        return pd.Series(saving, index, name="saving"), pd.Series(error, index, name="mcse")
