"""The search for a case's next test.

With V(state) the most that further tests can save, net of their prices,

    V(state) = max(0, max over items of saving − price + E V(state after the item)).

A saving is in proportion to the case's weight.

The tree grows a level at a time while the level fits a fixed amount of work, so a small discrete
problem is solved exactly. When not even the second level fits, it is grown only behind pointers:
tests that say which other test to run. A case's advice never depends on the other cases.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesacq.beliefs.belief import Cases
from bayesacq.parallel import blocks
from bayesacq.planning.policy.outlook import Level, Means, Outlook
from bayesacq.planning.policy.pointers import Pointers
from bayesacq.planning.policy.states import States
from bayesacq.progress import progress

STOP = -1
# Values that stand for a continuous outcome: of the first test, of later ones, and of a close call.
FIRST_POINTS, LATER_POINTS, FINE_POINTS = 16, 8, 64
# The most outcomes for one case in the second level, and in each deeper one.
SECOND_LEVEL, DEEPER_LEVEL = 3000, 1200
BUNDLE_SIZES = (2, 3, 4, 6, 8, 12)  # of the most informative tests, tried together in a close call
REFINED = 3  # items that a close call values again, beside the best one
CLOSE_CALL = 0.5  # a net gain below this share of the price
TIE, SAMPLED_TIE = 1e-5, 0.05  # shares of the best net gain, within which plans count as equal
BLOCK = 4_000_000  # numbers in the largest level of the trees that are grown together


class Choice(NamedTuple):
    """Each state's next item, or `STOP`. Its gain is net of later prices, but not of its own."""

    item: np.ndarray
    gain: np.ndarray
    price: np.ndarray
    net: np.ndarray  # (state, item): of the best plan found that starts with each


class Paths(NamedTuple):
    """By case: the items that the search bought, their total price, and the cells then known."""

    bought: list[tuple[int, ...]]
    spent: np.ndarray
    end: Cases


class _Tree(NamedTuple):
    levels: list[Level]
    broad: np.ndarray  # (root,): the whole second level was grown
    whole: np.ndarray  # (root,): every level was


@dataclass(frozen=True, eq=False)
class Search:
    """Chooses tests by a tree search over an `Outlook`'s outcomes.

    `threshold` is what a test must gain in nats, or None if gains are money.
    """

    outlook: Outlook
    threshold: float | None
    pointers: Pointers
    look_ahead: bool = True

    def choose(self, states: States) -> Choice:
        """Each state's next test. Equal states are searched once, in blocks of bounded size."""
        first, which = states.distinct()
        size = BLOCK // (SECOND_LEVEL * (states.cases.x.shape[1] + len(states.menu.gaps) + 20))
        parts = [_stopping(states[:0])]
        with progress("Looking ahead", len(first), len(first) > size) as update:
            for block in blocks(len(first), size):
                parts.append(self._choose(states[first[block]]))
                update(block.stop)
        return Choice(*(np.concatenate(column)[which] for column in zip(*parts)))

    def follow(
        self, states: States, truth: np.ndarray, report: Callable[[int], None] = lambda _: None
    ) -> Paths:
        """Buy for each state until it stops, with the results from `truth` (state, feature).

        `report` is called with the number that have stopped.
        """
        bought: list[tuple[int, ...]] = [()] * len(states)
        spent, end = np.zeros(len(states)), replace(states.cases, x=states.cases.x.copy())
        going = np.arange(len(states))
        while len(going):
            choice = self.choose(states)
            buys = choice.item != STOP
            going, item, price = going[buys], choice.item[buys], choice.price[buys]
            states = states[buys].obtaining(item, price, truth[going])
            end.x[going] = states.cases.x
            spent[going] += price
            for case, one in zip(going, item.tolist()):
                bought[case] += (one,)
            report(len(spent) - len(going))
        return Paths(bought, spent, end)

    def _choose(self, states: States) -> Choice:
        """Value the plans that start with each item, and order the most informative that pays."""
        means = self.outlook.means(states.cases)
        tree = self._grow(states, means)
        if not tree.levels:
            return _stopping(states)
        top = tree.levels[0]
        price = _by_item(states, top, top.price, np.inf)
        net = _by_item(states, top, self._net(tree.levels), -np.inf)
        yields = _by_item(states, top, top.branches.information / _positive(top.price), -np.inf)
        is_exact = tree.whole.copy()
        for level in tree.levels:
            is_exact[level.root[~level.branches.exact]] = False
        if self.look_ahead and (close := ~is_exact & self._is_close_call(net, price)).any():
            saving, now = _by_item(states, top, top.branches.saving, 0.0)[close], means.of(close)
            net[close] = self._refined(states[close], now, net[close], saving, yields[close])

        # Where the tree is full enough to compare plans, only the best plans may be started.
        by_value = tree.whole & np.isfinite(states.money) if self._in_nats else tree.broad
        best = net.max(1, keepdims=True)
        # Elsewhere a test does no harm but by its price, since the best plan can still follow it.
        room = states.money - _price_of_best(net, price).clip(max=np.finfo(float).max)
        can_follow = ~by_value[:, None] & (price <= room[:, None]) & np.isfinite(price)
        net = np.where(can_follow, np.maximum(net, best - 2 * self._bar(price)), net)
        pays = (net > 0) | (np.isfinite(price) & (self._bar(price) == 0))
        is_best = net >= best - np.where(is_exact, TIE, SAMPLED_TIE)[:, None] * np.abs(best)
        eligible = pays & (is_best | ~by_value[:, None] | (price == 0))

        item = _most_informative(states, tree.levels, eligible, yields)
        if len(tree.levels) > 1:
            item = self._with_panels(tree.levels, item, price, states.menu.holds)
        buys, at = eligible.any(1), (np.arange(len(states)), item)
        paid = np.where(buys, price[at], 0.0)
        gain = np.where(buys, net[at].clip(0) + self._bar(paid), 0.0)
        return Choice(np.where(buys, item, STOP), gain, paid, net)

    def _is_close_call(self, net: np.ndarray, price: np.ndarray) -> np.ndarray:
        """By state: something can be ordered, but the best plan pays little or nothing."""
        bar = self._bar(_price_of_best(net, price))
        return (net.max(1) < CLOSE_CALL * bar) & (bar > 0) & np.isfinite(price).any(1)

    def _with_panels(
        self, levels: list[Level], item: np.ndarray, price: np.ndarray, holds: np.ndarray
    ) -> np.ndarray:
        """Swap each chosen item for a panel that holds it, if later orders then cost less in all.

        Sampled outcomes could not tell two such plans apart, since they learn much the same.
        """
        if holds.sum() == len(holds):
            return item
        (top, second), roots = levels[:2], np.arange(len(item))
        net, best = self._net(levels[1:]), np.zeros(len(top.branches.children))
        np.maximum.at(best, second.state, net)
        made = np.flatnonzero((net > 0) & (net == best[second.state]))
        spared, chosen = np.zeros(price.shape), top.item == item[top.state]
        for panel in np.flatnonzero(holds.sum(1) > 1):
            later = np.zeros(len(best))
            later[second.state[made]] = (second.price * holds[panel, second.item])[made]
            spared[top.state[chosen], panel] = top.branches.expected(later)[chosen]
        own = np.nan_to_num(price[roots, item, None], posinf=0)
        lead = np.where(holds.T[item], spared - (price - own), -np.inf)
        lead[roots, item] = 0
        return np.where(lead.max(1) > 0, lead.argmax(1), item)

    @property
    def _in_nats(self) -> bool:
        return self.threshold is not None

    def _bar(self, price: np.ndarray) -> np.ndarray:
        """What a test must gain to be worth ordering: its price, or in nats the threshold."""
        return price if self.threshold is None else np.full(price.shape, self.threshold)

    def _at_stake(self, states: States, means: Means) -> np.ndarray:
        return states.weights * self.outlook.loss.avoidable_risk(means.loss)

    def _net(self, levels: list[Level]) -> np.ndarray:
        """For each order of the top level, the net gain of the best plan that starts with it."""
        return _back_up(levels, [lv.branches.saving - self._bar(lv.price) for lv in levels])

    def _grow(self, states: States, means: Means) -> _Tree:
        """Add levels of orders until none is left that could pay and that fits the work limit."""
        count, items = len(states), len(states.menu.gaps)
        root, whole, broad = np.arange(count), np.ones(count, bool), np.ones(count, bool)
        levels: list[Level] = []
        while True:
            price = states.quotes()
            # No test can save more than the risk that knowing the label would remove.
            most = self._at_stake(states, means).clip(0)
            wanted = np.isfinite(price) & (self._bar(price) <= most[:, None])
            if levels:
                if len(levels) == 1:
                    outcomes = _later_outcomes(levels[0], count, items)
                work = np.bincount(root, (wanted * outcomes[root]).sum(1), count)
                whole &= work <= (SECOND_LEVEL if len(levels) == 1 else DEEPER_LEVEL)
                allowed = whole[root, None]
                if len(levels) == 1 and not (broad := whole.copy()).all():
                    first = levels[0].item[levels[0].branches.origin]
                    allowed = allowed | self.pointers.partners[first]
                wanted &= allowed
            if not wanted.any() or (levels and not self.look_ahead):
                return _Tree(levels, broad, whole)
            points = LATER_POINTS if levels else FIRST_POINTS
            level = self.outlook.order(states, wanted, root, points)
            saving = states.weights[level.state] * level.branches.saving
            branches = level.branches._replace(saving=saving)
            levels.append(level._replace(branches=branches))
            states, means = branches.children, branches.means
            root = level.root[branches.origin]

    def _refined(
        self, states: States, means: Means, net: np.ndarray, saving: np.ndarray, yields: np.ndarray
    ) -> np.ndarray:
        """Net gains (state, item) of close calls, on more points and with bundles of tests.

        A few points miss the rare outcome that changes a decision, and a shallow tree misses tests
        that pay only together. Either would favour stopping.
        """
        rows, price = np.arange(len(states)), states.quotes()
        ranked = np.argsort(-yields, axis=1, kind="stable")
        leaders = np.zeros(net.shape, bool)
        leaders[rows[:, None], ranked[:, :REFINED]] = leaders[rows, net.argmax(1)] = True
        state, item = np.nonzero(leaders & np.isfinite(net))
        orders = [(state, states.menu.gaps[item] & states.open[state], price[state, item])]
        ordered, spent = states, np.zeros(len(states))
        for size, next_item in enumerate(ranked.T[: BUNDLE_SIZES[-1]], 1):
            quote = np.where(np.isfinite(net[rows, next_item]), 0, np.inf)
            quote += ordered.quotes()[rows, next_item]
            ordered = ordered.paying(next_item, quote)
            spent = spent + np.where(np.isfinite(quote), self._bar(quote), 0)
            if size in BUNDLE_SIZES or 1 < size == net.shape[1]:
                at = np.flatnonzero(spent < self._at_stake(states, means))
                orders.append((at, (states.open & ~ordered.open)[at], spent[at]))
        owner, gaps, bar = map(np.concatenate, zip(*orders))
        fine = self.outlook.branch(states[owner], gaps, owner, FINE_POINTS).saving
        fine, net = fine * states.weights[owner], net.copy()
        net[state, item] += fine[: len(state)] - saving[state, item]
        bundled = owner[len(state) :]
        np.maximum.at(net, (bundled, ranked[bundled, 0]), (fine - bar)[len(state) :])
        return net


def _stopping(states: States) -> Choice:
    nothing, shape = np.zeros(len(states)), (len(states), len(states.menu.gaps))
    return Choice(np.full(len(states), STOP), nothing, nothing, np.full(shape, -np.inf))


def _by_item(states: States, top: Level, values: np.ndarray, otherwise: float) -> np.ndarray:
    """Spread `values` (order,) of the top level over an array (state, item)."""
    spread = np.full((len(states), len(states.menu.gaps)), otherwise)
    spread[top.state, top.item] = values
    return spread


def _price_of_best(net: np.ndarray, price: np.ndarray) -> np.ndarray:
    return price[np.arange(len(net)), net.argmax(1)]


def _most_informative(
    states: States, levels: list[Level], eligible: np.ndarray, yields: np.ndarray
) -> np.ndarray:
    """For each state, the eligible item whose plan maximises Σ (information − rate · price).

    The rate is the best of the `yields` (state, item), the information per price of a single test.
    So that test scores zero, and only a plan of several tests can beat it.
    """
    rate = np.where(eligible, yields, 0).max(1).clip(0)
    rewards = [lv.branches.information - rate[lv.root] * _positive(lv.price) for lv in levels]
    merit = _by_item(states, levels[0], _back_up(levels, rewards), 0.0)
    return np.where(eligible, merit, -np.inf).argmax(1)


def _back_up(levels: list[Level], rewards: list[np.ndarray]) -> np.ndarray:
    """For each order of the top level: its reward, and what the best later orders add."""
    total = rewards[-1]
    for above, below, reward in reversed(list(zip(levels, levels[1:], rewards))):
        value = np.zeros(len(above.branches.children))
        np.maximum.at(value, below.state, total)
        total = reward + above.branches.expected(value)
    return total


def _later_outcomes(top: Level, count: int, items: int) -> np.ndarray:
    """About how many outcomes each item will have deeper in the tree: (root, item)."""
    seen = np.bincount(top.branches.origin, minlength=len(top.item))
    outcomes = np.full((count, items), float(LATER_POINTS))
    sampled = seen * LATER_POINTS / FIRST_POINTS
    outcomes[top.state, top.item] = np.where(seen < FIRST_POINTS, seen.clip(2), sampled)
    return outcomes


def _positive(price: np.ndarray) -> np.ndarray:
    """A tiny price for zero, so that free tests rank first, in the order of their information."""
    return np.maximum(price, 1e-30)
