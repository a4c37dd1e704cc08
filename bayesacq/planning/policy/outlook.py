"""What a test may show for a case, and what that would be worth.

A test's saving is the mean, over its outcomes, of the regret of the decision made without it:

    Σ_o P(o) · (penalties(now) − penalties(after o)) · mean(after o).

That is the expected fall in risk, but no term is negative, and an outcome that changes no decision
adds no noise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesacq.beliefs.belief import Belief, Cases
from bayesacq.features.feature_model import Points
from bayesacq.losses.entropy import Entropy
from bayesacq.losses.loss import Loss
from bayesacq.losses.squared import SquaredError
from bayesacq.parallel import blocks
from bayesacq.planning.policy.states import States

DRAWS = 16  # that the search predicts with
MATCHED_ROWS = 256  # on which their mean prediction is matched to that of all draws
MAX_LEVELS = 8  # a column of numbers that has shown no more than these takes no others
BLOCK = 4096  # rows in one prediction
NEGLIGIBLE_CHANCE = 1e-6


class Means(NamedTuple):
    """Statistics (state, statistic) of the loss, and of the smooth loss that guides the search."""

    loss: np.ndarray
    guide: np.ndarray

    def of(self, states: np.ndarray) -> "Means":
        return Means(self.loss[states], self.guide[states])


class Branches(NamedTuple):
    """Orders, the distinct states that they may lead to, and the links between the two."""

    saving: np.ndarray  # (order,): in the unit of the loss
    information: np.ndarray  # (order,): the saving in the guide
    order: np.ndarray  # (link,)
    child: np.ndarray  # (link,)
    chance: np.ndarray  # (link,)
    children: States
    means: Means  # of the children
    origin: np.ndarray  # (child,): an order that leads to it
    exact: np.ndarray  # (order,): whether every possible outcome is listed

    def expected(self, by_child: np.ndarray) -> np.ndarray:
        """The mean of `by_child` (child,) over each order's outcomes: (order,)."""
        return np.bincount(self.order, self.chance * by_child[self.child], len(self.saving))


class Level(NamedTuple):
    """One depth of the search tree: the orders that are tried there, and their outcomes."""

    state: np.ndarray  # (order,): who orders, among the children of the level above
    item: np.ndarray  # (order,)
    price: np.ndarray  # (order,): with any fee
    root: np.ndarray  # (order,): the state at the top of its tree
    branches: Branches


@dataclass(frozen=True, eq=False)
class Outlook:
    """Predicts the outcomes of tests, and what they save, from a few draws of a belief.

    A decision's loss is flat wherever one test cannot change the decision, so a smooth loss guides
    a long search: the entropy of which action is right, or the variance of a number.
    """

    belief: Belief
    loss: Loss
    guide: Loss
    right_action: np.ndarray | None  # (class, action), one-hot; None for numbers
    levels: list[tuple[np.ndarray, np.ndarray]]  # of each discrete column: features, and values

    @classmethod
    def of(cls, fit: Belief, loss: Loss) -> "Outlook":
        belief = fit.resampled(_representative_draws(fit, loss))
        if loss.numeric:
            return cls(belief, loss, SquaredError().for_table(fit.table), None, _levels(fit))
        best = loss.decide(np.eye(len(fit.table.classes)))
        return cls(belief, loss, Entropy(), 1.0 * (best[:, None] == np.unique(best)), _levels(fit))

    def means(self, cases: Cases) -> Means:
        parts = [self._means(cases[block]) for block in blocks(len(cases), BLOCK)]
        return Means(*map(np.vstack, zip(*parts)))

    def order(self, states: States, wanted: np.ndarray, root: np.ndarray, points: int) -> Level:
        """Order each of the `wanted` items (state, item), and branch on its outcomes."""
        state, item = np.nonzero(wanted)
        price, before = states.quotes()[state, item], states[state]
        gaps, ordered = before.open & states.menu.gaps[item], before.paying(item, price)
        branches = self.branch(ordered, gaps, root[state], points)
        return Level(state, item, price, root[state], branches)

    def branch(self, ordered: States, gaps: np.ndarray, root: np.ndarray, points: int) -> Branches:
        """The outcomes of filling `gaps` (order, column), which the `ordered` have paid for.

        Unless there are finitely many, `points` evenly spread values stand for them. Equal
        outcomes are merged within a `root`, also those that other orders lead to.
        """
        wanted = gaps[:, ordered.menu.column_of]
        values = self.belief.complete(ordered.cases, wanted, (1, points), slice(None), None)
        chances = chances_by_draw(values).mean(-1, dtype=float)
        order, value = np.nonzero(chances > NEGLIGIBLE_CHANCE)
        x = self.on_levels(values.x[order, value], wanted[order])
        outcomes = ordered[order].showing(x)
        first, child = outcomes.distinct(root[order])
        children, chance = outcomes[first], chances[order, value]
        after = self.means(children.cases)

        def saving(loss: Loss, then: np.ndarray) -> np.ndarray:
            joint = chance[:, None] * then[child]
            # The mean of the later beliefs, or any drift from today's would pass for a saving.
            np.add.at(now := np.zeros((len(gaps), joint.shape[1])), order, joint)
            now /= loss.chance(now)
            return np.bincount(order, chance * loss.excess(now, order, then, child), len(gaps))

        saved, information = map(saving, (self.loss, self.guide), after)
        exact = np.broadcast_to(values.exact, len(saved))
        return Branches(
            saved, information, order, child, chance, children, after, order[first], exact
        )

    def on_levels(self, x: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Moves the `new` cells of discrete columns, in place, to values that can occur."""
        is_new = new.any(0)
        for features, levels in self.levels:
            if is_new[features[0]]:
                cells = np.ix_(new[:, features[0]], features)
                x[cells] = levels[((levels**2).sum(1) - 2 * x[cells] @ levels.T).argmin(1)]
        return x

    def _means(self, cases: Cases) -> Means:
        predictive = self.belief.predict(cases)

        def mean(loss: Loss) -> np.ndarray:
            statistics = loss.statistics(predictive)
            total = (statistics @ np.ones(statistics.shape[-1], statistics.dtype)).astype(float)
            return total / loss.chance(total)

        own = mean(self.loss)
        return Means(
            own, mean(self.guide) if self.right_action is None else own @ self.right_action
        )


def chances_by_draw(points: Points) -> np.ndarray:
    """P(value | observed cells, draw), shaped (case, value, draw or 1)."""
    weights = np.ones((*points.x.shape[:2], 1)) if points.weights is None else points.weights
    return weights / weights.sum(1, keepdims=True)


def _representative_draws(fit: Belief, loss: Loss) -> np.ndarray:
    """Draws whose mean prediction is close to that of all, by greedy matching (herding).

    They are matched on random rows of the table, each with a random share of its views hidden.
    """
    rng = np.random.default_rng(0)
    cases = fit.cases(rng.integers(len(fit.table.ids), size=MATCHED_ROWS))
    view_of = fit.rows.encoder.view_of
    hidden = rng.random((MATCHED_ROWS, view_of.max() + 1)) < rng.random((MATCHED_ROWS, 1))
    cases.x[hidden[:, view_of]] = np.nan
    parts = [loss.statistics(fit.predict(cases[block])) for block in blocks(MATCHED_ROWS, 32)]
    errors = np.vstack(parts).reshape(-1, fit.n_draws).astype(float)
    errors -= errors.mean(1, keepdims=True)
    # A draw is scored by the squared length of the summed errors once it has joined.
    growth, chosen = (errors**2).sum(0), list[int]()
    for _ in range(min(DRAWS, fit.n_draws)):
        chosen.append(int(growth.argmin()))
        growth += 2 * errors[:, chosen[-1]] @ errors
        growth[chosen[-1]] = np.inf
    return np.sort(chosen)


def _levels(fit: Belief) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each discrete column: the positions of its features, and its values (level, feature)."""
    encoder, found = fit.rows.encoder, []
    for name in fit.table.features:
        features = encoder.positions(name)
        seen = fit.rows.x[:, features]
        seen = seen[~np.isnan(seen[:, 0])]
        levels = np.unique(seen, axis=0)
        repeats = len(levels) <= min(MAX_LEVELS, len(seen) / 4)
        if len(levels) > 1 and (repeats or encoder.levels(name)):
            found.append((features, levels))
    return found
