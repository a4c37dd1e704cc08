"""What a study's audit takes from a budget, beside the purchases that the study chooses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesacq.analysis.on_offer import for_sale
from bayesacq.planning.futures import Stage
from bayesacq.planning.selection import Pick
from bayesacq.study.audit import Audit, first_targets
from bayesacq.study.study import Study


def audit_buys(study: Study) -> bool:
    """Whether the study has an audit, and a label is for sale that it could draw."""
    if not study.parts.audit:
        return False
    candidates, _ = for_sale(study)
    rows = candidates.row[candidates.labels_by(study.table.label)]
    return bool(np.isin(rows, first_targets(study.state)).any())


@dataclass(frozen=True, eq=False)
class AuditOutlay:
    """Adds the audit's labels to a simulated future. They have a price, and save nothing."""

    audit: Audit

    @classmethod
    def of(cls, study: Study) -> Self:
        """Pending purchases count as not yet made."""
        candidates, price = for_sale(study)
        # A set-up price is paid once, with the first label that the study chooses.
        return cls(
            Audit(study.state.without_pending, study.parts, candidates, price - candidates.fee)
        )

    def played(self, play: Callable[[float], Iterable[Stage]], budget: float) -> list[Stage]:
        """The stages that `play` makes of the money that the audit leaves, with the audit's labels.

        If the budget cannot pay for both, the future is played again with proportionally less.
        Only cutting it short would drop the targets' views, which a plan buys last.
        """
        stages = list(play(budget))
        chosen = [pick for stage in stages for pick in stage.picks]
        _, drawn = self._share_of(chosen, np.inf)
        if drawn and (total := _price(chosen + drawn)) > budget:
            # Labels come whole, so half of one is added. The curve cuts off what is too much.
            half = _price(drawn) / len(drawn) / 2
            stages = list(play(min(budget * _price(chosen) / total + half, budget)))
        return self._added_to(stages, [], budget)

    def _added_to(self, stages: list[Stage], earlier: list[Pick], budget: float) -> list[Stage]:
        """The stages that follow the `earlier` picks, each with the labels that it makes due."""
        audited, paid_for = [], len(self._share_of(earlier, budget)[1]) if earlier else 0
        for stage in stages:
            if branch := stage.instead:
                branch = branch._replace(stages=self._added_to(branch.stages, earlier, budget))
            kept, drawn = self._share_of(earlier + stage.picks, budget)
            covered = max(kept - len(earlier), 0)
            due = [replace(pick, gain=0.0) for pick in drawn[paid_for:]]
            picks = _interleaved(stage.picks[:covered], due) + stage.picks[covered:]
            is_short = stage.is_short or covered < len(stage.picks)
            audited.append(stage._replace(picks=picks, is_short=is_short, instead=branch))
            earlier, paid_for = earlier + stage.picks, len(drawn)
        return audited

    def _share_of(self, chosen: list[Pick], budget: float) -> tuple[int, list[Pick]]:
        """How many of the `chosen` this budget pays for, and the audit's picks beside them."""
        state = replace(self.audit.state, budget=self.audit.state.spent + budget)
        return replace(self.audit, state=state).share_of(chosen, len(chosen) + len(state.table.ids))


def _price(picks: list[Pick]) -> float:
    return sum(pick.purchase.price for pick in picks)


def _interleaved(*lists: list[Pick]) -> list[Pick]:
    """All the picks, with those of each list in order and evenly spread."""
    placed = [((at + 0.5) / len(picks), pick) for picks in lists for at, pick in enumerate(picks)]
    return [pick for _, pick in sorted(placed, key=lambda pair: pair[0])]
