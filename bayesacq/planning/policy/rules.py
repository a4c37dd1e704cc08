"""A few thresholds, in the user's units, that sort cases as the policy's advice does."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MIN_CASES = 3  # in a leaf


class Rule(NamedTuple):
    text: str  # empty if it holds for all
    rows: np.ndarray
    advice: int


class _Splitter(NamedTuple):
    """What a rule may split on: the numbers of column `name`, or 1 where it equals `level`."""

    name: Any
    level: Any
    values: np.ndarray


type _Bounds = dict[int, tuple[float, float]]  # by splitter: low < value ≤ high


def find_rules(known: pd.DataFrame, regret: np.ndarray, most: int, worth: float) -> list[Rule]:
    """A rule for each advice that is given, from a tree of at most `most` leaves.

    `regret` (case, advice) is what each advice would lose beside the best. A split is kept if it
    saves more than `worth`.
    """
    from sklearn.tree import DecisionTreeClassifier  # slow to import

    def best_single_rule(rows: np.ndarray) -> Rule:
        return Rule("", rows, int(regret[rows].sum(0).argmin()))

    splitters, everyone = list(_splitters(known)), np.arange(len(regret))
    if not splitters or most < 2 or regret.sum(0).min() <= worth:
        return [best_single_rule(everyone)]
    # Ranks, since the tree works in single precision.
    ranks = np.column_stack(
        [np.unique(splitter.values, return_inverse=True)[1] for splitter in splitters]
    )
    stake = np.sort(regret, axis=1)[:, 1]
    tree = DecisionTreeClassifier(max_leaf_nodes=most, min_samples_leaf=MIN_CASES, random_state=0)
    nodes = tree.fit(ranks, regret.argmin(1), stake + worth / len(regret)).tree_

    def penalised_regret(parts: list[tuple[_Bounds, Rule]]) -> float:
        return sum(regret[rule.rows, rule.advice].sum() + worth for _, rule in parts)

    def leaves(node: int, rows: np.ndarray, bounds: _Bounds) -> list[tuple[_Bounds, Rule]]:
        """The leaves below `node`, less the splits that do not save `worth`."""
        whole = [(bounds, best_single_rule(rows))]
        if nodes.children_left[node] < 0:
            return whole
        at = nodes.feature[node]
        below, values = ranks[rows, at] <= nodes.threshold[node], splitters[at].values[rows]
        cut = _roundest(values[below].max(), values[~below].min())
        low, high = bounds.get(at, (-np.inf, np.inf))
        parts = leaves(nodes.children_left[node], rows[below], bounds | {at: (low, cut)})
        parts += leaves(nodes.children_right[node], rows[~below], bounds | {at: (cut, high)})
        return min(whole, parts, key=penalised_regret)

    by_advice: dict[int, list[tuple[str, np.ndarray]]] = {}
    for bounds, rule in leaves(0, everyone, {}):
        text = " and ".join(_describe(splitters[at], *limits) for at, limits in bounds.items())
        by_advice.setdefault(rule.advice, []).append((text, rule.rows))
    rules = []
    for one, parts in by_advice.items():
        texts, rows = zip(*parts)
        rules.append(Rule("; or ".join(texts), np.concatenate(rows), one))
    longest = max(rules, key=lambda rule: len(rule.text))
    if len(by_advice[longest.advice]) > 1:
        rules = [
            *(rule for rule in rules if rule is not longest),
            longest._replace(text="otherwise"),
        ]
    return rules


def _splitters(known: pd.DataFrame) -> Iterator[_Splitter]:
    for name, column in known.dropna(axis=1).items():
        levels = column.unique()
        if column.dtype != object and len(levels) > 1:
            yield _Splitter(name, None, column.to_numpy())
        elif len(levels) > 1:
            yield from (
                _Splitter(name, level, 1.0 * (column == level).to_numpy()) for level in levels
            )


def _describe(splitter: _Splitter, low: float, high: float) -> str:
    name = splitter.name
    if splitter.level is not None:
        return f"{name} is {'' if low > -np.inf else 'not '}{splitter.level}"
    if set(splitter.values) == {0, 1}:
        return f"{name} = {int(low > -np.inf)}"
    if low == -np.inf:
        return f"{name} ≤ {high:.12g}"
    return f"{name} > {low:.12g}" if high == np.inf else f"{low:.12g} < {name} ≤ {high:.12g}"


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits in [low, high), near its middle."""
    middle = low + 0.499 * (high - low)
    finest = int(np.ceil(-np.log10(high - low))) + 1
    rounded = (round(middle, digits) + 0.0 for digits in range(finest - 16, finest + 1))
    return next((cut for cut in rounded if low <= cut < high), low)
