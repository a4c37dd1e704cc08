"""A future: one posterior draw, with every gap and label filled from it, and a study played in it.

Labels drawn row by row from the predictive would lose the doubt that they share.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.beliefs.fantasy import SIZES, Fantasy
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.candidates import Candidates
from bayesacq.parallel import blocks
from bayesacq.planning.plan import make_plan
from bayesacq.planning.ranking import Ranking, rank, resolved
from bayesacq.planning.selection import Pick, Selection

# Purchases are made in rounds that grow, so that a future costs a fraction of a study.
FIRST_ROUND, GROWTH = 3, 1.5
BLOCK = 2000  # rows that are completed together


class Stage(NamedTuple):
    """The state of a future after one round of purchases."""

    picks: list[Pick]  # of this round
    saving: float  # realised, by the future's own labels
    expected_saving: float  # as the study would then believe: the same mean, and far less noise
    left: float  # the avoidable risk that the study would then state
    is_short: bool  # whether something that seemed worth its price can no longer be afforded
    instead: "Branch | None" = None  # for budgets that would not have made this round


class Branch(NamedTuple):
    """What a study with too little money for a planned round would buy in its place."""

    money: float  # the largest budget left for which the round does not pay
    stages: list[Stage]


@dataclass(frozen=True, eq=False)
class Future:
    """A complete table that is simulated from one posterior draw, and answers any purchase."""

    risk: TargetRisk  # today's
    draw: int
    x: np.ndarray  # (row, feature), without gaps
    labels: np.ndarray

    @classmethod
    def drawn(cls, risk: TargetRisk, draw: int, rng: np.random.Generator) -> Self:
        """Sample every gap, and then every unknown label, under this `draw`."""
        fit, x, labels = risk.fit, risk.fit.rows.x.copy(), risk.fit.rows.labels.copy()
        every = np.ones((1, len(fit.table.features)), bool)
        for block in blocks(len(x), BLOCK):
            rows = np.arange(len(x))[block]
            experiment = fit.experiment(rows, every, None, [draw], SIZES, rng)
            x[rows] = experiment.x[np.arange(len(rows)), experiment.sample(0, rng)]
            predictive = fit.predict(replace(fit.cases(rows), x=x[rows]), [draw])
            drawn = predictive.given(fit.evidence(rows, [draw])).sample(rng)[:, 0]
            labels[rows] = np.where(fit.rows.known[rows], labels[rows], drawn)
        return cls(risk, draw, x, labels)

    def answered(
        self, belief: Belief, bought: Candidates, rng: np.random.Generator, roughly: bool = False
    ) -> Belief:
        """Update `belief` with this future's answers to the `bought` purchases.

        It is refitted if they teach the model. `roughly` uses `Belief.moved` for that.
        """
        table, informs = belief.rows, False
        x = table.x.copy()
        for offer, at in bought.by_offer():
            each = bought[at] if offer.rows is None else bought.by_row(at[0])
            rows, gaps = each.row, each.gaps
            x[rows] = np.where(table.encoder.by_feature(gaps), self.x[rows], x[rows])
            if offer.kind == "label":
                table = self.risk.fit.imagined(table, bought[at], self.labels[rows], self.draw, rng)
            informs |= offer.kind == "label" or bool(belief.informs_weights(rows).any())
        after = table.given(np.arange(len(x)), x, table.label_likelihood)
        refit = belief.moved if roughly else belief.refitted
        return refit(after, rng) if informs else belief.with_rows(after)

    def play(
        self, ranking: Ranking, money: float, rng: np.random.Generator, branching: bool = False
    ) -> Iterator[Stage]:
        """Buy by the study's rule, in growing rounds, until it stops or the money is gone.

        `ranking` must be `resolved`. With `branching`, a planned round's stage also holds what a
        budget too small for that round would buy instead.
        """
        return self._rounds(self.risk.fit, ranking, money, FIRST_ROUND, rng, branching)

    def _rounds(
        self,
        belief: Belief,
        ranking: Ranking,
        money: float,
        size: float,
        rng: np.random.Generator,
        branching: bool = False,
    ) -> Iterator[Stage]:
        is_short, spent, parted = False, 0.0, 0.0  # budgets up to `parted` have branched
        while len(ranking.price):
            selection, instead = Selection(ranking, belief, money, 0, rng), None
            plan = make_plan(ranking, belief, money, rng)
            if plan.outlook and len(plan.members):
                bought = selection.follow(plan, ceil(size), ranking.candidates[:0])
                less = plan.outlook.too_little_for(len(bought), money) if branching else 0
                if less and spent + less > parted:
                    of_targets = ranking[np.isin(ranking.candidates.row, belief.targets)]
                    stages = self._rounds(belief, of_targets, less, size, rng)
                    instead, parted = Branch(less, list(stages)), spent + less
            else:
                bought = selection.round(ranking, ceil(size), Fantasy.of(belief))
            if not len(bought):
                bought = selection.look_further(ranking, ceil(size))
            if not len(bought):
                return
            belief, money, size = self.answered(belief, bought, rng), selection.money, size * GROWTH
            spent += sum(pick.purchase.price for pick in selection.picks)
            left = ranking.without(bought)
            too_dear = left.price > money
            is_short |= bool((too_dear & left.worthwhile).any())
            is_short |= bool(selection.started and too_dear.any() and too_dear.all())
            savings = self.saving(belief), self.risk.regret(belief), self.avoidable_risk(belief)
            yield Stage(selection.picks, *savings, is_short, instead)
            ranking = left[~too_dear]
            if len(ranking.price):
                anew = rank(left.criterion, belief, ranking.candidates, ranking.price, money, rng)
                ranking = resolved(anew, belief, money, rng)

    def avoidable_risk(self, after: Belief) -> float:
        """The avoidable risk under `after`.

        Future rows are predicted from today's cells, since no cell of theirs was bought.
        """
        risk, loss = self.risk, self.risk.loss
        own = risk.own_weights[after.targets] @ loss.avoidable_risk(after.target_statistics(loss))
        to_come = np.flatnonzero(risk.population_weights)
        later = loss.avoidable_risk(after.mean_statistics(loss, risk.fit.cases(to_come)))
        return max(float(own + risk.population_weights[to_come] @ later), 0.0)

    def saving(self, after: Belief) -> float:
        """The loss of today's decisions less that of the decisions of `after`, in this future.

        Targets are judged by their simulated labels, and a `population` by the draw's predictions.
        """
        risk, fit, loss = self.risk, self.risk.fit, self.risk.loss
        rows, labels = fit.targets, self.labels[fit.targets]
        now, later = risk.target_statistics, replace(risk, fit=after).row_statistics(rows)
        made = loss.incurred(now, labels, fit.table) - loss.incurred(later, labels, fit.table)
        saving = risk.own_weights[rows] @ made
        if len(future := np.flatnonzero(risk.population_weights)):
            cases = fit.cases(future)
            truth, every = fit.mean_statistics(loss, cases, draws=[self.draw]), slice(None)
            before, since = (
                loss.excess(belief.mean_statistics(loss, cases), every, truth, every)
                for belief in (fit, after)
            )
            saving += risk.population_weights[future] @ (before - since)
        return float(saving)
