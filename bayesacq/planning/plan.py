"""How to split the money between teaching the model and buying the targets' features.

A target's features cost the same later, and a better model knows which of them it needs. So they
wait while some run of teaching purchases, with the rest of the money spent after it, saves more
than spending it all now. `teaching` orders such a run, `waiting` values the features, and `outlook`
chooses the run's length.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Belief
from bayesacq.data.candidates import Candidates
from bayesacq.data.numerals import estimate
from bayesacq.data.table import Table
from bayesacq.parallel import serial_blas
from bayesacq.planning.outlook import LENGTHS, Outlook
from bayesacq.planning.prospects import Targets
from bayesacq.planning.ranking import Ranking
from bayesacq.planning.teaching import Teaching
from bayesacq.planning.waiting import Waiting

PLANNED = "planned"
AUDITION = "also shows whom to ask later"
# The effort, which keeps a plan to a fraction of a ranking's time.
DRAWS, CHECK_DRAWS = 128, 512
LABELS, FEATURES = 100, 12  # of the `shortlist` for teaching


@dataclass(frozen=True, eq=False)
class Plan:
    """The teaching purchases to make first, as positions in a ranking. There may be none."""

    teaches: np.ndarray  # by candidate: see `that_teach`
    waits: np.ndarray  # by candidate: features of a target
    worth: np.ndarray  # of each that teaches, with the features that follow; NaN if not considered
    members: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    gains: np.ndarray = field(default_factory=lambda: np.empty(0))  # of each, given the earlier
    advantage: float = 0.0  # over spending the money without them, net of prices
    mcse: float = 0.0  # of `advantage`
    outlook: Outlook | None = None

    @classmethod
    def empty(cls, candidates: int) -> "Plan":
        """No plan, for a ranking with this number of candidates."""
        neither = np.zeros(candidates, bool)
        return cls(neither, neither, np.full(candidates, np.nan))

    def to_frame(self, ranking: Ranking, table: Table, money: float) -> pd.DataFrame:
        """The frame of `Study.rank`: the members in their turn, then the rest by `Ranking.order`.

        That order is by gain per price, with any worth as an audition added to the gain. `worth` is
        `Plan.worth`. Where `why` has no other reason to give and a purchase is an audition, it says
        so, and `worth` is `Ranking.worth`.
        """
        by_merit = ranking.order()
        order = np.append(self.members, by_merit[~np.isin(by_merit, self.members)])
        why = self._reasons(ranking, money)
        is_audition = (ranking.worth > ranking.gain) & (why == "")
        why = np.where(is_audition, AUDITION, why)
        worth = np.where(is_audition, ranking.worth, self.worth)
        frame = ranking.to_frame(table, order)
        return frame.assign(worth=worth[order], why=why[order].astype(object))

    def _reasons(self, ranking: Ranking, money: float) -> np.ndarray:
        """For each candidate, the text that says why it is or is not planned. It may be empty."""
        if not len(self.members):
            is_passed_over = (self.worth > ranking.price) & ~ranking.worthwhile
            return np.where(is_passed_over, "teaching first would save no more", "")
        rows, left = ranking.candidates.row, money - ranking.running_price(self.members)[-1]
        added = estimate(self.advantage, self.mcse)
        reasons = {  # the first that holds
            PLANNED: np.isin(np.arange(len(rows)), self.members),
            "is beyond the budget": ranking.price > money,
            "the plan leaves too little money for it": ~self.teaches & (ranking.price > left),
            f"waits for {len(self.members)} planned first, to save about {added} more": self.waits,
            "comes after what is planned": ~self.teaches,
            "another purchase for its row is planned": np.isin(rows, rows[self.members]),
            "gains too little to be considered": np.isnan(self.worth),
        }
        return np.select(list(reasons.values()), list(reasons), "adds less after what is planned")


def that_teach(fit: Belief, candidates: Candidates) -> np.ndarray:
    """Mark the candidates that teach the model: labels, and features of one labelled row."""
    is_of_labelled_row = fit.rows.labelled[candidates.row] & (candidates.row >= 0)
    return candidates.of_kind("label") | is_of_labelled_row


def make_plan(
    ranking: Ranking,
    fit: Belief,
    money: float,
    rng: np.random.Generator,
    pending: Candidates | None = None,
) -> Plan:
    """Choose the teaching purchases to make first with `money`, given those `pending`.

    The plan is empty unless both teaching and waiting purchases are affordable.
    """
    if not ranking.criterion.plans:
        return Plan.empty(len(ranking.price))
    ranking, is_pending = ranking.given(ranking.candidates[:0] if pending is None else pending)
    candidates, order = ranking.candidates, ranking.order()
    teaches = that_teach(fit, candidates)
    of_target = np.isin(candidates.row, fit.targets)
    waits, worth = of_target & ~teaches, np.full(len(candidates), np.nan)
    can_buy = (ranking.price <= money) & ~is_pending
    # A target whose label is on order needs nothing else.
    can_buy &= ~(of_target & np.isin(candidates.row, candidates.row[teaches & is_pending]))
    # A purchase of neither sort, such as a deployment, is bought when its gain leads.
    leader = order[(ranking.worthwhile & can_buy)[order]][:1]
    if not (
        (teaches & can_buy).any()
        and (waits & can_buy).any()
        and (teaches | waits)[leader].all()
        and (risk := ranking.criterion.decision_risk(fit).for_learning)
    ):
        return Plan.empty(len(candidates))

    asked = np.flatnonzero(teaches & is_pending)
    asked = asked[np.unique(candidates.row[asked], return_index=True)[1]]
    at = np.append(asked, ranking.shortlist(LABELS, FEATURES, teaches & can_buy))

    def foresee(at: np.ndarray, draws: int) -> tuple[Teaching, Targets, Waiting]:
        """Linearise the purchases `at`, the targets and their options, on so many `draws`."""
        count = min(draws, fit.n_draws)
        index = ((np.arange(count) + rng.random()) * fit.n_draws / count).astype(int)
        teaching = Teaching.of(risk, ranking[at], len(asked), index, rng)
        targets = Targets.of(risk, index, rng)
        waiting = Waiting.of(risk, ranking[of_target & can_buy], index, rng)
        teaching = teaching.net_of_waiting(ranking[waits & can_buy], waiting.rate(money))
        return teaching, targets, waiting

    with serial_blas():
        teaching, targets, waiting = foresee(at, DRAWS)
        # The split is not known yet, so the order is found for an even one.
        stakes = targets.stakes() + waiting.stakes(money / 2)
        run, gains, worth[at] = teaching.best_run(stakes, money, LENGTHS[-1])
        if not len(run):
            return Plan(teaches, waits, worth)
        outlook = Outlook.of(teaching, run, targets, waiting, rng)
        length, advantage, mcse = outlook.best(money)
        if length and not ranking.worthwhile[at[run[0]]]:
            # Only the plan speaks for this purchase, and the best of noisy figures is too high.
            teaching, targets, waiting = foresee(np.append(asked, at[run[:length]]), CHECK_DRAWS)
            outlook = Outlook.of(teaching, len(asked) + np.arange(length), targets, waiting, rng)
            length, advantage, mcse = outlook.best(money)
            length = length if advantage > mcse else 0
    return Plan(teaches, waits, worth, at[run[:length]], gains[:length], advantage, mcse, outlook)
