"""From a policy to a pathway: cases are followed, and each step's advice is put as a few rules.

The cases go where the rules send them, so the shares and spends are those of the tree as printed.
The fullest branch grows first, and one that finds no room is left to the policy.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import Belief, Cases
from bayesacq.losses.loss import Loss
from bayesacq.planning.policy.outlook import chances_by_draw
from bayesacq.planning.policy.pathway import Branch, Kind, Pathway
from bayesacq.planning.policy.rules import find_rules
from bayesacq.planning.policy.search import STOP, Search
from bayesacq.planning.policy.states import States

MAX_TESTS = 4  # along one branch
MAX_RULES = 5  # after one test
MIN_SAVING = 0.002  # of the spend and loss of all cases, that one more rule must save


@dataclass(eq=False)
class _Node:
    condition: str
    action: str
    kind: Kind
    rows: np.ndarray
    states: States
    tests: int = 0
    children: list["_Node"] = field(default_factory=list)


class Simplifier:
    """Builds one `Pathway`, by following cases whose results are `truth` (case, feature)."""

    def __init__(
        self, search: Search, loss: Loss, items: tuple[Any, ...], truth: np.ndarray
    ) -> None:
        self._search, self._loss, self._items, self._truth = search, loss, items, truth
        self._belief = search.outlook.belief
        self._spend, self._risk = np.zeros((2, len(truth)))

    def pathway(self, start: States, max_branches: int) -> Pathway:
        root = _Node("", "Start", "start", np.arange(len(start)), start)
        spend, mean = self._follow_policy(start, root.rows)
        in_money = self._search.threshold is None
        avoidable, risk = start.weights * [self._loss.avoidable_risk(mean), self._loss.risk(mean)]
        stakes = (spend + avoidable).sum() if in_money else 3 * len(start)
        growing, room = [root], max_branches
        while growing:
            growing.remove(node := max(growing, key=lambda node: len(node.rows)))
            node.children = self._next_steps(node, min(room, MAX_RULES), MIN_SAVING * stakes)
            growing += [child for child in node.children if child.kind == "test"]
            room -= len(node.children) - 1
        top = root.children[0] if len(root.children) == 1 else root
        return Pathway(self._branch(top), float(spend.mean()), float(risk.mean()))

    def _next_steps(self, node: _Node, most: int, worth: float) -> list[_Node]:
        """Split a node's cases by at most `most` rules, each of which must save `worth`.

        An advice is a number: the items come first, and then the decisions.
        """
        states, loss, items = node.states, self._loss, len(self._items)
        mean = self._belief.mean_statistics(loss, states.cases)
        decisions = loss.decide(mean)
        is_estimate = decisions.dtype.kind == "f"
        typical = mean[np.unique(decisions, return_index=True)[1]]
        risks = loss.risk(mean)[:, None] if is_estimate else mean @ loss.penalties(typical).T
        risks = states.weights[:, None] * risks
        regret = self._regret(states, risks)
        if most < 2 and regret.sum(0).min() > worth:
            return [self._open_node("", node.rows, states)]
        steps = []
        for text, at, advice in find_rules(self._in_units(states.cases), regret, most, worth):
            rows, own = node.rows[at], states[at]
            if advice < items and node.tests == MAX_TESTS:
                steps.append(self._open_node(text, rows, own))
            elif advice < items:
                steps.append(self._test_node(text, rows, own, advice, node.tests + 1))
            else:
                self._risk[rows] = risks[at, advice - items]
                best = decisions[at] if is_estimate else loss.decide(typical[[advice - items]])
                steps.append(_Node(text, self._decision_text(best), "decision", rows, own))
        return steps

    def _regret(self, states: States, risks: np.ndarray) -> np.ndarray:
        """What each advice loses beside the best: (case, advice). `risks` is (case, decision).

        Gains in nats cannot be weighed against risks, so then any advice but the policy's loses 1.
        """
        choice, price = self._search.choose(states), states.quotes()
        if self._search.threshold is not None:
            advice = np.where(choice.item == STOP, price.shape[1] + risks.argmin(1), choice.item)
            return 1.0 * (advice[:, None] != np.arange(price.shape[1] + risks.shape[1]))
        # A test that the search left out gains nothing. One that cannot be had is the worst advice.
        net = np.where(np.isfinite(choice.net), choice.net, -price)
        # Of plans that tie within their noise, the policy's own comes first.
        buys = np.flatnonzero(choice.item != STOP)
        net[buys, choice.item[buys]] = net[buys].max(1) * 1.01
        totals = np.hstack([risks.min(1, keepdims=True) - net, risks])
        regret = totals - totals.min(1, keepdims=True)
        return np.nan_to_num(regret, posinf=2 * regret[np.isfinite(regret)].max() + 1)

    def _decision_text(self, decisions: np.ndarray) -> str:
        if decisions.dtype.kind != "f":
            return f"Decide: {self._loss.describe(decisions, self._belief.table)[0]}"
        ends = dict.fromkeys(f"{end:,.4g}" for end in np.quantile(decisions, [0.05, 0.95]))
        return f"Estimate: {' to '.join(ends)}"

    def _test_node(
        self, text: str, rows: np.ndarray, states: States, item: int, tests: int
    ) -> _Node:
        """The node that orders `item`. A case that has it, or cannot have it, goes on without."""
        price = states.quotes()[:, item]
        self._spend[rows] += np.nan_to_num(price, posinf=0)
        after = states.obtaining(np.full(len(rows), item), price, self._truth[rows])
        return _Node(text, f"Obtain {self._items[item]}", "test", rows, after, tests)

    def _open_node(self, text: str, rows: np.ndarray, states: States) -> _Node:
        """A leaf whose cases are left to the policy itself."""
        spend, mean = self._follow_policy(states, rows)
        self._risk[rows] = states.weights * self._loss.risk(mean)
        self._spend[rows] += spend
        return _Node(text, "Advise case by case", "open", rows, states)

    def _follow_policy(self, states: States, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the policy spends, and the loss's statistics where it stops."""
        paths = self._search.follow(states, self._truth[rows])
        return paths.spent, self._belief.mean_statistics(self._loss, paths.end)

    def _in_units(self, cases: Cases) -> pd.DataFrame:
        """The columns that all these cases have, decoded to the user's units."""
        encoder, columns = self._belief.rows.encoder, {}
        for name in self._belief.table.features:
            if not np.isnan(x := cases.x[:, encoder.positions(name)]).any():
                values = encoder.decode_column(name, x)
                if encoder.levels(name):
                    columns[name] = pd.Series(values, dtype=object)
                else:  # without the rounding error of the way there and back
                    finest = 9 - int(np.log10(np.abs(values).max() or 1))
                    columns[name] = pd.Series(values.round(0 if encoder.is_whole(name) else finest))
        return pd.DataFrame(columns, range(len(cases)))

    def _branch(self, node: _Node) -> Branch:
        rows = node.rows
        means = len(rows) / len(self._truth), self._spend[rows].mean(), self._risk[rows].mean()
        share, spend, risk = map(float, means)
        branches = tuple(map(self._branch, node.children))
        return Branch(node.condition, node.action, node.kind, share, spend, risk, branches)


def imagined_results(belief: Belief, cases: Cases, wanted: np.ndarray, count: int) -> np.ndarray:
    """Stratified draws of each case's `wanted` gaps (case, feature): (case × count, feature)."""
    if not wanted.any():
        return cases.x.repeat(count, 0)
    rng = np.random.default_rng(0)
    points = belief.complete(cases, wanted, (1, 2 << count.bit_length()), slice(None), rng)
    below = chances_by_draw(points).mean(-1).cumsum(1)
    quantiles = (np.arange(count) + rng.random((len(cases), count))) / count
    chosen = [own[:-1].searchsorted(at) for own, at in zip(below, quantiles)]
    return np.vstack([x[at] for x, at in zip(points.x, chosen)])
