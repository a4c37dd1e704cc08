"""The saving at each budget over simulated futures, and the budgets that tie for the best."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bayesacq.planning.futures import Stage
from bayesacq.planning.ranking import CLEAR_ERRORS
from bayesacq.study.state import ROUNDING_ALLOWANCE

type Good = tuple[str, Any]  # the kind and the item of a purchase

POINTS = 41  # even steps, and at most as many sums that some future pays
NEARLY_BEST = 0.98  # of the best net saving: a smaller shortfall is not worth a larger budget
COVERAGE = 0.8
CONFIDENCE = 0.95  # one-sided, that a budget does worse than the best


class Path(NamedTuple):
    """One future's running totals, by purchase or by budget along the last axis."""

    made: np.ndarray  # the saving as it fell out
    saved: np.ndarray  # as the study would then believe
    left: np.ndarray  # of the avoidable risk
    surplus: np.ndarray  # by which the gains that were promised clearly passed their prices
    paid: np.ndarray
    bought: np.ndarray  # (good, …)
    budget: np.ndarray  # the least with which the study gets this far


class BudgetCurve:
    """The futures' mean saving and price by budget. No saving is put above the `ceiling`."""

    def __init__(self, paths: list[Path], budget: float, avoidable: float, ceiling: float) -> None:
        self._grid = _budgets(paths, budget)
        made, saved, left, surplus, self._paid, self._bought, _ = _at_budgets(paths, self._grid)
        self._surplus = surplus.mean(0)
        self._savings = savings_by_future(saved, left, avoidable)
        self._saving = self._savings.mean(0).clip(max=ceiling)
        self._net = self._saving - self._paid.mean(0)
        self._student = stats.t(len(paths) - 1)
        self._spread = made.std(0, ddof=1) * np.sqrt(1 + 1 / len(paths))  # of one more study
        # With the whole budget:
        self.bought, self.paid_mcse = self._bought[..., -1].mean(0), mcse(self._paid)[-1]

    def frame(self, goods: Sequence[Good]) -> pd.DataFrame:
        half = self._student.ppf((1 + COVERAGE) / 2) * self._spread
        columns = {
            "saving": self._saving,
            "mcse": mcse(self._savings),
            "low": self._saving - half,
            "high": self._saving + half,
            "paid": self._paid.mean(0),
            "net": self._net,
        }
        counts = {k: self._bought[:, at].sum(1).mean(0) for k, at in count_columns(goods).items()}
        return pd.DataFrame(columns | counts, pd.Index(self._grid, name="spent"))

    def best_budget(self) -> float:
        """The least budget with `NEARLY_BEST` of the best mean net saving."""
        return float(self._grid[np.argmax(self._net >= NEARLY_BEST * self._net.max())])

    def budget_range(self) -> tuple[float, float]:
        """The least and most of the budgets that buy something new and may be as good as the best.

        Budgets are compared within each future, since they share most of its luck. Even so, a few
        futures seldom show that a budget is too small. The promised gains, which are averages over
        results already, do: a budget that forgoes what clearly pays is left out.
        """
        nets, best = self._savings - self._paid, self._net.argmax()
        margin = self._student.ppf(CONFIDENCE) * mcse(nets - nets[:, [best]])
        is_good = self._net + margin >= NEARLY_BEST * self._net[best]
        good = self._grid[is_good & (np.diff(self._paid.mean(0), prepend=-1) > 0)]
        enough = self._grid[np.argmax(self._surplus >= NEARLY_BEST * self._surplus[-1])]
        return float(max(good[0], min(enough, self.best_budget()))), float(good[-1])

    def chance_it_pays(self) -> float:
        """P(net saving > 0) for one more study with the whole budget, under Student's t."""
        net, spread = self._net[-1], self._spread[-1]
        return float(self._student.cdf(net / spread) if spread else net > 0)


def by_budget(stages: list[Stage], goods: Sequence[Good], avoidable_risk: float) -> Path:
    """One future's totals, in the order of the least budget that reaches each.

    A budget that is too small for a planned stage follows that stage's branch, `instead`.
    """
    parts, least, spent = [], 0.0, 0.0

    def add(played: list[Stage], below: float) -> None:
        path = running_totals(played, goods, avoidable_risk)
        path = path._replace(budget=path.paid.clip(least))
        parts.append([totals[..., path.paid <= below] for totals in path])

    for at, stage in enumerate(stages):
        if stage.instead:
            add(stages[:at] + stage.instead.stages, most := spent + stage.instead.money)
            least = most
        spent += sum(pick.purchase.price for pick in stage.picks)
    add(stages, np.inf)
    return Path(*(np.concatenate(totals, -1) for totals in zip(*parts)))


def running_totals(stages: list[Stage], goods: Sequence[Good], avoidable_risk: float) -> Path:
    """The totals after each purchase. A stage's saving is shared in proportion to its gains."""
    before = np.array([0, 0, avoidable_risk])
    steps = [np.append(before, np.zeros(2 + len(goods)))]
    for stage in stages:
        savings = np.array([stage.saving, stage.expected_saving, stage.left])
        gains = np.array([pick.gain for pick in stage.picks]) + 1e-30
        for pick, share in zip(stage.picks, gains / gains.sum()):
            counts = [(pick.purchase.kind, pick.purchase.item) == good for good in goods]
            price = pick.purchase.price
            surplus = max(pick.gain - CLEAR_ERRORS * np.nan_to_num(pick.mcse) - price, 0)
            steps.append(np.array([*share * (savings - before), surplus, price, *counts]))
        before = savings
    totals = np.cumsum(steps, 0).T
    return Path(totals[0], totals[1], totals[2], totals[3], totals[4], totals[5:], totals[4])


def _budgets(paths: list[Path], budget: float) -> np.ndarray:
    """The curve's index: sums that some future has paid, where the curve moves, and even steps."""
    # A plan may need more money than it pays, so the last move can lie beyond every sum.
    last = max(path.budget.max() for path in paths)
    sums = np.unique(np.concatenate([*(path.paid for path in paths), [last]]))
    sums = sums[np.linspace(0, len(sums) - 1, POINTS).round().astype(int)]
    # To 13 digits, which is within the allowance, so that equal sums are one.
    sums = np.array([float(f"{amount:.13g}") for amount in sums])
    even = np.linspace(0, budget, POINTS)
    return np.union1d(even, sums[~np.isclose(sums[:, None], even, 1e-12, 0).any(1)].clip(0, budget))


def _at_budgets(paths: list[Path], grid: np.ndarray) -> Path:
    """Where each future stands when it may spend no more: a first axis of futures is added."""
    reached = [path.budget.searchsorted(grid * ROUNDING_ALLOWANCE, "right") - 1 for path in paths]
    rows = [[totals[..., at] for totals in path] for path, at in zip(paths, reached)]
    return Path(*map(np.array, zip(*rows)))


def savings_by_future(saved: np.ndarray, left: np.ndarray, avoidable_risk: float) -> np.ndarray:
    """Values (future, …) whose mean is the expected saving, and whose spread gives its `mcse`.

    After some purchases, what today's decisions lose to knowing every label has two parts: the
    regret that is `saved`, and the avoidable risk that is `left`. Their sum averages to today's
    avoidable risk, which is known. So the saving is a ratio estimate,

        avoidable risk · Σ saved / Σ (saved + left),

    which cannot pass that risk, and sheds the luck that the two sums share.
    """
    total = saved + left
    typical = np.where(total.mean(0) > 0, total.mean(0), np.inf)
    share = saved.mean(0) / typical
    return avoidable_risk * (share + (saved - share * total) / typical)


def mcse(by_future: np.ndarray) -> np.ndarray:
    """The Monte Carlo standard error of the mean over the first axis."""
    return by_future.std(0, ddof=1) / np.sqrt(len(by_future))


def count_columns(goods: Sequence[Good]) -> dict[str, list[int]]:
    """For the name of each "bought" column, the positions of the goods that it counts.

    The kinds that buy one view or column share it. Items that only look alike are numbered.
    """
    alike: dict[Any, list[int]] = {}
    for at, (kind, item) in enumerate(goods):
        alike.setdefault((item, kind if kind in ("label", "row") else None), []).append(at)
    columns: dict[str, list[int]] = {}
    for (item, _), members in alike.items():
        name, number = f"bought {item}", 1
        while name in columns:
            name = f"bought {item} ({(number := number + 1)})"
        columns[name] = members
    return columns
