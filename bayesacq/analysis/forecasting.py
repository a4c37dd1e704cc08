"""What a budget will buy, and what it will save, before anything is spent."""

from dataclasses import dataclass, replace
from functools import partial
from html import escape
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bayesacq.arguments import check_count, read_amount
from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.candidates import Candidates, list_candidates
from bayesacq.inference.laplace import Laplace
from bayesacq.parallel import map_tasks, serial_blas
from bayesacq.planning.futures import Future, Stage
from bayesacq.planning.ranking import Ranking, rank
from bayesacq.progress import progress
from bayesacq.study.state import ROUNDING_ALLOWANCE
from bayesacq.study.study import Study

INFERENCE = Laplace(256)
POINTS = 41
COVERAGE = 0.8
NEARLY_BEST = 0.98
MAX_VIEW_REFITS, MIN_FUTURES_FOR_VIEW = 32, 4
ALL_LABELS, EVERYTHING = "all labels", "everything"


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """What spending is expected to save, in the money of the loss.

    Attributes
    ----------
    curve : DataFrame
        By the most that is `spent`: the mean `saving`, its `mcse`, the 80% interval from `low` to
        `high` of what one study will save, what is really `paid` (the study may stop sooner), the
        `net` of the two, and how many of each item are bought.
    best_budget : float
        The least that gives 98% of the best `net`.
    chance_it_pays : float
        That the saving exceeds what is paid, with the whole budget at hand.
    ceilings : Series
        What "all labels" that are for sale would save, all of each view, and "everything".
    ceilings_mcse : Series
    """

    curve: pd.DataFrame
    best_budget: float
    chance_it_pays: float
    ceilings: pd.Series
    ceilings_mcse: pd.Series

    def headline(self) -> str:
        budget, end = self.curve.index[-1], self.curve.iloc[-1]
        if not end["paid"]:
            return f"With {money(budget)} at hand, nothing is worth its price."
        best = f"The best budget is {money(self.best_budget)}"
        return (
            f"With {money(budget)} at hand, the study pays about {money(end['paid'])} and saves "
            f"{money(end['saving'])} (80%: {money(end['low'])} to {money(end['high'])}). It pays "
            f"with a chance of {min(self.chance_it_pays, 0.99):.0%}. "
            f"{'A larger budget may pay too' if self.wants_more else best}. Everything for sale "
            f"would save {money(self.ceilings[EVERYTHING])}."
        )

    @property
    def wants_more(self) -> bool:
        """Whether the net saving is still rising at the end of the budget."""
        return bool(self.best_budget > 0.9 * self.curve.index[-1])

    def __repr__(self) -> str:
        return f"{fill(self.headline(), 90)}\n\n{self._brief().to_string()}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.headline())}</p>{self._brief().to_html()}"

    def _brief(self) -> pd.DataFrame:
        return self.curve.iloc[::8, :6].map(money).rename(index=money)


def money(amount: float) -> str:
    """To three digits or to the unit, never with an exponent."""
    digits = 2 - int(np.floor(np.log10(abs(amount)))) if amount and np.isfinite(amount) else 0
    text = f"{amount:,.{np.clip(digits, 0, 9)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


class _Played(NamedTuple):
    stages: list[Stage]
    ceilings: dict[Any, float]


def forecast(
    study: Study,
    budget: float | None = None,
    futures: int = 16,
    executor: Any = None,
    *,
    progressbar: bool = True,
) -> Forecast:
    """Play the study's own rule in futures that its posterior finds plausible. Nothing changes.

    It is as right as the model: see `diagnose`. Purchases are made in growing rounds, under
    `Laplace(256)` and with today's weights on the members of an average.

    Parameters
    ----------
    study : Study
        Its criterion must state gains in money. Pending purchases count as not yet made.
    budget : float, optional
        What may be spent from now on. By default, what the study's budget has left.
    futures : int
        More lower the `mcse`.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        The results are the same as without one.
    progressbar : bool

    Examples
    --------
    >>> f = ba.forecast(study, budget=40, futures=4)
    >>> list(f.ceilings.index)
    ['all labels', 'blood', 'imaging', 'everything']
    """
    check_count("futures", futures, 2)
    criterion = study.criterion.by_reweighting() or study.criterion
    if criterion.unit != "money":
        raise ValueError(
            f"A forecast is in money, and {type(study.criterion).__name__} has none. Use "
            "`study.variant(criterion=ba.RiskReduction(loss))`."
        )
    if budget is None and study.budget is None:
        raise ValueError("The study has no budget, so give the forecast a `budget`.")
    budget = max((study.budget or 0) - study.spent, 0) if budget is None else budget
    if not read_amount(budget, "The `budget` of a forecast"):
        raise ValueError("There is no money to forecast for. Give a `budget` above zero.")
    state, rng = study.state, np.random.default_rng([study.parts.random_seed, futures])
    closed, at_hand = state.declined | state.owed, budget * ROUNDING_ALLOWANCE
    with progress("Forecasting", futures, progressbar) as show:
        fit = study.variant(inference=INFERENCE, criterion=criterion).fit
        candidates, price = list_candidates(study.table, study.parts.kinds, closed, state.fees)
        if not len(price):
            raise ValueError("Nothing is for sale, so there is nothing to forecast.")
        ranking = rank(criterion, fit, candidates, price, at_hand, rng)
        groups, risk = _groups(study, candidates), criterion.decision_risk(fit)
        stride = max(
            min((len(groups) - 2) * futures // MAX_VIEW_REFITS, futures // MIN_FUTURES_FOR_VIEW), 1
        )
        tasks = zip(range(futures), _spread_draws(risk, futures, rng), rng.spawn(futures))
        played = []
        for one in map_tasks(
            partial(_play, risk, ranking, at_hand, groups, stride), tasks, executor
        ):
            played.append(one)
            show(len(played))
    items = list(dict.fromkeys(offer.item for offer, _ in candidates.by_offer()))
    return _summarised(played, np.linspace(0, budget, POINTS), items, list(groups))


def _spread_draws(risk: TargetRisk, count: int, rng: np.random.Generator) -> np.ndarray:
    """One from each stratum of how much today's decisions lose to a draw's own."""
    fit = risk.fit
    rows = rng.permutation(fit.targets if len(fit.targets) else len(fit.rows.x))[:300]
    differences = risk.loss.loss_differences(risk.loss.statistics(fit.predictive(rows)))
    order = np.argsort(risk.loss.regret_by_draw(differences).sum(0), kind="stable")
    return order[((np.arange(count) + rng.random(count)) / count * fit.n_draws).astype(int)]


def _groups(study: Study, candidates: Candidates) -> dict[Any, Candidates]:
    """The purchases behind each ceiling."""
    table, is_label = study.table, candidates.of_kind("label")
    groups = {ALL_LABELS: candidates[is_label]} if is_label.any() else {}
    for view, columns in table.views.items():
        mask = np.array([column in columns for column in table.features])
        if (holds := (candidates.gaps & mask).any(1)).any():
            offers = [
                o if o.gaps is None else replace(o, gaps=o.gaps & mask) for o in candidates.offers
            ]
            groups[view] = replace(candidates, offers=tuple(offers), gaps=candidates.gaps & mask)[
                holds
            ]
    return groups | {EVERYTHING: candidates}


def _play(
    risk: TargetRisk,
    ranking: Ranking,
    budget: float,
    groups: dict[Any, Candidates],
    stride: int,
    task: tuple[int, int, np.random.Generator],
) -> _Played:
    """With many views, each future takes every `stride`-th."""
    number, draw, rng = task
    with serial_blas():
        future = Future.drawn(risk, draw, rng)
        ceilings = {}
        for at, (name, bought) in enumerate(groups.items()):
            is_view = name not in (ALL_LABELS, EVERYTHING)
            if not is_view or (at + number) % stride == 0:
                after = future.answered(risk.fit, bought, rng, roughly=is_view)
                ceilings[name] = risk.regret(after, on_average=True)
        return _Played(list(future.play(ranking, budget, rng)), ceilings)


def _summarised(
    played: list[_Played], grid: np.ndarray, items: list[Any], groups: list[Any]
) -> Forecast:
    by_future = pd.DataFrame(
        [one.ceilings for one in played], columns=pd.Index(groups, object, tupleize_cols=False)
    )
    ceilings = by_future.mean().rename("saving")
    ceilings[EVERYTHING] = ceilings.max()
    made, expected, paid, *bought = np.stack(
        [_on_grid(one.stages, grid, items) for one in played], 1
    )
    count, saving = len(played), expected.mean(0).clip(max=ceilings[EVERYTHING])
    spread = made.std(0, ddof=1) * np.sqrt(1 + 1 / count)
    half = stats.t.ppf((1 + COVERAGE) / 2, count - 1) * spread
    net = saving - paid.mean(0)
    columns = {
        "saving": saving,
        "mcse": expected.std(0, ddof=1) / np.sqrt(count),
        "low": saving - half,
        "high": saving + half,
        "paid": paid.mean(0),
        "net": net,
    }
    counts = {f"bought {item}": own.mean(0) for item, own in zip(items, bought)}
    return Forecast(
        pd.DataFrame(columns | counts, pd.Index(grid, name="spent")),
        float(grid[np.argmax(net >= NEARLY_BEST * net.max())]),
        float(stats.t.cdf(net[-1] / spread[-1], count - 1) if spread[-1] else net[-1] > 0),
        ceilings,
        by_future.sem().rename("mcse"),
    )


def _on_grid(stages: list[Stage], grid: np.ndarray, items: list[Any]) -> np.ndarray:
    """Saving, expected saving, price paid and each item's count, by budget: (measure, budget).

    A round's saving is shared among its purchases by the gains that they promised.
    """
    steps, before = [np.zeros(3 + len(items))], np.zeros(2)
    for picks, *savings in stages:
        gains = np.array([pick.gain for pick in picks]) + 1e-30
        for pick, share in zip(picks, gains / gains.sum()):
            counts = [pick.purchase.item == item for item in items]
            steps.append(np.array([*share * (savings - before), pick.purchase.price, *counts]))
        before = np.array(savings)
    running = np.cumsum(steps, 0)
    return running[running[:, 2].searchsorted(grid * ROUNDING_ALLOWANCE, "right") - 1].T
