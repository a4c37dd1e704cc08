"""How much more could be saved, by a rollout in futures drawn from the model's own posterior.

Every rule buys in rounds of a fifth of the budget, and the targets' views fill a short one. Before
each round the rollout tries each kind of round in fresh futures, with the plan playing on to the
end, and takes the best. What it adds to the plan is the sum of those rounds' advantages (Kakade and
Langford, 2002), each judged on futures that had no say in the choice.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

import bayesacq as ba
from bayesacq.analysis.on_offer import ranking_of
from bayesacq.beliefs.belief import Belief
from bayesacq.beliefs.fantasy import Fantasy
from bayesacq.inference.laplace import BRIEF
from bayesacq.parallel import serial_blas
from bayesacq.planning.futures import Future
from bayesacq.planning.plan import make_plan
from bayesacq.planning.ranking import Ranking, rank
from bayesacq.planning.selection import Selection
from benchmarks.harness import CRITERIA, SPEND_ALL, interval, ratio

TABLES = ("heart", "australian", "yeast1", "breast cancer")
BUDGET, ROUND, FUTURES = 5, 1, 32
ROUNDING = 1e-9
SHARES = (0.4, 0.6, 0.8)


@dataclass(frozen=True)
class Position:
    belief: Belief
    ranking: Ranking
    money: float

    def by_gain(self, among, rng, money=ROUND):
        ranking = self.ranking[among]
        selection = Selection(ranking, self.belief, min(money, self.money) + ROUNDING, 0, rng)
        return selection.round(ranking, 20, Fantasy.of(self.belief))

    def within_a_round(self, order):
        spent = self.ranking.running_price(order)
        return self.ranking.candidates[order[spent <= min(ROUND, self.money) + ROUNDING]]

    def filled(self, bought, rng):
        """Up to a whole round: with the targets' views, and if those run out with anything."""
        for among in (~self.teaches, ~self.teaches, True):  # each pass takes one purchase a row
            taken = self.ranking.given(bought)[1]
            left = min(ROUND, self.money) - self.ranking.price[taken].sum()
            if (can_add := among & ~taken & (self.ranking.price <= left + ROUNDING)).any():
                more = self.by_gain(can_add, rng, left)
                bought = self.ranking.candidates[taken | self.ranking.given(more)[1]]
        return bought

    @property
    def is_label(self):
        return self.ranking.candidates.of_kind("label")

    @property
    def teaches(self):
        return self.is_label | self.belief.rows.labelled[self.ranking.candidates.row]

    def after(self, bought, future, rng):
        belief, left = future.answered(self.belief, bought, rng), self.ranking.without(bought)
        money = self.money - (self.ranking.price.sum() - left.price.sum())
        left = left[left.price <= money + ROUNDING]
        if len(left.price):
            left = rank(left.criterion, belief, left.candidates, left.price, money + ROUNDING, rng)
        return Position(belief, left, money)


def one_step(at, rng):
    return at.by_gain(np.ones_like(at.is_label), rng)


def views(at, rng):
    return at.by_gain(~at.teaches, rng)


def labels(at, rng):
    return at.by_gain(at.is_label, rng)


def doubtful_labels(at, rng):
    doubt = ba.Uncertainty().score(at.belief, at.ranking.candidates, rng).gain
    return at.within_a_round(np.argsort(-doubt * at.is_label)[: at.is_label.sum()])


def split(share, kind, at, rng):
    """By gain among those of this kind until the share is spent, and then the targets' views."""
    money = min(at.money - (1 - share) * BUDGET, ROUND)
    return at.by_gain(getattr(at, kind), rng, money)


def planned(at, rng):
    members = make_plan(at.ranking, at.belief, at.money + ROUNDING, rng).members
    return at.within_a_round(members) if len(members) else one_step(at, rng)


def played(rule, start, future, rng, first=None):
    """The errors that the study expects to have removed; its spend on teaching, and in all."""
    at, teaching = start, 0
    while len(at.ranking.price) and len(bought := at.filled(first or rule(at, rng), rng)):
        before, at, first = at, at.after(bought, future, rng), None
        teaching += before.ranking.price[before.ranking.given(bought)[1] & before.teaches].sum()
    return future.risk.regret(at.belief) / SPEND_ALL, teaching, start.money - at.money


def drawn(at, count, rng):
    risk = at.ranking.criterion.decision_risk(at.belief)
    return [Future.drawn(risk, draw, rng) for draw in rng.choice(at.belief.n_draws, count)]


def choice(saved):
    """Of (round, future): the first, which is the plan's, unless another leads it by an error."""
    leads = saved - saved[0]
    return (leads.mean(1) - leads.std(1) / np.sqrt(saved.shape[1])).argmax()


def added_by_rollout(at, count, rng):
    [world], added = drawn(at, 1, rng), 0.0
    while len(at.ranking.price):
        rounds = [
            at.filled(rule(at, rng), rng) for rule in (planned, labels, doubtful_labels, views)
        ]
        if not (rounds := list(filter(len, rounds))):
            break
        futures = drawn(at, count, rng)
        saved = np.array([[played(planned, at, f, rng, own)[0] for f in futures] for own in rounds])
        chosen = [choice(np.delete(saved, future, 1)) for future in range(count)]
        added += (saved[chosen, range(count)] - saved[0]).mean()
        at = at.after(rounds[choice(saved)], world, rng)
    return added


def run(bench, table, seed):
    parts = {"criterion": CRITERIA["risk reduction"], "inference": BRIEF, "random_seed": seed}
    study = ba.Study(bench.load(table).replay(seed), ba.MarginalLogistic(), **parts)
    start, rng = Position(study.fit, ranking_of(study), BUDGET), np.random.default_rng(seed)
    start, count = (replace(start, money=0.5), 2) if bench.quick else (start, FUTURES)
    futures = drawn(start, count, rng)

    def mean(rule):
        return np.mean([played(rule, start, future, rng) for future in futures], 0)

    with serial_blas():
        found = {"one step": mean(one_step)}
        share = found["one step"][1] / BUDGET
        rules = {
            "one step, with its views last": partial(split, share, "teaches"),
            **{f"labels for {share:.0%}": partial(split, share, "is_label") for share in SHARES},
            "planned": planned,
        }
        found |= {name: mean(rule) for name, rule in rules.items()}
        found["rollout"] = found["planned"] + (added_by_rollout(start, count, rng), np.nan, np.nan)
    return [
        {"rule": name, "saved": saved, "on teaching": teaching, "spent": spent}
        for name, (saved, teaching, spent) in found.items()
    ]


def by_rollout(bench):
    runs = bench.grid(run, table=bench.available(*TABLES), seed=bench.seed_range(3))
    saved = runs.pivot(index=["table", "seed"], columns="rule", values="saved")
    saved, spends = saved[runs["rule"].unique()], runs.groupby("rule")[["on teaching", "spent"]]
    best = saved.filter(like="labels for").mean().idxmax()
    against = {
        "all": saved.mean().round(1),
        "lead on the best split": saved.sub(saved[best], axis=0).apply(interval, digits=2),
        "÷ the best split": saved.apply(lambda own: ratio(own, saved[best])),
    }
    by_table = saved.groupby("table", sort=False).mean().round(1).T
    title = "Expected errors removed. The rollout's are the plan's plus its rounds' advantages"
    return {
        title: by_table.join([pd.DataFrame(against), spends.mean().round(1)]).rename_axis("rule")
    }
